"""What each column is taken for, from its name and its values."""

import numpy as np
import pandas as pd
import pytest

from audits import audit_frames, prepare_cohort
from shiftaudit import InputError, attribute
from shiftaudit.simulation.coded import icd9_codes, integer_codes
from shiftaudit.simulation.hospital import GRAPH, patients

ROWS = 1500
TABLES = patients(ROWS, 0), patients(ROWS, 1, excess=0.8)


def draw_days(side):
    return pd.Timestamp(2025 + side, 1 + 3 * side, 1) + pd.to_timedelta(np.arange(ROWS) % 60, "D")


def draw_values(values, skewed=True):
    shares = 1 / (np.arange(len(values)) + 5) if skewed else np.ones(len(values))
    return lambda side: np.random.default_rng(side).choice(values, ROWS, p=shares / shares.sum())


def draw_ids(spelling, later=80, shuffled=True):
    """A hundred patients per sample with many rows each. The target's start from the source's `later`th."""

    def ids(side):
        rng = np.random.default_rng(side)
        numbers = rng.integers(100, size=ROWS) if shuffled else np.repeat(range(100), ROWS // 100)
        return [spelling(number + later * side) for number in numbers]

    return ids


def draw_normal(mean, spread, step=1, factor=1):
    return lambda side: step * np.round(np.random.default_rng(side).normal(mean, spread, ROWS) * factor**side / step)


PROPOSED = [
    ("x", draw_values(icd9_codes(3000), skewed=False), "category"),
    ("x", draw_values(["0389", "389", "4280"]), "category"),
    ("x", draw_values(["871", "470", "065"]), "category"),
    ("x", draw_values(integer_codes(25)), "category"),
    ("x", draw_values([9203, 2000000101]), "category"),
    ("x", draw_values(["<30", ">30"]), "category"),
    ("x", draw_values([f"C{n}" for n in range(1000, 1300)]), "category"),
    ("x", draw_values(["No"]), "category"),
    ("diag_1", draw_values([250.83, 428, 414.01]), "category"),
    ("visit_concept_id", draw_values([9203, 2000000101]), "category"),
    ("admission_type_id", draw_values([1, 2, 3]), "category"),
    ("DISCH_DISP_C", draw_values([1, 2, 3]), "category"),
    ("service_id", draw_values(range(1, 26)), "category"),
    ("x", lambda side: draw_days(side).strftime("%Y%m%d").astype(int), "time"),
    ("x", lambda side: draw_days(side).strftime("%Y%m"), "time"),
    ("x", lambda side: draw_days(side).year, "time"),
    ("x", lambda side: draw_days(side).strftime("%d%b%Y:%H:%M:%S").str.upper(), "time"),
    ("x", lambda side: draw_days(side).strftime("%Y-%m"), "time"),
    ("x", lambda side: (draw_days(side) - pd.Timestamp("1960")).days, "time"),
    ("x", lambda side: (draw_days(side) - pd.Timestamp("1960")).total_seconds(), "time"),
    ("AdmissionDateKey", lambda side: np.where(np.arange(ROWS) % 50, draw_days(side).strftime("%Y%m%d"), "-1"), "time"),
    ("anchor_year", draw_values(range(2110, 2200)), "time"),
    ("admit_month", lambda side: draw_days(side).month, "time"),
    ("unitadmittime24", draw_values(["14:30:00", "09:05:00"]), "time"),
    ("x", draw_ids("ZQX {:03} 0000".format), "id"),
    ("x", draw_ids("ZQX {:03} 0000".format, later=0), "id"),
    ("x", draw_ids("P{}".format), "id"),
    ("x", draw_ids("P{}".format, later=0, shuffled=False), "id"),
    ("x", draw_ids(lambda n: 4_000_000_000 + 7919 * n), "id"),
    ("x", draw_ids(lambda n: 50_001 + n), "id"),
    ("x", draw_ids(int, shuffled=False), "id"),
    ("patient_nbr", draw_ids(int, later=0), "id"),
    *(
        (name, draw_values(range(9)), "id")
        for name in ("patientunitstayid", "hadm_id", "person_id", "PAT_ENC_CSN_ID", "MRN")
    ),
    ("hospitalid", draw_values([73, 110]), "ignore"),
    ("x", draw_normal(88, 15, factor=6), "number"),
    ("x", draw_normal(250_000, 60_000, step=1000), "number"),
    ("x", draw_normal(4_500_000, 400_000, step=10_000), "number"),
    ("x", draw_normal(15_000, 5000), "number"),
    ("x", draw_values([21, 30, 35, 40, 45, 50, 60, 70, 80, 100]), "number"),
    ("x", draw_values([f"{age:03}" for age in range(18, 90)]), "number"),
    ("year_of_birth", draw_normal(1960, 12), "number"),
    *(
        (name, draw_normal(30, 4), "number")
        for name in ("TEMP_C", "LDL_C", "age_at_dx", "time_in_hospital", "opioid", "age_years")
    ),
    *((name, draw_values(range(9)), "number") for name in ("number_diagnoses", "visits_last_year", "unitvisitnumber")),
]


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(("name", "values", "expected"), PROPOSED)
def test_the_type_proposed(name, values, expected, as_text):
    tables = [table[["age", "risk", "died"]].assign(**{name: values(side)}) for side, table in enumerate(TABLES)]
    columns = prepare_cohort(*(table.astype(str) if as_text else table for table in tables), graph=None).columns
    assert columns.types[name].type == expected
    assert (name in columns.inputs) == (expected in ("number", "category"))


def with_column(source, target):
    return TABLES[0].assign(x=np.resize(source, ROWS)), TABLES[1].assign(x=np.resize(target, ROWS))


@pytest.mark.parametrize(
    ("source", "target", "categories"),
    [
        (["0389", "389"], ["389", "0389"], 2),
        (["250.0", "250", "250.83"], ["250.0", "250", "250.83"], 3),
        (["065", "871"], [65, 871], 2),
        (["065", "V45"], ["65", "V45"], 2),
        (["3.0", "4.0", "x"], ["3", "4", "X "], 3),
        (["Yes", "No"], [True, False], 2),
    ],
)
def test_a_category_is_the_text_typed_unless_saving_respelled_one_side(source, target, categories):
    column = prepare_cohort(*with_column(source, target), graph=None, columns={"x": "category"}).columns.table["x"]
    assert [side.nunique() for side in (column, column[:ROWS], column[ROWS:])] == [categories] * 3


def test_where_tells_0389_from_389():
    tables = with_column(["0389", "389", "389"], ["0389", "389"])
    assert [len(prepare_cohort(*tables, where={"x": code}).cohort.source.rows) for code in ("0389", "389")] == [
        500,
        1000,
    ]


def test_declared_types_come_before_proposals_also_in_the_library():
    tables = with_column([2025, 2026], [2026, 2026, 2025])
    options = {"label": "died", "score": "risk"}
    assert attribute(*tables, **options).columns["x"] == "time"
    assert attribute(*tables, **options, columns={"X": "category"}).nodes["inputs"].shifted
    with pytest.raises(InputError, match="Did you mean 'category'"):
        attribute(*tables, **options, columns={"x": "categorical"})
    with pytest.raises(InputError, match="first in data row 2.*declare it"):
        attribute(*with_column(["1", "V1"], ["1"]), **options, columns={"x": "number"})


def test_a_graph_that_lists_a_year_or_a_repeating_id_is_audited_without_them():
    tables = [t.assign(year=2025 + side, nhs=draw_ids("ZQX {:03} 0000".format)(side)) for side, t in enumerate(TABLES)]
    record = audit_frames(*tables, graph=GRAPH | {"extra": {"columns": ["year", "nhs"]}})
    assert (record["causes"], "extra" in record["graph"], "zqx" in str(record).lower()) == (["outcome"], False, False)
    assert sum("left out of the graph" in warning for warning in record["warnings"]) == 2
    with pytest.raises(InputError, match="is an id"):
        audit_frames(*tables, subgroups="nhs")


def test_a_column_that_leaks_the_outcome_does_not_take_the_outcomes_share():
    tables = [table.assign(left_to=np.where(table["died"], "mortuary", "home")) for table in TABLES]
    record = audit_frames(*tables, graph=None)
    assert (record["causes"], record["columns"]["left_to"]) == (["outcome"], "ignore")


def test_a_label_of_three_values_with_one_event():
    def three(table, third=">30"):
        return table.assign(died=np.where(table["died"], "<30", np.where(table.index % 3, "NO", third)))

    source, target = TABLES
    assert audit_frames(three(source), three(target), event="<30")["metrics"] == audit_frames(source, target)["metrics"]
    with pytest.raises(InputError, match="third value"):
        audit_frames(three(source, "unknown"), three(target, "unknown"), event="<30")
    with pytest.raises(InputError, match="value that the source lacks"):
        audit_frames(three(source, "NO"), three(target, "under 30"), event="<30")


def get_interval_width(record):
    return record["metrics"]["brier"]["high"] - record["metrics"]["brier"]["low"]


@pytest.mark.slow
@pytest.mark.parametrize("joined", [None, list("abcdefg"), range(1, 8)], ids=["nothing", "a category", "a number"])
@pytest.mark.parametrize("inputs", [["age", "bun"], ["gcs", "female"], None])
@pytest.mark.parametrize("copies", [4, np.arange(400) % 5 + 1], ids=["alike", "unlike"])
def test_rows_that_a_join_repeated_count_as_their_patients_do(copies, inputs, joined):
    source, target = patients(3000, 0), patients(400, 1)
    tables = [source, target.loc[target.index.repeat(copies)]]
    if joined:
        tables = [table.assign(drug=np.resize(joined, len(table))) for table in tables]
    known = [table.assign(who=table.index + 10_000 * side) for side, table in enumerate(tables)]
    options = {"graph": None, "inputs": inputs and inputs + ["drug"] * bool(joined)}
    assert get_interval_width(audit_frames(*tables, **options)) == pytest.approx(
        get_interval_width(audit_frames(*known, patient="who", **options)), rel=0.03
    )


def test_rows_that_are_alike_by_chance_stay_independent():
    coarse = [t[["gcs", "female", "elective", "died"]].assign(risk=1 - t["gcs"] / 16) for t in TABLES]
    assert prepare_cohort(*coarse, graph=None).columns.patients is None
    coarse[1]["gcs"] *= 20
    assert prepare_cohort(*coarse, graph=None).columns.patients is None


def test_a_surname_is_no_patient():
    surnames = draw_values([f"Name{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"])
    tables = [table.assign(last_name=surnames(side)) for side, table in enumerate(TABLES)]
    columns = prepare_cohort(*tables, graph=None).columns
    assert (columns.types["last_name"].type, columns.patients) == ("id", None)


def test_an_event_can_be_any_of_several_codes():
    tables = [patients(1500, seed, excess=seed) for seed in range(2)]
    coded = [table.assign(died=np.where(table["died"], 1, 3) + table.index % 2) for table in tables]
    assert audit_frames(*coded, event=[1, 2])["metrics"] == audit_frames(*tables)["metrics"]
