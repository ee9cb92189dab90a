"""From one scored table to the record of its validation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shiftaudit.audit.analyses.alerts import list_timing_notes
from shiftaudit.audit.analyses.coverage import publish_sample_counts
from shiftaudit.audit.analyses.fairness import build_disparity_findings, find_group_breaches, group_sample
from shiftaudit.audit.findings import Finding, Kind, sort_findings
from shiftaudit.audit.first_validation.coverage import find_unscored_patients
from shiftaudit.audit.first_validation.judgement import LEVEL, Judge, estimate_more_patients
from shiftaudit.audit.publishing.alert_curves import publish_decision_curve, publish_lead_curve
from shiftaudit.audit.publishing.disparities import publish_disparities
from shiftaudit.audit.publishing.performance import publish_calibration
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.metric_selection import select_metrics, select_reported_metrics, select_subgroup_metrics
from shiftaudit.data.predictions import list_score_columns
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data.scoring import Scores
from shiftaudit.data.typed_cohort import TypedCohort
from shiftaudit.errors import InputError
from shiftaudit.fairness.disparities import Disparity, find_disparities
from shiftaudit.incomplete_labels.follow_up import Status
from shiftaudit.messages import first_validation as messages
from shiftaudit.records import disclosure
from shiftaudit.records.first_validation import FirstValidation, MetricRow
from shiftaudit.records.grouping import build_subgroups
from shiftaudit.records.parts import Reason
from shiftaudit.records.provenance import FORMAT
from shiftaudit.stats.arrays import Floats, apply_weights
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.metrics import METRICS, Metric
from shiftaudit.stats.predictions import BINARY
from shiftaudit.stats.rounding import round_significant
from shiftaudit.steps import limit_blas_threads

ALERT_RATES = (0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01)  # at about which the table of thresholds has a row


@dataclass(frozen=True)
class ValidationResult:
    """`record` has passed disclosure control. The rest is exact."""

    record: FirstValidation
    dataset: EvaluationDataset
    metrics: dict[str, Estimate]
    disparities: list[Disparity]


def validate_source(cohort: TypedCohort, scores: Scores, independent_censoring: bool = False) -> ValidationResult:
    """Judge the model on the source of `cohort`. `scores` has one for each of the cohort's rows.

    With `independent_censoring`, Kaplan-Meier weights take the place of estimated labels.
    """
    if cohort.settings.label is None:
        raise InputError("A validation needs `label` (--label), the outcome's column.")
    cohort = replace(cohort.select_stays(np.zeros(cohort.cohort.target.stay_count, bool), ""), is_validation=True)
    row_scores = scores.values[: len(cohort.cohort.source.rows)]
    scored = ScoredCohort.from_scores(cohort, row_scores)
    if obstacle := scored.find_label_obstacle(sides=1):
        raise InputError(obstacle.replace("source", "table"))
    warnings = [*_list_caveats(scored, independent_censoring), *cohort.notes, *scores.remarks]
    mean_score = None
    if independent_censoring:
        mean_score = scored.build_dataset(False).estimate_sample(METRICS["mean_score"], 0).value
        scored = ScoredCohort.from_scores(_weight_uncensored_rows(cohort), row_scores)
    with limit_blas_threads():
        return _build_result(scored, row_scores, warnings, mean_score)


def _weight_uncensored_rows(cohort: TypedCohort) -> TypedCohort:
    source = cohort.cohort.source
    if (follow_up := source.outcomes.follow_up) is None:
        raise InputError("`independent_censoring` needs `duration` or `event_time`.")
    weights = apply_weights(follow_up.compute_kaplan_meier_weights(), source.outcomes.sample_weights)
    source = replace(source, outcomes=replace(source.outcomes, follow_up=None, sample_weights=weights))
    return replace(cohort, cohort=replace(cohort.cohort, source=source))


def _build_result(
    scored: ScoredCohort, row_scores: Floats, warnings: list[str], mean_score: float | None
) -> ValidationResult:
    """`mean_score` is that of all rows where `scored` weights the uncensored ones: expected events need no label."""
    dataset, settings = scored.build_dataset(True), scored.settings
    judged = select_metrics(settings, dataset)
    metrics = list({metric.name: metric for metric in (*select_reported_metrics(dataset), *judged)}.values())
    estimates = {
        one.name: dataset.estimate_sample(one, 0, dataset.compute_variance_shortfall(one, 0)) for one in metrics
    }
    if mean_score and (ratio := estimates.get("observed_expected")):
        estimates["observed_expected"] = ratio.scale_by(estimates["mean_score"].value / mean_score)
    figures = {one.name: disclosure.publish_metric(dataset, one, estimates[one.name]) for one in metrics}
    grouped, judge = group_sample(scored, dataset, 0), Judge(dataset, settings, estimates, figures)
    disparities, questions = find_disparities(grouped), list(judge.list_open_questions())
    published = list(publish_disparities(grouped, disparities).values())
    more_patients = estimate_more_patients(questions, dataset.samples.patient_count)
    settling = messages.advise_more_patients(more_patients or 0)
    of_groups = [*build_disparity_findings(published), *find_group_breaches(grouped, settings, LEVEL)]
    findings = sort_findings(
        [
            *find_unscored_patients(scored),
            *judge.find_weaknesses(),
            *(replace(finding, action=messages.REVIEW_DISPARITY) for finding in of_groups),
            *(Finding(Kind.UNSURE, "watch", question.message, settling) for question in questions),
        ]
    )
    first = findings[0] if findings else Finding(Kind.UNSURE, "ok", messages.NO_WEAKNESS, messages.DECIDE_ON_FIGURES)
    predictions, subgroup_metrics = dataset.predictions, select_subgroup_metrics(dataset, judged)
    record = FirstValidation(
        format=FORMAT,
        verdict=first.verdict,
        summary=str(first.message),
        next_step=" ".join(map(str, dict.fromkeys([first.action, *([settling] if questions else [])]))),
        reasons=[Reason(verdict=one.verdict, text=str(one.message), code=one.message.code) for one in findings],
        warnings=[*list_timing_notes(scored, predictions), *warnings],
        more_patients=more_patients,
        label=str(settings.label),
        score=", ".join(list_score_columns(settings.model.score)) or None,
        threshold=settings.threshold,
        rows=publish_sample_counts(scored, scored.cohort.source, scored.samples.sides[0]),
        events=_count_events(dataset),
        metrics=figures,
        calibration=[]
        if predictions.kind == "multiclass" or predictions.is_yes_no
        else publish_calibration(dataset, 0),
        thresholds=list(_publish_thresholds(scored, row_scores, dataset)),
        lead_curve=publish_lead_curve(dataset),
        subgroups={
            str(name): list(_publish_subgroups(dataset, subgroup_metrics, column))
            for name, column in scored.listed.items()
        },
        disparities=published,
        **(dict(publish_decision_curve(dataset)) if predictions.kind in BINARY else {}),
    )
    return ValidationResult(
        record, dataset, {name: one.without_influences() for name, one in estimates.items()}, disparities
    )


def _count_events(dataset: EvaluationDataset) -> int | None:
    is_event, samples = dataset.predictions.is_event, dataset.samples
    return disclosure.publish_count(int(is_event.sum()), cell_key=samples.cell_keys.by_sample[0])


def _list_caveats(scored: ScoredCohort, independent_censoring: bool) -> Iterator[str]:
    outcomes, settings = scored.cohort.source.outcomes, scored.settings
    if (follow_up := outcomes.follow_up) and (is_censored := follow_up.status == Status.CENSORED).any():
        share = disclosure.publish_share(is_censored, scored.samples.patients, scored.samples.cell_keys.by_sample[0])
        yield messages.describe_censoring(share, follow_up.horizon_days, independent_censoring)
    if scored.estimator and outcomes.is_treated is not None:
        yield messages.TREATMENT
        if (limit := scored.estimator.positivity_limit) is not None:
            yield messages.describe_positivity_limit(limit)
    if outcomes.missing_share > settings.max_unlabelled:
        yield messages.describe_unlabelled_share(outcomes.missing_share)


def _publish_thresholds(scored: ScoredCohort, row_scores: Floats, sample: EvaluationDataset) -> Iterator[MetricRow]:
    predictions = sample.predictions
    if predictions.kind not in BINARY or predictions.is_yes_no:
        return
    quantiles = np.quantile(predictions.score, 1 - np.array(ALERT_RATES), method="higher")
    thresholds = {round_significant(float(value), 2) for value in quantiles}
    for threshold in sorted(thresholds if predictions.threshold is None else {*thresholds, predictions.threshold}):
        settings = scored.settings.model_copy(update={"threshold": threshold})
        courses = predictions.courses and scored.with_scores(row_scores, settings).courses
        moved = replace(predictions, threshold=threshold, courses=courses and courses[scored.is_evaluable])
        dataset = replace(sample, predictions=moved)
        metrics = [METRICS["alert_rate"], *(one for one in select_reported_metrics(dataset) if one.needs_threshold)]
        # Net benefit at another threshold has another cost of an alert, so only the decision curve compares it.
        figures = {one.name: disclosure.publish_metric(dataset, one) for one in metrics if not one.needs_risk}
        if figures["alert_rate"] and 0 < dataset.predictions.alert.mean() < 1:
            yield MetricRow(name=f"{threshold:g}", metrics=figures)


def _publish_subgroups(dataset: EvaluationDataset, metrics: list[Metric], column: pd.Series) -> Iterator[MetricRow]:
    codes, titles = build_subgroups(dataset, column)
    withheld = {metric.name: disclosure.find_withheld_groups(dataset, metric, codes) for metric in metrics}
    for code, title in titles.items():
        group = dataset.select_rows(codes == code)
        figures = {
            one.name: None if code in withheld[one.name] else disclosure.publish_metric(group, one) for one in metrics
        }
        rows = disclosure.publish_count(len(group.samples), cell_key=group.samples.cell_keys.by_sample[0])
        yield MetricRow(name=title, rows=rows, metrics=figures)
