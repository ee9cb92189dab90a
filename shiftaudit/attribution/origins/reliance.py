"""How much of an answer rests on the graph's order, and whether another order needs fewer shifts."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from shiftaudit.attribution.origins.finding import Shifts
from shiftaudit.attribution.origins.orders import AS_PLAUSIBLE, MAX_NODES, Orders, measure_dependence
from shiftaudit.stats.graph import Graph

Edge = tuple[str, str]


@dataclass(frozen=True)
class NodeSensitivity:
    """One shifted node. If the edge that it `hangs_on` ran the other way, it would not have shifted.

    Otherwise it shifted in every order that fits as well, and only its share moves with the edges of `shares_across`.
    """

    hangs_on: Edge | None
    shares_across: tuple[Edge, ...] = ()


@dataclass(frozen=True)
class GraphSensitivity:
    """With the `reversal`, an order has the second of the `shifts` where the graph's has the first."""

    were_tried: bool = False
    holds: dict[str, NodeSensitivity] = field(default_factory=dict)
    reversal: Edge | None = None
    shifts: tuple[int, int] = (0, 0)

    def list_warnings(self, causes: Collection[str]) -> list[str]:
        found = [text for node in causes if (text := self.describe_sensitivity(node))]
        if self.reversal:
            found.append(
                f"Reversing the edge {format_edge(self.reversal)} would explain the data with fewer shifts among the "
                f"inputs: {self.shifts[1]}, not {self.shifts[0]}. Check which way it runs."
            )
        return found

    def describe_sensitivity(self, node: str) -> str | None:
        edge = self.holds[node].hangs_on if node in self.holds else None
        return edge and (
            f"That {node} is a cause hangs on the edge {format_edge(edge)}. With it "
            "reversed, which fits the data at least "
            f"as well, {node} did not shift."
        )


def format_edge(edge: Edge) -> str:
    return " → ".join(edge)


def assess_graph_sensitivity(
    shifts: Shifts, graph: Graph, label: str | None, shifted: Collection[str]
) -> GraphSensitivity:
    """A label that comes last stays last. A node whose shift the moments cannot see is not spoken of."""
    last = graph.find_node(label) if graph.is_leaf(label) else None
    columns = {node: shifts.filter_names(graph.columns[node]) for node in _select_nearest_nodes(graph, shifted, last)}
    holds = {last: NodeSensitivity(None)} if last and last in shifted else {}
    if len(columns) < 2 or not set(shifted) & set(columns):
        return GraphSensitivity(True, holds)
    orders, ancestors = Orders.from_moments(shifts.moments, columns), graph.find_ancestors()
    edges = [(first, second) for second in orders.nodes for first in orders.nodes if first in ancestors[second]]
    own = orders.find_best(edges)
    assert own is not None

    def find_reversed_edge(order: Sequence[str], nodes: Collection[str]) -> Edge | None:
        """The closest of the edges at these nodes that the order reverses, a direct one if there is any."""
        found = [edge for edge in edges if order.index(edge[0]) > order.index(edge[1]) and set(edge) & set(nodes)]
        return max(found, key=lambda edge: (edge[0] in graph.parents[edge[1]], measure_edge(edge)), default=None)

    def measure_edge(edge: Edge) -> float:
        return measure_dependence(shifts.moments, columns[edge[0]], columns[edge[1]])

    def is_plausible(order: Sequence[str] | None) -> bool:
        return order is not None and orders.compute_cost(order) <= orders.compute_cost(own) + AS_PLAUSIBLE

    def is_tied(order: Sequence[str] | None) -> bool:
        return order is not None and abs(orders.compute_cost(order) - orders.compute_cost(own)) <= AS_PLAUSIBLE

    moved = orders.list_shifted(own)
    for node in (node for node in moved if node in shifted):
        other = orders.find_best(unshifted=node)
        between = [edge for edge in edges if node in edge and set(edge) <= set(moved) and measure_edge(edge)]
        holds[node] = NodeSensitivity(
            hangs_on=find_reversed_edge(other, [node])
            if other and is_plausible(other) and orders.get_node_cost(node, other) < AS_PLAUSIBLE
            else None,
            shares_across=tuple(
                sorted((edge for edge in between if is_tied(orders.find_best([edge[::-1]]))), key=measure_edge)[::-1]
            ),
        )
    best = orders.find_best() or own
    spared = set(moved) - set(orders.list_shifted(best))
    is_better = orders.compute_cost(best) < orders.compute_cost(own) - AS_PLAUSIBLE and len(
        orders.list_shifted(best)
    ) < len(moved)
    if not (is_better and spared & set(shifted)):
        return GraphSensitivity(True, holds)
    return GraphSensitivity(True, holds, find_reversed_edge(best, spared), (len(moved), len(orders.list_shifted(best))))


def _select_nearest_nodes(graph: Graph, shifted: Collection[str], last: str | None) -> list[str]:
    """In the graph's order: the shifted nodes, then their neighbours, then others, as far as there is room."""

    def measure_distance(node: str) -> int:
        is_beside = any(node in graph.parents[one] or one in graph.parents[node] for one in shifted if one != last)
        return 0 if node in shifted else 1 if is_beside else 2

    chosen = sorted((node for node in graph.nodes if node != last), key=measure_distance)[:MAX_NODES]
    return [node for node in graph.nodes if node in chosen]
