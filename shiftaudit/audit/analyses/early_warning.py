"""The newest rows against the source, without labels, so that a broken feed shows the next morning."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from shiftaudit.attribution.ratios import Mechanism, fit_ratios
from shiftaudit.attribution.shares import estimate_change
from shiftaudit.audit.analyses.feed_checks import (
    LEVEL,
    build_fault_findings,
    find_feed_faults,
    find_missing_scores,
    find_stuck_scores,
    list_unsupported_nodes,
)
from shiftaudit.audit.analyses.volume import select_newest_rows
from shiftaudit.audit.fault_diagnosis import confirm_faults
from shiftaudit.audit.findings import Finding, Kind, Result, build_feed_finding
from shiftaudit.audit.publishing.column_shifts import publish_column_shifts
from shiftaudit.audit.state import AuditState
from shiftaudit.audit.verdict import Limits, judge_metric
from shiftaudit.config.windows import to_local_naive
from shiftaudit.data.evaluation_dataset import EvaluationDataset, has_score
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data_quality.input_correction import fit_correction
from shiftaudit.data_quality.input_faults import Fault
from shiftaudit.messages import actions
from shiftaudit.messages import feeds as messages
from shiftaudit.monitoring.arrivals import Calendar, find_arrival, find_disappearance
from shiftaudit.records.sections import EarlyWarning, NewestRows
from shiftaudit.stats.metrics import METRICS
from shiftaudit.steps import prefix_steps

# Of so many such rows on an ordinary day. Weekends come a hundred times a year.
ACT_LEVEL, WATCH_LEVEL = 2e-5, 0.002
SUDDEN = np.timedelta64(7, "D")  # after which a step in the scores is for the outcomes to judge
MISSED, UNSEEN = 3.0, 18.0  # rows that should have had one flag, and any; chance gives that once in a million days
MANY = 3  # flags that stop at once
MOVED = 3.0  # standard errors of a measurement's mean rank


def analyse_newest_rows(audit: AuditState) -> Result:
    log, settings, run = audit.log or audit.window, audit.settings, prefix_steps(audit.window.run, "early")
    scored = log.scored
    occasion = audit.window.occasion
    if not (
        (occasion.live or occasion.is_of_files) and settings.time and settings.early_warning_days and len(log.days)
    ):
        return Result()
    newest = select_newest_rows(
        scored.cohort, settings.early_warning_days, to_local_naive(occasion.as_of, settings.zone)
    )
    calendar, findings = newest.calendar, newest.findings if occasion.live else []
    if audit.window.obstacle or audit.window.dataset is None:
        # It would explain why there is too little to judge.
        findings = [replace(one, verdict="cannot-assess") if one.kind is Kind.DEAD_FEED else one for one in findings]
    if settings.keep != "first":
        # A stay that is still open has had no time to reach its last or highest score.
        scored = ScoredCohort.from_scores(scored.typed_cohort.select_first_scores(run), log.scores.values)
    rows, is_scored = np.r_[np.ones(scored.samples.source_count, dtype=bool), calendar.newest], has_score(scored.scores)
    for finding in find_missing_scores(is_scored[rows], scored.samples.select_rows(rows), "the newest rows"):
        findings += _grade_finding(finding, pd.Series(is_scored), scored, calendar)
    for finding in find_stuck_scores(scored.scores[rows], scored.samples.select_rows(rows), "the newest rows"):
        findings.append(replace(finding, began=find_arrival(pd.Series(scored.scores), calendar).began))
    compared, movements = scored.has_enough_rows(rows), {}
    if compared:
        dataset = scored.build_dataset(False, rows)
        mechanisms = run("ratios", fit_ratios, dataset.samples, dataset.graph, settings.seed)
        for finding in build_fault_findings(
            run("faults", confirm_faults, dataset, []).faults, dataset.graph, "the newest rows"
        ):
            findings.append(
                replace(finding, began=find_arrival(scored.samples.table[finding.columns[0]], calendar).began)
            )
        findings += _find_stuck_flags(dataset, scored, calendar)
        alerts = list(_find_score_jump(dataset, mechanisms, scored, calendar))
        named = sorted({*list_unsupported_nodes(mechanisms), *(node for alert in alerts for node in alert.nodes)})
        movements = run("movements", publish_column_shifts, dataset.samples, dataset.graph, mechanisms, named)
        for finding in find_feed_faults(dataset, mechanisms, movements, "the newest rows"):
            findings += _grade_finding(finding, scored.samples.table[finding.columns[0]], scored, calendar)
        findings += alerts
        movements = {node: moved for node, moved in movements.items() if any(node in one.nodes for one in findings)}
    findings = [one for one in findings if not (len(one.columns) == 1 and one.columns[0] in audit.daily_inputs)]
    section = EarlyWarning(early_warning=NewestRows(since=str(newest.since), compared=compared, movements=movements))
    return Result(section, tuple(findings))


def _grade_finding(finding: Finding, column: pd.Series, scored: ScoredCohort, calendar: Calendar) -> list[Finding]:
    """Dated, and only as grave as the column's newest values are beyond what ordinary days bring."""
    found = find_arrival(column, calendar, scored.samples.inverse_design_effect)
    if found.p_value > WATCH_LEVEL:
        return []
    return [replace(finding, began=found.began, verdict=finding.verdict if found.p_value < ACT_LEVEL else "watch")]


