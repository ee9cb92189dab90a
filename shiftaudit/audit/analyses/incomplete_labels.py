"""How labels that are censored, sampled or prevented were estimated, and what cannot be known of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shiftaudit.attribution.shares import estimate_change
from shiftaudit.audit.findings import Finding, Kind, Result
from shiftaudit.audit.publishing.metric_results import measure_metrics
from shiftaudit.audit.state import AuditState
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.label_estimator import LabelEstimator
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.incomplete_labels.follow_up import Status
from shiftaudit.messages import incomplete_labels as messages
from shiftaudit.records import disclosure
from shiftaudit.records.incomplete_labels import (
    CensoringResult,
    IncompleteLabels,
    LabelEstimation,
    ProxyResult,
    TreatmentResult,
)
from shiftaudit.records.parts import Figure
from shiftaudit.stats.arrays import Flags
from shiftaudit.stats.metrics import METRICS
from shiftaudit.stats.patient_counts import has_small_cell
from shiftaudit.stats.predictions import BINARY

PROXY_LEVEL = 0.005  # for each of sensitivity and specificity
MATERIAL_PROXY_CHANGE = 0.15  # of its events, that the proxy finds or invents
HIGH_SCORES = 0.8  # the quantile from which scores count as high, where there is no threshold


def analyse_incomplete_labels(audit: AuditState) -> Result:
    findings, settings, scored = list(_find_timing_change(audit)), audit.settings, audit.scored
    found = audit.labelled_estimates
    if found is None or not (settings.hides_labels or settings.sample_weight or settings.proxy_label):
        return Result(findings=tuple(findings))
    dataset, source = found.dataset, scored.cohort.source.outcomes
    sizes = [
        disclosure.publish_count(round(dataset.predictions[side].effective_size)) for side in dataset.samples.sides
    ]
    censoring, reviewed, treatment, notes = _publish_censoring(scored), _count_reviewed(scored), None, []
    if censoring:
        notes.append(messages.describe_censoring(censoring))
    if reviewed and scored.cohort.target.outcomes.label_probabilities is not None:
        notes.append(messages.describe_review(reviewed[1], sizes[1]))
    if settings.sample_weight:
        notes.append(messages.describe_weights(settings.sample_weight, source.sample_weights is None))
    if settings.treatment and scored.estimator:
        treatment = _publish_treatment(scored, scored.estimator, dataset)
        notes.append(messages.describe_treatment(treatment, settings.threshold is not None, source.is_treated is None))
        if treatment.positivity_limit is not None:
            message = messages.describe_positivity_gap(treatment.positivity_limit)
            findings.append(Finding(Kind.NO_UNTREATED, "watch", message, messages.ADD_HOLDOUT, blames_feed=True))
    proxy, proxy_findings = _assess_proxy(scored, dataset)
    section = LabelEstimation(
        effective_rows=sizes, reviewed=reviewed, censoring=censoring, treatment=treatment, proxy=proxy, notes=notes
    )
    return Result(IncompleteLabels(label_estimation=section), (*findings, *proxy_findings))


def _find_timing_change(audit: AuditState) -> Iterator[Finding]:
    if audit.monitor is None or (change := audit.monitor.result.timing_change) is None:
        return
    if change.is_retracted:
        message = messages.describe_retraction(change.alarm, change.is_earlier)
        yield Finding(Kind.RETRACTED, "watch", message, messages.RENEW_TIMING)
    else:
        message = messages.describe_timing_change(change.is_earlier)
        yield Finding(Kind.EVENT_TIMING, "act", message, messages.AWAIT_MATURE_LABELS, blames_feed=True)


def _publish_share(scored: ScoredCohort, flags: Flags, rows: Flags, index: int) -> float | None:
    """Return the share of `rows` that have `flags`. Both are for the stays of the sample `index`."""
    patients = scored.samples.get_patients(scored.samples.sides[index])
    cell_key = scored.samples.cell_keys.by_sample[index]
    return disclosure.publish_share(flags[rows], None if patients is None else patients[rows], cell_key)


def _publish_censoring(scored: ScoredCohort) -> CensoringResult | None:
    if not (scored.settings.has_follow_up and scored.settings.horizon_days):
        return None
    samples = [sample.outcomes for sample in scored.cohort.sides.values()]
    censored, competing = (
        [
            _publish_share(scored, one.follow_up.status == status, one.is_estimable, index) if one.follow_up else 0.0
            for index, one in enumerate(samples)
        ]
        for status in (Status.CENSORED, Status.COMPETING_EVENT)
    )
    return CensoringResult(horizon_days=scored.settings.horizon_days, censored=censored, competing=competing)


def _count_reviewed(scored: ScoredCohort) -> list[int | None] | None:
    samples = [sample.outcomes for sample in scored.cohort.sides.values()]
    if all(one.label_probabilities is None for one in samples):
        return None
    return [disclosure.publish_count(int(one.is_observed.sum())) for one in samples]


def _publish_treatment(scored: ScoredCohort, estimator: LabelEstimator, dataset: EvaluationDataset) -> TreatmentResult:
    threshold, scores = scored.settings.threshold, scored.scores[scored.samples.sides[1]]
    is_high = scores >= (np.nanquantile(scores, HIGH_SCORES) if threshold is None else threshold)
    is_treated = [
        np.zeros(len(one.labels), bool) if one.is_treated is None else one.is_treated for one in estimator.outcomes
    ]
    rows = np.split(estimator.is_estimable, [scored.samples.source_count])
    return TreatmentResult(
        treated=[_publish_share(scored, is_treated[index], rows[index], index) for index in (0, 1)],
        treated_high=_publish_share(scored, is_treated[1], rows[1] & is_high, 1),
        treated_low=_publish_share(scored, is_treated[1], rows[1] & ~is_high, 1),
        prevented=_publish_prevented(scored, estimator, dataset, is_treated[1]),
        positivity_limit=estimator.positivity_limit,
    )


def _publish_prevented(
    scored: ScoredCohort, estimator: LabelEstimator, dataset: EvaluationDataset, is_treated: Flags
) -> Figure | None:
    rows, target = scored.is_evaluable[scored.samples.sides[1]], dataset.samples.select_sample(1)
    if not is_treated[rows].any() or has_small_cell(is_treated[rows], target.patients):
        return None
    prevented = 1000 * (estimator.target.values - estimator.target.as_treated)[rows]
    mean, influence = dataset.predictions[dataset.samples.sides[1]].compute_mean(prevented)
    return disclosure.publish_estimate(target.build_estimate(mean, influence))


def _assess_proxy(scored: ScoredCohort, dataset: EvaluationDataset) -> tuple[ProxyResult | None, list[Finding]]:
    """Measure the proxy as a model of the label, in both samples."""
    source, target = (sample.outcomes.proxy_labels for sample in scored.cohort.sides.values())
    # Under treatment the labels are counterfactual, and the proxy is not.
    if source is None or target is None or dataset.predictions.kind not in BINARY or scored.settings.treatment:
        return None, []
    proxy = np.r_[source, target][scored.is_evaluable]
    as_model = replace(dataset, predictions=replace(dataset.predictions, score=proxy, threshold=0.5))
    as_model = as_model.select_rows(~np.isnan(proxy))
    metrics = [METRICS["sensitivity"], METRICS["specificity"]]
    if any(map(as_model.find_obstacle, metrics)):
        return None, []
    measured, findings = measure_metrics(as_model, metrics), []
    rate = estimate_change(as_model, METRICS["prevalence"]).source.value
    for metric, events_a_unit in zip(metrics, (1, (1 - rate) / rate), strict=True):
        change = measured[metric.name].exact.change
        if change.is_significant(PROXY_LEVEL) and abs(change.value) * events_a_unit >= MATERIAL_PROXY_CHANGE:
            column, published = str(scored.settings.proxy_label), measured[metric.name].published
            message = messages.describe_proxy_drift(column, metric.name, published)
            findings.append(Finding(Kind.PROXY, "watch", message, messages.CHECK_PROXY))
    sensitivity, specificity = (measured[metric.name].published for metric in metrics)
    return ProxyResult(sensitivity=sensitivity, specificity=specificity, drifted=bool(findings)), findings[:1]
