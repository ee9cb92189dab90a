"""Data that users of similar tools have tripped on. Each gets the right answer or a clear message."""

import numpy as np
import pandas as pd
import pytest

from audits import audit_frames, match_published
from reference import WEIGHTED
from shiftaudit import InputError, attribute
from shiftaudit.simulation.hospital import GRAPH, patients

ROWS = 3000
rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def tables():
    return patients(ROWS, 0), patients(ROWS, 1, excess=0.8)


def with_node(columns):
    return {**GRAPH, "extra": {"columns": columns}}


def add_codes(table, seed):
    return table.assign(code=[f"C{n}" for n in np.random.default_rng(seed).zipf(1.2, len(table)) % 5000])


HARMLESS = {
    "missing on both sides": (lambda s, t: (s.assign(x=np.nan), t.assign(x=None)), with_node(["x"])),
    "constant": (lambda s, t: (s.assign(x=3), t.assign(x=3)), with_node(["x"])),
    "missing outside the graph": (lambda s, t: (s.assign(x=np.nan), t.assign(x=np.nan)), GRAPH),
    "a lab goes 40% missing": (lambda s, t: (s, t.assign(wbc=t["wbc"].where(rng.random(ROWS) > 0.4))), GRAPH),
    "5,000 codes": (lambda s, t: (add_codes(s, 0), add_codes(t, 1)), with_node(["code"])),
    "bounds": (lambda s, t: (s, t.assign(age=t["age"].astype(str).where(t["age"] <= 89, "> 89"))), GRAPH),
    "infinities": (lambda s, t: (s, t.assign(wbc=t["wbc"].where(t.index > 4, np.inf))), GRAPH),
    "duplicate index": (lambda s, t: (s.set_axis([0] * ROWS), t.set_axis([0, 1] * (ROWS // 2))), GRAPH),
    "categories in another case": (lambda s, t: (s, t.assign(ethnicity=" " + t["ethnicity"].str.upper())), GRAPH),
    "yes and no against true and false": (
        lambda s, t: (s, t.assign(female=t["female"].map({True: "Yes", False: "No"}))),
        GRAPH,
    ),
    "nullable types": (lambda s, t: (s.convert_dtypes(), t.astype({"ethnicity": "category"})), GRAPH),
    "a ward that only the target has": (
        lambda s, t: (s.assign(x="a"), t.assign(x=rng.choice(["a", "b"], ROWS))),
        with_node(["x"]),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("alter", "graph"), HARMLESS.values(), ids=HARMLESS)
def test_the_true_cause_is_still_found_and_no_row_is_dropped(tables, alter, graph):
    record = audit_frames(*alter(*tables), graph=graph)
    assert (record["verdict"], record["causes"][0], record["rows"]["target"]["labelled"]) == ("act", "outcome", ROWS)
    assert record["metrics"]["brier"]["attributions"]["outcome"]["attribution"] == pytest.approx(0.055, abs=0.02)


REFUSED = {
    "a text id": (lambda t, n: t.assign(x=[f"P{n}-{i}" for i in range(ROWS)]), "'x' looks like an id"),
    "a number id": (lambda t, n: t.assign(x=np.arange(ROWS) + n * ROWS), "'x' looks like an id"),
    "a timestamp": (
        lambda t, n: t.assign(x=pd.Timestamp("2026") + pd.to_timedelta(t.index + n * ROWS, "min")),
        "holds times",
    ),
    "a date as text": (
        lambda t, n: t.assign(x=[f"2026-0{n + 1}-{10 + i % 15}" for i in range(ROWS)]),
        "looks like an id or a timestamp",
    ),
    "epoch seconds": (
        lambda t, n: t.assign(x=1.77e9 + n * 3e6 + rng.integers(3e6, size=ROWS)),
        "looks like an id or a timestamp",
    ),
    "codes against words": (
        lambda t, n: t.assign(x=t["female"].map({True: ["w", 2][n], False: ["m", 1][n]})),
        "Code them alike",
    ),
    "other words": (
        lambda t, n: t.assign(x=t["female"].map({True: ["F", "female"][n], False: ["M", "male"][n]})),
        "no category in common",
    ),
    "text among numbers": (
        lambda t, n: t.assign(x=t["bun"].astype(object).where(t.index != 6, "clotted")),
        "first in data row 7",
    ),
    "percentages": (lambda t, n: t.assign(x=0, risk=t["risk"] * 100**n), "Put them on one scale"),
    "a label of words": (lambda t, n: t.assign(x=0, died=t["died"].map({0: "alive", 1: "dead"})), "set `event`"),
    "a label of 1 and 2": (lambda t, n: t.assign(x=0, died=t["died"] + 1), "set `event`"),
}


@pytest.mark.parametrize(("alter", "message"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_read_safely_is_refused_with_the_cause(tables, alter, message):
    with pytest.raises(InputError, match=message):
        audit_frames(*(alter(table, side) for side, table in enumerate(tables)), graph=with_node(["x"]))


@pytest.mark.parametrize(
    ("spelling", "event"), [({0: "alive", 1: "Dead"}, "dead"), ({0: 1, 1: 2}, 2), ({0: "yes", 1: "no"}, "no")]
)
@pytest.mark.slow
def test_event_settles_which_label_value_is_predicted(tables, spelling, event):
    respelled = [table.assign(died=table["died"].map(spelling)) for table in tables]
    assert audit_frames(*respelled, event=event)["metrics"] == audit_frames(*tables)["metrics"]


def test_scores_of_exactly_0_and_1_under_log_loss(tables):
    source, target = (
        table.assign(risk=table["risk"].round(1).where(table.index > 20, table["died"])) for table in tables
    )
    result = attribute(source, target, graph=GRAPH, label="died", score="risk", metric="log_loss")
    assert result.target == pytest.approx(WEIGHTED["log_loss"](target["died"], target["risk"]), rel=0.05)
    assert result.causes == ["outcome"]


def test_50000_source_rows_against_200():
    record = audit_frames(patients(50_000, 0), patients(200, 1, excess=1.5))
    assert (record["verdict"], record["causes"]) == ("act", ["outcome"])


def test_the_same_rows_on_both_sides(tables):
    record = audit_frames(tables[0], tables[0].copy())
    brier = record["metrics"]["brier"]
    assert (record["causes"], brier["change"]) == ([], match_published(0, brier))
    assert "identical" in record["warnings"][0]
    shares = [share["attribution"] for share in record["metrics"]["auroc"]["attributions"].values()]
    assert shares == [0] * 5 + [record["metrics"]["auroc"]["change"]]


def test_two_chained_nodes_that_each_move_by_ten_times_their_noise():
    def sample(by):
        a = rng.normal(by, 0.1, 2000)
        return pd.DataFrame({"a": a, "b": (b := rng.normal(a + by, 0.1)), "risk": b})

    graph = {"a": {"columns": ["a"]}, "b": {"columns": ["b"], "parents": ["a"]}}
    result = attribute(sample(0), sample(1), graph=graph, score="risk", metric="mean_score")
    assert (result.joint.nodes, result.joint.share.value) == (("a", "b"), pytest.approx(2, abs=0.02))
    assert result.nodes["b"].share.low <= 1 <= result.nodes["b"].share.high
    assert "not identified" in result.warnings[0]


def test_default_inputs_leave_out_the_label_scores_times_and_ids(tables):
    extras = {
        "patient_id": np.arange(ROWS) // 2,
        "MRN": "x",
        "seen": "2026-01-05",
        "at": pd.Timestamp("2026"),
        "row": np.arange(ROWS),
    }
    record = audit_frames(
        *(table[["age", "died", "risk", "ethnicity"]].assign(**extras) for table in tables), graph=None
    )
    assert record["graph"]["inputs"]["columns"] == ["age", "ethnicity"]


def test_a_length_of_stay_is_no_stay_id(tables):
    record = audit_frames(*(table.assign(length_of_stay=table.index % 30) for table in tables))
    assert (record["warnings"], record["metrics"]) == ([], audit_frames(*tables)["metrics"])
