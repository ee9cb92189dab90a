"""From a metric's change and its error to `ok`, `watch` or `act`."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import log
from typing import Literal

import numpy as np

from shiftaudit.attribution.shares import Change
from shiftaudit.calibration.expected_performance import Split
from shiftaudit.config.sections import Analysis
from shiftaudit.records.parts import VERDICTS, Verdict
from shiftaudit.stats.estimates import Z95, Estimate, get_critical_value
from shiftaudit.stats.metrics import METRICS, Metric
from shiftaudit.stats.predictions import BINARY, Predictions
from shiftaudit.stats.rounding import round_significant

# With no shift, how many times a year a deployment is at `act`, and how that is shared.
FALSE_ALARMS = 1 / 20
FOR_WATCH, FOR_NETWORK, FOR_FEEDS = 0.84 * FALSE_ALARMS, 0.04 * FALSE_ALARMS, 0.06 * FALSE_ALARMS
NIGHTS = 365
MATERIAL_ODDS_RATIO = 1.5  # as the default `group_tolerance`
ONCE_ALARMED = 0.001  # the verdict is `act` already, and the other tests only say what and who

Ground = Literal["held", "unsure", "foreseen", "better", "worse", "floor"]


def compute_nightly_level(is_watched: bool) -> float:
    """The probability of a false `act` on one night, for the metrics and as much again for the groups."""
    return (FALSE_ALARMS - FOR_FEEDS - (FOR_WATCH + FOR_NETWORK) * is_watched) / 2 / NIGHTS


@dataclass(frozen=True)
class Limits:
    """The user's tolerances and floors, by metric.

    `max_rate_change` caps the default tolerance of the metrics of the outcome rate, as a share of the source's value.
    `outcome_rate` is the source's, for a default tolerance that is stated for each event.
    """

    tolerances: dict[str, float | str] = field(default_factory=dict)
    floors: dict[str, float] = field(default_factory=dict)
    max_rate_change: float | None = None
    outcome_rate: float = 1.0

    @classmethod
    def from_source(cls, settings: Analysis, source: Predictions | None) -> Limits:
        """`source` is None where it has no labels."""
        if source is None:
            return cls(settings.tolerances, settings.floors)
        rate = round_significant(source.compute_mean(source.label)[0], 2)
        return cls(settings.tolerances, settings.floors, compute_material_rate_change(source), rate)

    @property
    def level_tolerance(self) -> float:
        """The tolerance of observed/expected, in log odds."""
        return log(1 + Limits(self.tolerances).get_tolerance(METRICS["observed_expected"], 1))

    def get_tolerance(self, metric: Metric, source: float) -> float:
        """Return the material worsening of `metric` in its own units, where its value in the source is `source`."""
        allowed = self.tolerances.get(metric.name, metric.tolerance)
        tolerance = abs(source) * float(allowed[:-1]) / 100 if isinstance(allowed, str) else allowed
        if metric.name in self.tolerances:
            return tolerance
        if metric.measures_level and self.max_rate_change:
            return min(tolerance, self.max_rate_change * abs(source))
        return tolerance * self.outcome_rate if metric.needs_risk else tolerance


def compute_material_rate_change(source: Predictions) -> float | None:
    """Return the relative change in the outcome rate if every patient's odds were multiplied by MATERIAL_ODDS_RATIO.

    A common outcome's rate can hardly rise by a fifth, however far its odds do. None unless the labels are binary.
    """
    if source.kind not in BINARY or not np.ptp(source.label) or not np.ptp(source.score):
        return None
    shares = source.normalize_weights()
    (_, covariance), (_, variance) = np.cov(source.label, source.score, bias=True, aweights=shares)
    rate = float(shares @ source.label)
    unexplained = 1 - covariance**2 / variance / (rate * (1 - rate))
    return max(round(float((1 - rate) * unexplained * log(MATERIAL_ODDS_RATIO)), 2), 0.01)


@dataclass(frozen=True)
class Judgement:
    """`harm` is the worsening in tolerances, and `tolerance` one of those in the metric's units.

    `holds` says that a material worsening beyond the foreseen one is ruled out, and `reach` is the worsening from
    which one is.
    """

    verdict: Verdict
    ground: Ground
    tolerance: float
    harm: float
    clear: bool
    holds: bool
    reach: float
    floor: float | None


@dataclass(frozen=True)
class _Test:
    """One way of measuring a worsening, which is above zero."""

    harm: float
    error: float
    tolerance: float

    def get_verdict(self, needed: float) -> Verdict:
        if self.harm >= self.tolerance and self.harm > needed * self.error:
            return "act"
        return "ok" if self.reach <= self.tolerance else "watch"

    @property
    def reach(self) -> float:
        return self.harm + Z95 * self.error

    @property
    def is_clear(self) -> bool:
        return self.harm > Z95 * self.error

    @property
    def is_real(self) -> bool:
        """Clear, and a large enough part of a material change to be named."""
        return self.is_clear and self.harm >= self.tolerance / 2


def judge_metric(
    metric: Metric, observed: Change, split: Split | None, rows: tuple[float, float], limits: Limits, level: float
) -> Judgement:
    """`level` is this metric's share of the false alarms. Without a `split`, the whole change is judged.

    With one, harm must be past the source's value, past what the scores foresee, and past good calibration if
    either sample has that.
    """
    source, target, change = observed.source, observed.target, observed.change
    tolerance = limits.get_tolerance(metric, source.value)
    # A sample with few events understates its error just when it is extreme, so the larger one's spread counts too.
    spread = (source if rows[0] >= rows[1] else target).error * max(rows) ** 0.5
    error = max(change.error, spread * (1 / rows[0] + 1 / rows[1]) ** 0.5)
    level /= 1 + (metric.name in limits.floors)
    needed = get_critical_value(level if metric.worse == "either" else 2 * level)

    def build_test(estimate: Estimate, sign: int, allowed: float = tolerance) -> _Test:
        return _Test(sign * estimate.value, error * (estimate.error / change.error if change.error else 1), allowed)

    def build_tests(sign: int) -> list[_Test]:
        found = [build_test(change, sign), *([build_test(split.rest, sign)] if split else [])]
        if split and (past := split.past_calibration):
            found.append(build_test(past, sign, limits.get_tolerance(metric, target.value - past.value)))
        return found

    def find_mildest_verdict(sign: int) -> Verdict:
        return min((one.get_verdict(needed) for one in build_tests(sign)), key=VERDICTS.index)

    signs = {"higher": [1], "lower": [-1], "either": [1, -1]}[metric.worse]
    verdict = max(map(find_mildest_verdict, signs), key=VERDICTS.index)
    holds = verdict == "ok"
    sign = max(signs, key=lambda sign: sign * change.value)
    total, *beyond = build_tests(sign)
    ground: Ground = "held" if holds else "unsure"
    if split and split.past_calibration and _is_nearer(metric, observed) and total.is_clear and beyond[0].is_clear:
        verdict, ground = min(verdict, "watch", key=VERDICTS.index), "better"
    elif verdict == "act" or (not holds and total.is_clear and all(one.is_real for one in beyond)):
        ground = "worse"
    elif split and total.harm >= tolerance and build_test(split.foreseen, sign).is_real:
        verdict, ground = "watch", "foreseen"
    past_floor = judge_limit(metric, target, max(target.error, spread / rows[1] ** 0.5), limits, level)
    if VERDICTS.index(past_floor) > VERDICTS.index(verdict) or (past_floor == "watch" and ground == "unsure"):
        verdict, ground = past_floor, "floor"
    return Judgement(
        verdict=verdict,
        ground=ground,
        tolerance=tolerance,
        harm=total.harm / (tolerance or 1),
        clear=abs(total.harm) > Z95 * total.error,
        holds=holds,
        reach=max(min(one.reach for one in build_tests(sign)) for sign in signs),
        floor=limits.floors.get(metric.name),
    )


def _is_nearer(metric: Metric, observed: Change) -> bool:
    """Whether observed over expected moved towards 1, both as a difference and as a ratio. Past 1, it must halve."""
    before, after = observed.source.value, observed.target.value
    if metric.ideal is None or min(before, after) <= 0:
        return False
    part = 1 / 2 if (before - 1) * (after - 1) < 0 else 1
    return abs(after - 1) < abs(before - 1) and abs(log(after)) < part * abs(log(before))


def judge_limit(metric: Metric, target: Estimate, error: float, limits: Limits, level: float) -> Verdict:
    if (floor := limits.floors.get(metric.name)) is None:
        return "ok"
    shortfall = target.value - floor if metric.worse == "higher" else floor - target.value
    if shortfall > get_critical_value(2 * level) * error:
        return "act"
    return "watch" if shortfall > 0 else "ok"
