"""Several models on the same rows, with paired differences from the first."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from shiftaudit.attribution.ratios import Mechanism
from shiftaudit.attribution.solve import Solution, attribute_metrics, fit_mechanisms
from shiftaudit.audit.analyses.coverage import publish_row_counts
from shiftaudit.audit.assessment import AnalysisResults, run_analyses
from shiftaudit.audit.comparison.differences import (
    ComparedModel,
    compare_fairness,
    compare_subgroups,
    compute_differences,
)
from shiftaudit.audit.comparison.recommendation import ModelContrast, recommend_model
from shiftaudit.audit.fault_diagnosis import Rescore, compute_corrected_scores, confirm_faults, find_respellings
from shiftaudit.audit.findings import DOUBTS, Kind
from shiftaudit.audit.publishing import metric_results
from shiftaudit.audit.state import build_state
from shiftaudit.audit.verdict import Limits, compute_nightly_level, judge_metric
from shiftaudit.audit.window import AuditRunContext, Timeline, Window
from shiftaudit.calibration.diagnostics import CalibrationDiagnostics, compute_diagnostics
from shiftaudit.config.sections import Analysis, Model
from shiftaudit.data.evaluation_dataset import EvaluationDataset, has_score
from shiftaudit.data.metric_selection import select_metrics
from shiftaudit.data.predictions import check_threshold
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data.scoring import Scores
from shiftaudit.data.typed_cohort import TypedCohort
from shiftaudit.data_quality.input_faults import Fault
from shiftaudit.errors import InputError
from shiftaudit.messages.comparison import describe_differences
from shiftaudit.messages.fairness import describe_changes
from shiftaudit.model_updates.thresholds import compute_threshold_risk, match_alert_rate
from shiftaudit.records.comparison import Comparison, ModelResult
from shiftaudit.records.disclosure import is_disclosive
from shiftaudit.records.provenance import FORMAT, ModelOrigin
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.graph import SCORE_NODES
from shiftaudit.stats.metrics import Metric
from shiftaudit.steps import Run, prefix_steps, run_directly

LEVEL = 0.05  # shared among all the differences of one kind


@dataclass(frozen=True)
class ScoredModel:
    """A model with its scores for the cohort's rows. With no `threshold`, it alerts as often as the incumbent."""

    model: Model
    scores: Scores
    origin: ModelOrigin
    threshold: float | None = None
    is_deployed: bool = False
    rescore: Rescore | None = None


