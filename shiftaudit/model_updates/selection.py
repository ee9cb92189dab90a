"""Model selection among the updates that were evaluated on held-out patients."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil
from typing import Literal

import numpy as np

from shiftaudit.model_updates.candidates import Name, Update
from shiftaudit.model_updates.gains import EvaluationSet, Outputs
from shiftaudit.stats.estimates import Z95, Estimate

Reason = Literal["gain", "feed", "alerts", "unclear", "immaterial", "no scores"]

FORGONE_GAIN = 0.08  # of the best gain, which a simpler remedy may forgo; set by benchmarks/real_models.py
MIN_GAIN_SHARE = 0.25  # of a material gain, which the interval must clear; or luck would promote gains that are slight
PROBING_STEP = 0.25  # of the way to the updated scores
MIN_MORE_PATIENTS = 0.25  # of the patients so far, where only bad luck leaves a gain unclear
POWER = 0.84  # standard errors: the normal quantile for 80% power


@dataclass(frozen=True)
class EvaluatedUpdate:
    """`outputs` are for the target's rows, each from a fit that did not see its patient. `hurts` are subgroups.

    `is_clear` says that the update clearly points the right way. `fails_later` says that it reads the inputs, and that
    such an update does harm on the newest patients when it is fitted on the earlier ones.
    """

    update: Update
    outputs: Outputs
    gain: Estimate
    is_clear: bool = False
    hurts: tuple[str, ...] = ()
    fails_later: bool = False


@dataclass(frozen=True)
class UpdateSelection:
    """`tried` goes from the least disruptive up. `more_patients` would settle a gain that is material but unclear."""

    evaluation_set: EvaluationSet
    tried: dict[Name, EvaluatedUpdate]
    best: Name
    reason: Reason
    more_patients: int | None = None


def select_update(
    evaluation_set: EvaluationSet, tried: dict[Name, EvaluatedUpdate], material: float, has_level_shift: bool
) -> UpdateSelection:
    """Choose the simplest update whose gain is clear and about the best, and that does not lower net benefit.

    Args:
        material: The least gain that is worth a change.
        has_level_shift: Calibration-in-the-large is clearly and materially off. That likelihood test has more power
            than the held-out loss, so the intercept then needs only a small gain, with no test of it.
    """
    safe = {
        name: one
        for name, one in tried.items()
        if not (one.fails_later or evaluation_set.has_lower_net_benefit(one.outputs))
    }
    worthwhile = {name: one.gain for name, one in safe.items() if one.gain.value > material}
    clear = [
        name
        for name, one in safe.items()
        if (name in worthwhile and one.is_clear)
        or (name == "intercept" and has_level_shift and one.gain.value > MIN_GAIN_SHARE * material)
    ]
    if clear:
        return UpdateSelection(evaluation_set, tried, _select_simplest(evaluation_set, tried, clear, material), "gain")
    if worthwhile:
        sharpening = 2 - PROBING_STEP if evaluation_set.has_squared_loss else 1
        size_ratio = min(
            ((Z95 + POWER) * gain.error / sharpening / (gain.value - MIN_GAIN_SHARE * material)) ** 2
            for gain in worthwhile.values()
        )
        return UpdateSelection(
            evaluation_set,
            tried,
            "none",
            "unclear",
            ceil(evaluation_set.samples.patient_count * max(size_ratio - 1, MIN_MORE_PATIENTS)),
        )
    return UpdateSelection(evaluation_set, tried, "none", "immaterial")


def _select_simplest(
    evaluation_set: EvaluationSet, tried: dict[Name, EvaluatedUpdate], clear: list[Name], material: float
) -> Name:
    # A large gain that all share, as from recalibrating class weights, must not hide a clear one beyond it.
    leader = max((tried[name].gain for name in clear), key=lambda gain: gain.value)
    rivals = [name for name in clear if not (leader - tried[name].gain).low > material]
    expected = _estimate_gains(evaluation_set, tried)
    top = max(expected[name] for name in rivals)
    # Net benefit and AUROC are noisy, so there a simpler remedy may also trail by a standard error.
    slack = {name: 0 if evaluation_set.has_squared_loss else (leader - tried[name].gain).error for name in rivals}
    return next(name for name in rivals if top - expected[name] <= max(FORGONE_GAIN * abs(top), slack[name]))


def _estimate_gains(evaluation_set: EvaluationSet, tried: dict[Name, EvaluatedUpdate]) -> dict[Name, float]:
    """Average each held-out gain with the gain if the refit's scores were the true risks.

    The refit also knows the source, whose flaws a small target could not confirm alone. That favours the refit itself,
    so its gain is reduced by one standard error of its lead over the next simpler update.
    """
    if not evaluation_set.has_squared_loss or "refit" not in tried or tried["refit"].fails_later:
        return {name: one.gain.value for name, one in tried.items()}
    refit, simpler = tried["refit"], tried.get("correction") or tried["slope"]
    refitted = refit.outputs.scores
    shares = evaluation_set.deployed.normalize_weights()
    losses = {name: float(np.sum(shares @ (one.outputs.scores - refitted) ** 2)) for name, one in tried.items()}
    gains = {name: (one.gain.value + losses["none"] - losses[name]) / 2 for name, one in tried.items()}
    return gains | {"refit": gains["refit"] - (refit.gain - simpler.gain).error}
