import pytest

from shiftaudit import InputError
from shiftaudit.stats.graph import Graph


def build_node(columns, parents=""):
    return {"columns": columns.split(), "parents": parents.split()}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"a": build_node("x", "b"), "b": build_node("y", "a"), "c": build_node("z")}, "cycle: [ab] → [ab] → [ab]"),
        ({"a": build_node("x", "a")}, "cycle: a → a"),
        ({"age": build_node("x"), "b": build_node("y", "aeg")}, "unknown parent 'aeg'. Did you mean 'age'"),
        ({"a": build_node("x"), "b": build_node("x y")}, "'x' is in two nodes, 'a' and 'b'"),
        ({"score": build_node("x")}, "reserved"),
        ({"a": {"columns": ["x"], "parent": []}}, "Did you mean 'parents'"),
        ({"a": build_node("")}, "needs `columns`"),
        ({f"n{i}": build_node(f"c{i}") for i in range(101)}, "limit is 100"),
    ],
)
def test_a_broken_graph_is_refused_by_name(spec, message):
    with pytest.raises(InputError, match=message):
        Graph.from_spec(spec)


def test_nodes_come_in_causal_order_with_ties_by_name():
    assert Graph.from_spec({"a": build_node("1", "z"), "z": build_node("2"), "m": build_node("3")}).nodes == [
        "m",
        "z",
        "a",
    ]


def test_removing_a_node_keeps_the_dependences_that_ran_through_it():
    graph = Graph.from_spec(
        {"g": build_node("g"), "y": build_node("y", "g"), "a": build_node("a", "y"), "b": build_node("b", "y")}
    )
    assert graph.without_columns(["y"]).parents == {"g": (), "a": ("g",), "b": ("a", "g")}
