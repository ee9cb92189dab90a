"""Disclosure control, as at NHS England and OpenSAFELY. Every count and figure is published through here.

Counts of 1 to 10 patients are withheld and the others rounded to 5. A figure is rounded to a step that is larger than
any one patient's part in it, and seldom larger than its standard error. Before that, noise of about two patients' part
is added by the cell-key method, so that the difference between two records does not show a patient.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np

from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.records.parts import Compared, Figure
from shiftaudit.stats.arrays import Flags, Floats, Ints, find_nth_smallest, select_optional
from shiftaudit.stats.estimates import Z95, Estimate
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.patient_counts import SMALL_CELL, count_patients, has_small_cell, is_small
from shiftaudit.stats.perturbation import MAX_DRAW, compute_noise_scale, draw_noise
from shiftaudit.stats.predictions import BINARY
from shiftaudit.stats.rounding import round_significant, round_step

COUNT_STEP = 5  # as at NHS England
LOSS_STEP = 3  # patients' parts, in a figure such as the Brier score, from which no count follows
LARGE_LOSS = 10  # times the mean, in a squared error; one patient's part in a share of variance is about this over n
WIDEST_GAP = 2.5  # between neighbouring round steps, from 2 to 5
RANGE_STEPS = 10  # across a column's range, at most
EFFECT_PART = 3  # times the standard error over the root of n: one patient's part where an eighth have the outcome
STRUCTURAL_ZERO = 1e-6  # of a step; the share of a node that has not shifted stays 0
MAX_LOG_MARGIN = 10  # of a ratio's interval, which keeps its ends finite
MIN_P_VALUE = 1e-12  # below which the exponent would follow single patients


def publish_count(rows: int, patients: int | None = None, cell_key: int | None = None) -> int | None:
    """Of rows, from this many different patients. Never 10, which would read as a small count.

    A count that tells something about patients needs its sample's `cell_key`.
    """
    if is_small(rows if patients is None else patients):
        return None
    noise = 0 if cell_key is None else draw_noise(cell_key, int(rows)) * compute_noise_scale(1, math.sqrt(rows))
    return int(rows) and max(COUNT_STEP * round((rows + noise) / COUNT_STEP), SMALL_CELL + COUNT_STEP)


def publish_shares(codes: Ints | Flags, size: int, patients: Ints | None, cell_key: int | None) -> list[float | None]:
    """Each code's share of the published counts. A small cell is None, and is in no total."""
    rows_of = count_patients(codes, size)
    patients_of = rows_of if patients is None else count_patients(codes, size, patients)
    counts = [publish_count(rows, people, cell_key) for rows, people in zip(rows_of, patients_of, strict=True)]
    total = sum(filter(None, counts)) or 1
    return [None if rows is None else round(rows / total, 3) for rows in counts]


def publish_share(flags: Flags, patients: Ints | None = None, cell_key: int | None = None) -> float | None:
    """The share of rows that are flagged, or None where few are or few are not."""
    others, flagged = publish_shares(flags, 2, patients, cell_key)
    return None if others is None or flagged is None or not len(flags) else round(flagged, 2)


def publish_sample_shares(flags: Flags, samples: PooledSamples) -> list[float | None]:
    """Return the share of flagged rows in the source and in the target."""
    slices_and_keys = zip(samples.sides, samples.cell_keys.by_sample, strict=True)
    return [publish_share(flags[rows], samples.get_patients(rows), cell_key) for rows, cell_key in slices_and_keys]


