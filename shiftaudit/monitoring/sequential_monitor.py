"""Sequential monitoring of one site's labelled rows from the baseline on. A long log is processed span by span."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.monitoring.counted import EventRows, compute_within_patient_covariance
from shiftaudit.monitoring.directions import Material, build_directions
from shiftaudit.monitoring.episodes import MonitoringResult
from shiftaudit.monitoring.events import Events, build_event_kinds
from shiftaudit.monitoring.hypotheses import compute_expected_ratios, compute_likelihood_ratios
from shiftaudit.monitoring.likelihood_ratios import DailyLogLikelihoodRatios
from shiftaudit.monitoring.partial_follow_up import EvidenceHistory, FollowedRows, TimingOffsets
from shiftaudit.residuals.candidate_features import bin_columns
from shiftaudit.stats.arrays import Floats, Ints, apply_weights, select_optional
from shiftaudit.stats.formula import to_probability
from shiftaudit.stats.predictions import Predictions


@dataclass(frozen=True)
class SpanSummary:
    """All that the monitor needs of a span of days. `counted` has the rows for each kind of event."""

    likelihood_ratios: DailyLogLikelihoodRatios
    counted: list[EventRows]

    def select_days(self, days: np.ndarray) -> SpanSummary:
        """With only these days."""
        if (kept := np.isin(self.likelihood_ratios.days, days)).all():
            return self
        return SpanSummary(
            self.likelihood_ratios.select_days(kept),
            [rows.select_rows(np.isin(rows.days, days)) for rows in self.counted],
        )


@dataclass(frozen=True)
class SequentialMonitor:
    """`counted` is for the kind of event that the last alarm was about."""

    likelihood_ratios: DailyLogLikelihoodRatios
    result: MonitoringResult
    counted: EventRows

    @classmethod
    def from_spans(
        cls, spans: Sequence[SpanSummary], daily: DailyLogLikelihoodRatios, course: MonitoringResult
    ) -> SequentialMonitor:
        first = spans[-1].counted[0]
        hypothesis = course.episodes[-1].hypothesis if course.episodes else first
        return cls(
            daily, course, EventRows.concatenate_spans(_select_kind(spans, hypothesis.events, hypothesis.column))
        )

    @cached_property
    def day(self) -> Ints:
        """Each counted row's place among the daily likelihood ratios' days."""
        return np.searchsorted(self.likelihood_ratios.days, self.counted.days)


def summarize_span(
    samples: PooledSamples,
    predictions: Predictions,
    days: np.ndarray,
    material: Material,
    earlier: Sequence[SpanSummary] = (),
) -> SpanSummary:
    """Compute the labelled rows' daily likelihood ratios. `samples` holds inputs only, and `days` are its target's."""
    binned_features = bin_columns(samples.select_sample(0))
    kinds = build_event_kinds(samples, predictions)
    counted, added = [], []
    for events in kinds:
        covariance, rows = _compute_covariances(
            events, samples, days, _select_kind(earlier, events.kind, events.column)
        )
        if events.weights is not None:
            # A row's own variance is not what its weight says, only their sum is.
            risks = to_probability(events.linear_predictor)
            excess = (events.weights * (events.happened - risks)) ** 2 - events.weights * risks * (1 - risks)
            covariance = covariance + samples.is_target * excess
        counted.append(rows)
        added.append(covariance)
    return SpanSummary(
        compute_likelihood_ratios(samples, kinds, added, build_directions(binned_features), days, material), counted
    )


def summarize_follow_up(
    samples: PooledSamples,
    predictions: Predictions,
    rows: FollowedRows,
    earliness: Floats,
    first_day: np.datetime64,
    material: Material,
) -> tuple[EvidenceHistory, EventRows]:
    """Compute the evidence of patients who are still being followed. The target's labels are not read.

    `earliness` is `EventTiming.score_event_times` of the source.
    """
    (events,), log = build_event_kinds(samples, predictions), samples.sides[1]
    risks, day = to_probability(events.linear_predictor), rows.starts.astype(int)
    events = replace(events, happened=np.where(samples.is_target, risks, events.happened))
    covariance, counted = _compute_covariances(events, samples, first_day + day, [])
    if events.weights is not None:
        covariance = covariance + samples.is_target * events.weights * (events.weights - 1) * risks * (1 - risks)
    directions, calendar = (
        build_directions(bin_columns(samples.select_sample(0))),
        first_day + np.arange(rows.day_count),
    )
    expected, terms = compute_expected_ratios(samples, events, covariance, directions, day, calendar, material)
    of_scores = [hypothesis.direction.term is None for hypothesis in expected.hypotheses]
    is_of_scores = np.isin(np.arange(len(terms.vectors)), terms.vector_indices[of_scores])
    offsets = TimingOffsets.fit(terms.source_vectors, earliness, is_of_scores)
    history = EvidenceHistory(expected, terms, rows, risks[log], select_optional(events.weights, log), offsets)
    happened, expected_events = history.count_events()
    return history, replace(counted, happened=happened, expected=expected_events)


def _compute_covariances(
    events: Events, samples: PooledSamples, days: np.ndarray, earlier: list[EventRows]
) -> tuple[Floats, EventRows]:
    """Return what each row's patient adds to its variance, and the log's rows with their weights applied."""
    source, log = samples.sides
    # Each side by itself: the log may repeat stays where the source has only patients who return.
    of_source, _ = compute_within_patient_covariance(
        _build_event_rows(events, samples, source, np.zeros(samples.source_count, dtype=days.dtype))
    )
    of_log, rows = compute_within_patient_covariance(_build_event_rows(events, samples, log, days), earlier)
    if events.weights is None:
        return np.r_[of_source, of_log], rows
    happened, expected = (apply_weights(values, events.weights[log]) for values in (rows.happened, rows.expected))
    return np.r_[of_source, of_log] * events.weights**2, replace(rows, happened=happened, expected=expected)


def _build_event_rows(events: Events, samples: PooledSamples, side: slice, days: np.ndarray) -> EventRows:
    expected = to_probability(events.linear_predictor[side])
    return EventRows(events.kind, events.column, days, events.happened[side], expected, samples.get_patients(side))


def _select_kind(spans: Sequence[SpanSummary], events: str, column: int | None) -> list[EventRows]:
    return [rows for span in spans for rows in span.counted if (rows.events, rows.column) == (events, column)]
