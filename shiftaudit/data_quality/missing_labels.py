"""Whether labels that are missing, late or of one origin could explain a change in the outcome rate.

`expected` is each row's probability of the event by the source's calibration curve. Offsets are in log odds.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import xlogy

from shiftaudit.stats.arrays import Flags, Floats, Ints
from shiftaudit.stats.formula import to_logit
from shiftaudit.stats.patient_counts import SMALL_CELL

PLAUSIBLE_ERRORS = 2.5  # standard errors of the event rate among unlabelled rows
CLEAR_ERRORS = 3.0
IMMEDIATE_SHARES = (0.0, 0.25, 0.5)  # of events that are recorded on the day of the score
CLEAR_LIKELIHOOD = 2.0  # log likelihood ratio
SILENT_RATIO = 0.5  # of its share of the source's events, under which an origin has fallen silent


@dataclass(frozen=True)
class LabelledSample:
    """The scored, mature rows of one sample. `labels` is 0, 1 or NaN."""

    labels: Floats
    expected: Floats

    def __getitem__(self, rows: Flags) -> LabelledSample:
        return LabelledSample(self.labels[rows], self.expected[rows])

    @property
    def is_labelled(self) -> Flags:
        return ~np.isnan(self.labels)

    @property
    def missing_share(self) -> float:
        return float(np.isnan(self.labels).mean()) if len(self.labels) else 0.0

    def estimate_offset(self) -> tuple[float, float]:
        """Return how far the labelled rows' event rate lies above the expected one, and its standard error."""
        known = self[self.is_labelled]
        if not len(known.labels):
            return 0.0, np.inf
        rate = known.expected.mean()
        offset = _subtract_log_odds(known.labels.mean(), rate)
        return offset, float(1 / np.sqrt(len(known.labels) * rate * (1 - rate)))

    def bound_selection_bias(self, excess_share: float) -> Floats:
        """Return the low, likeliest and high change in the offset if `excess_share` of the rows got their labels.

        The event rate among unlabelled rows is estimated from their mean score, as under label shift: it lies between
        that of the events and that of the non-events.
        """
        known, unknown = self[self.is_labelled], self.expected[~self.is_labelled]
        if min(len(unknown), known.labels.sum(), (1 - known.labels).sum()) < 2:
            return np.zeros(3)
        of_others, of_events = (known.expected[known.labels == value].mean() for value in (0, 1))
        separation = max(of_events - of_others, 1e-6)
        error = self.expected.std() * np.sqrt(1 / len(unknown) + 1 / len(known.labels))
        rates = ((unknown.mean() - of_others + PLAUSIBLE_ERRORS * error * np.array([-1, 0, 1])) / separation).clip(0, 1)
        weight = excess_share / (excess_share + 1 - self.missing_share)
        observed = (1 - weight) * known.labels.mean() + weight * rates
        expected = (1 - weight) * known.expected.mean() + weight * unknown.mean()
        return np.array([_subtract_log_odds(rate, expected) for rate in observed]) - self.estimate_offset()[0]

    def measure_selection(self) -> float:
        """Return how far the labelled rows' expected rate lies from that of all rows."""
        return abs(_subtract_log_odds(self.expected[self.is_labelled].mean(), self.expected.mean()))


def _subtract_log_odds(rate: float, reference: float) -> float:
    return float(np.subtract(*to_logit(np.array([rate, reference]))))


def could_missing_labels_explain(source: LabelledSample, target: LabelledSample, tolerance: float) -> bool:
    """Whether the target's offset is material and clear, and a difference in missing labels could be behind it.

    That is so if it could remove half of the offset, or likeliest moves it by `tolerance`.
    """
    offset, error = target.estimate_offset()
    offset -= source.estimate_offset()[0]
    if abs(offset) < max(tolerance, 2 * error):
        return False
    excess_share = target.missing_share - source.missing_share
    if excess_share > 0:
        corrections = target.bound_selection_bias(excess_share)
    else:
        corrections = -source.bound_selection_bias(-excess_share)
    return bool((np.sign(offset) * corrections).min() < -abs(offset) / 2 or abs(corrections[1]) > tolerance)


