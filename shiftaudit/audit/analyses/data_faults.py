"""Faults in the labels, or in an input's meaning, that could explain the other findings. No update is then advised."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from shiftaudit.audit.estimation import Estimates
from shiftaudit.audit.findings import Finding, Kind
from shiftaudit.audit.state import AuditState
from shiftaudit.calibration.curve import CalibrationCurve
from shiftaudit.data.cohort import CohortSample
from shiftaudit.data.evaluation_dataset import has_score
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data_quality import missing_labels, row_checks
from shiftaudit.data_quality.default_scores import find_default_score
from shiftaudit.data_quality.missing_labels import LabelledSample
from shiftaudit.messages import data_faults as messages
from shiftaudit.messages.catalogue import Message
from shiftaudit.residuals.responses import build_responses
from shiftaudit.stats.arrays import Flags
from shiftaudit.stats.formula import Rule
from shiftaudit.stats.graph import SCORE
from shiftaudit.stats.predictions import BINARY

EXPLAINED_KINDS = (Kind.ALERTS, Kind.ONE_GROUP, Kind.METRIC, Kind.GROUP, Kind.ALARM)
CALIBRATION_KINDS = (Kind.ONE_GROUP, Kind.GROUP, Kind.ALARM)
MAX_MISSING_AMOUNTS = 0.1  # more of the rows without a numeric label; the longest stays are the last to get one


def add_data_faults(audit: AuditState, findings: list[Finding]) -> list[Finding]:
    """Return `findings` with the faults. Each is as grave as the gravest finding that it could explain, or `watch`."""
    if (found := audit.labelled_estimates) is None:
        return findings
    if any(finding.kind is Kind.EXPOSURE for finding in findings):
        # Exposure changes the risk that a highest score stands for, which is all that these findings say.
        findings = [replace(one, verdict="watch") if one.kind in CALIBRATION_KINDS else one for one in findings]
    is_act = any(
        finding.verdict == "act" and finding.kind in (*EXPLAINED_KINDS, Kind.DISPARITY) for finding in findings
    )
    faults = [*_check_inputs(audit, found), *_check_labels(audit, found, findings)]
    faults += [finding for finding in findings if finding.kind is Kind.EXPOSURE]
    others = [finding for finding in findings if finding.kind is not Kind.EXPOSURE]
    return [*others, *(replace(fault, verdict="act") if is_act else fault for fault in faults)]


def _check_inputs(audit: AuditState, found: Estimates) -> Iterator[Finding]:
    for suspect in found.suspect_inputs:
        text, step = messages.describe_suspect_input(suspect), messages.advise_input_check(suspect.column)
        nodes = tuple(filter(None, [audit.scored.graph.find_node(suspect.column)]))
        yield Finding(Kind.SUSPECT_INPUT, "watch", text, step, nodes, blames_feed=True, columns=(suspect.column,))


def _build_finding(audit: AuditState, text: Message, step: Message) -> Finding:
    nodes = (str(audit.scored.graph.find_node(audit.settings.label)),)
    return Finding(Kind.LABELS, "watch", text, step, nodes, blames_feed=True)


def _check_labels(audit: AuditState, found: Estimates, findings: list[Finding]) -> Iterator[Finding]:
    scored, predictions, label = audit.scored, found.dataset.predictions, audit.settings.label
    has_change = any(finding.kind in EXPLAINED_KINDS for finding in findings)
    # These checks count events, which weighted or hidden labels would mislead.
    if predictions.kind in BINARY and not (audit.settings.hides_labels or audit.settings.sample_weight):
        yield from _check_binary_labels(audit, found)
        return
    if predictions.kind in BINARY and has_change:
        yield from _check_silent_origin(audit)
    if predictions.kind == "multiclass":
        samples = [predictions[rows] for rows in found.dataset.samples.sides]
        vanished = missing_labels.find_vanished_classes([one.label for one in samples], [one.score for one in samples])
        if names := [(scored.cohort.classes or [])[index] for index in vanished]:
            text = messages.describe_vanished_classes(names, str(label))
            finding = _build_finding(audit, text, messages.CHECK_DROPPED_ROWS)
            yield replace(finding, verdict="act")
    excess_share = scored.cohort.target.outcomes.missing_share - scored.cohort.source.outcomes.missing_share
    if abs(excess_share) > MAX_MISSING_AMOUNTS and has_change:
        yield _build_missing_finding(audit)


def _build_missing_finding(audit: AuditState, subgroup: Rule | None = None) -> Finding:
    action = messages.advise_label_search(str(audit.settings.label))
    return _build_finding(audit, messages.describe_missing_labels(subgroup), action)


def _check_binary_labels(audit: AuditState, found: Estimates) -> Iterator[Finding]:
    scored, tolerance = audit.scored, audit.window.limits.level_tolerance
    every_row, in_source, in_target = _compute_expected(scored)
    source, target = every_row[in_source], every_row[in_target]
    if (default := find_default_score(scored.scores[in_source], scored.scores[in_target], target)) is not None:
        message = messages.describe_default_score(default)
        yield Finding(Kind.SUSPECT_INPUT, "watch", message, messages.CHECK_DEFAULT_SCORE, (SCORE,), (1,), True)
    if missing_labels.could_missing_labels_explain(source, target, tolerance):
        yield _build_missing_finding(audit)
    elif target.missing_share > source.missing_share and target.measure_selection() > tolerance:
        yield _build_finding(audit, messages.SELECTIVE_LABELS, messages.LABEL_EVERY_PATIENT)
    elif source.missing_share or target.missing_share:
        for rule in (group.effect.rule for group in found.subgroups.new):
            members = rule.select_rows(scored.typed_cohort.columns.table)
            before, after = every_row[in_source & members], every_row[in_target & members]
            if missing_labels.could_missing_labels_explain(before, after, tolerance):
                yield _build_missing_finding(audit, rule)
    offset, error = target.estimate_offset()
    shift = offset - source.estimate_offset()[0]
    if abs(shift) > max(tolerance, 2 * error):
        yield from _check_rows(audit, shift)
    if offset < -2 * error and (offset < -tolerance or (audit.monitor and audit.monitor.result.open_episode)):
        yield from _check_silent_origin(audit)
        yield from _check_ignored_columns(audit, every_row, in_source, in_target)
        yield from _check_late_events(audit)


def _check_rows(audit: AuditState, offset: float) -> Iterator[Finding]:
    scored = audit.scored
    source, target, rows = scored.cohort.source, scored.cohort.target, scored.is_evaluable
    # Ids and times tell a repeated row from another patient with the same inputs.
    contents = pd.DataFrame(
        {"inputs": scored.samples.duplicate_codes, "patient": scored.samples.patients, "score": scored.scores}
    )
    if source.start is not None and target.start is not None:
        contents["time"] = np.r_[source.start, target.start]
    is_repeat, source_count = contents.duplicated().to_numpy()[rows], int(rows[: source.stay_count].sum())
    if row_checks.could_repeats_explain(is_repeat, scored.labels[rows] == 1, source_count, offset):
        yield _build_finding(audit, messages.REPEATED_EVENTS, messages.CHECK_REPEATS)
    elif target.start is not None and (earlier := _select_earlier_period(audit)):
        periods = [earlier, target]
        days = [period.days[period.outcomes.is_observed] for period in periods]
        labels = [period.outcomes.labels[period.outcomes.is_observed] for period in periods]
        # Rows without a label have their own check.
        if target.outcomes.missing_share < MAX_MISSING_AMOUNTS and row_checks.could_lost_rows_explain(
            days, labels, offset
        ):
            yield _build_finding(audit, messages.describe_lost_rows(offset > 0), messages.CHECK_EXTRACT)


def _select_earlier_period(audit: AuditState) -> CohortSample | None:
    """Return the log's stays before the audited ones if they span some weeks, or else a dated source."""
    log, source = (audit.log or audit.window).scored.cohort.target, audit.scored.cohort.source
    is_earlier = log.days < audit.window.days.min()
    if len(np.unique(log.days[is_earlier])) >= row_checks.MIN_DAYS:
        return log.select_stays(is_earlier, "")
    return None if source.start is None else source


