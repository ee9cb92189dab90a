"""What wins the loss back: each remedy's gain on held-out patients, and the one to take."""

from __future__ import annotations

from shiftaudit.audit.analyses.fairness import group_sample
from shiftaudit.audit.estimation import Estimates, fit_updates
from shiftaudit.audit.fault_diagnosis import compute_corrected_scores, split_for_model
from shiftaudit.audit.findings import DOUBTS, Advice, Finding, Kind
from shiftaudit.audit.publishing.disparities import list_disparity_changes, publish_table, with_outputs
from shiftaudit.audit.publishing.gains import publish_gains
from shiftaudit.audit.state import AuditState
from shiftaudit.data.metric_selection import select_subgroup_metrics
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.messages import remedies as messages
from shiftaudit.model_updates.candidates import Name
from shiftaudit.model_updates.evaluation import AuditEvidence, try_remedies
from shiftaudit.model_updates.selection import UpdateSelection
from shiftaudit.model_updates.sql_export import write_sql
from shiftaudit.parallel import map_in_parallel
from shiftaudit.records.remedies import Improvement, Ranking, Remedies, RemedyResult
from shiftaudit.stats.metrics import Metric, get_recorded_metric
from shiftaudit.stats.predictions import BINARY
from shiftaudit.stats.rounding import round_significant


def assess_remedies(audit: AuditState, findings: list[Finding], next_step: str) -> Advice:
    is_called_for = bool(findings) and (
        findings[0].verdict == "act" or findings[0].kind in (Kind.BAD_MODEL, Kind.NET_HARM)
    )
    if audit.labelled_estimates is None or not (is_called_for or audit.window.occasion.requests_remedies):
        return Advice()
    ranking = publish_ranking(audit, evaluate_updates(audit, findings), findings)
    is_apart_from_fault = bool(findings) and findings[0].kind is Kind.DETECTION and not findings[0].rules_out_fitting
    step = messages.combine_steps(ranking, next_step, is_apart_from_fault)
    return Advice(Remedies(remedies=ranking), step if is_called_for else None)


def evaluate_updates(audit: AuditState, findings: list[Finding]) -> UpdateSelection:
    found, scored, corrected = audit.estimates, audit.scored, None
    assert found is not None
    if found.correction.faults:
        scores = compute_corrected_scores(scored, found.correction, audit.window.rescore)
        corrected = scores[scored.is_evaluable][found.dataset.samples.source_count :]
    known = AuditEvidence(
        group_is_hurt=any(one.kind in (Kind.ONE_GROUP, Kind.GROUP) and one.verdict == "act" for one in findings),
        feed_is_broken=any(finding.rules_out_fitting for finding in findings),
        corrected_scores=corrected,
        fell_with_alerts=found.diagnostics.fell_with_alerts,
    )
    return audit.window.run(
        "remedies",
        try_remedies,
        found.dataset,
        scored.listed,
        found.fitted_updates or fit_updates(audit.window, found),
        found.metrics,
        known,
    )


def publish_ranking(audit: AuditState, trial: UpdateSelection, findings: list[Finding]) -> Ranking:
    assert audit.estimates is not None
    metrics = select_subgroup_metrics(audit.estimates.dataset, audit.estimates.metrics)
    published = map_in_parallel(
        lambda name: _publish_update(audit.scored, trial, name, metrics), trial.tried, len(trial.evaluation_set.samples)
    )
    candidates = dict(zip(map(str, trial.tried), published, strict=True))
    if audit.settings.subgroups:
        target = group_sample(audit.scored, audit.estimates.dataset, 1)
        deployed = publish_table(target)
        for name, tried in trial.tried.items():
            changes = list_disparity_changes(deployed, with_outputs(target, tried.outputs.scores, tried.outputs.alerts))
            candidates[name] = candidates[name].model_copy(update={"disparities": changes})
    more = trial.more_patients and int(round_significant(trial.more_patients, 2))
    return Ranking(
        best=trial.best,
        reason=trial.reason,
        advice=_build_fault_advice(audit, audit.estimates, trial, candidates, findings)
        if trial.reason == "feed"
        else _build_advice(trial, candidates, more, find_fall_in_outcomes(audit.estimates)),
        yardstick=trial.evaluation_set.yardstick,
        more_patients=more,
        candidates=candidates,
    )


def _publish_update(scored: ScoredCohort, trial: UpdateSelection, name: Name, metrics: list[Metric]) -> RemedyResult:
    tried, prepared = trial.tried[name], scored.typed_cohort
    raw, typed = prepared.cohort.target.select_stay_rows(prepared.keep), prepared.columns.table[scored.samples.sides[1]]
    return RemedyResult(
        **dict(publish_gains(trial.evaluation_set, tried.outputs, metrics)),
        title=messages.describe_update(name, tried.update),
        hurts=list(tried.hurts),
        fails_later=tried.fails_later,
        threshold=tried.update.threshold,
        formulas=tried.update.formulas,
        written=[]
        if trial.evaluation_set.deployed.kind == "multiclass"
        else write_sql(tried.update.formulas, raw, typed),
    )


def find_fall_in_outcomes(found: Estimates) -> str | None:
    """Return the patients whose events are clearly rarer for the same scores than in the source, if there are any."""
    if found.dataset.predictions.kind not in BINARY:
        return None
    if (found.measured.get("observed_expected") or found.measured["prevalence"]).exact.change.high < 0:
        return "patients"
    effects = (group.effect for group in found.subgroups.new)
    return next((effect.rule.patients for effect in effects if effect.effect < 0 and not effect.is_of_ranking), None)


def _build_advice(
    trial: UpdateSelection, candidates: dict[str, RemedyResult], more: int | None, fallen_among: str | None
) -> str:
    if trial.reason == "gain":
        return messages.advise_update(candidates[trial.best], trial.evaluation_set.yardstick, fallen_among)
    if trial.reason == "unclear":
        return messages.describe_unclear_gain(more)
    return {"alerts": messages.KEEP_ALERTS, "no scores": messages.NO_SCORES}.get(trial.reason, messages.IMMATERIAL)


def _build_fault_advice(
    audit: AuditState,
    found: Estimates,
    trial: UpdateSelection,
    candidates: dict[str, RemedyResult],
    findings: list[Finding],
) -> str:
    """Return the advice on a fault in the data, with the metric after its correction if that is known."""
    results = candidates["feed"].metrics if "feed" in candidates else {}
    # A fault can flatter a class-weighted model's Brier score, so a metric that the correction improves comes first.
    published = [name for name in (trial.evaluation_set.yardstick, *results) if results.get(name)]
    name = max(published, key=lambda name: _is_improved(name, results[name]), default=None)
    if findings[0].kind in DOUBTS or name is None or (result := results[name]) is None:
        return str(next(finding for finding in findings if finding.rules_out_fitting).next_step)
    metric, source = get_recorded_metric(name), found.measured[name].exact.source.value
    is_estimated = bool(split_for_model(found.correction, audit.window.rescore is not None)[1].faults)
    is_restored = metric.orient_change((result.remedied or 0) - source) < audit.window.limits.get_tolerance(
        metric, source
    )
    return messages.advise_feed_fix(found.correction.faults, metric, result, is_estimated, is_restored)


def _is_improved(name: str, result: Improvement | None) -> bool:
    return result is not None and get_recorded_metric(name).orient_change(result.change.value or 0) < 0
