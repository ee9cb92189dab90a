"""The causal graph: named nodes, each a group of columns with its parent nodes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from shiftaudit.errors import InputError, suggest_name

# Either can be the last node of an attribution: the score given the inputs, or a stay's later scores given its first.
SCORE, COURSE = "score", "course of the stay"
SCORE_NODES = (SCORE, COURSE)
MAX_NODES = 100
MAX_COLUMNS = 5_000

GraphSpec = Mapping[str, Mapping[str, Any]] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Graph:
    """Nodes in topological order with ties broken by name, so that the order of listing has no effect."""

    columns: dict[str, tuple[str, ...]]
    parents: dict[str, tuple[str, ...]]

    @classmethod
    def from_spec(cls, spec: GraphSpec) -> Graph:
        """`spec` maps each node to its `columns` and `parents`, or lists nodes that depend on all before them."""
        spec = with_parents(spec)
        if not isinstance(spec, Mapping) or not spec:
            raise InputError("The graph must map each node's name to its `columns` and `parents`, or list the nodes.")
        if len(spec) > MAX_NODES:
            raise InputError(f"The graph has {len(spec)} nodes; the limit is {MAX_NODES}. Group related columns.")
        columns, parents = {}, {}
        for name, node in spec.items():
            columns[name], parents[name] = _parse_node(name, node, spec)
        owners: dict[str, str] = {}
        for name, held in columns.items():
            for column in held:
                if owners.setdefault(column, name) != name:
                    raise InputError(f"Column {column!r} is in two nodes, {owners[column]!r} and {name!r}. Keep one.")
        if len(owners) > MAX_COLUMNS:
            raise InputError(f"The graph has {len(owners):,} columns; the limit is {MAX_COLUMNS:,}.")
        order = _sort_topologically(parents)
        return cls({name: columns[name] for name in order}, {name: parents[name] for name in order})

    @property
    def nodes(self) -> list[str]:
        return list(self.columns)

    @property
    def all_columns(self) -> list[str]:
        return sorted(column for held in self.columns.values() for column in held)

    def to_spec(self) -> dict[str, dict[str, list[str]]]:
        return {node: {"columns": list(self.columns[node]), "parents": list(self.parents[node])} for node in self.nodes}

    def find_node(self, column: str | None) -> str | None:
        return next((node for node, held in self.columns.items() if column in held), None)

    def find_ancestors(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for node, parents in self.parents.items():
            found[node] = set(parents).union(*(found[parent] for parent in parents))
        return found

    def is_leaf(self, column: str | None) -> bool:
        """Whether the column is a node of its own, with no children."""
        node = self.find_node(column)
        return node is not None and len(self.columns[node]) == 1 and not any(node in p for p in self.parents.values())

    def with_score(self, players: Collection[str]) -> Graph:
        """The graph with the one of SCORE_NODES among `players`, as a last node that depends on all the others."""
        added = [node for node in SCORE_NODES if node in players]
        return Graph(self.columns | dict.fromkeys(added, ()), self.parents | dict.fromkeys(added, tuple(self.nodes)))

    def without_columns(self, columns: Collection[str | None]) -> Graph:
        """The graph of the other columns. Children of a node left empty inherit its parents and each other."""
        spec = self.to_spec()
        for node in self.nodes:
            spec[node]["columns"] = [column for column in self.columns[node] if column not in columns]
            if not spec[node]["columns"]:
                inherited = spec.pop(node)["parents"]
                for child in [name for name in spec if node in spec[name]["parents"]]:
                    spec[child]["parents"] = sorted({*spec[child]["parents"], *inherited} - {node})
                    inherited.append(child)
        if not spec:
            raise InputError("The graph has no column besides the label. Add a node with the model's inputs.")
        return Graph.from_spec(spec)


def build_ordered_graph(columns: Mapping[str, Any]) -> dict[str, dict[str, object]]:
    """The graph in which each node depends on all before it."""
    return {
        name: {"columns": held, "parents": list(columns)[:index]} for index, (name, held) in enumerate(columns.items())
    }


def with_parents(spec: Any) -> Any:
    """A list of `{name: columns}` as a mapping with the parents. Anything else stays as it is."""
    if not isinstance(spec, list | tuple):
        return spec
    columns: dict[str, object] = {}
    for entry in spec:
        if not isinstance(entry, Mapping) or len(entry) != 1 or isinstance(next(iter(entry.values())), Mapping):
            raise InputError("In a graph that is a list, write each node as `- vitals: [heart_rate, systolic]`.")
        if (name := next(iter(entry))) in columns:
            raise InputError(f"The graph has two nodes named {name!r}. Rename one.")
        columns |= entry
    return build_ordered_graph(columns)


def build_default_graph(
    inputs: Iterable[str], label: str | None, node: str = "inputs"
) -> dict[str, dict[str, list[str]]]:
    """Two nodes: the inputs, and the outcome given the inputs."""
    graph = {node: {"columns": list(inputs), "parents": []}}
    return graph if label is None else {**graph, "outcome": {"columns": [label], "parents": [node]}}


def _parse_node(name: object, node: object, known: Collection[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if not isinstance(name, str):
        raise InputError(f"The node name {name!r} is not text. Put it in quotes.")
    if name in SCORE_NODES:
        raise InputError(f"The node name {name!r} is reserved for changes behind the score column. Rename the node.")
    if not isinstance(node, Mapping) or not node.get("columns"):
        raise InputError(f"Node {name!r} needs `columns`, a list of column names.")
    for key in node.keys() - {"columns", "parents"}:
        raise InputError(f"Node {name!r} has an unknown key {key!r}. {suggest_name(key, ['columns', 'parents'])}")
    columns, parents = _parse_names(node["columns"]), _parse_names(node.get("parents") or [])
    for parent in parents:
        if parent not in known:
            raise InputError(f"Node {name!r} has an unknown parent {parent!r}. {suggest_name(parent, known)}")
    return columns, parents


def _parse_names(listed: Any) -> tuple[str, ...]:
    several = isinstance(listed, Iterable) and not isinstance(listed, str)
    return tuple(sorted({str(name) for name in (listed if several else [listed])}))


def _sort_topologically(parents: Mapping[str, tuple[str, ...]]) -> list[str]:
    sorter = TopologicalSorter(parents)
    try:
        sorter.prepare()
    except CycleError as error:
        raise InputError(f"The graph has a cycle: {' → '.join(error.args[1])}. Remove one of these edges.") from None
    order: list[str] = []
    ready: list[str] = []
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()])
        order.append(ready.pop(0))
        sorter.done(order[-1])
    return order