def publish_date_range(days: np.ndarray) -> tuple[date, date]:
    """Return the first and last of `days` once the SMALL most extreme rows at each end are left out."""
    ordered, margin = np.sort(days), min(SMALL_CELL, (len(days) - 1) // 2)
    return ordered[margin].item(), ordered[-1 - margin].item()


def publish_effect(effect: Estimate, is_ratio: bool, patient_count: int, cell_key: int) -> Figure:
    """Return a group's odds ratio or difference, from `patient_count` patients, to two significant digits."""
    ends = np.array([effect.value, effect.low, effect.high])
    ends = np.log(np.maximum(ends, 1e-9)) if is_ratio else ends
    error = (ends[2] - ends[1]) / (2 * Z95)
    ends += draw_noise(cell_key, patient_count) * compute_noise_scale(error * EFFECT_PART / patient_count**0.5, error)
    value, low, high = (round_significant(end, 2) for end in (np.exp(ends) if is_ratio else ends))
    return Figure(value=value, low=low, high=high)


def publish_bounds(values: Floats) -> tuple[float, float] | None:
    """Round numbers around all but the few most extreme values, so that neither is a patient's own."""
    if len(values) <= 2 * (SMALL_CELL + 1):
        return None
    ordered = np.sort(values)
    low, high = ordered[SMALL_CELL], ordered[-1 - SMALL_CELL]
    step = round_step((high - low) / RANGE_STEPS) or round_step(abs(low) / RANGE_STEPS) or 1
    return _trim_float(step * math.floor(low / step)), _trim_float(step * math.ceil(high / step))


def publish_p_value(value: float) -> float:
    return float(f"{max(value, MIN_P_VALUE):.0e}")


@dataclass(frozen=True)
class Rounding:
    """`error` is the standard error of the estimate that the step was chosen for, and `noise_scale` the standard
    deviation of the noise for `cell_key`."""

    step: float
    error: float = 0.0
    noise_scale: float = 0.0
    cell_key: int = 0

    @classmethod
    def from_estimate(cls, estimate: Estimate, metric: Metric | None = None) -> Rounding:
        """From the estimate's influences. A few outlying patients are hidden, but do not set the multiple."""
        assert estimate.influences is not None
        parts = estimate.influences if math.isfinite(estimate.error) else np.nan_to_num(estimate.influences)
        inner = min(SMALL_CELL, (len(parts) - 1) // 2)
        low, high = find_nth_smallest(parts, inner), -find_nth_smallest(-parts, inner)
        multiple = COUNT_STEP if metric is None or metric.is_rate else LOSS_STEP
        target_step = round_step(multiple * (high - low))
        within_error = round_step(estimate.error / WIDEST_GAP)
        patient_influence = float(np.ptp(parts))
        step = max(round_step(patient_influence), min(target_step, within_error))
        return cls(step, estimate.error, compute_noise_scale(patient_influence, estimate.error), estimate.cell_key)

    @classmethod
    def from_patient_count(cls, patients: float, cell_key: int) -> Rounding:
        step = round_step(LARGE_LOSS / patients)
        return cls(step, noise_scale=step / 2, cell_key=cell_key)

    def scale_to(self, estimate: Estimate) -> Rounding:
        """For another figure from the same patients, whose parts in it go with its standard error."""
        ratio = estimate.error / self.error if self.error > 0 and estimate.error > 0 else 1
        return Rounding(round_step(self.step * ratio), estimate.error, self.noise_scale * ratio, self.cell_key)

    def __call__(self, value: float, draw: float | None = None) -> float | None:
        """`draw` is the noise in standard deviations. By default it follows from the cell key and the value."""
        if not math.isfinite(value):
            return None
        if not self.step:
            return float(f"{value:.3g}")
        if abs(value) > STRUCTURAL_ZERO * self.step:
            draw = draw_noise(self.cell_key, round(value / self.step)) if draw is None else draw
            value += self.noise_scale * min(max(draw, -MAX_DRAW), MAX_DRAW)
        return _trim_float(self.step * round(value / self.step))

    def publish_estimate(self, estimate: Estimate, value: float | None = None) -> Figure:
        """The interval is laid around the published value, and is widened to cover the noise too."""
        if value is None:
            has_noise = estimate.noise is not None and self.error > 0
            value = self(estimate.value, (estimate.noise or 0) / self.error if has_noise else None)
        finer = Rounding(self.step / 2, noise_scale=self.noise_scale / 4, cell_key=self.cell_key)
        half_widths = (estimate.value - estimate.low, estimate.high - estimate.value)
        below, above = (finer(margin and math.hypot(margin, Z95 * self.noise_scale)) for margin in half_widths)
        if value is None or below is None or above is None:
            return Figure(value=value, low=None, high=None)
        return Figure(value=value, low=_trim_float(value - below), high=_trim_float(value + above))

    def publish_parts(self, total: float, parts: Mapping[str, Estimate]) -> dict[str, Figure]:
        """Rounded so that they add up to the rounded total. The least certain takes up what is left over."""
        roundings = {name: self.scale_to(part) for name, part in parts.items()}
        values = {name: roundings[name](part.value) or 0.0 for name, part in parts.items()}
        loosest = max(parts, key=lambda name: (parts[name].value != 0, parts[name].error))
        values[loosest] = _trim_float(total - sum(value for name, value in values.items() if name != loosest))
        return {name: roundings[name].publish_estimate(part, values[name]) for name, part in parts.items()}


def publish_estimate(estimate: Estimate, metric: Metric | None = None) -> Figure:
    return Rounding.from_estimate(estimate, metric).publish_estimate(estimate)


def publish_level(estimate: Estimate, metric: Metric) -> Figure:
    """Return a metric's value in one sample, within 0 and 1 if it is a proportion."""
    figure = publish_estimate(estimate, metric)
    if metric.is_proportion:
        return _clip_proportion(figure)
    is_loss = metric.worse == "higher" and figure.low is not None
    return figure.model_copy(update={"low": max(figure.low or 0, 0.0)}) if is_loss else figure


def publish_ratio(own: Figure, reference: Figure, exact: tuple[float, float, float]) -> tuple[float, float, float]:
    """Return the ratio of two published values, with an interval from theirs, which cover their noise.

    It holds 1 wherever the `exact` interval does, so that noise never reads as a difference.
    """
    assert own.value is not None
    assert reference.value
    ratio, (_, exact_low, exact_high) = own.value / reference.value, exact
    low, high = 0.0, exact_high
    if ratio > 0:
        margin = min(math.hypot(_get_relative_margin(own), _get_relative_margin(reference)), MAX_LOG_MARGIN)
        low, high = ratio * math.exp(-margin), ratio * math.exp(margin)
    if exact_low <= 1 <= exact_high:
        low, high = min(low, 1.0), max(high, 1.0)
    return round(ratio, 2), round(low, 2), round(high, 2)


def _get_relative_margin(figure: Figure) -> float:
    assert figure.value
    return max(abs((end or 0) - figure.value) for end in (figure.low, figure.high)) / figure.value


def publish_metric(dataset: EvaluationDataset, metric: Metric, estimate: Estimate | None = None) -> Figure | None:
    """Return `metric` on all of the dataset's rows, or None if it is withheld or undefined."""
    estimate = estimate or dataset.estimate_metric(metric, slice(None))
    return None if math.isnan(estimate.value) or is_disclosive(dataset, metric) else publish_level(estimate, metric)


def publish_change(source: Estimate, target: Estimate, metric: Metric, stretch: float = 1) -> tuple[Compared, Rounding]:
    """The change is that of the rounded values. The rounding is the one for it and for its shares.

    The intervals are made `stretch` times as wide.
    """
    change, before, after = (
        target - source,
        Rounding.from_estimate(source, metric),
        Rounding.from_estimate(target, metric),
    )
    noise_scale = math.hypot(before.noise_scale, after.noise_scale)
    rounding = Rounding(max(before.step, after.step), change.error, noise_scale, change.cell_key)
    first, second = (
        before.publish_estimate(source.widen_interval(stretch)),
        after.publish_estimate(target.widen_interval(stretch)),
    )
    if metric.is_proportion:
        first, second = _clip_proportion(first), _clip_proportion(second)
    difference = None if first.value is None or second.value is None else _trim_float(second.value - first.value)
    apart = rounding.publish_estimate(change.widen_interval(stretch), difference)
    return Compared(source=first, target=second, change=apart), rounding


def _clip_proportion(rate: Figure) -> Figure:
    if rate.value is None or rate.low is None or rate.high is None:
        return rate
    return Figure(value=min(max(rate.value, 0.0), 1.0), low=max(rate.low, 0.0), high=min(rate.high, 1.0))


def _trim_float(value: float) -> float:
    """Without the last bits that arithmetic leaves."""
    return float(f"{round(value, 14):.10g}") + 0.0


def is_disclosive(
    dataset: EvaluationDataset, metric: Metric, groups: Ints | None = None, among: Flags | None = None
) -> bool:
    """Whether the metric rests on a count of 1 to 10 patients, in any of the groups, or `among` some rows."""
    rows = slice(None) if among is None else among
    if (cells := _assign_cells(dataset, metric)) is None:
        return False
    cells = cells[rows] + (0 if groups is None else 8 * groups[rows])
    patients = dataset.samples.get_patients(rows)
    if metric.needs_course == "lead_hours":  # It rests on the events caught, and tells nothing of the others.
        is_caught = cells % 4 == 3
        cells, patients = cells[is_caught], select_optional(patients, is_caught)
    return has_small_cell(cells, patients)


def _assign_cells(dataset: EvaluationDataset, metric: Metric) -> Ints | None:
    """Return each row's cell, with a bit each for its alert, event and sample. None if `metric` rests on no count."""
    predictions = dataset.predictions
    if predictions.kind not in BINARY and not metric.needs_threshold:
        return None
    is_event = metric.needs_label & predictions.is_event
    if metric.uses_alerts:
        is_high = predictions.alert.astype(bool) & ~(is_event & (predictions.caught == 0))
    else:
        is_high = predictions.score == predictions.score.max()
        if not (is_high | (predictions.score == predictions.score.min())).all():
            return None
    return is_high + np.int8(2) * is_event + np.int8(4) * (dataset.samples.is_target == 1)


def find_withheld_groups(dataset: EvaluationDataset, metric: Metric, groups: Ints) -> set[int]:
    """Those in which the metric is revealing, and enough of the smallest others that the total does not tell."""
    sizes = np.bincount(groups)
    codes = [int(code) for code in np.argsort(sizes, kind="stable") if sizes[code]]
    hidden = {code for code in codes if is_disclosive(dataset, metric, among=groups == code)}
    for code in codes:
        if hidden and is_disclosive(dataset, metric, among=np.isin(groups, list(hidden))):
            hidden.add(code)
    return hidden