def could_late_events_explain(days: np.ndarray, sample: LabelledSample, is_maturity_declared: bool) -> bool:
    """Whether events dwindle towards the last day, as they do if a label reads 0 until its event is recorded.

    Curves of recording delay compete with a lasting change that began on some day, by their Poisson likelihood.
    A tie favours the delay, unless the settings declare when a label is mature.
    """
    ages = (days.max() - days).astype(int)
    observed, expected = (np.bincount(ages, values) for values in (sample.labels, sample.expected))
    if len(observed) < 3 or observed.sum() <= SMALL_CELL:
        return False

    def compute_likelihood(recorded_shares: Floats) -> float:
        means = expected * recorded_shares
        return float(xlogy(observed, means * observed.sum() / means.sum()).sum())

    age = np.arange(len(observed)) + 0.5
    delays = np.geomspace(2, len(observed), 24)
    curves = [share + (1 - share) * np.minimum(age / delay, 1) for delay in delays for share in IMMEDIATE_SHARES]
    curves += [1 - np.exp(-3 * age / delay) for delay in delays]
    curves += [np.where(age < delay, 0.01, 1) for delay in range(1, len(observed))]
    of_delay = max(map(compute_likelihood, curves))
    ratios = (np.cumsum(observed)[:-1] + 0.5) / (np.cumsum(expected)[:-1] + 0.5)
    earlier_ratios = (observed.sum() - np.cumsum(observed)[:-1] + 0.5) / (
        expected.sum() - np.cumsum(expected)[:-1] + 0.5
    )
    steps = (np.where(age < onset, ratio, 1) for onset, ratio in enumerate(ratios / earlier_ratios, start=1))
    of_step = max(map(compute_likelihood, steps))
    margin = CLEAR_LIKELIHOOD if is_maturity_declared else -CLEAR_LIKELIHOOD
    return of_delay > max(of_step + margin, compute_likelihood(np.ones(len(age))) + 2 * CLEAR_LIKELIHOOD)


def find_silent_origin(source: pd.DataFrame, target: pd.DataFrame) -> tuple[str, str] | None:
    """Return a column and a value whose share of the events has clearly halved. Each row is one event."""
    for name in source.columns.intersection(target.columns) if len(target) else ():
        for value, count in source[name].value_counts().items():
            before, after = count / len(source), float((target[name] == value).mean())
            error = np.sqrt(before * (1 - before) * (1 / len(source) + 1 / len(target)))
            if count > SMALL_CELL and after < SILENT_RATIO * before and before - after > CLEAR_ERRORS * error:
                return str(name), str(value)
    return None


def find_silent_category(sample: LabelledSample, codes: Ints, in_source: Flags, in_target: Flags) -> int | None:
    """Return the code of a category, such as a site, whose events fell far further than those of the other rows."""
    (source_observed, source_expected), (observed, expected) = (
        [
            np.bincount(codes[rows], values[rows], minlength=codes.max() + 1)
            for values in (sample.labels, sample.expected)
        ]
        for rows in (side & sample.is_labelled & (codes >= 0) for side in (in_source, in_target))
    )
    expected = expected * (source_observed + 1) / (source_expected + 1)
    others_observed, others_expected = observed.sum() - observed, expected.sum() - expected
    expected = expected * np.minimum(others_observed / np.maximum(others_expected, 1), 1)
    error = np.sqrt(1 / (observed + 1) + 1 / (source_observed + 1) + 1 / (others_observed + 1))
    log_ratio = np.log((observed + 1) / (expected + 1))
    is_silent = (source_observed > SMALL_CELL) & (log_ratio < np.minimum(np.log(SILENT_RATIO), -CLEAR_ERRORS * error))
    return int(np.where(is_silent, log_ratio, 0).argmin()) if is_silent.any() else None


def find_vanished_classes(labels: list[Floats], scores: list[Floats]) -> list[int]:
    """Return the classes that the target has under a fifth as often as its scores and the source lead one to expect.

    Args:
        labels, scores: The source's and the target's, `(rows,)` and `(rows, classes)`.
    """
    observed = [np.bincount(sample.astype(int), minlength=scores[0].shape[1]) for sample in labels]
    expected = scores[1].sum(axis=0) * observed[0] / np.maximum(scores[0].sum(axis=0), 1e-9)
    is_vanished = (observed[0] > 2 * SMALL_CELL) & (expected > 2 * SMALL_CELL) & (observed[1] < expected / 5)
    return [int(index) for index in np.flatnonzero(is_vanished)]
