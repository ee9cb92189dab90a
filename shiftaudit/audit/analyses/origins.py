"""The columns at which shifts start, and how much of each cause rests on the graph."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from shiftaudit.attribution.origins.finding import Origin
from shiftaudit.attribution.origins.reliance import GraphSensitivity
from shiftaudit.audit.analyses.cause_names import MIN_EFFECT
from shiftaudit.audit.estimation import Estimates
from shiftaudit.audit.findings import Finding, Kind, Result, build_feed_finding
from shiftaudit.audit.state import AuditState
from shiftaudit.messages import origins as messages
from shiftaudit.messages.feeds import describe_broken_join
from shiftaudit.records.origins import Firmness, OriginResult, Origins
from shiftaudit.stats.graph import SCORE_NODES


def analyse_origins(audit: AuditState) -> Result:
    if (found := audit.estimates) is None:
        return Result()
    graph, reliance = found.dataset.graph, found.localization.sensitivity
    causes = [node for node in (*found.harmful, *found.helpful) if node not in SCORE_NODES and reliance.were_tried]
    section = Origins(
        origins=[_publish_origin(origin, graph.parents[origin.node]) for origin in found.localization.origins],
        firmness={node: _publish_sensitivity(node, reliance) for node in causes},
        reversal=reliance.reversal,
    )
    return Result(section, tuple(_find_broken_joins(audit, found)), tuple(reliance.list_warnings(causes)))


def _find_broken_joins(audit: AuditState, found: Estimates) -> Iterator[Finding]:
    is_harmless = audit.window.labelled and not any(judgement.ground == "worse" for judgement in found.judgements)
    for origin in found.localization.origins:
        if origin.is_scrambled and origin.effect > MIN_EFFECT:
            text = describe_broken_join(origin.columns[0])
            # No update may be fitted to the column, even while the metrics hold.
            finding = build_feed_finding(Kind.FEED, text, (origin.node,), "act", origin.columns[0])
            yield replace(finding, kind=Kind.SUSPECT_INPUT, verdict="watch") if is_harmless else finding


def _publish_origin(origin: Origin, parents: tuple[str, ...]) -> OriginResult:
    return OriginResult(
        node=origin.node,
        columns=list(origin.columns),
        change=origin.change,
        text=messages.describe_origin(origin, parents),
        rivals=list(origin.rivals),
        followers=list(origin.followers),
    )


def _publish_sensitivity(node: str, reliance: GraphSensitivity) -> Firmness:
    hold, text = reliance.holds.get(node), messages.describe_graph_sensitivity(node, reliance)
    if hold and reliance.describe_sensitivity(node):
        return Firmness(survives=False, hangs_on=hold.hangs_on, text=text)
    return Firmness(survives=True if hold else None, hangs_on=None, text=text)
