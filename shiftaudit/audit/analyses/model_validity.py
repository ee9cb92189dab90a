"""Flaws that no comparison with the source would show, and outcomes that fell only where there are alerts."""

from __future__ import annotations

from collections.abc import Iterator

from shiftaudit.audit.estimation import Estimates
from shiftaudit.audit.findings import Finding, Kind, Result
from shiftaudit.audit.state import AuditState
from shiftaudit.messages import model_validity as messages
from shiftaudit.records.parts import VERDICTS, Verdict


def analyse_validity(audit: AuditState) -> Result:
    if (found := audit.labelled_estimates) is None:
        return Result()
    return Result(findings=(*_find_flaws(found), *_find_alert_effect(audit, found)))


def _find_flaws(found: Estimates) -> Iterator[Finding]:
    standing = found.diagnostics.validity
    is_told = any(judgement.verdict == "act" and judgement.ground == "worse" for judgement in found.judgements)
    if standing.target == "chance" and standing.source not in ("chance", "backwards"):
        verdict: Verdict = max(["watch", *(judgement.verdict for judgement in found.judgements)], key=VERDICTS.index)
        yield Finding(Kind.UNRELATED_LABELS, verdict, messages.UNRELATED_LABELS, messages.CHECK_JOIN, blames_feed=True)
        return
    if standing.target is None or (is_told and standing.target not in (standing.source, "backwards")):
        return
    figures = {name: one.published.target for name, one in found.measured.items() if one.published}
    text = messages.describe_flaw(standing.target, figures, standing.source == standing.target)
    if standing.target == "backwards":
        yield Finding(Kind.BACKWARDS, "act", text, messages.CHECK_SCORE_DIRECTION, blames_feed=True)
    else:
        yield Finding(Kind.BAD_MODEL, "watch", text, messages.CHECK_INTENDED_USE)


def _find_alert_effect(audit: AuditState, found: Estimates) -> Iterator[Finding]:
    """It explains a worsening, and is as grave as that. Alone it raises nothing."""
    worse = [judgement.verdict for judgement in found.judgements if judgement.ground == "worse"]
    if found.diagnostics.fell_with_alerts and worse:
        outcome = str(audit.scored.graph.find_node(audit.settings.label))
        yield Finding(
            Kind.ALERTS, max(worse, key=VERDICTS.index), messages.FELL_WITH_ALERTS, messages.ASK_ABOUT_CARE, (outcome,)
        )
