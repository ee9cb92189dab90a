"""Input that is read correctly or refused with its cause, and never guessed at."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import LogisticRegression

import shiftaudit
from audits import audit_frames, prepare_cohort
from shiftaudit.config.file_format import PLAIN
from shiftaudit.data.scoring import Scorer, ScoringTask
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.files import read_rows, read_table
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.times import parse_local_times
from shiftaudit.errors import InputError, explain_failure
from shiftaudit.integrations.incremental_table import partition_export
from shiftaudit.simulation.hospital import patients

INPUTS = ["gcs", "age", "heart_rate"]
ROWS = patients(600, 0)[[*sorted(INPUTS), "ethnicity", "died"]]
pytestmark = pytest.mark.filterwarnings("ignore:X has feature names")


def score_rows(model, rows=ROWS, **task):
    return Scorer(model).score(ScoringTask([Table(rows)], **{"inputs": sorted(INPUTS)} | task)).values


def add_times(rows, start="2026-01-01"):
    return rows.assign(scored_at=pd.Timestamp(start) + pd.to_timedelta(np.arange(len(rows)) * 61 + 7, "min"))


def test_a_model_without_names_needs_an_order_or_logged_scores_that_confirm_it():
    model = LogisticRegression(max_iter=500).fit(ROWS[INPUTS].to_numpy(), ROWS["died"])
    expected = model.predict_proba(ROWS[INPUTS].to_numpy())[:, 1]
    logged = ROWS.assign(risk=expected)
    for task in ({}, {"logged": "risk"}):
        with pytest.raises(InputError, match="model.inputs"):
            score_rows(model, logged, **task)
    for task in ({"ordered": True}, {"logged": "risk"}):
        np.testing.assert_allclose(score_rows(model, logged, inputs=INPUTS, **task), expected)
    np.testing.assert_allclose(score_rows(lambda rows: model.predict_proba(rows[INPUTS].to_numpy())[:, 1]), expected)


@pytest.mark.parametrize("has_formula", [True, False])
def test_a_statsmodels_fit_gets_its_columns_by_name(has_formula):
    import statsmodels.api as sm

    if has_formula:
        model = sm.Logit.from_formula("died ~ gcs + np.log(age) + C(ethnicity)", ROWS).fit(disp=0)
    else:
        model = sm.Logit(ROWS["died"], sm.add_constant(ROWS[INPUTS])).fit(disp=0)
    np.testing.assert_allclose(score_rows(model), model.predict())


def test_a_date_only_cut_off_keeps_stays_with_an_event_on_their_first_day():
    log = add_times(patients(1200, 1)).assign(stay=np.arange(1200) // 2)
    first_times = log.groupby("stay")["scored_at"].transform("min")
    log = log.assign(died=log.groupby("stay")["died"].transform("first"), onset=first_times.dt.date)
    log["onset"] = log["onset"].where(log["died"] == 1).astype(str)
    stays = {"id": "stay", "before": "onset", "keep": "highest"}
    target = prepare_cohort(log.assign(stay=log["stay"] + 1000), log, time="scored_at", encounters=stays).cohort.target
    assert (target.stay_count, target.outcomes.labels.sum()) == (600, log["died"].sum() / 2)
    assert (np.bincount(target.stay)[target.outcomes.labels == 1] == 1).all()


@pytest.mark.parametrize("name", ["hosp_no", "UnitNumber", "hospno", "CRN"])
def test_a_record_number_is_an_id(name):
    rng = np.random.default_rng(0)
    tables = [patients(1500, seed).assign(**{name: rng.integers(10_000, 900_000, 1500)}) for seed in (0, 1)]
    assert prepare_cohort(*tables, graph=None).columns.declarations[name] == "id"


@pytest.mark.parametrize("name", ["a.dta", "a.jsonl", "a.ndjson.gz"])
def test_stata_and_json_lines_files_are_read(name, tmp_path):
    rows = pd.DataFrame({"id": ["007", "8"], "risk": [0.1234567890123, np.nan], "at": ["2026-01-01T10:00:00Z"] * 2})
    if name.endswith(".dta"):
        rows.to_stata(tmp_path / name, write_index=False)
    else:
        rows.to_json(tmp_path / name, orient="records", lines=True, double_precision=15)
    pd.testing.assert_frame_equal(read_table(tmp_path / name).frame, rows)


def test_an_unsupported_format_is_named(tmp_path):
    (tmp_path / "a.sav").write_bytes(b"$FL2\xff\xfe")
    with pytest.raises(InputError, match=r"format, \.sav, is not supported"):
        read_table(tmp_path / "a.sav")


def test_a_string_view_column_is_partitioned(tmp_path):
    columns = {"ward": pa.array(["a", "b"], pa.string_view()), "at": ["2026-03-20", "2026-03-01"]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    version = partition_export(read_rows(tmp_path / "a.parquet"), "at", PLAIN)
    assert [piece.rows["ward"].to_pylist() for piece in version.pieces.values()] == [["b"], ["a"]]


def test_zone_abbreviations_are_read_only_in_their_own_zone():
    cells = RawColumn.from_values(["2026-01-15 09:00:00 EST", "07/15/2026 9:00 PM EDT", "2026-07-15 13:00:00 UTC"])
    expected = np.array(["2026-01-15T09", "2026-07-15T21", "2026-07-15T09"], "datetime64[us]")
    np.testing.assert_array_equal(parse_local_times(cells, "America/New_York"), expected)
    with pytest.raises(InputError, match="abbreviation EDT.*timezone=UTC"):
        parse_local_times(cells, "UTC")


def test_dates_in_the_future_are_named():
    past, future = add_times(patients(600, 0)), add_times(patients(600, 1), "2150-01-01")
    assert "future" in audit_frames(past, future, time="scored_at")["summary"]
    with pytest.raises(InputError, match="future"):
        audit_frames(future, past, time="scored_at")


def test_an_unexpected_error_is_located_in_an_installed_copy():
    filename = "/venv/lib/site-packages/shiftaudit/steps.py"
    scope = {"__name__": "shiftaudit.steps", "shiftaudit": shiftaudit}
    with pytest.raises(ValueError, match="literal") as raised:
        exec(compile("\nimport fractions\nfractions.Fraction('secret')", filename, "exec"), scope)
    assert explain_failure(raised.value).startswith("Unexpected ValueError at steps.py:3.")
