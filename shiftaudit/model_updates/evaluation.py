"""Evaluating every candidate update on held-out patients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shiftaudit.calibration.model_validity_checks import estimate_level
from shiftaudit.calibration.outcome_model import OutcomeModel
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.model_updates.candidates import NAMES, Candidate, Name, Update, fit_candidates
from shiftaudit.model_updates.gains import MATERIAL_ERROR, EvaluationSet, Outputs
from shiftaudit.model_updates.selection import (
    MIN_GAIN_SHARE,
    PROBING_STEP,
    EvaluatedUpdate,
    UpdateSelection,
    select_update,
)
from shiftaudit.model_updates.thresholds import match_alert_rate
from shiftaudit.parallel import map_in_parallel
from shiftaudit.residuals.responses import build_responses
from shiftaudit.residuals.search import can_be_named
from shiftaudit.stats.arrays import Flags, Floats
from shiftaudit.stats.estimates import get_critical_value
from shiftaudit.stats.metrics import METRICS, Metric
from shiftaudit.stats.predictions import BINARY, Predictions
from shiftaudit.stats.rounding import round_significant
from shiftaudit.subgroups.listed import build_listed_rules


@dataclass(frozen=True)
class AuditEvidence:
    """What the audit has found. `corrected_scores` are the target's on corrected inputs, if the correction is known."""

    group_is_hurt: bool = False
    feed_is_broken: bool = False
    corrected_scores: Floats | None = None
    fell_with_alerts: bool = False


def fit_remedies(
    dataset: EvaluationDataset,
    listed: pd.DataFrame,
    models: list[OutcomeModel],
    excluded: list[str],
    is_latest: Flags | None,
    seed: int,
) -> dict[Name, Candidate]:
    """Fit each remedy, on all the patients and without some. No remedy uses the `excluded` columns.

    `is_latest` marks the newest of the target's rows, if they are dated.
    """
    samples = dataset.with_listed(listed)
    return fit_candidates(
        samples.with_table(samples.table.drop(columns=excluded)), dataset.predictions, models, is_latest, seed
    )


def try_remedies(
    dataset: EvaluationDataset,
    listed: pd.DataFrame,
    fitted: dict[Name, Candidate],
    metrics: list[Metric],
    known: AuditEvidence,
) -> UpdateSelection:
    """Measure each remedy's gain on held-out patients, and choose the simplest that is about the best."""
    samples, predictions = dataset.with_listed(listed), dataset.predictions
    evaluation_set = EvaluationSet.from_target(samples, predictions, metrics)
    # A small group's harm is material, however little it adds to everyone's loss.
    material = 0 if known.group_is_hurt else evaluation_set.material
    unchanged = Outputs.from_predictions(evaluation_set.deployed)
    tried: dict[Name, EvaluatedUpdate] = {
        "none": EvaluatedUpdate(Update(), unchanged, evaluation_set.measure_gain(unchanged))
    }
    if known.corrected_scores is not None:
        outputs = Outputs.from_predictions(replace(evaluation_set.deployed, score=known.corrected_scores))
        tried["feed"] = EvaluatedUpdate(Update(), outputs, evaluation_set.measure_gain(outputs))
    results = map_in_parallel(
        lambda name: _evaluate_candidate(fitted[name], evaluation_set, MIN_GAIN_SHARE * material), fitted, len(samples)
    )
    tried |= dict(zip(fitted, results, strict=True))
    # Where one update from the inputs fails on newer patients, the inputs' meaning is unstable for all of them.
    if any(_fails_later(candidate, evaluation_set) for candidate in fitted.values() if candidate.update.reads_inputs):
        tried = {name: replace(one, fails_later=one.update.reads_inputs) for name, one in tried.items()}
    tried = {
        name: replace(tried[name], hurts=find_harmed_groups(evaluation_set, tried[name].outputs, list(listed)))
        for name in NAMES
        if name in tried
    }
    if known.feed_is_broken:
        return UpdateSelection(evaluation_set, tried, "feed", "feed")
    if known.fell_with_alerts:
        return UpdateSelection(evaluation_set, tried, "none", "alerts")
    if predictions.is_yes_no:
        return UpdateSelection(evaluation_set, tried, "none", "no scores")
    return select_update(evaluation_set, tried, material, _has_level_shift(dataset))