def compare_models(
    prepared: TypedCohort, models: Mapping[str, ScoredModel], occasion: AuditRunContext, run: Run = run_directly
) -> Comparison:
    own_rows, datasets = _build_datasets(prepared, list(models.values()))
    scored = own_rows[0]
    settings, metrics = scored.settings, _select_common_metrics(scored.settings, datasets)
    faults, corrected = list[Fault](), datasets
    if settings.label:
        faults, corrected = _correct_inputs(list(models.values()), own_rows, datasets, metrics, run)
    if faults:
        # The alerts' times are those of the feed as it is, at the thresholds that were matched on it.
        metrics = [metric for metric in metrics if not metric.needs_course] or metrics
        thresholds = _match_corrected_thresholds(list(models.values()), corrected)
        datasets, corrected = (list(map(_set_threshold, both, thresholds)) for both in (datasets, corrected))
    compared = _audit_models(models, datasets, metrics, settings, run)
    first, *others = compared
    limits, level = _build_limits(settings, datasets[0]), LEVEL / len(others)
    results = {one.name: one.result for one in compared}
    found = {other.name: compute_differences(first, other, metrics, limits, level / len(metrics)) for other in others}
    label_free = [metric for metric in metrics if not metric.needs_label]
    if label_free and settings.label and scored.has_unlabelled_rows:
        every_row = _audit_every_row(models, own_rows, datasets, label_free, prefix_steps(run, "label-free"))
        for one in every_row:
            results[one.name] = one.result.model_copy(
                update={"metrics": results[one.name].metrics | one.result.metrics}
            )
        for other in every_row[1:]:
            found[other.name] |= compute_differences(every_row[0], other, label_free, limits, level / len(metrics))
    deployed = next((name for name, candidate in models.items() if candidate.is_deployed), None)
    incumbent = deployed or first.name
    audited = _audit_incumbent(prepared, models[incumbent], occasion, prefix_steps(run, "audit"))
    recommendation = None
    if settings.label:
        rivals, harms = dict(zip(models, corrected, strict=True)), not faults and audited.verdict == "act"
        held = rivals.pop(incumbent)
        contrasts = [
            ModelContrast.from_datasets(name, (held, dataset), metrics, limits, level, harms)
            for name, dataset in rivals.items()
        ]
        has_alert_effect = any(finding.kind is Kind.ALERTS for finding in audited.findings)
        doubts = [str(one.message) for one in audited.findings if one.kind in DOUBTS]
        recommendation = recommend_model(incumbent, deployed is not None, contrasts, faults, has_alert_effect, doubts)
    listed = scored.listed.items() if settings.label else ()
    disparities = (
        compare_fairness(scored, dict(zip(models, corrected, strict=True)), incumbent) if settings.label else {}
    )
    return Comparison(
        format=FORMAT,
        recommendation=recommendation,
        deployed=deployed,
        conclusions=[
            *(text for name in found for text in describe_differences(first.name, name, found[name], bool(faults))),
            *(describe_changes(changes, name).strip() for name, changes in disparities.items() if changes),
        ],
        disparities=disparities,
        warnings=_collect_warnings(models, compared, incumbent, audited),
        models=results,
        differences=found,
        subgroups={str(name): compare_subgroups(compared, metrics, column) for name, column in listed},
        rows=publish_row_counts(scored),
    )


def _audit_models(
    models: Mapping[str, ScoredModel],
    datasets: list[EvaluationDataset],
    metrics: list[Metric],
    settings: Analysis,
    run: Run,
) -> list[ComparedModel]:
    """Measure and attribute `metrics` for each model. The datasets share their rows, and so the density ratios."""
    mechanisms = fit_mechanisms(datasets[0], settings.seed, run)
    return [
        _audit_model(name, candidate, dataset, metrics, mechanisms, settings, prefix_steps(run, f"model-{number}"))
        for number, ((name, candidate), dataset) in enumerate(zip(models.items(), datasets, strict=True), start=1)
    ]


def _audit_every_row(
    models: Mapping[str, ScoredModel],
    cohorts: list[ScoredCohort],
    labelled: list[EvaluationDataset],
    metrics: list[Metric],
    run: Run,
) -> list[ComparedModel]:
    """Audit label-free `metrics` on every scored row, at the thresholds of the `labelled` datasets."""
    unlabelled = [cohort.build_dataset(False) for cohort in cohorts]
    datasets = [
        replace(_set_threshold(dataset, other.predictions.threshold), samples=unlabelled[0].samples)
        for dataset, other in zip(unlabelled, labelled, strict=True)
    ]
    settings = cohorts[0].settings
    fixed = [node for node in settings.fixed if node in (*datasets[0].graph.nodes, *SCORE_NODES)]
    return _audit_models(models, datasets, metrics, settings.model_copy(update={"fixed": fixed}), run)


def _audit_model(
    name: str,
    candidate: ScoredModel,
    dataset: EvaluationDataset,
    metrics: list[Metric],
    mechanisms: dict[str, Mechanism],
    settings: Analysis,
    run: Run,
) -> ComparedModel:
    measured = run("measure", metric_results.measure_metrics, dataset, metrics)
    solution = attribute_metrics(
        dataset,
        metrics,
        changes=[found.exact for found in measured.values()],
        order=settings.order,
        fixed=settings.fixed,
        seed=settings.seed,
        logged=candidate.model.uri is None,
        paired=True,
        mechanisms=mechanisms,
        run=run,
    )
    diagnostics = run("foresee", compute_diagnostics, dataset, metrics, Limits(settings.tolerances).level_tolerance)
    return ComparedModel(
        name, dataset, solution, _publish_model(candidate, dataset, measured, solution, diagnostics, settings)
    )


