"""Which nodes are named, and what the result says about its own limits."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier

from shiftaudit import attribute
from shiftaudit.simulation.hospital import GRAPH, patients

OPTIONS = {"graph": GRAPH, "label": "died", "score": "risk"}
INPUTS = [column for node in GRAPH.values() for column in node["columns"] if column not in ("died", "ethnicity")]


def attribute_change(source, target, **options):
    return attribute(source, target, **OPTIONS | options)


def list_nodes(result, column="cause"):
    return set(result.to_frame().query(column).index)


@pytest.fixture(scope="module")
def source():
    return patients(4000, 0)


@pytest.fixture(scope="module")
def model():
    training = patients(6000, 99)
    return HistGradientBoostingClassifier(max_depth=3, max_iter=60).fit(training[INPUTS], training["died"])


def score_table(model, table):
    return table.assign(risk=model.predict_proba(table[INPUTS])[:, 1])


def test_a_shift_that_the_model_does_not_feel_is_shifted_and_harmless(source):
    result = attribute_change(source, patients(4000, 1, sodium_bias=3, excess=0.7))
    assert list_nodes(result, "shifted") == {"labs", "outcome"}
    assert list_nodes(result) == list_nodes(result, "harmful") == {"outcome"}
    assert set(result.to_frame()["overlap"]) == {"good"}
    assert result.warnings == ()


def test_a_shift_for_the_better_is_a_cause_but_not_harmful(source):
    result = attribute_change(source, patients(4000, 1, mean_age=48))
    assert (list_nodes(result), list_nodes(result, "harmful")) == ({"age"}, set())


def test_swapping_the_tables_flips_the_signs(source):
    target = patients(4000, 1, mean_age=68, excess=0.6)
    there, back = attribute_change(source, target).to_frame(), attribute_change(target, source).to_frame()
    assert there["attribution"].to_numpy() == pytest.approx(-back["attribution"], abs=5e-4)


def test_copying_every_row_changes_nothing_once_patients_are_known():
    tables = [patients(600, 0).assign(id=np.arange(600)), patients(600, 1, excess=1).assign(id=np.arange(600, 1200))]
    once = attribute_change(*tables, patient="id").to_frame()
    copied = attribute_change(*(pd.concat([table] * 20) for table in tables), patient="id").to_frame()
    assert (copied["high"] - copied["low"]).to_numpy() == pytest.approx(once["high"] - once["low"], rel=0.01)
    assert copied["shifted"].equals(once["shifted"])


@pytest.mark.parametrize("factor", [3, 10, 88])
def test_a_change_of_unit_names_the_node_and_no_descendant(source, factor):
    target = patients(4000, 1)
    result = attribute_change(
        source, target.assign(bun=target["bun"] * factor, risk=expit(logit(target["risk"]) + 0.8 * np.log(factor)))
    )
    assert_stranded(result, "labs", {"labs", "surgery", "outcome"})


def test_a_column_gone_missing_names_the_node_and_no_descendant(source, model):
    result = attribute_change(
        score_table(model, source), score_table(model, patients(4000, 1).assign(age=np.nan)), metric="mean_score"
    )
    assert_stranded(result, "age", {"age", "vitals", "labs", "surgery", "outcome"})


def test_a_new_category_names_the_node_and_no_descendant(source):
    target = pd.concat([patients(2800, 1).assign(ward="old"), patients(1200, 2, excess=1.5).assign(ward="new")])
    graph = {**GRAPH, "ward": {"columns": ["ward"]}}
    graph["outcome"] = {"columns": ["died"], "parents": [*GRAPH["outcome"]["parents"], "ward"]}
    assert_stranded(attribute_change(source.assign(ward="old"), target, graph=graph), "ward", {"ward", "outcome"})


def assert_stranded(result, node, together):
    assert list_nodes(result) == {node}
    assert list_nodes(result, "overlap == 'none'") == set(result.joint.nodes) == together
    assert result.joint.share.low < result.change < result.joint.share.high
    assert "not identified" in result.warnings[0]
    assert min(result.nodes[node].effective_rows) < 3000


def test_a_shift_beside_one_without_overlap_is_still_found(source):
    target = patients(4000, 1, acuity=0.8)
    result = attribute_change(source, target.assign(sodium=target["sodium"] * 10))
    assert list_nodes(result, "shifted") == {"labs", "vitals"}
    assert result.causes == ["vitals"]


def test_a_far_shift_has_weak_overlap(source):
    node = attribute_change(source, patients(4000, 1, mean_age=83)).nodes["age"]
    assert node.overlap == "weak"
    assert max(node.effective_rows) < 1000


@pytest.mark.parametrize("change", ["recalibrated", "lost a feature", "noisier"])
def test_a_change_behind_the_score_goes_to_the_score(source, model, change):
    target = score_table(model, patients(4000, 1))
    target["risk"] = {
        "recalibrated": expit(logit(target["risk"]) + 1.2),
        "lost a feature": score_table(model, target.assign(gcs=3))["risk"],
        "noisier": expit(logit(target["risk"]) + np.random.default_rng(0).normal(0, 1.5, 4000)),
    }[change]
    result = attribute_change(score_table(model, source), target)
    assert list_nodes(result, "shifted") == list_nodes(result) == {"score"}
    assert result.nodes["score"].share.value == pytest.approx(result.change, abs=0.008)


@pytest.mark.parametrize("shift", [{"mean_age": 75}, {"variety": 2, "assay": 2}, {"untested": 0.7, "excess": 1}])
def test_a_tree_models_score_is_no_player_when_only_inputs_shift(source, model, shift):
    assert (
        "score"
        not in attribute_change(score_table(model, source), score_table(model, patients(4000, 1, **shift))).nodes
    )


def test_a_model_gives_the_same_answer_as_its_scores(source, model):
    tables = [source, patients(1000, 1, excess=1)]
    direct = attribute(*tables, graph=GRAPH, label="died", model=model)
    pd.testing.assert_frame_equal(
        direct.to_frame(), attribute_change(*(score_table(model, table) for table in tables)).to_frame()
    )


def test_a_missing_edge_is_reported_only_where_it_matters(source):
    graph = {**GRAPH, "vitals": {"columns": GRAPH["vitals"]["columns"], "parents": ["demographics"]}}
    (warning,) = attribute_change(source, patients(4000, 1, mean_age=70), graph=graph).warnings
    assert "between age and vitals" in warning
    assert attribute_change(source, patients(4000, 1, excess=1), graph=graph).warnings == ()


@pytest.mark.slow
def test_the_answer_does_not_depend_on_order_process_or_threads():
    tables = [patients(2000, 0), patients(1500, 1, mean_age=68, variety=1.6)]
    expected = attribute_change(*tables).to_frame()[["attribution", "low", "high"]]
    graph = {name: {key: listed[::-1] for key, listed in node.items()} for name, node in reversed(GRAPH.items())}
    shuffled = attribute_change(*(table.sample(frac=1, random_state=0).iloc[:, ::-1] for table in tables), graph=graph)
    pd.testing.assert_frame_equal(shuffled.to_frame()[expected.columns], expected, atol=1e-6)
    script = (
        "from shiftaudit import attribute; from shiftaudit.simulation.hospital import *;"
        "print(attribute(patients(2000, 0), patients(1500, 1, mean_age=68, variety=1.6), graph=GRAPH, label='died',"
        " score='risk').to_frame()['attribution'].tolist())"
    )
    threads = {"OMP_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "2", "PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | threads)
    assert json.loads(printed) == pytest.approx(expected["attribution"].tolist(), abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_shift_that_no_column_or_product_shows_is_found_by_the_trees(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(8000, 2)), columns=["a", "b"]).assign(risk=rng.uniform(0.1, 0.3, 8000))
    rows["died"] = rng.random(8000) < rows["risk"]
    is_dark_square = np.sin(3 * rows["a"]) * np.sin(3 * rows["b"]) > 0
    is_target = rng.random(8000) < np.where(is_dark_square, 0.67, 0.33)
    nodes = attribute(rows[~is_target], rows[is_target], label="died", score="risk").nodes
    assert (nodes["inputs"].shifted, nodes["outcome"].shifted) == (True, False)
