"""The geometry of the pages' charts. Templates draw them as SVG."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from shiftaudit.records.alerts import DecisionPoint, LeadPoint
from shiftaudit.records.causes import MetricResult, NodeResult, Share
from shiftaudit.records.origins import GraphDraft
from shiftaudit.records.parts import GroupShare
from shiftaudit.records.sections import CalibrationPoint, DriversResult
from shiftaudit.stats.rounding import round_step

NODE_HEIGHT = 44  # pixels, in the graph
RED, BLUE = "179,38,30", "28,107,140"
DEEPEST_TINT = 0.45  # under which text stays readable


@dataclass(frozen=True)
class Scale:
    """Maps values onto the span from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def from_values(cls, values: Iterable[float | None], start: float, end: float) -> Scale:
        known = [value for value in values if value is not None] or [0.0]
        return cls(min(known), max(known), start, end)

    def __call__(self, value: float | None) -> float:
        part = ((value or 0) - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + min(max(part, 0), 1) * (self.end - self.start), 2)

    @property
    def ticks(self) -> list[float]:
        if self.high <= self.low:
            return [self.low]
        step = round_step((self.high - self.low) / 5.5)
        return [round(step * k, 12) for k in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


@dataclass(frozen=True)
class Step:
    """`share` is None for a step that is no single node's. `whisker` is empty without an interval."""

    name: str
    start: float
    size: float
    share: Share | None = None
    whisker: tuple[float, ...] = ()

    @property
    def end(self) -> float:
        return self.start + self.size

    @property
    def role(self) -> str:
        return self.share.role if self.share else ""


@dataclass(frozen=True)
class Waterfall:
    steps: list[Step]
    total: tuple[float, ...]
    x: Scale


def build_waterfall(metric: MetricResult, limit: int | None = None) -> Waterfall:
    """From the source's value to the target's. Nodes with no effect, and those beyond `limit`, share a step."""
    source, shares = metric.source or 0.0, metric.attributions
    highlighted = [name for name, share in shares.items() if share.role]
    highlighted.sort(key=lambda name: (not shares[name].cause, -abs(shares[name].attribution or 0)))
    quiet = [name for name in shares if name not in highlighted[:limit]]
    quiet = quiet if len(quiet) > 1 else []
    steps, level = [], source
    for name, share in shares.items():
        if name not in quiet:
            # The range of a share that is not identified would dwarf the rest of the chart.
            whisker = build_whisker(level, share.low, share.high) if share.is_identified else ()
            steps.append(Step(name, level, share.attribution or 0.0, share, whisker))
            level = steps[-1].end
    if quiet:
        kind = "other" if set(quiet) & set(highlighted) else "unshifted"
        steps.append(Step(f"{len(quiet)} {kind} nodes", level, sum(shares[name].attribution or 0 for name in quiet)))
    if metric.remainder:
        steps.append(Step("held by fixed nodes", steps[-1].end, metric.remainder))
    total = build_whisker(source, metric.low, metric.high)
    reach = [source, *total, *(value for step in steps for value in (step.end, *step.whisker))]
    return Waterfall(steps, total, Scale.from_values(reach, 4, 96))


def build_whisker(level: float, low: float | None, high: float | None) -> tuple[float, ...]:
    return () if low is None or high is None else (level + low, level + high)


@dataclass(frozen=True)
class Arcs:
    y: dict[str, int]
    edges: dict[tuple[str, str], str]
    height: int


def list_drafted_parents(draft: GraphDraft) -> dict[str, list[str]]:
    return {name: [edge.parent for edge in draft.edges if edge.child == name] for name in draft.nodes}


def list_parents(nodes: Mapping[str, NodeResult]) -> dict[str, list[str]]:
    return {name: node.parents for name, node in nodes.items()}


def build_arcs(nodes: Mapping[str, list[str]]) -> Arcs:
    """Nodes down the page in causal order, with each edge an arc on the left, so that no edge passes under a node."""
    y = {name: NODE_HEIGHT * index + NODE_HEIGHT // 2 for index, name in enumerate(nodes)}
    edges = {}
    for name, own in nodes.items():
        parents = sorted(own, key=lambda parent: -y[parent])
        for rank, parent in enumerate(parents):
            end = y[name] - 14 + 22 * (rank + 0.5) / len(parents)
            bend = 100 - 125 * ((y[name] - y[parent]) / (NODE_HEIGHT * max(len(nodes) - 1, 2))) ** 0.8
            edges[parent, name] = (
                f"M100,{y[parent] + 12} C{bend:.0f},{y[parent] + 12} {bend:.0f},{end:.0f} 98,{end:.0f}"
            )
    return Arcs(y, edges, NODE_HEIGHT * len(nodes))


def build_calibration_axes(curves: Mapping[str, list[CalibrationPoint]], one_scale: bool) -> tuple[Scale, Scale]:
    points = [point for curve in curves.values() for point in curve]
    scores = [point.score for point in points]
    outcomes = [end for point in points for end in (point.low, point.high)]
    if one_scale:
        scores = outcomes = scores + outcomes
    return Scale.from_values(scores, 50, 310), Scale.from_values(outcomes, 220, 10)


def build_decision_axes(points: list[DecisionPoint]) -> tuple[Scale, Scale]:
    """Treating everyone falls steeply below zero, where only its crossing matters."""
    top = max(value or 0 for point in points for value in (point.model.high, point.treat_all))
    bottom = max(min(point.model.low or 0 for point in points), -top)
    x = Scale.from_values([0, *(point.risk for point in points)], 50, 310)
    return x, Scale.from_values([top, bottom, -top / 8], 220, 10)


def build_lead_axes(curves: list[list[LeadPoint]]) -> tuple[Scale, Scale]:
    points = [point for curve in curves for point in curve]
    x = Scale.from_values([0, 1, *(point.hours for point in points)], 50, 310)
    return x, Scale.from_values([0, *(point.caught.high for point in points)], 220, 10)


def build_share_scale(groups: list[GroupShare]) -> Scale:
    return Scale.from_values([0, 0.01, *(share for group in groups for share in (group.source, group.target))], 0, 100)


def build_drivers_scale(sides: Mapping[str, DriversResult]) -> Scale:
    return Scale.from_values(
        [0, *(share.high for side in sides.values() for share in side.contributions.values())], 2, 98
    )


def format_tint(is_red: bool, strength: float) -> str:
    """A cell's background, for a strength from 0 to 1."""
    return f"background:rgba({RED if is_red else BLUE},{DEEPEST_TINT * min(abs(strength), 1):.2f})"
