"""Tables that lack the model's inputs, models that give only yes or no, and other tools' layouts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hourly_logs import count_alerts
from shiftaudit import InputError, explain, monitor, remedy, validate
from shiftaudit.simulation import hospital, wards, years
from shiftaudit.simulation.hourly_log import convert_to_seismometer, simulate_log

COLUMNS = {"label": "died", "score": "risk"}
USAGE = Path(__file__).parents[2] / "examples/vendor_layouts/usage_config.yaml"


def draw_tables(columns=("risk", "died"), **change):
    return hospital.patients(6000, 1)[list(columns)], hospital.patients(6000, 2, **change)[list(columns)]


def to_yes_no(table):
    return table.assign(risk=np.where(table["risk"] >= 0.2, "yes", "no"))


@pytest.mark.parametrize("subgroups", [[], ["female"]])
def test_scores_alone_tell_case_mix_from_harm(subgroups):
    columns, settings = ("risk", "died", *subgroups), {**COLUMNS, "subgroups": subgroups}
    older = explain(*draw_tables(columns, mean_age=72), **settings)
    assert (older.verdict, older.causes) == ("watch", ["case mix"])
    harmed = explain(*draw_tables(columns, excess=0.8), **settings)
    assert (harmed.verdict, harmed.causes, harmed.remedies.best) == ("act", ["outcome"], "intercept")
    assert "<h1>" in harmed.to_html()


def test_scores_alone_date_an_onset():
    source, log = years.Year(100, wards.odds(2.5), onset=59, days=90).tables(seed=1)
    watched = monitor(source[["risk", "died"]], log[["risk", "died", "scored_at"]], time="scored_at", **COLUMNS)
    assert abs((pd.Timestamp(watched.onset) - pd.Timestamp("2025-03-01")).days) <= 3


def test_a_listed_subgroup_is_tested_without_inputs():
    record = explain(*draw_tables(("risk", "died", "female"), young_women=2.5), **COLUMNS, subgroups=["female"])
    assert record.groups[0].rule == "female = 1"


@pytest.mark.parametrize("columns", [("risk", "died"), ("risk", "died", "age", "bun")])
def test_a_yes_or_no_gets_threshold_metrics_and_no_recalibration(columns):
    source, target = map(to_yes_no, draw_tables(columns, excess=0.9))
    record = explain(source, target, **COLUMNS)
    assert record.verdict == "act"
    assert set(record.metrics) == {"prevalence", "sensitivity", "ppv", "alert_rate"}
    assert (record.remedies.reason, list(record.remedies.candidates)) == ("no scores", ["none"])
    assert "calibrat" not in str(record).lower()
    assert remedy(source, target, **COLUMNS, metrics=["brier"]).best == "none"
    events = source[source["died"] == 1]
    assert validate(source, **COLUMNS).metrics["sensitivity"].value == pytest.approx((events["risk"] == "yes").mean())


def test_lost_alerts_of_a_yes_or_no_are_harm_but_healthier_patients_are_not():
    source, target = map(to_yes_no, draw_tables())
    target["risk"] = target["risk"].mask(target.index % 2 == 0, "no")
    assert explain(source, target, **COLUMNS).metrics["sensitivity"].verdict == "act"
    assert explain(*map(to_yes_no, draw_tables(mean_age=45)), **COLUMNS).verdict != "act"


def test_the_meds_prediction_schema_is_read():
    table = hospital.patients(3000, 1)
    meds = pd.DataFrame(
        {
            "subject_id": np.arange(len(table)) // 2,
            "prediction_time": pd.Timestamp("2150-01-01") + pd.to_timedelta(np.arange(len(table)), "h"),
            "boolean_value": table["died"] == 1,
            "predicted_boolean_value": table["risk"] > 0.3,
            "predicted_boolean_probability": table["risk"].astype("float32"),
        }
    )
    brier = np.mean((table["died"] - table["risk"]) ** 2)
    assert validate(meds, layout="meds").metrics["brier"].value == pytest.approx(brier)
    decided = validate(meds, layout="meds", score="predicted_boolean_value")
    assert decided.metrics["alert_rate"].value == pytest.approx((table["risk"] > 0.3).mean())


def test_the_layout_of_seismometer_is_read():
    log = simulate_log(800, 1)
    predictions, events = convert_to_seismometer(log)
    found = validate(predictions, events=events, layout=USAGE, threshold=0.1)
    expected = count_alerts(log, 0.1, min_lead_hours=2, max_lead_hours=12)
    assert found.metrics["prevalence"].value == pytest.approx(expected["label"].mean())
    assert found.metrics["sensitivity"].value == pytest.approx(expected["lead"].count() / expected["label"].sum())
    assert {one.column for one in found.disparities} == {"Age"}
    assert not any("outcomes.key" in warning for warning in found.published.warnings)
    unmatched = validate(predictions.iloc[: len(log) // 2], events=events, layout=USAGE, threshold=0.1)
    assert any("outcomes.key" in warning for warning in unmatched.published.warnings)
    with pytest.raises(InputError, match="go together"):
        validate(predictions, layout=USAGE)
    with pytest.raises(InputError, match="matches `outcomes.where`"):
        validate(predictions, events=events[events["Type"] == "Admission"], layout=USAGE)
