"""The section on where shifts start and how much rests on the graph; and a drafted graph."""

from __future__ import annotations

from typing import Literal

from shiftaudit.records.parts import Part


class OriginResult(Part):
    """One column, several that move as one, or the two ends of a link."""

    node: str
    columns: list[str]
    change: Literal["level", "missing", "spread", "mix", "flag", "heap", "link"]
    text: str
    rivals: list[str]
    """Columns that fit the data as well in its place."""
    followers: list[str]
    """Columns of the node that moved only because of it."""


class Firmness(Part):
    """Whether a cause is still one in every other order of the nodes that fits the data as well."""

    survives: bool | None
    """None where its shift is of a kind that the other orders were not tried on."""
    hangs_on: tuple[str, str] | None
    """The edge, from and to, without whose direction it would not have shifted."""
    text: str


class Origins(Part):
    origins: list[OriginResult] = []
    """The largest first."""
    firmness: dict[str, Firmness] = {}
    reversal: tuple[str, str] | None = None
    """An edge that, turned round, would explain the data with fewer shifts."""


class DraftEdge(Part):
    """A dependence that the data show. Its direction is `given` by the user, `supported` by the data, or a `guess`."""

    parent: str
    child: str
    direction: Literal["given", "supported", "guess"]


class DraftNode(Part):
    columns: list[str]
    parents: list[str]
    """All the nodes before it, since an extra edge costs little."""
    shifted: bool | None
    """None for a label that comes last."""
    origins: list[str]


class GraphDraft(Part):
    nodes: dict[str, DraftNode]
    edges: list[DraftEdge]
    notes: list[str]

    def list_parents(self, child: str, direction: str) -> list[str]:
        return [edge.parent for edge in self.edges if (edge.child, edge.direction) == (child, direction)]