def _check_silent_origin(audit: AuditState) -> Iterator[Finding]:
    source, target = (side.list_events() for side in audit.scored.cohort.sides.values())
    if origin := missing_labels.find_silent_origin(source, target):
        yield _build_finding(audit, messages.describe_silent_origin(*origin), messages.CHECK_ORIGIN)


def _check_late_events(audit: AuditState) -> Iterator[Finding]:
    settings, log = audit.settings, audit.log or audit.window
    if settings.time:
        every_row, _, in_target = _compute_expected(log.scored)
        rows = in_target & every_row.is_labelled
        is_declared = bool(settings.horizon_days or settings.label_time)
        days = log.days[rows[log.scored.samples.source_count :]]
        if len(days) and missing_labels.could_late_events_explain(days, every_row[rows], is_declared):
            yield _build_finding(audit, messages.describe_late_events(str(settings.label)), messages.CHECK_EVENT_DELAY)


def _check_ignored_columns(
    audit: AuditState, sample: LabelledSample, in_source: Flags, in_target: Flags
) -> Iterator[Finding]:
    """No remedy can use such a column, so a fall at one site would lower the scores of every site."""
    scored = audit.scored
    tables = scored.cohort.select_stay_rows(scored.typed_cohort.keep)
    for name, proposal in scored.typed_cohort.columns.types.items():
        if proposal.type != "ignore" or not all(name in table and not table[name].nested for table in tables):
            continue
        spellings = [table[name].spellings for table in tables]
        codes, values = pd.factorize(
            np.concatenate([one.expand_to_rows(one.texts.to_numpy(object), None) for one in spellings])
        )
        if (
            len(values) > 1
            and (code := missing_labels.find_silent_category(sample, codes, in_source, in_target)) is not None
        ):
            text = messages.describe_silent_category(name, values[code])
            yield _build_finding(audit, text, messages.advise_separate_audits(name))


def _compute_expected(scored: ScoredCohort) -> tuple[LabelledSample, Flags, Flags]:
    """Return every stay's label and expected risk, and which are the scored, mature stays of each sample."""
    is_target, cohort, settings = scored.samples.is_target == 1, scored.cohort, scored.settings
    is_usable = has_score(scored.scores) & np.r_[cohort.source.outcomes.is_mature, cohort.target.outcomes.is_mature]
    is_fitted = scored.is_evaluable & ~is_target
    order = np.r_[np.flatnonzero(is_fitted), np.flatnonzero(is_usable & ~is_fitted)]
    labels, source_count = np.nan_to_num(scored.labels[order]), int(is_fitted.sum())
    predictions = scored.scale.read_predictions(labels, scored.scores[order], source_count, settings.label)
    expected = np.full(len(is_target), np.nan)
    expected[order] = CalibrationCurve.fit(build_responses(predictions, source_count)[0], source_count).means
    return LabelledSample(scored.labels, expected), is_usable & ~is_target, is_usable & is_target
