"""The columns at which shifts start, drafted graphs, and how much rests on a graph."""

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from audits import list_codes
from shiftaudit import InputError, attribute, draft_graph, explain
from shiftaudit.config.params import read_graph
from shiftaudit.simulation import hospital
from shiftaudit.simulation.hospital import patients

COLUMNS = {"label": "died", "score": "risk"}
VITALS = set(hospital.GRAPH["vitals"]["columns"])
SOURCE = patients(4000, 1)
RNG = np.random.default_rng(0)


def add_correlation(table):
    """Sodium keeps its distribution, and now goes with the white count."""
    order = np.argsort(np.argsort(np.log(table["wbc"]) + np.random.default_rng(0).normal(0, 1, len(table))))
    return table.assign(sodium=np.sort(table["sodium"])[order])


def mask_columns(table, names):
    return table.assign(**{name: table[name].mask(table.index % 4 == 0) for name in names})


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (patients(4000, 2), set()),
        (patients(4000, 2, excess=1), set()),
        (patients(4000, 2, mean_age=72), {("level", "age")}),
        (patients(4000, 2, assay=1.6), {("level", "bun")}),
        (patients(4000, 2, mean_age=70).assign(bun=lambda t: 6 * t["bun"]), {("level", "age"), ("level", "bun")}),
        (patients(4000, 2, acuity=1), {("level", *sorted(VITALS))}),
        (patients(4000, 2, variety=2), {("spread", *sorted(VITALS))}),
        (patients(4000, 2, untested=0.3), {("missing", "bilirubin")}),
        (mask_columns(patients(4000, 2), ["sodium", "wbc"]), {("missing", "sodium", "wbc")}),
        (
            patients(4000, 2).assign(ethnicity=lambda t: t["ethnicity"].mask(t.index % 8 == 0, "asian")),
            {("mix", "ethnicity")},
        ),
        (patients(4000, 2, elective=1), {("flag", "elective")}),
        (patients(4000, 2).assign(potassium=lambda t: t["potassium"].round()), {("heap", "potassium")}),
        (patients(4000, 2).assign(systolic=lambda t: t["systolic"].to_numpy()[::-1]), {("link", "systolic")}),
        (add_correlation(patients(4000, 2)), {("link", "sodium", "wbc")}),
    ],
)
def test_origins_are_what_was_planted(target, expected):
    found = attribute(SOURCE, target, **COLUMNS)
    assert {(origin.change, *sorted(origin.columns)) for origin in found.origin_details} == expected
    assert set(found.origins) == {name for _, *names in expected for name in names}
    assert list(found.nodes)[:2] == ["inputs", "outcome"]


def test_the_headline_names_the_origin_that_the_scores_feel():
    target = patients(4000, 2, mean_age=72, sodium_bias=4)
    found = explain(SOURCE, target, **COLUMNS)
    assert ("because of a change in age." in found.summary, found.causes, found.about) == (True, ["inputs"], ["age"])
    assert {origin.columns[0]: "bun" in origin.followers for origin in found.origins} == {"age": True, "sodium": False}
    assert {movement.column for movement in found.movements["inputs"]} == {"age", "sodium"}
    assert "age is higher" in found.to_html()
    with_graph = explain(SOURCE, patients(4000, 2, assay=3), graph=hospital.GRAPH, **COLUMNS)
    assert "a change in labs (bun)" in with_graph.summary


def test_where_two_columns_fit_alike_both_are_given():
    source = SOURCE.assign(frailty=SOURCE["age"] + np.random.default_rng(0).normal(0, 9, len(SOURCE)))
    pair, target = ["age", "frailty"], source.sample(150, random_state=0)
    target[pair] += source[pair].mean() - target[pair].mean() + source[pair].std() / 2
    (origin,) = explain(source, target.assign(risk=target["risk"] + 1e-9), **COLUMNS).origins
    assert ({*origin.columns, *origin.rivals}, "fit as well" in origin.text) == ({"age", "frailty"}, True)


def test_a_reversed_edge_is_named_and_a_right_graph_is_left_alone():
    target, nodes = patients(4000, 2, mean_age=74), {name: node["columns"] for name, node in hospital.GRAPH.items()}
    backwards = [{name: nodes[name]} for name in ("demographics", "labs", "age", "vitals", "surgery", "outcome")]
    wrong, right = (explain(SOURCE, target, graph=graph, **COLUMNS) for graph in (backwards, hospital.GRAPH))
    assert (set(wrong.causes), wrong.reversal) == ({"age", "labs"}, ("labs", "age"))
    assert (wrong.firmness["labs"].hangs_on, wrong.firmness["age"].survives) == (("labs", "age"), True)
    assert any("Reversing the edge labs → age" in warning for warning in wrong.warnings)
    assert set(attribute(SOURCE, target, graph=backwards, **COLUMNS).warnings) <= set(wrong.warnings)
    assert len(attribute(SOURCE, target, graph=backwards, **COLUMNS).warnings) == 2
    assert (right.reversal, right.firmness["age"].survives, right.warnings) == (None, True, [])


def test_two_causes_whose_order_the_data_cannot_tell_say_so():
    found = explain(SOURCE, patients(4000, 2, mean_age=70, acuity=0.7), graph=hospital.GRAPH, **COLUMNS)
    assert all(
        found.firmness[node].survives and "age → vitals" in found.firmness[node].text for node in ("age", "vitals")
    )


