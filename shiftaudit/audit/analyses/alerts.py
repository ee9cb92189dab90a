"""Whether alerts beat the simple policies, when they come, and how many outcomes they catch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shiftaudit.attribution.shares import estimate_change
from shiftaudit.audit.analyses.cause_names import find_leading_origins, name_causes
from shiftaudit.audit.analyses.causes import attach_cause
from shiftaudit.audit.findings import Finding, Kind, Result
from shiftaudit.audit.publishing.alert_curves import publish_decision_curve, publish_lead_curve
from shiftaudit.audit.state import AuditState
from shiftaudit.calibration.decision_curve import estimate_advantages
from shiftaudit.data.cohort import CohortSample
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data_quality.scoring_exposure import ScoreSeries, measure_exposure_share
from shiftaudit.messages import actions
from shiftaudit.messages import alerts as messages
from shiftaudit.messages.origins import describe_origin
from shiftaudit.records.alerts import AlertTiming, AlertTimingResult
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.metrics import METRICS
from shiftaudit.stats.patient_counts import SMALL_CELL
from shiftaudit.stats.predictions import BINARY, Predictions
from shiftaudit.stats.rounding import round_significant

EXPLAINING_SHARE = 0.5  # of a change in the highest scores, from which exposure is its explanation
MAX_MISSING_ONSETS = 0.1  # of the stays with the outcome
SUBGROUP_KINDS = (Kind.SUSPECT_INPUT, Kind.ONE_GROUP, Kind.GROUP)


def analyse_net_benefit(audit: AuditState) -> Result:
    if (found := audit.labelled_estimates) is None or found.dataset.predictions.kind not in BINARY:
        return Result()
    target = found.dataset.select_sample(1)
    return Result(audit.window.run("decision-curve", publish_decision_curve, target), tuple(find_net_harm(target)))


def find_net_harm(sample: EvaluationDataset) -> Iterator[Finding]:
    """Alerts that are worse than both simple policies, or clearly worse than either."""
    if METRICS["net_benefit"].find_obstacle(sample.predictions) or sample.lacks_alerts(METRICS["net_benefit"]):
        return
    advantages = estimate_advantages(sample)
    better = [policy for policy, advantage in advantages.items() if advantage.value < 0]
    if len(better) == len(advantages) or any(advantage.high < 0 for advantage in advantages.values()):
        message = messages.describe_net_harm(better, sample.predictions.decision_risk)
        yield Finding(Kind.NET_HARM, "watch", message, messages.CHECK_DECISION)


def analyse_alert_timing(audit: AuditState) -> Result:
    found, cohort = audit.estimates, audit.scored.cohort
    if found is None or found.dataset.predictions.courses is None:
        return Result()
    predictions, row_scores = found.dataset.predictions, np.split(audit.window.scores.values, [len(cohort.source.rows)])
    series, event_series = zip(*map(_split_series, cohort.sides.values(), row_scores), strict=True)
    if not all(len(one.stay) for one in series):
        return Result()
    share = None
    if audit.scored.typed_cohort.keep == "highest":
        share = audit.window.run("exposure", measure_exposure_share, series, event_series, audit.settings.threshold)
    timing = AlertTimingResult(
        lead_curves=[publish_lead_curve(found.dataset.select_sample(index)) for index in (0, 1)]
        if audit.window.labelled
        else [[], []],
        stay_hours=[round_significant(float(one.lengths.median()) + one.interval, 2) for one in series],
        interval_hours=[round_significant(one.interval, 2) for one in series],
        is_stay_maximum=predictions.is_stay_maximum,
        exposure_share=None if share is None else round(share, 1),
    )
    findings = []
    if share is not None and share >= EXPLAINING_SHARE:
        message = messages.describe_exposure_change(timing)
        findings.append(Finding(Kind.EXPOSURE, "watch", message, messages.CHECK_SCHEDULE, blames_feed=True))
    notes = list_timing_notes(audit.scored, predictions)
    return Result(AlertTiming(alert_timing=timing), tuple(findings), tuple(notes))


def list_timing_notes(scored: ScoredCohort, predictions: Predictions) -> Iterator[str]:
    """What a reader must know of a log with several scores a stay."""
    if predictions.is_stay_ranking:
        yield messages.IS_RANKING
    if predictions.courses is None or predictions.courses.lead_hours is None:
        return
    if (keep := scored.typed_cohort.keep) != "highest":
        yield messages.describe_kept_score(keep)
    for sample in scored.cohort.sides.values():
        if sample.times and sample.times.onsets is not None:
            lacks_onset = np.isnan(sample.times.onsets[sample.outcomes.labels == 1])
            if lacks_onset.sum() > max(SMALL_CELL, MAX_MISSING_ONSETS * len(lacks_onset)):
                yield messages.MISSING_ONSETS
                return


def _split_series(sample: CohortSample, scores: Floats) -> list[ScoreSeries]:
    """Return the closed stays without the outcome, and the stays with it. One that is not mature may still be open."""
    assert sample.times is not None
    outcomes, hours = sample.outcomes, sample.times.hours
    is_closed = outcomes.is_observed if outcomes.is_observed.any() else outcomes.is_mature
    selections = (stays[sample.stay] for stays in (is_closed & (outcomes.labels != 1), outcomes.labels == 1))
    return [ScoreSeries(sample.stay[rows], hours[rows], scores[rows]) for rows in selections]


def find_detection_loss(audit: AuditState, first: Finding) -> Iterator[Finding]:
    """A finding about some patients must not lead while all of them are warned of materially fewer outcomes."""
    found, metric = audit.labelled_estimates, METRICS["sensitivity"]
    if found is None or first.kind not in SUBGROUP_KINDS or metric not in found.metrics or not found.subgroups.new:
        return
    index, sensitivity = found.metrics.index(metric), found.measured[metric.name].published
    judgement, causes = found.judgements[index], found.solution.attributions[index].causes or found.harmful[:1]
    others = found.dataset.select_rows(~found.subgroups.new[0].members)
    if not (sensitivity and judgement.clear and judgement.harm >= 1) or others.find_obstacle(metric):
        return
    if (change := estimate_change(others, metric).change).high < 0 and change.value <= -judgement.tolerance / 2:
        published = {name: one.published for name, one in found.measured.items()}
        origins = [origin for node in causes[:1] for origin in find_leading_origins(audit, node)]
        origin = describe_origin(replace(origins[0], followers=(), rivals=()), ()) if origins else None
        message = messages.describe_detection_loss(published, name_causes(audit, causes), origin)
        yield attach_cause(audit, Finding(Kind.DETECTION, first.verdict, message, actions.REVIEW_CASES, tuple(causes)))