def _evaluate_candidate(candidate: Candidate, evaluation_set: EvaluationSet, bar: float) -> EvaluatedUpdate:
    """A step of size c towards the truth gains c(2 − c) with an error of c, so a short one tests the direction best."""
    update, deployed = candidate.update, evaluation_set.deployed
    threshold = deployed.threshold if update.threshold is None else update.threshold
    outputs = Outputs(*candidate.predict_held_out(deployed, evaluation_set.samples.table), threshold)
    if update.formulas and evaluation_set.has_lower_net_benefit(outputs):
        outputs = _keep_alert_rate(update, outputs, deployed)
        update = replace(update, threshold=outputs.threshold)
    gain = probe = evaluation_set.measure_gain(outputs)
    if evaluation_set.has_squared_loss:
        short_step = replace(outputs, scores=deployed.score + PROBING_STEP * (outputs.scores - deployed.score))
        probe = evaluation_set.measure_gain(short_step).scale_by(1 / PROBING_STEP / (2 - PROBING_STEP))
    return EvaluatedUpdate(update, outputs, gain, probe.low > bar)


def _fails_later(candidate: Candidate, evaluation_set: EvaluationSet) -> bool:
    """Whether the update, fitted without the newest rows, clearly does harm on them, as when inputs go on drifting.

    Random folds cannot show that.
    """
    if candidate.forward is None:
        return False
    update, is_latest = candidate.forward
    latest = evaluation_set.select_rows(is_latest)
    outputs = Outputs(*update.compute_outputs(latest.deployed, latest.samples.table))
    gains = [latest.measure_gain(outputs)]
    if latest.deployed.kind in BINARY:
        gains.append(latest.measure_metric(METRICS["auroc"], outputs) - latest.measure_deployed(METRICS["auroc"]))
    if latest.deployed.has_alerts:
        gains.append(latest.measure_net_benefit_change(outputs))
    return any(gain.high < 0 for gain in gains)


def _keep_alert_rate(update: Update, outputs: Outputs, deployed: Predictions) -> Outputs:
    """Return the outputs at the threshold that raises as many alerts as now. A recalibration then changes no alert."""
    formula = update.formulas[0]
    if formula.terms or formula.slope <= 0:
        threshold = match_alert_rate(outputs.scores, float(deployed.alert.mean()))
        return Outputs(outputs.scores, 1.0 * (outputs.scores >= threshold), threshold)
    (mapped,) = formula.update_scores(np.array([deployed.threshold]), pd.DataFrame(index=[0]))
    return Outputs(outputs.scores, deployed.alert, round_significant(mapped - abs(mapped) * 1e-5, 6))


def _has_level_shift(dataset: EvaluationDataset) -> bool:
    """Whether the target's calibration-in-the-large is clearly and materially off."""
    samples, target = dataset.samples, dataset.samples.sides[1]
    levels = (
        estimate_level(samples, response[target], target)
        for response in build_responses(dataset.predictions, samples.source_count)
    )
    return any(abs(level.value) > MATERIAL_ERROR and level.is_significant() for level in levels)


def find_harmed_groups(evaluation_set: EvaluationSet, outputs: Outputs, listed: Sequence[str]) -> tuple[str, ...]:
    """The listed subgroups that are clearly worse off, allowing for their number."""
    rules = {
        str(rule): rule.select_rows(evaluation_set.samples.table)
        for rule in build_listed_rules(evaluation_set.samples, listed)
    }
    named = {name: rows for name, rows in rules.items() if can_be_named(rows[None], evaluation_set.samples)[0]}
    gains = {
        name: evaluation_set.select_rows(rows).measure_gain(Outputs(outputs.scores[rows], outputs.alerts[rows]))
        for name, rows in named.items()
    }
    return tuple(
        name for name, gain in gains.items() if gain.value < -get_critical_value(0.1 / len(gains)) * gain.error
    )