def _collect_warnings(
    models: Mapping[str, ScoredModel], compared: list[ComparedModel], incumbent: str, audited: AnalysisResults
) -> list[str]:
    """The incumbent's findings, the limits on trust, and each model's own remarks."""
    reasons = [f"{incumbent}: {finding.message}" for finding in audited.findings if finding.verdict != "ok"]
    doubts = [warning for one in compared for result in one.solution.attributions for warning in result.warnings]
    shared = [text for text in (*audited.warnings, *doubts) if text not in models[incumbent].scores.remarks]
    remarks = [f"{name}: {remark}" for name, candidate in models.items() for remark in candidate.scores.remarks]
    return list(dict.fromkeys([*reasons, *shared, *remarks]))


def _audit_incumbent(
    prepared: TypedCohort, candidate: ScoredModel, occasion: AuditRunContext, run: Run
) -> AnalysisResults:
    changes = {"model": candidate.model, "root_causes": "never"}
    changes |= {} if candidate.threshold is None else {"threshold": candidate.threshold}
    own = replace(prepared, settings=prepared.settings.model_copy(update=changes))
    window = Window(
        ScoredCohort.from_scores(own, candidate.scores.values), candidate.scores, occasion, run, candidate.rescore
    )
    return run_analyses(build_state(Timeline(window)))


def _correct_inputs(
    models: list[ScoredModel],
    own_rows: list[ScoredCohort],
    datasets: list[EvaluationDataset],
    metrics: list[Metric],
    run: Run,
) -> tuple[list[Fault], list[EvaluationDataset]]:
    """Return the input faults that affect any of the models, and the datasets with those corrected."""
    faults: dict[Fault, None] = {}
    corrected = []
    for number, (candidate, scored, dataset) in enumerate(zip(models, own_rows, datasets, strict=True), start=1):
        correction = run(f"model-{number}-faults", confirm_faults, dataset, metrics)
        correction = correction.with_faults(
            [*find_respellings(scored, candidate.scores.values, candidate.rescore), *correction.faults]
        )
        faults |= dict.fromkeys(correction.faults)
        if correction.faults:
            scores = compute_corrected_scores(scored, correction, candidate.rescore)[scored.is_evaluable]
            dataset = replace(dataset, predictions=replace(dataset.predictions, score=scores))
        corrected.append(dataset)
    return list(faults), corrected


def _find_incumbent_index(models: list[ScoredModel]) -> int:
    """Return the index of the deployed model, or 0 if none of `models` is deployed."""
    return next((index for index, candidate in enumerate(models) if candidate.is_deployed), 0)


def _match_corrected_thresholds(models: list[ScoredModel], corrected: list[EvaluationDataset]) -> list[float | None]:
    """A broken feed's alert rate is no rate to match, so thresholds that were not given are matched again."""
    incumbent = corrected[_find_incumbent_index(models)]
    return [
        _match_threshold(incumbent, dataset.predictions.score) if candidate.threshold is None else candidate.threshold
        for candidate, dataset in zip(models, corrected, strict=True)
    ]


def _build_limits(settings: Analysis, dataset: EvaluationDataset) -> Limits:
    return Limits.from_source(settings, dataset.predictions[dataset.samples.sides[0]] if dataset.label else None)


def _set_threshold(dataset: EvaluationDataset, threshold: float | None) -> EvaluationDataset:
    return replace(dataset, predictions=replace(dataset.predictions, threshold=threshold))


