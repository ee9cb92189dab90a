"""Every order of a few nodes, by how many of their mechanisms would have to have changed."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from shiftaudit.attribution.origins.moments import Moments, Signal
from shiftaudit.stats.estimates import get_critical_value

MAX_NODES = 8  # whose 256 subsets are still quick
MAX_COLUMNS = 12  # of a node: those that moved most, and those that go with other nodes' such
LEVEL = 0.001  # for each node given each set of others
CHANCE = 2.0  # a signal that an unshifted node often has
NEARLY = 0.99  # the cost of a node that is all but shifted
ANCHOR = 0.6  # the cost of putting a node that is seldom an effect after one that may be
AS_PLAUSIBLE = 0.5  # changed mechanisms, by which two orders may differ and fit the data equally

Nodes = frozenset[str]


@dataclass(frozen=True)
class Orders:
    """`costs[node, before]` is 1 if the node shifted given those before it, and otherwise the part of that it shows."""

    nodes: tuple[str, ...]
    costs: dict[tuple[str, Nodes], float]

    @classmethod
    def from_moments(cls, moments: Moments, columns: Mapping[str, Sequence[str]]) -> Orders:
        """`columns` are each node's, among those of the moments."""
        bar, held = get_critical_value(LEVEL) ** 2, _select_informative_columns(moments, columns)
        alone = {node: moments.measure_signal(*names).face for node, names in held.items()}
        costs: dict[tuple[str, Nodes], float] = {}
        level = {Nodes(): moments.adjust_for([], [name for names in held.values() for name in names])}
        while level:
            longer = {}
            for before, left in level.items():
                for node in sorted(held.keys() - before):
                    signal = left.measure_signal(*held[node])
                    costs[node, before] = _compute_cost(signal, bar, alone[node])
                    if before | {node} not in longer:
                        rest = [name for other in held if other not in before | {node} for name in held[other]]
                        longer[before | {node}] = left.adjust_for(held[node], rest)
            level = longer
        return cls(tuple(held), costs)

    def get_node_cost(self, node: str, order: Sequence[str]) -> float:
        return self.costs[node, Nodes(order[: order.index(node)])]

    def compute_cost(self, order: Sequence[str]) -> float:
        return sum(self.get_node_cost(node, order) for node in order)

    def list_shifted(self, order: Sequence[str]) -> list[str]:
        return [node for node in order if self.get_node_cost(node, order) == 1]

    def find_best(
        self, edges: Collection[tuple[str, str]] = (), unshifted: str | None = None, roots: Nodes = frozenset()
    ) -> tuple[str, ...] | None:
        """The cheapest order with each edge's first node before its second. Of equals, the nearest to `nodes`.

        `roots` are seldom the effects of other nodes.
        """
        cheapest: dict[Nodes, tuple[float, tuple[str, ...]]] = {Nodes(): (0.0, ())}
        for (node, before), cost in self.costs.items():
            is_allowed = all(first in before for first, second in edges if second == node)
            if before in cheapest and is_allowed and not (node == unshifted and cost == 1):
                so_far, order = cheapest[before]
                total = (
                    so_far + cost + self._pull * sum(self.nodes.index(one) > self.nodes.index(node) for one in before)
                )
                total += ANCHOR * (node in roots and not before <= roots)
                if total < cheapest.get(before | {node}, (float("inf"),))[0]:
                    cheapest[before | {node}] = total, (*order, node)
        return cheapest.get(Nodes(self.nodes), (0, None))[1]

    @cached_property
    def _pull(self) -> float:
        """For each pair out of its given order; all of them together weigh less than one change."""
        return 0.9 / max(len(self.nodes) * (len(self.nodes) - 1) / 2, 6)


def _compute_cost(signal: Signal, bar: float, alone: float) -> float:
    """A node that has only just dropped under the bar is hardly better explained than one that is over it."""
    if signal.is_unexplained(bar, alone):
        return 1.0
    return NEARLY * min(max(signal.net - CHANCE, 0) / (bar - CHANCE), 1)


def _select_informative_columns(moments: Moments, columns: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    moved = {
        node: sorted(names, key=lambda name: -moments.measure_signal(name).face)[: MAX_COLUMNS // 2]
        if len(names) > MAX_COLUMNS
        else list(names)
        for node, names in columns.items()
        if names
    }
    held = {}
    for node, own in moved.items():
        others = [name for other, names in moved.items() if other != node for name in names]
        rest = [name for name in columns[node] if name not in own]
        held[node] = [*own, *moments.find_most_related(rest, others, MAX_COLUMNS // 2)]
    return held


def measure_dependence(
    moments: Moments, first: Sequence[str], second: Sequence[str], given: Sequence[str] = ()
) -> float:
    """The largest correlation between two nodes' features, or 0 if that may be chance."""
    left = moments.adjust_for(given, [*first, *second])
    correlations = abs(left.compute_correlations(left.get_aspect_indices(first), left.get_aspect_indices(second)))
    bar = get_critical_value(LEVEL / correlations.size) * (left.balance / left.rows) ** 0.5
    return float(correlations.max()) if correlations.max() > max(bar, 0.05) else 0.0
