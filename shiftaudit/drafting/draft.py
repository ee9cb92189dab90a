"""Nodes in the order that needs the fewest shifts, with what the data say of each edge."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from shiftaudit.attribution.origins.finding import Shifts, find_origins
from shiftaudit.attribution.origins.orders import AS_PLAUSIBLE, MAX_NODES, Orders, measure_dependence
from shiftaudit.config.file_format import normalize_header
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.drafting.families import name_groups, rank_columns
from shiftaudit.drafting.grouping import group_columns
from shiftaudit.errors import InputError, suggest_name
from shiftaudit.records.origins import DraftEdge, DraftNode, GraphDraft
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.graph import SCORE, Graph, build_ordered_graph

MIN_NODES = 5
REST = "..."  # in the tiers, the place of the columns that they do not name
OUTCOME = "outcome"
MAX_CONDITIONED = 60  # columns that a dependence is tested given


def build_draft(
    samples: PooledSamples, scores: Floats | None, label: str | None, tiers: Sequence[Sequence[str]]
) -> GraphDraft:
    """`samples` holds the inputs and any label. A tier's columns are caused only by their own and earlier tiers'."""
    tier_of, shifts = _number_tiers(tiers, list(samples.table), label), Shifts.from_samples(samples, scores)
    by_tier = {str(tier): [name for name in tier_of if tier_of[name] == tier] for tier in sorted(set(tier_of.values()))}
    origins = find_origins(shifts, Graph.from_spec(build_ordered_graph(by_tier)), label)
    inputs, labels = {name: tier for name, tier in tier_of.items() if name != label}, [label] if label else []
    groups = group_columns(shifts, inputs, origins, range(MIN_NODES - len(labels), MAX_NODES - len(labels) + 1))
    groups.sort(key=lambda columns: (tier_of[columns[0]], rank_columns(columns), len(columns), columns[0]))
    columns = dict(zip(name_groups(groups, [SCORE, OUTCOME]), groups, strict=True)) | (
        {OUTCOME: labels} if label else {}
    )
    tier = {node: tier_of[names[0]] for node, names in columns.items()}
    nodes = sorted(columns, key=lambda node: tier[node])
    last = [OUTCOME] if label and tier[OUTCOME] > max(inputs.values()) else []
    seen = {node: shifts.filter_names(columns[node]) for node in nodes}
    orders = Orders.from_moments(shifts.moments, {node: seen[node] for node in nodes if node not in last})
    given = [(first, second) for first, second in combinations(orders.nodes, 2) if tier[first] < tier[second]]
    roots = frozenset(node for node in orders.nodes if rank_columns(columns[node]) == 0)
    best = orders.find_best(given, roots=roots) or ()
    # A node of constants has no place in that order, and needs none.
    order = sorted([*best, *(node for node in nodes if node not in best)], key=lambda node: tier[node])

    def iterate_edges() -> Iterator[DraftEdge]:
        for first, second in combinations(order, 2):
            others = [name for node in order[: order.index(second)] if node != first for name in seen[node]]
            known = shifts.moments.find_most_related(others, seen[second], MAX_CONDITIONED)
            if not (
                seen[first] and seen[second] and measure_dependence(shifts.moments, seen[first], seen[second], known)
            ):
                continue
            if tier[first] < tier[second]:
                yield DraftEdge(parent=first, child=second, direction="given")
                continue
            fits = (
                orders.compute_cost(orders.find_best([*given, (second, first)]) or best)
                <= orders.compute_cost(best) + AS_PLAUSIBLE
            )
            yield DraftEdge(parent=first, child=second, direction="guess" if fits else "supported")

    drafted = {
        node: DraftNode(
            columns=columns[node],
            parents=order[:index],
            shifted=None if node in last else node in orders.list_shifted(best),
            origins=[name for name in columns[node] if any(name in origin.columns for origin in origins)],
        )
        for index, node in enumerate(order)
    }
    return GraphDraft(nodes=drafted, edges=list(iterate_edges()), notes=[])


def _number_tiers(tiers: Sequence[Sequence[str]], names: list[str], label: str | None) -> dict[str, int]:
    """Columns that are not named come after those that are, and the label after them."""
    known, numbers = {normalize_header(name): name for name in names}, dict[str, int]()
    if len(tiers) >= MAX_NODES:
        raise InputError(f"There are {len(tiers)} tiers; the limit is {MAX_NODES - 1}. Join some, or write the graph.")
    for number, tier in enumerate(tiers):
        for given in [tier] if isinstance(tier, str) else tier:
            name = REST if given == REST else known.get(normalize_header(given))
            if name is None:
                raise InputError(f"The tiers name {given!r}, which is no input. {suggest_name(given, names)}")
            if numbers.setdefault(name, number) != number:
                raise InputError(f"{given!r} is in two tiers. Keep one.")
    rest = numbers.pop(REST, len(tiers))
    return {name: numbers.get(name, len(tiers) + 1 if name == label else rest) for name in names}
