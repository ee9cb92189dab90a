"""The section on what changed, and what it cost."""

from __future__ import annotations

from typing import Literal

from shiftaudit.records.parts import Figure, GroupShare, Part, Verdict

Overlap = Literal["good", "weak", "none"]


class Share(Part):
    """One node's share of a metric's change."""

    attribution: float | None
    low: float | None
    high: float | None
    shifted: bool
    cause: bool
    harmful: bool
    overlap: Overlap
    undone: Figure | None
    """The target's value with this one shift undone."""
    regained: Figure | None
    """How far that is from the target's value."""

    @property
    def is_identified(self) -> bool:
        """A node below one without overlap has no share of its own, but for what `joint` has of it."""
        return self.overlap != "none" or self.attribution != 0

    @property
    def role(self) -> str:
        """What the node did to the metric, in a word or two."""
        if self.cause:
            return "harmful" if self.harmful else "helpful"
        if self.overlap == "none" and not (self.shifted and self.attribution):
            return "not identified"
        return "shifted, no clear effect" if self.shifted else ""


class JointShare(Figure):
    """The share of nodes that the data cannot tell apart."""

    nodes: list[str]


class MetricResult(Part):
    source: float | None
    target: float | None
    change: float | None
    low: float | None
    high: float | None
    verdict: Verdict
    clear: bool
    withheld: bool
    """Its figures would reveal a count of 1 to 10 patients. It still counts towards the verdict."""
    tolerance: float | None
    precision: float | None = None
    """The step to which the change is rounded."""
    foreseen: Figure | None = None
    """The part of the change that the target's scores foresee, if outcomes follow them as in the source."""
    unforeseen: Figure | None = None
    """The rest of it, on which the verdict turns."""
    remainder: float | None
    joint: JointShare | None
    attributions: dict[str, Share]
    coalitions: dict[str, float | None] | None
    """A key has one character a node, in the order of `attributions`: 1 where it takes the target's mechanism."""


class NodeResult(Part):
    parents: list[str]
    shifted: bool
    p_value: float | None
    overlap: Overlap
    effective_rows: list[float | None]


class Movement(Part):
    """How one column moved inside a shifted node."""

    column: str
    distribution: list[GroupShare]
    missing: list[float | None]
    missing_changed: bool
    new_categories: list[str]
    unit_factor: float | None


class Causes(Part):
    metrics: dict[str, MetricResult] = {}
    nodes: dict[str, NodeResult] = {}
    movements: dict[str, list[Movement]] = {}

    @property
    def shown_metrics(self) -> dict[str, MetricResult]:
        return {name: metric for name, metric in self.metrics.items() if not metric.withheld}
