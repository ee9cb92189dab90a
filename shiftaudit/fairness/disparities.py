"""Each group's error rates over a reference group's, against the four-fifths rule."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import exp, hypot, log

import numpy as np

from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.residuals.responses import build_responses
from shiftaudit.stats.arrays import ALL_ROWS, Flags, Floats, Ints
from shiftaudit.stats.estimates import Z95, Estimate, get_critical_value
from shiftaudit.stats.glm import MIN_PENALTY
from shiftaudit.stats.metrics import METRICS, Metric
from shiftaudit.stats.patient_counts import SMALL_CELL
from shiftaudit.stats.predictions import BINARY, Predictions

LOWEST_RATIO, HIGHEST_RATIO = 0.8, 1.25
LEVEL = 0.05  # the probability of any false flag in a table
MIN_WIDENING = log(1.15)
# The metrics that are compared, with each row's part of their denominators.
DENOMINATORS: dict[str, Callable[[Predictions], Floats]] = {
    "sensitivity": lambda p: p.label,
    "false_positive_rate": lambda p: 1 - p.label,
    "ppv": lambda p: p.alert,
    "alert_rate": lambda p: np.ones(len(p.label)),
    "observed_expected": lambda p: p.score,
}


@dataclass(frozen=True)
class Grouping:
    """One column's groups. `codes` is `(rows,)`, `names` has the groups to compare, and `reference` is one of them."""

    column: str
    codes: Ints
    names: dict[int, str]
    reference: int

    def __getitem__(self, rows: slice | Flags) -> Grouping:
        return replace(self, codes=self.codes[rows])


@dataclass(frozen=True)
class Disparity:
    """One metric of one group, over the reference group's, with a 95% interval.

    Attributes:
        flagged: The ratio is clearly outside 0.8 to 1.25, allowing for every comparison in the table.
        explained: It is an alert rate that would be flagged, but the groups' different risks account for it.
        excess_z_score: By how many standard errors the ratio lies outside that range. Inside, it is negative.
    """

    column: str
    group: str
    reference: str
    metric: str
    value: float
    reference_value: float
    ratio: float
    low: float
    high: float
    flagged: bool = False
    explained: bool = False
    excess_z_score: float = field(default=0.0, repr=False)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.column, self.group, self.metric


@dataclass(frozen=True)
class GroupedSample:
    """One sample with its groups. `alerts` take the place of those that its scores and threshold give."""

    dataset: EvaluationDataset
    groupings: Sequence[Grouping]
    alerts: Floats | None = None

    def select_dataset(self, metric: Metric) -> EvaluationDataset:
        if self.alerts is None or not metric.uses_alerts:
            return self.dataset
        return replace(self.dataset, predictions=replace(self.dataset.predictions, score=self.alerts, threshold=0.5))

    def list_metrics(self) -> list[Metric]:
        predictions = self.dataset.predictions
        metrics = [METRICS[name] for name in DENOMINATORS] if predictions.kind in BINARY else []
        usable = [metric for metric in metrics if not metric.find_obstacle(predictions)]
        return [metric for metric in usable if metric.uses_alerts or not predictions.is_yes_no]


def find_disparities(sample: GroupedSample) -> list[Disparity]:
    """Compare every group with its reference, and flag by Bonferroni's rule over all the comparisons."""
    compared = [
        (grouping, code, disparity)
        for grouping in sample.groupings
        for metric in sample.list_metrics()
        for code, disparity in _compare_groups(sample.select_dataset(metric), grouping, metric)
    ]
    critical, found = get_critical_value(2 * LEVEL / max(len(compared), 2)), []
    for grouping, code, disparity in compared:
        is_outside = disparity.excess_z_score > critical
        is_explained = is_outside and disparity.metric == "alert_rate"
        is_explained = is_explained and not _has_other_risk_at_same_score(sample.dataset, grouping, code, disparity)
        found.append(replace(disparity, flagged=is_outside and not is_explained, explained=is_explained))
    return found


def has_widened(before: Disparity, after: Disparity, level: float) -> bool:
    """Whether `after` is flagged, and lies clearly and materially further out than `before`, one-sided at `level`."""
    if not (after.flagged and before.ratio > 0):
        return False
    if after.ratio == 0:
        return after.high < before.low
    widening = log(after.ratio / before.ratio) * (1 if after.ratio > 1 else -1)
    error = hypot(*(log(one.high / one.ratio) / Z95 for one in (before, after)))
    return widening > max(MIN_WIDENING, get_critical_value(2 * level) * error)


def _compare_groups(dataset: EvaluationDataset, grouping: Grouping, metric: Metric) -> Iterator[tuple[int, Disparity]]:
    estimates = {
        code: _estimate_group(dataset, metric, rows)
        for code in grouping.names
        if (rows := grouping.codes == code).any()
    }
    reference, reference_size = estimates.pop(grouping.reference, (None, 0))
    if reference is None or not reference.value > 0:
        return
    for code, (own, size) in estimates.items():
        if np.isnan(own.value):
            continue
        ratio = max(own.value, 0) / reference.value
        # With no case in its numerator, a rate is below 3 over its denominator (Hanley and Lippman-Hand 1983).
        low, high = 0.0, 3 / max(size, 1e-9) / reference.value
        if ratio > 0:
            margin = min(Z95 * hypot(own.error / own.value, reference.error / reference.value), 10)
            low, high = ratio * exp(-margin), ratio * exp(margin)
        z_score = _score_excess(own, reference, size, metric) if min(size, reference_size) > SMALL_CELL else 0.0
        names = grouping.column, grouping.names[code], grouping.names[grouping.reference], metric.name
        yield code, Disparity(*names, own.value, reference.value, ratio, low, high, excess_z_score=z_score)


def _estimate_group(dataset: EvaluationDataset, metric: Metric, rows: Flags) -> tuple[Estimate, float]:
    """Return the metric on `rows`, and the effective size of its denominator."""
    predictions = dataset.predictions[rows]
    denominator = predictions.compute_mean(DENOMINATORS[metric.name](predictions))[0]
    size = denominator * (predictions.effective_size if metric.needs_label else len(predictions.label))
    return dataset.estimate_metric(metric, rows).without_influences(), size


def _score_excess(own: Estimate, reference: Estimate, size: float, metric: Metric) -> float:
    """Test against the nearer bound. The variance is at least that at the bound, since a rate of 0 or 1 shows none."""
    sign, bound = (1, HIGHEST_RATIO) if own.value > reference.value else (-1, LOWEST_RATIO)
    at_bound = bound * reference.value
    null_variance = at_bound * (max(1 - at_bound, 0) if metric.is_proportion else 1) / size
    error = hypot(max(own.error, null_variance**0.5), bound * reference.error)
    return sign * (own.value - at_bound) / max(error, 1e-12)


def _has_other_risk_at_same_score(
    dataset: EvaluationDataset, grouping: Grouping, code: int, disparity: Disparity
) -> bool:
    """Whether a group with more alerts has clearly fewer outcomes at the same score, or the reverse."""
    rows = np.isin(grouping.codes, (code, grouping.reference))
    (response,) = build_responses(dataset.predictions[rows], int(rows.sum()))
    curve, penalty = response.build_spline_design(ALL_ROWS)
    fit = response.fit(np.vstack([curve, grouping.codes[rows] == code]), np.r_[penalty, MIN_PENALTY])
    against_alerts = fit.coefficients[-1] * (-1 if disparity.ratio > 1 else 1)
    error = fit.errors[-1] / dataset.samples.inverse_design_effect**0.5
    return bool(against_alerts > max(log(HIGHEST_RATIO), Z95 * error))
