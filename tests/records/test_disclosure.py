import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from audits import audit_frames
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.errors import without_secrets
from shiftaudit.records import disclosure
from shiftaudit.records.grouping import merge_small
from shiftaudit.simulation.hospital import GRAPH, patients
from shiftaudit.stats.metrics import METRICS
from shiftaudit.stats.predictions import Predictions

counts = st.lists(st.integers(0, 40), min_size=2, max_size=8)


@given(counts)
def test_shares_hide_small_cells_and_leave_nothing_to_subtract(sizes):
    sizes = [*sizes, 50]
    shown = disclosure.publish_shares(np.repeat(range(len(sizes)), sizes), len(sizes), None, cell_key=1)
    assert [share is None for share in shown] == [1 <= size <= 10 for size in sizes]
    assert sum(filter(None, shown)) == pytest.approx(1, abs=0.005)


@given(counts, counts, st.booleans())
def test_merged_groups_have_no_small_cell(events, others, neighbours_only):
    events, others = [30, *events], [30, *others]
    groups = np.r_[np.repeat(range(len(events)), events), np.repeat(range(len(others)), others)]
    cells = np.repeat([1, 0], [sum(events), sum(others)])
    table = pd.crosstab(merge_small(groups, cells, None, neighbours_only)[groups], cells)
    assert not table.isin(range(1, 11)).any(axis=None)