def test_a_list_is_the_graph_with_every_earlier_node_as_a_parent():
    target, order = patients(1000, 2, mean_age=70), {"age": ["age"], "labs": ["bun", "gcs"], "outcome": ["died"]}
    spelled = {
        name: {"columns": columns, "parents": list(order)[:index]}
        for index, (name, columns) in enumerate(order.items())
    }
    short, long = (
        attribute(SOURCE, target, graph=graph, **COLUMNS) for graph in ([{k: v} for k, v in order.items()], spelled)
    )
    pd.testing.assert_frame_equal(short.to_frame(), long.to_frame())
    for graph, words in {"two nodes": [{"a": "age"}, {"a": "bun"}], "write each node": ["age"]}.items():
        with pytest.raises(InputError, match=graph):
            attribute(SOURCE, target, graph=words, **COLUMNS)


def test_a_draft_gives_the_true_graphs_shares(tmp_path):
    target = patients(4000, 2, mean_age=70, acuity=0.8, excess=0.4)
    draft = draft_graph(SOURCE, target, **COLUMNS)
    assert 5 <= len(draft) <= 8
    assert sorted(name for node in draft.values() for name in node["columns"]) == sorted(SOURCE.columns.drop("risk"))
    assert (set(draft["vitals"]["columns"]), list(draft)[-1]) == (VITALS, "outcome")
    drafted, true = (attribute(SOURCE, target, graph=graph, **COLUMNS).nodes for graph in (draft, hospital.GRAPH))
    for node in ("age", "vitals", "outcome"):
        assert drafted[node].share.value == pytest.approx(true[node].share.value, abs=0.004)
    draft.save(tmp_path / "draft.yaml")
    assert {name: set(node["parents"]) for name, node in read_graph(tmp_path / "draft.yaml").items()} == {
        name: set(node["parents"]) for name, node in draft.items()
    }


def test_the_data_and_not_the_names_order_a_draft():
    """The column that is named like a treatment is the cause here, and age only follows it."""

    def table(mean):
        dose = RNG.normal(mean, 1, 3000)
        others = {name: RNG.normal(size=3000) for name in ("no", "1", "a: b")}
        return pd.DataFrame({"age": 60 + 8 * dose + RNG.normal(0, 8, 3000), "dose": dose, **others})

    draft = draft_graph(table(0), table(0.6))
    assert draft.to_frame().to_dict("split")["data"] == [["dose", "age", "supported"]]
    assert draft_graph(table(0), table(0)).to_frame().to_dict("split")["data"] == [["age", "dose", "guess"]]
    listed = YAML(typ="safe").load(draft.to_yaml())
    assert sorted(name for node in listed for names in node.values() for name in names) == [
        "1",
        "a: b",
        "age",
        "dose",
        "no",
    ]


def test_tiers_are_kept():
    target = patients(2000, 2, mean_age=70)
    draft = draft_graph(SOURCE, target, tiers=[["BUN"], ["died"], ["..."], ["age"]], **COLUMNS)
    order = [node["columns"] for node in draft.values()]
    assert (order[0], order[1], order[-1]) == (["bun"], ["died"], ["age"])
    for tiers, words in {"no input": [["agee"]], "two tiers": [["age"], ["age"]]}.items():
        with pytest.raises(InputError, match=tiers):
            draft_graph(SOURCE, target, tiers=words, **COLUMNS)


def test_columns_that_go_missing_together_share_a_node():
    def table(seed):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.normal(size=(2000, 20)), columns=[f"{letter * 3}" for letter in "abcdefghijklmnopqrst"])
        rows.loc[rng.random(2000) < 0.4, ["ccc", "kkk", "rrr"]] = np.nan
        return rows

    assert {"ccc", "kkk", "rrr"} in [set(node["columns"]) for node in draft_graph(table(1), table(2)).values()]


def test_a_broken_join_is_a_fault_of_the_feed():
    target = patients(4000, 2).assign(systolic=lambda t: t["systolic"].to_numpy()[::-1])
    found = explain(SOURCE, target.assign(risk=hospital.model_risk(target)), **COLUMNS)
    assert "systolic" in found.reasons[list_codes(found).index("input.broken_join")].text


def test_gaps_that_come_together_and_patients_who_return_make_no_link():
    def with_gaps(table):
        return table.assign(**{name: table[name].mask(table.index % 2 == 0) for name in ("bun", "sodium")})

    assert attribute(with_gaps(patients(8000, 1)), with_gaps(patients(8000, 2, mean_age=76)), **COLUMNS).origins == [
        "age"
    ]

    def returning(seed):
        """A few patients come forty times, each to a clinic of their own kind."""
        table = patients(3000, seed).assign(id=np.arange(3000) + 10_000 * seed, clinic="general")
        table.loc[:11, "clinic"] = ["renal", "oncology", "transplant"] * 4
        return table.loc[table.index.repeat(np.where(table.index < 12, 40, 1))]

    assert not any(attribute(returning(seed), returning(seed + 1), patient="id", **COLUMNS).origins for seed in (1, 3))


def test_two_close_assays_that_both_changed_are_both_named():
    def liver(factor, seed):
        rng = np.random.default_rng(seed)
        injury = rng.normal(size=1500)
        assays = {name: factor * np.exp(0.5 * injury + 0.3 * rng.normal(size=1500)) for name in ("ast", "alt")}
        return patients(1500, seed).assign(**assays)

    assert set(attribute(liver(1, 1), liver(1.3, 2), **COLUMNS).origins) == {"ast", "alt"}


def test_a_column_in_a_smaller_unit_is_lower_and_names_no_group():
    found = explain(SOURCE, patients(900, 2).assign(systolic=lambda table: table["systolic"] / 7.5), **COLUMNS)
    assert (found.origins[0].text[:17], found.groups) == ("systolic is lower", [])