def _build_datasets(
    prepared: TypedCohort, models: list[ScoredModel]
) -> tuple[list[ScoredCohort], list[EvaluationDataset]]:
    """A dataset for each model, all on the rows that every one of them scored."""
    complete = np.all([has_score(candidate.scores.values) for candidate in models], axis=0)
    shared = [np.where(complete, candidate.scores.values.T, np.nan).T for candidate in models]
    anchor = _find_incumbent_index(models)
    if (given := models[anchor].threshold) is not None:
        prepared = replace(prepared, settings=prepared.settings.model_copy(update={"threshold": given}))
    scored = ScoredCohort.from_scores(prepared, shared[anchor])
    settings = scored.settings
    if obstacle := settings.label and scored.find_label_obstacle():
        raise InputError(f"The models cannot be compared. {obstacle}")
    own_model = settings.model_copy(update={"model": models[anchor].model})
    incumbent, own_rows = replace(scored, settings=own_model).build_dataset(bool(settings.label)), []
    # Every model's false alerts are weighed alike, by the risk that the incumbent's threshold stands for.
    has_alerts = incumbent.label and incumbent.predictions.has_alerts
    risk = compute_threshold_risk(incumbent.predictions, incumbent.samples.source_count) if has_alerts else None
    for candidate, scores in zip(models, shared, strict=True):
        own = replace(scored, scores=scored.cohort.reduce_scores(scores, settings.keep))
        check_threshold(own.scores, candidate.threshold)
        judged_scores = own.scores[own.is_evaluable if incumbent.label else has_score(own.scores)]
        threshold = _match_threshold(incumbent, judged_scores) if candidate.threshold is None else candidate.threshold
        changes = {"model": candidate.model, "threshold": threshold, "threshold_risk": risk}
        own_rows.append(scored.with_scores(scores, settings.model_copy(update=changes)))
    return own_rows, [replace(own.build_dataset(bool(settings.label)), samples=incumbent.samples) for own in own_rows]


def _match_threshold(first: EvaluationDataset, scores: Floats) -> float | None:
    """The threshold, rounded, at which the model alerts on as many of the target's rows as `first` does."""
    if first.predictions.threshold is None:
        return None
    if np.array_equal(scores, first.predictions.score):
        return first.predictions.threshold
    target = first.samples.sides[1]
    return match_alert_rate(scores[target], float(first.predictions.alert[target].mean()))


def _select_common_metrics(settings: Analysis, datasets: list[EvaluationDataset]) -> list[Metric]:
    chosen = [select_metrics(settings.model_copy(update={"threshold": s.predictions.threshold}), s) for s in datasets]
    common = [metric for metric in chosen[0] if all(metric in own for own in chosen)]
    metrics = [
        m for m in common if not any(dataset.find_obstacle(m) or is_disclosive(dataset, m) for dataset in datasets)
    ]
    if not metrics:
        raise InputError("No metric can be shown for all these models on so few rows. List others under `metrics`.")
    return metrics


def _publish_model(
    candidate: ScoredModel,
    dataset: EvaluationDataset,
    measured: dict[str, metric_results.Measured],
    solution: Solution,
    diagnostics: CalibrationDiagnostics,
    settings: Analysis,
) -> ModelResult:
    limits, metrics = _build_limits(settings, dataset), {}
    for (name, found), result, coalition_result in zip(
        measured.items(), solution.attributions, solution.coalition_values, strict=True
    ):
        judgement = judge_metric(
            found.metric,
            found.exact,
            diagnostics.splits[name],
            dataset.get_sizes(found.metric),
            limits,
            compute_nightly_level(is_watched=False) / len(measured),
        )
        metrics[name] = metric_results.publish_metric(
            found, result, coalition_result, judgement, diagnostics.splits[name], limits
        )
    return ModelResult(threshold=dataset.predictions.threshold, metrics=metrics, provenance=candidate.origin)
