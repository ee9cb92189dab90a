"""One audit: every analysis in turn, and the verdict that their findings make."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from shiftaudit.audit.analyses.alerts import analyse_alert_timing, analyse_net_benefit, find_detection_loss
from shiftaudit.audit.analyses.cause_names import name_causes
from shiftaudit.audit.analyses.causes import analyse_causes
from shiftaudit.audit.analyses.challenger import assess_challenger
from shiftaudit.audit.analyses.cost import analyse_cost
from shiftaudit.audit.analyses.coverage import analyse_coverage
from shiftaudit.audit.analyses.data_faults import add_data_faults
from shiftaudit.audit.analyses.early_warning import analyse_newest_rows
from shiftaudit.audit.analyses.expected import analyse_expected_performance
from shiftaudit.audit.analyses.fairness import analyse_fairness
from shiftaudit.audit.analyses.freshness import analyse_freshness
from shiftaudit.audit.analyses.groups import analyse_subgroups
from shiftaudit.audit.analyses.incomplete_labels import analyse_incomplete_labels
from shiftaudit.audit.analyses.model_validity import analyse_validity
from shiftaudit.audit.analyses.monitoring import analyse_monitoring
from shiftaudit.audit.analyses.origins import analyse_origins
from shiftaudit.audit.analyses.performance import analyse_performance
from shiftaudit.audit.analyses.remedies import assess_remedies
from shiftaudit.audit.analyses.root_causes import analyse_root_causes
from shiftaudit.audit.analyses.sample_size import assess_sample_size
from shiftaudit.audit.findings import Advice, Finding, Kind, Result, sort_findings
from shiftaudit.audit.publishing.episodes import publish_change_point
from shiftaudit.audit.state import AuditState
from shiftaudit.messages import actions
from shiftaudit.messages import causes as cause_messages
from shiftaudit.messages.coverage import CHECK_EXPORT
from shiftaudit.records.audit import Assessment, Conclusion
from shiftaudit.records.monitoring import When
from shiftaudit.records.parts import Part, Reason, Verdict
from shiftaudit.records.provenance import FORMAT

ANALYSES: tuple[Callable[[AuditState], Result], ...] = (
    analyse_coverage,
    analyse_causes,
    analyse_origins,
    analyse_validity,
    analyse_cost,
    analyse_subgroups,
    analyse_fairness,
    analyse_net_benefit,
    analyse_alert_timing,
    analyse_monitoring,
    analyse_incomplete_labels,
    analyse_performance,
    analyse_expected_performance,
    analyse_root_causes,
    analyse_newest_rows,
    analyse_freshness,
)
# These build on the findings of the others, and each can put its own next step in the headline's place.
ADVICE: tuple[Callable[[AuditState, list[Finding], str], Advice], ...] = (assess_remedies, assess_challenger)


@dataclass(frozen=True)
class AnalysisResults:
    sections: list[Part | None]
    findings: list[Finding]
    warnings: list[str]

    @property
    def verdict(self) -> Verdict:
        return self.findings[0].verdict if self.findings else "ok"


def run_analyses(audit: AuditState) -> AnalysisResults:
    results = [analysis(audit) for analysis in ANALYSES]
    found = [finding for result in results for finding in result.findings]
    waited = assess_sample_size(audit, add_data_faults(audit, found))
    findings = sort_findings(waited.findings)
    findings = [*find_detection_loss(audit, findings[0]), *findings] if findings else findings
    warnings = [warning for result in results for warning in result.warnings]
    # Behind another headline, a gap in the events still limits what the figures cover.
    warnings += [str(one.message) for one in findings[1:] if one.kind is Kind.EVENT_GAP and one.verdict == "watch"]
    return AnalysisResults(
        sections=[*(result.section for result in results), waited.section],
        findings=findings,
        warnings=list(dict.fromkeys(warnings)),
    )


def build_assessment(audit: AuditState) -> Assessment:
    analysed = run_analyses(audit)
    sections, findings = list(analysed.sections), analysed.findings
    next_step = str(findings[0].next_step if findings else actions.NOTHING_TO_DO)
    for adviser in ADVICE:
        advice = adviser(audit, findings, next_step)
        sections.append(advice.section)
        next_step = advice.next_step if advice.next_step and findings else next_step
    fields = merge_fields(_build_conclusion(audit, findings, analysed.warnings, next_step), *filter(None, sections))
    if fields.get("stale") and fields["verdict"] == "ok":
        fields["next_step"] = str(CHECK_EXPORT)
    return Assessment.model_validate(fields)


def merge_fields(*parts: Part) -> dict[str, object]:
    """The fields that the parts were given, for a record that holds them all."""
    return {name: getattr(part, name) for part in parts for name in part.model_fields_set}


def _build_conclusion(audit: AuditState, findings: list[Finding], warnings: list[str], next_step: str) -> Conclusion:
    found = audit.estimates
    harmful, helpful = (found.harmful, found.helpful) if found else ([], [])
    return Conclusion(
        format=FORMAT,
        verdict=findings[0].verdict if findings else "ok",
        causes=list(dict.fromkeys([*(node for finding in findings for node in finding.nodes), *harmful])),
        summary=str(findings[0].message)
        if findings
        else cause_messages.describe_no_change(
            audit.window.labelled, name_causes(audit, harmful), name_causes(audit, helpful)
        ),
        next_step=next_step,
        about=list(findings[0].columns) if findings else [],
        since=_find_onset(audit, findings),
        reasons=[Reason(verdict=one.verdict, text=str(one.message), code=one.message.code) for one in findings],
        warnings=warnings,
        owner=audit.settings.owner,
    )


def _find_onset(audit: AuditState, findings: list[Finding]) -> When | None:
    """The newest rows date a broken feed more sharply than the outcomes do."""
    for finding in findings:
        if finding.began and (finding.nodes, finding.columns) == (findings[0].nodes, findings[0].columns):
            return publish_change_point(finding.began)
    standing = audit.monitor and audit.monitor.result.open_episode
    return publish_change_point(standing.onset) if standing else None
