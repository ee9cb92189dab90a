"""A cause in a headline: by the columns at which its shift starts, where those are known."""

from __future__ import annotations

from collections.abc import Sequence

from shiftaudit.attribution.origins.finding import Origin
from shiftaudit.audit.state import AuditState
from shiftaudit.records.number_format import join_names, join_some

MAX_NAMED = 2  # origins of one node
MIN_RELATIVE_EFFECT = 0.25  # of the largest effect on the scores, under which an origin is left to the report
MIN_EFFECT = 0.02  # standard deviations of the scores


def find_leading_origins(audit: AuditState, node: str) -> list[Origin]:
    """Return the origins in `node` that affect the scores, the largest effect first; or all, if none does."""
    own = [
        origin for origin in (audit.estimates.localization.origins if audit.estimates else ()) if origin.node == node
    ]
    least = max(MIN_EFFECT, MIN_RELATIVE_EFFECT * max((origin.effect for origin in own), default=0))
    return sorted((origin for origin in own if origin.effect >= least), key=lambda origin: -origin.effect) or own


def find_origin_columns(audit: AuditState, nodes: Sequence[str]) -> tuple[str, ...]:
    """At which the first node's shift mainly starts."""
    return next((origin.columns for node in nodes[:1] for origin in find_leading_origins(audit, node)), ())


def name_causes(audit: AuditState, nodes: Sequence[str]) -> list[str]:
    """Without a graph of the user's, the origins stand in the place of `inputs`."""
    names: list[str] = []
    for node in nodes:
        held, origins = audit.scored.graph.columns.get(node, ()), find_leading_origins(audit, node)[:MAX_NAMED]
        if origins and not audit.settings.graph:
            names += map(_name_origin, origins)
        elif len(held) > 1 and origins and len(origins[0].columns) < len(held):
            names.append(f"{node} ({join_some([name for origin in origins for name in origin.columns])})")
        else:
            names.append(node)
    return names


def _name_origin(origin: Origin) -> str:
    if origin.change == "link":
        return (
            f"the link between {join_names(origin.columns)}"
            if origin.columns[1:]
            else f"the links of {origin.columns[0]}"
        )
    if len(origin.columns) > 1:
        return f"one block ({', '.join(origin.columns[:5])}{', …' * (len(origin.columns) > 5)})"
    return " or ".join([*origin.columns, *origin.rivals[:2]])
