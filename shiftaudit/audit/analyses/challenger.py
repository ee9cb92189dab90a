"""The challenger beside the deployed model, on the patients who came after it was fitted."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shiftaudit.audit.analyses.fairness import group_sample
from shiftaudit.audit.analyses.remedies import find_fall_in_outcomes
from shiftaudit.audit.findings import Advice, Finding, Kind
from shiftaudit.audit.publishing.disparities import list_disparity_changes, publish_table, with_outputs
from shiftaudit.audit.publishing.gains import publish_gains
from shiftaudit.audit.state import AuditState, Challenger
from shiftaudit.data.evaluation_dataset import has_score
from shiftaudit.data.metric_selection import select_subgroup_metrics
from shiftaudit.data.scored_cohort import MIN_JUDGED
from shiftaudit.fairness.disparities import GroupedSample
from shiftaudit.messages import challenger as messages
from shiftaudit.messages.remedies import warn_of_lost_events
from shiftaudit.model_updates.evaluation import find_harmed_groups
from shiftaudit.model_updates.gains import EvaluationSet, Outputs
from shiftaudit.model_updates.thresholds import match_alert_rate
from shiftaudit.records import disclosure
from shiftaudit.records.remedies import Challenged, ChallengerResult
from shiftaudit.stats.patient_counts import has_small_cell
from shiftaudit.stats.predictions import BINARY

LEVEL = 0.01  # stricter than an interval, since it is looked at every night


def assess_challenger(audit: AuditState, findings: list[Finding], next_step: str) -> Advice:
    if audit.challenger is None:
        return Advice()
    result = _evaluate_challenger(audit, audit.challenger)
    is_ruled_out = any(one.kind is Kind.ALERTS or one.rules_out_fitting for one in findings)
    step = None
    if result.status == "confirmed" and is_ruled_out:
        text = result.text + messages.CAVEATS["finding"]
        result = result.model_copy(update={"status": "unclear", "text": text})
    if result.status == "confirmed":
        # Events that are still being lost would confirm an update that was fitted to their loss.
        caveat = warn_of_lost_events(find_fall_in_outcomes(audit.estimates) if audit.estimates else None)
        result = result.model_copy(update={"text": result.text + caveat})
        step = messages.advise_switch(result.text)
    elif result.status in ("waiting", "unclear") and not is_ruled_out and findings and findings[0].verdict == "act":
        step = f"{next_step} {result.text}"
    return Advice(Challenged(challenger=result), step)


def _evaluate_challenger(audit: AuditState, rival: Challenger) -> ChallengerResult:
    text = messages.describe_wait(rival.label)
    waiting = ChallengerResult(label=rival.label, status="waiting", text=text, rows=None, gains=None)
    found, scored = audit.estimates, audit.scored
    if found is None or not audit.window.labelled:
        return waiting
    target, judged = scored.samples.sides[1], scored.is_evaluable[scored.samples.sides[1]]
    scores = scored.cohort.reduce_scores(rival.scores, scored.typed_cohort.keep)[target][judged]
    rows = rival.later[judged] & has_score(scores)
    evaluation_set = EvaluationSet.from_target(
        found.dataset.with_listed(scored.listed), found.dataset.predictions, found.metrics
    ).select_rows(rows)
    label = evaluation_set.deployed.label
    is_binary = evaluation_set.deployed.kind in BINARY
    if evaluation_set.samples.patient_count < MIN_JUDGED or (
        is_binary
        and (
            not np.ptp(1 * evaluation_set.deployed.is_event)
            or has_small_cell(evaluation_set.deployed.is_event, evaluation_set.samples.patients)
        )
    ):
        return waiting
    threshold = evaluation_set.deployed.threshold
    if evaluation_set.deployed.has_alerts:
        threshold = rival.threshold
        threshold = (
            match_alert_rate(scores[rows], evaluation_set.deployed.alert.mean()) if threshold is None else threshold
        )
    outputs = Outputs.from_predictions(replace(evaluation_set.deployed, score=scores[rows], threshold=threshold))
    gain, gains = (
        evaluation_set.measure_gain(outputs),
        publish_gains(evaluation_set, outputs, select_subgroup_metrics(found.dataset, found.metrics)),
    )
    if audit.settings.subgroups:
        target_sample = group_sample(scored, found.dataset, 1)
        later = GroupedSample(target_sample.dataset.select_rows(rows), [one[rows] for one in target_sample.groupings])
        changes = list_disparity_changes(publish_table(later), with_outputs(later, outputs.scores, outputs.alerts))
        gains = gains.model_copy(update={"disparities": changes})
    shown = disclosure.publish_count(len(label), evaluation_set.samples.patient_count)
    hurts = find_harmed_groups(evaluation_set, outputs, audit.settings.subgroups)
    text = messages.describe_trial(rival.label, shown, gains, evaluation_set.yardstick, hurts, threshold)
    result = ChallengerResult(label=rival.label, status="confirmed", text=text, rows=shown, gains=gains)
    if not gain.is_significant(LEVEL):
        return result.model_copy(update={"status": "unclear", "text": text + messages.CAVEATS["noise"]})
    if gain.value > 0 and evaluation_set.has_lower_net_benefit(outputs):
        return result.model_copy(update={"status": "unclear", "text": text + messages.CAVEATS["net benefit"]})
    return result if gain.value > 0 else result.model_copy(update={"status": "worse"})
