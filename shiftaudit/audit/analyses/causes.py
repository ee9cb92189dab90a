"""Each metric's change, its verdict, and the mechanisms behind it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from shiftaudit.audit.analyses.cause_names import find_leading_origins, find_origin_columns, name_causes
from shiftaudit.audit.analyses.feed_checks import build_fault_findings, find_feed_faults, list_unsupported_nodes
from shiftaudit.audit.estimation import Estimates
from shiftaudit.audit.findings import Finding, Kind, Result, build_feed_finding
from shiftaudit.audit.publishing import metric_results
from shiftaudit.audit.state import AuditState
from shiftaudit.audit.verdict import Judgement
from shiftaudit.messages import actions
from shiftaudit.messages import causes as messages
from shiftaudit.messages.catalogue import Message
from shiftaudit.records.causes import Causes, MetricResult
from shiftaudit.stats.graph import COURSE, SCORE


def analyse_causes(audit: AuditState) -> Result:
    if (found := audit.estimates) is None:
        return Result(Causes(metrics={}))
    solution = found.solution
    judged = zip(found.metrics, solution.attributions, solution.coalition_values, found.judgements, strict=True)
    metrics = {
        metric.name: metric_results.publish_metric(
            found.measured[metric.name],
            result,
            coalition_result,
            judgement,
            found.diagnostics.splits[metric.name],
            audit.window.limits,
        )
        for metric, result, coalition_result, judgement in judged
    }
    nodes = metric_results.publish_nodes(found.dataset.graph, solution.game)
    findings = [
        *(
            Finding(
                Kind.TOO_FEW_ROWS, "cannot-assess", messages.describe_undefined_metric(text), actions.CHECK_THRESHOLD
            )
            for text in found.obstacles
        ),
        *_find_metric_changes(audit, found, metrics),
        *_find_expected_change(audit, found, metrics),
        *build_fault_findings(found.correction.faults, found.dataset.graph, "the target"),
        *_find_overlap_gaps(audit, found),
    ]
    warnings = tuple(warning for result in solution.attributions for warning in result.warnings)
    return Result(Causes(metrics=metrics, nodes=nodes, movements=found.movements), tuple(findings), warnings)


def _find_metric_changes(audit: AuditState, found: Estimates, published: dict[str, MetricResult]) -> Iterator[Finding]:
    for metric, result, judgement in zip(found.metrics, found.solution.attributions, found.judgements, strict=True):
        verdict, strength, figures = judgement.verdict, (judgement.clear, judgement.harm), published[metric.name]
        outcome = result.nodes.get(str(audit.scored.graph.find_node(audit.settings.label)))
        if judgement.ground == "better" and outcome and outcome.cause and SCORE not in result.causes:
            # The patients' outcomes changed, which matters to them however well it suits the model.
            message = messages.describe_improvement(metric, figures, outcome.share.value > 0)
            yield Finding(Kind.BETTER, "watch", message, messages.REVIEW_OUTCOMES)
        elif judgement.ground == "better":
            yield _build_improvement_finding(messages.describe_improvement(metric, figures), found.judgements)
        elif judgement.ground == "unsure":
            message = messages.describe_inconclusive_change(metric, judgement.clear and judgement.harm > 0)
            yield Finding(Kind.UNSURE, verdict, message, actions.KEEP_WATCHING, (), strength)
        elif judgement.ground in ("worse", "floor"):
            if judgement.ground == "floor":
                message = messages.describe_limit_breach(metric, figures, judgement.floor or 0, verdict == "act")
            else:
                message = messages.describe_worsening(
                    metric, figures, name_causes(audit, result.causes), verdict == "act"
                )
            action = actions.REVIEW_CASES if verdict == "act" else actions.KEEP_WATCHING
            # A metric with no clear cause of its own takes the action for the other metrics' largest.
            nodes = tuple(result.causes or found.harmful[:1])
            yield attach_cause(audit, Finding(Kind.METRIC, verdict, message, action, nodes, strength))


def _build_improvement_finding(text: Message, judgements: list[Judgement]) -> Finding:
    """It leads the milder findings, and so takes their verdict."""
    grounds = {judgement.ground for judgement in judgements if judgement.verdict == "watch"}
    if grounds & {"unsure", "better"}:
        return Finding(Kind.BETTER, "watch", text, actions.KEEP_WATCHING)
    if "foreseen" in grounds:
        return Finding(Kind.BETTER, "watch", text, messages.KEEP_MODEL)
    return Finding(Kind.BETTER, "ok", text, actions.NOTHING_TO_DO)


def attach_cause(audit: AuditState, finding: Finding) -> Finding:
    """Return `finding` with the action and the columns of its main node, if it has one."""
    if not finding.nodes or audit.estimates is None:
        return finding
    found, node = audit.estimates, finding.nodes[0]
    is_in_doubt = any(audit.scored.graph.find_node(fault.column) == node for fault in found.correction.unconfirmed)
    action, columns = _select_action(audit, found, node), find_origin_columns(audit, finding.nodes)
    return replace(finding, action=action, blames_feed=node == SCORE or is_in_doubt, columns=columns)


def _select_action(audit: AuditState, found: Estimates, node: str) -> Message:
    """Return what to rule out for a shift in `node`."""
    graph, mechanisms = audit.scored.graph, found.solution.game.mechanisms
    if node == SCORE:
        return messages.CHECK_SCORING
    if node == COURSE:
        return messages.CHECK_COURSE
    if node == graph.find_node(audit.settings.label):
        return messages.REVIEW_OUTCOMES
    influential = [name for origin in find_leading_origins(audit, node) for name in origin.columns]
    shifts = found.movements.get(node, [])
    shifts = [shift for shift in shifts if shift.column in influential] or shifts
    suspect = [shift for shift in shifts if shift.unit_factor or shift.new_categories or shift.missing_changed]
    if suspect or (shifts and node in mechanisms and mechanisms[node].overlap == "none"):
        return messages.advise_column_check((suspect or shifts)[0])
    return messages.advise_recording_check(
        [shift.column for shift in shifts[:3]] or [node], bool(graph.parents.get(node))
    )


def _find_expected_change(audit: AuditState, found: Estimates, published: dict[str, MetricResult]) -> Iterator[Finding]:
    """One finding for them all, in the words of the first such metric. Beside a real fault it would only mislead."""
    if found.correction.faults or any(judgement.ground == "worse" for judgement in found.judgements):
        return
    holds = all(judgement.holds for judgement in found.judgements) if audit.window.labelled else None
    step = {True: messages.CHECK_CAPACITY, False: actions.KEEP_WATCHING, None: actions.CHECK_CASE_MIX}[holds]
    for metric, result, judgement in zip(found.metrics, found.solution.attributions, found.judgements, strict=True):
        if judgement.ground == "foreseen":
            text = messages.describe_expected_change(
                metric, published[metric.name], name_causes(audit, result.causes), SCORE in result.causes[:1], holds
            )
            yield Finding(
                Kind.FORESEEN,
                "watch",
                text,
                step,
                tuple(result.causes),
                columns=find_origin_columns(audit, result.causes),
            )
            return


def _find_overlap_gaps(audit: AuditState, found: Estimates) -> Iterator[Finding]:
    """With labels, the metrics say whether a lack of overlap does harm. Without, it is taken for a broken feed."""
    mechanisms = found.solution.game.mechanisms
    if not audit.window.labelled:
        yield from find_feed_faults(found.dataset, mechanisms, found.movements, "the target")
        return
    explained = {found.dataset.graph.find_node(fault.column) for fault in found.correction.faults}
    explained.add(COURSE)  # The analysis of alert timing tells of stays that are scored differently.
    explained |= {SCORE} if any(judgement.ground == "better" for judgement in found.judgements) else set()
    for node in (node for node in reversed(list_unsupported_nodes(mechanisms)) if node not in explained):
        shift = None if node == SCORE else found.movements[node][0]
        if all(judgement.holds for judgement in found.judgements):
            step = actions.CHECK_MODEL_CHANGE if node == SCORE else actions.CHECK_CASE_MIX
            yield Finding(Kind.NO_OVERLAP, "watch", messages.describe_harmless_gap(shift), step, (node,))
        else:
            yield build_feed_finding(Kind.NO_OVERLAP, messages.describe_lack_of_overlap(node, shift), (node,), "watch")