@pytest.mark.parametrize("rows_each", [1, 5])
def test_a_category_of_ten_patients_is_never_named(rows_each):
    source, target = patients(3000, 0).assign(id=range(3000)), patients(3000, 1).assign(id=range(3000, 6000))
    rare = target.index < 10 * rows_each
    target["ethnicity"] = np.where(rare, "marker", np.where(target.index % 3 == 0, "newcomer", target["ethnicity"]))
    target["id"] = np.where(rare, 3000 + target.index // rows_each, target["id"])
    record = audit_frames(source, target, patient="id", subgroups=["ethnicity"])
    assert "marker" not in json.dumps(record)
    assert record["movements"]["demographics"][0]["new_categories"] == ["newcomer"]
    groups = record["subgroups"]["ethnicity"]
    assert sum(group["rows"][1] for group in groups) == pytest.approx(3000, abs=15)
    assert not any(1 <= rows <= 10 for group in groups for rows in group["rows"])


def test_a_small_exclusion_is_hidden_with_the_total_that_would_reveal_it():
    target = patients(1000, 1)
    rows = audit_frames(patients(1000, 0), target.assign(risk=target["risk"].where(target.index >= 7)))["rows"]
    assert (rows["target"]["excluded"], rows["target"]["received"], rows["target"]["labelled"]) == (
        {"no score": None},
        None,
        995,
    )
    assert rows["source"]["received"] == 1000


def test_rates_that_would_reveal_a_small_cell_are_withheld_and_still_judged():
    target = patients(2000, 1)
    caught = target.query("died == 1 and risk >= 0.25").index
    target.loc[caught[4:], "died"] = 0
    record = audit_frames(patients(4000, 0), target, threshold=0.25, metrics="sensitivity")
    metric = record["metrics"]["sensitivity"]
    assert (record["verdict"], record["causes"], metric["withheld"]) == ("act", ["outcome"], True)
    assert not any(character.isdigit() for character in json.dumps(metric) + record["summary"])
    assert [name for name, shown in record["performance"].items() if shown is None] == [
        "sensitivity",
        "specificity",
        "ppv",
        "number_needed_to_evaluate",
        "net_benefit",
    ]


def test_no_patients_value_is_in_the_record():
    source, target = patients(2000, 0), patients(2000, 1, assay=3)
    rng = np.random.default_rng(0)
    tables = [table.assign(bun=table["bun"] + rng.random(2000)) for table in (source, target)]
    text = json.dumps(audit_frames(*tables, subgroups=["bun"]))
    assert "bun" in text
    assert not any(f"{value:.6f}"[:-1] in text for table in tables for value in table["bun"])


def test_a_small_count_does_not_follow_from_a_column_that_is_shown_twice():
    source, shown = patients(1000, 0).assign(ward=np.repeat(["a", "b"], 500)), []
    for rare in (3, 5, 7):
        target = patients(995 + rare, 1).assign(ward=np.repeat(["a", "b", "new", "rare"], [500, 195, 300, rare]))
        record = audit_frames(source, target, subgroups=["ward"], graph=GRAPH | {"ward": {"columns": ["ward"]}})
        (movement,) = record["movements"]["ward"]
        assert movement["distribution"][-1] == {"name": "other", "source": 0, "target": None}
        subgroup_rows = [group["rows"][1] for group in record["subgroups"]["ward"]]
        shown.append((record["rows"], [rows % 5 for rows in subgroup_rows]))
    assert shown[0] == shown[1] == shown[2]


@pytest.mark.parametrize("secret", ["bob:pass@", "token@", "bob:a/b+c=@", "bob:p@ss@"])
def test_credentials_are_taken_out_of_urls(secret):
    assert without_secrets(f"see https://{secret}host:80/x.git?key=1 now") == "see https://host:80/x.git now"


def _iterate_numbers(part, path=""):
    if isinstance(part, dict | list):
        for key, value in part.items() if isinstance(part, dict) else enumerate(part):
            yield from _iterate_numbers(value, f"{path}.{key}")
    elif isinstance(part, int | float) and not isinstance(part, bool):
        yield path, part


@pytest.mark.slow
@pytest.mark.parametrize("rows", [603, 2002])
def test_a_night_with_one_more_patient_does_not_give_their_outcome_or_score(rows):
    """The attack: n times the night's Brier score, less the same for the night before, is that patient's loss."""
    source, log = patients(2000, 0), patients(rows + 12, 1)
    nights = [audit_frames(source, log[: rows + added], metrics="brier") for added in range(13)]
    totals = [night["rows"]["target"]["labelled"] * night["metrics"]["brier"]["target"] for night in nights]
    losses = ((log["died"] - log["risk"]) ** 2)[rows:]
    assert not np.isclose(np.diff(totals), losses, rtol=0.05, atol=0).any()


def test_every_count_is_a_multiple_of_five_and_no_figure_is_long():
    target = patients(1503, 1, mean_age=70)
    target.loc[:36, "died"] = np.nan
    record = audit_frames(patients(2001, 0), target, threshold=0.2, subgroups=["ethnicity"], root_causes="always")
    numbers = dict(_iterate_numbers(record))
    counts = [value for path, value in numbers.items() if "rows" in path]
    assert len(counts) > 20
    assert all(count % 5 == 0 and not 1 <= count <= 10 for count in counts)
    assert {path: value for path, value in numbers.items() if float(f"{value:.5g}") != value} == {}


@pytest.mark.parametrize("has_blank_ids", [False, True])
def test_a_category_of_one_patient_with_many_rows_and_no_id_is_not_named(has_blank_ids):
    source, target = patients(2000, 0).assign(id=range(2000)), patients(2000, 1).assign(id=range(2000, 4000))
    rows = target.sample(120, random_state=0).index
    target.loc[rows, ["ethnicity", "age", "id"]] = "marker", 61, np.nan
    tables = (table if has_blank_ids else table.drop(columns="id") for table in (source, target))
    record = audit_frames(*tables, subgroups=["ethnicity"], patient="id" if has_blank_ids else None)
    assert "marker" not in json.dumps(record)


def test_an_age_band_is_not_taken_for_a_few_patients():
    tables = [patients(3000, seed).round({"age": 0}) for seed in (0, 1)]
    record = audit_frames(
        *(rows.assign(band="from " + (rows["age"] // 5 * 5).astype(str)) for rows in tables), graph=None
    )
    assert not any("few patients" in warning for warning in record["warnings"])


@pytest.mark.parametrize("stray_date", ["1954-07-23", "2026-02-24"])
def test_one_patients_stray_date_is_not_published(stray_date):
    target = patients(3000, 1).assign(at=pd.Timestamp("2026-03-01") + pd.to_timedelta(np.arange(3000) // 50, "D"))
    target.loc[7, "at"] = pd.Timestamp(stray_date)
    record = audit_frames(patients(3000, 0), target, time="at")
    assert (record["monitoring"]["stretches"][0]["first"], stray_date in json.dumps(record)) == ("2026-03-01", False)


def test_the_direction_in_which_values_move_says_little_of_an_added_patient():
    """The attack votes over five values of consecutive records, each of which rises with an event."""
    metrics, log = [METRICS[name] for name in ("prevalence", "observed_expected")], patients(700, 1, excess=1.5)
    published = []
    for row_count in range(400, 700):
        samples = PooledSamples(log[:row_count][["age", "bun", "died"]], 0)
        predictions = Predictions(log["died"].to_numpy(float), log["risk"].to_numpy(), "probability")[:row_count]
        figures = [
            disclosure.publish_estimate(samples.build_estimate(*metric.evaluate(predictions)), metric)
            for metric in metrics
        ]
        published.append([figures[0].value, figures[0].low, figures[0].high, figures[1].value, figures[1].high])
    votes = np.sign(np.diff(published, axis=0).round(9)).sum(axis=1)
    assert 0.45 < ((votes > 0) == log["died"][400:699])[votes != 0].mean() < 0.65


def test_the_same_rows_in_another_order_give_the_same_figures():
    source, target = patients(1500, 0), patients(1500, 1)
    assert audit_frames(source, target)["performance"] == audit_frames(source[::-1], target[::-1])["performance"]
