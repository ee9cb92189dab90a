"""The rows and labels that the sequential monitor takes from a log, for complete labels and for partial follow-up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shiftaudit.audit.timeline.event_gaps import DAY
from shiftaudit.audit.verdict import FOR_WATCH, Limits
from shiftaudit.audit.window import Window
from shiftaudit.data.evaluation_dataset import EvaluationDataset, has_score
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.incomplete_labels.event_timing import EventTiming
from shiftaudit.incomplete_labels.nuisance import to_link
from shiftaudit.monitoring.directions import Material
from shiftaudit.monitoring.episodes import detect_change_points
from shiftaudit.monitoring.partial_follow_up import FollowedRows
from shiftaudit.monitoring.sequential_monitor import SequentialMonitor, SpanSummary, summarize_follow_up, summarize_span
from shiftaudit.stats.arrays import Flags, Floats
from shiftaudit.stats.metrics import METRICS
from shiftaudit.stats.predictions import Predictions


def summarize_stays(log: Window, stays: Flags, earlier: Sequence[SpanSummary]) -> SpanSummary:
    """Summarize the labelled ones among the target's `stays`.

    Treated stays are left out, and not weighted back, so that an alarm depends on no later row.
    """
    scored, outcomes = log.scored, log.scored.cohort.target.outcomes
    is_reviewed = scored.estimator and outcomes.label_probabilities is not None
    labels = scored.estimator.target.values if scored.estimator and is_reviewed else outcomes.untreated_labels
    rows, samples, predictions = _build_sequence(log, np.where(stays, labels, np.nan))
    days, material = log.days[rows[scored.samples.source_count :]], _build_material(log, predictions[samples.sides[0]])
    # Only patients who return tie a span to those before it.
    return log.run(
        "tally", summarize_span, samples, predictions, days, material, () if samples.patients is None else earlier
    )


def has_partial_follow_up(log: Window) -> bool:
    """Whether both samples have follow-up, so that the source can say when events come."""
    return all(sample.outcomes.follow_up for sample in log.scored.cohort.sides.values())


def monitor_follow_up(log: Window, stays: Flags) -> SequentialMonitor | None:
    """Monitor the target's `stays` on their follow-up so far. Returns None if none of them has a score."""
    scored, (source, target) = log.scored, log.scored.cohort.sides.values()
    assert source.outcomes.follow_up is not None
    assert target.outcomes.follow_up is not None
    assert target.start is not None
    is_untreated = True if target.outcomes.is_treated is None else ~target.outcomes.is_treated
    rows, samples, predictions = _build_sequence(
        log, np.where(stays & is_untreated & target.outcomes.is_estimable, 0, np.nan)
    )
    in_source, in_target = np.split(rows, [source.stay_count])
    if not in_target.any():
        return None
    count, first_day = samples.source_count, log.days[in_target].min()
    starts = (target.start[in_target] - first_day) / DAY
    by_time = np.argsort(starts, kind="stable")
    order = np.r_[np.arange(count), count + by_time]
    samples = PooledSamples(samples.table.iloc[order].reset_index(drop=True), count, samples.get_patients(order))
    predictions, links = predictions[order], to_link(predictions.score)[order]
    if predictions.likelihood_weights is not None:
        # Those of the target's placeholder labels mean nothing.
        own = np.ones(len(starts)) if predictions.sample_weights is None else predictions.sample_weights[count:]
        predictions = replace(predictions, likelihood_weights=np.r_[predictions.likelihood_weights[:count], own])
    draws = scored.samples.uniform_draws[: source.stay_count][in_source]
    of_source = source.outcomes.follow_up[in_source]
    timing = EventTiming.fit(of_source, links[:count], draws, links)
    followed = FollowedRows(starts[by_time], target.outcomes.follow_up[in_target][by_time], timing[count:])
    earliness = timing[:count].score_event_times(of_source)
    material = _build_material(log, predictions[:count])
    history, counted = log.run(
        "tally", summarize_follow_up, samples, predictions, followed, earliness, first_day, material
    )
    result = log.run("watch", detect_change_points, history.compute_latest(), FOR_WATCH, history)
    is_retracted = bool(result.timing_change and result.timing_change.is_retracted)
    return SequentialMonitor(replace(history, waits_for_horizon=is_retracted).compute_latest(), result, counted)


def _build_sequence(log: Window, target_labels: Floats) -> tuple[Flags, PooledSamples, Predictions]:
    """Return the stays that have a score and a label, their inputs and subgroups, and their predictions."""
    scored = log.scored
    source_labels = scored.estimator.source.values if scored.estimator else scored.cohort.source.outcomes.labels
    labels = np.r_[source_labels, target_labels]
    rows = has_score(scored.scores) & ~np.isnan(labels)
    dataset: EvaluationDataset = scored.build_dataset(True, rows, labels)
    table = scored.typed_cohort.columns.table[rows].reset_index(drop=True)
    return rows, replace(dataset.samples, table=table), dataset.predictions


def _build_material(log: Window, source: Predictions) -> Material:
    settings = log.settings
    level = METRICS["prevalence" if "prevalence" in settings.tolerances else "observed_expected"]
    usual = source.compute_mean(source.label)[0] if level.is_rate else 1
    tolerance = Limits(settings.tolerances).get_tolerance(level, usual) / (abs(usual) or 1)
    return Material(1 + tolerance, settings.group_tolerance)