def _find_stuck_flags(dataset: EvaluationDataset, scored: ScoredCohort, calendar: Calendar) -> Iterator[Finding]:
    """Yes-or-no inputs that the scores depend on, and that have stopped occurring. A feed loses many at once."""
    samples = scored.samples
    found = {
        name: find_disappearance(samples.table[name], calendar, samples.inverse_design_effect)
        for name in dataset.samples.table
    }
    gone = {name: one for name, one in found.items() if one and one[1] > MISSED}
    if sum(expected for _, expected in gone.values()) < UNSEEN:
        return
    dates = {name: dated for name, (dated, _) in gone.items()}
    faults = [Fault(name, "stuck", seen=samples.table[name][: samples.source_count].mode()[0]) for name in dates]
    if not (
        influential := [fault.column for fault in fit_correction(dataset.samples, dataset.predictions, faults).faults]
    ):
        return
    text = messages.describe_stuck_flags(list(dates))
    finding = build_feed_finding(
        Kind.FEED, text, (str(dataset.graph.find_node(influential[0])),), "act" if len(dates) >= MANY else "watch"
    )
    yield replace(finding, columns=tuple(dates), began=max(dates.values(), key=lambda dated: dated.day))


def _find_score_jump(
    dataset: EvaluationDataset, mechanisms: dict[str, Mechanism], scored: ScoredCohort, calendar: Calendar
) -> Iterator[Finding]:
    """A material jump in the alert rate or the mean score. Feeds break overnight, and one measurement at a time."""
    predictions, samples = dataset.predictions, dataset.samples
    if predictions.kind == "multiclass":
        return
    metric = METRICS["mean_score" if predictions.threshold is None else "alert_rate"]
    observed, limits = estimate_change(dataset, metric), Limits(scored.settings.tolerances)
    if judge_metric(metric, observed, None, samples.sizes, limits, LEVEL).verdict != "act":
        return
    shifted = tuple(node for node, mechanism in mechanisms.items() if mechanism.shifted)
    text = messages.describe_score_jump(metric, observed.change.value > 0, shifted)
    for finding in _grade_finding(
        build_feed_finding(Kind.NEWEST_SCORES, text, shifted), pd.Series(scored.scores), scored, calendar
    ):
        assert finding.began is not None
        is_sudden = finding.began.is_open or calendar.end - np.datetime64(finding.began.day) <= SUDDEN
        if not shifted and _is_better_calibrated(scored, dataset):
            yield replace(finding, verdict="watch", action=actions.CHECK_MODEL_CHANGE, blames_feed=False)
        elif is_sudden and not _has_new_case_mix(dataset):
            yield finding
        else:
            yield replace(finding, verdict="watch", action=actions.CHECK_CASE_MIX, blames_feed=False)


def _is_better_calibrated(scored: ScoredCohort, dataset: EvaluationDataset) -> bool:
    """Whether the mean score is now much nearer to the source's outcomes, as after a recalibration."""
    labels = scored.labels[: scored.samples.source_count]
    if dataset.predictions.kind == "points" or np.isnan(labels).all():
        return False
    before, after = (abs(dataset.predictions.score[side].mean() - np.nanmean(labels)) for side in dataset.samples.sides)
    return bool(after < before / 2)


def _has_new_case_mix(dataset: EvaluationDataset) -> bool:
    """Whether several measurements moved, or the mix of some category."""
    samples, moved = dataset.samples, 0
    share = samples.is_target.mean()
    for _, column in samples.table.items():
        is_measured = column.dtype.kind == "f" and column.nunique() > 2
        values = column.rank().fillna((column.count() + 1) / 2) if is_measured else column == column.mode().get(0)
        spread = np.std(values) * np.sqrt(len(samples) * share * (1 - share) / samples.inverse_design_effect)
        if abs(np.dot(values, samples.is_target - share)) > MOVED * spread > 0:
            moved += 1 if is_measured else 2
    return moved > 1
