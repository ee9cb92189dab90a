"""Faults in labels and inputs are named and get no update, and harmless oddities are not `act`."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from audits import audit_frames, get_headline_code, list_codes
from shiftaudit.simulation.log import prediction_log
from shiftaudit.simulation.wards import Ward, odds
from shiftaudit.simulation.years import Year

SOURCE, TARGET = Ward().patients(4000, 0), Ward().patients(4000, 1)
UNIFORM = np.random.default_rng(0).random(4000)
ONE_NODE = {"graph": None}


def has_update_advice(record):
    return record.get("remedies", {}).get("best", "none") not in ("none", "feed")


def test_labels_missing_among_survivors_are_the_headline():
    record = audit_frames(SOURCE, TARGET.assign(died=TARGET["died"].mask((TARGET["died"] == 0) & (UNIFORM < 0.45))))
    assert (get_headline_code(record), has_update_advice(record)) == ("labels.missing", False)


@pytest.mark.slow
def test_labels_missing_at_random_do_not_hide_a_real_change():
    target = odds(2.5).patients(4000, 1)
    record = audit_frames(SOURCE, target.assign(died=target["died"].mask(UNIFORM < 0.1)))
    assert (record["verdict"], has_update_advice(record)) == ("act", True)


def test_the_alert_rate_counts_unlabelled_rows():
    is_alert = TARGET["risk"] >= 0.15
    record = audit_frames(SOURCE, TARGET.assign(died=TARGET["died"].where(is_alert | (UNIFORM < 0.4))), threshold=0.15)
    assert record["metrics"]["alert_rate"]["target"] == pytest.approx(is_alert.mean(), abs=0.01)
    assert not has_update_advice(record)


@pytest.mark.slow
def test_labels_that_read_zero_until_recorded_ask_for_the_horizon():
    source, log = Year(120, days=50, source_rows=4000).tables(1)
    recorded_at = log["scored_at"] + pd.to_timedelta(np.random.default_rng(0).uniform(0, 40, len(log)), "D")
    log["died"] *= recorded_at < log["scored_at"].max()
    record = audit_frames(source, log, time="scored_at", as_of="2030-01-01")
    assert (get_headline_code(record), has_update_advice(record)) == ("labels.late_events", False)


@pytest.mark.slow
def test_an_origin_of_events_that_falls_silent_is_named():
    log, events = prediction_log(datetime(2026, 1, 1), 90, ["north"], 90)
    log = log.drop_duplicates("stay_id")
    events["origin"] = np.where(events.index % 2, "registry", "ward")
    is_lost = (events["origin"] == "registry") & (events["onset_at"] >= "2026-02-15")
    record = audit_frames(
        log,
        log,
        events[~is_lost],
        periods=({"window": "..2026-02-14"}, {"window": "2026-02-15.."}),
        time="scored_at",
        horizon_days=14,
        outcomes={"path": "events", "key": "stay_id", "events_only": True, "closed": "discharged_at"},
    )
    assert ("origin = registry" in record["summary"], has_update_advice(record)) == (True, False)


def test_a_flag_that_is_recorded_only_for_deaths_is_never_fitted():
    flag = 1 * (UNIFORM < 0.3)
    record = audit_frames(SOURCE.assign(intubated=flag), TARGET.assign(intubated=flag * TARGET["died"]), **ONE_NODE)
    assert ("intubated" in record["summary"], has_update_advice(record)) == (True, False)
    assert "intubated" not in str([one["formulas"] for one in record["remedies"]["candidates"].values()])


@pytest.mark.slow
def test_mixed_units_are_found_although_the_source_had_a_few():
    def mix_units(share):
        return Ward(feed=lambda t: t.assign(age=t["age"].mask(share > UNIFORM, 12 * t["age"])))

    record = audit_frames(mix_units(0.01).patients(4000, 0), mix_units(0.15).patients(4000, 1))
    assert (record["verdict"], record["remedies"]["best"], "age" in record["summary"]) == ("act", "feed", True)


@pytest.mark.slow
def test_a_class_that_vanishes_is_act():
    def split_classes(table):
        label = np.where(table["died"] == 0, "home", np.where(table.index % 2, "ward", "unit"))
        return table.assign(home=1 - table["risk"], ward=table["risk"] / 2, unit=table["risk"] / 2, died=label)

    model = {"score": {name: name for name in ("home", "ward", "unit")}}
    record = audit_frames(split_classes(SOURCE), split_classes(TARGET).query("died != 'unit'"), model=model)
    assert (record["verdict"], "class unit" in record["summary"]) == ("act", True)


def test_one_impossible_label_hides_no_harm():
    def convert_to_days(table, factor):
        expected = 3 + 20 * table["risk"]
        return table.assign(risk=expected, died=factor * expected * (0.5 + UNIFORM))

    target = convert_to_days(TARGET, 1.6)
    target.loc[5, "died"] = 36_500
    assert audit_frames(convert_to_days(SOURCE, 1), target)["verdict"] == "act"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (np.where(UNIFORM < 0.02, 100 * UNIFORM, np.nan), 2 * UNIFORM),
        ("ward", np.where(UNIFORM < 0.15, "home", "ward")),
    ],
    ids=["a column that fills up", "a new category"],
)
def test_a_change_in_a_column_that_the_model_does_not_read_is_not_act(before, after):
    assert audit_frames(SOURCE.assign(extra=before), TARGET.assign(extra=after), **ONE_NODE)["verdict"] != "act"


def test_an_input_with_one_value_a_day_is_not_stuck():
    _, log = Year(70, days=130, source_rows=100).tables(1)
    log["pollen"] = np.random.default_rng(0).normal(size=367)[log["scored_at"].dt.day_of_year].round(3)
    log["risk"] = expit(logit(log["risk"]) + 0.15 * log["pollen"])
    record = audit_frames(log[:6000], log[6000:], time="scored_at", as_of="2030-01-01", **ONE_NODE)
    assert (record["verdict"] != "act", "stuck" in str(record)) == (True, False)


@pytest.mark.slow
def test_scores_that_are_rounded_to_zero_are_not_too_extreme():
    def draw_rare_outcomes(seed):
        table = Ward().patients(12_000, seed)
        risk = expit(logit(table["risk"]) - 2.8)
        return table.assign(risk=risk.round(2), died=1 * (np.random.default_rng(seed).random(len(table)) < risk))

    record = audit_frames(draw_rare_outcomes(0), draw_rare_outcomes(1))
    assert ("extreme" in record["summary"], has_update_advice(record)) == (False, False)


def test_a_site_whose_events_stop_is_named_although_it_is_no_input():
    hospital = np.where(UNIFORM < 0.5, "east", "west")
    target = TARGET.assign(hospital=hospital, died=TARGET["died"] * (hospital == "west"))
    record = audit_frames(SOURCE.assign(hospital=hospital), target)
    assert ("hospital = east" in record["summary"], has_update_advice(record)) == (True, False)


@pytest.mark.slow
def test_an_input_that_changes_only_for_some_deaths_is_never_fitted():
    source, target = (Ward().patients(7000, seed) for seed in (0, 1))
    source["sedated"], target["sedated"] = 1 * (np.random.default_rng(1).random((2, 7000)) < 0.2)
    target["sedated"] |= target["died"] & (target.index % 2)
    record = audit_frames(source, target, **ONE_NODE)
    assert "how sedated is recorded" in record["next_step"]
    assert not has_update_advice(record)


@pytest.mark.slow
def test_a_leak_into_a_common_flag_is_never_fitted_although_its_frequency_hardly_moves():
    source, target = (Ward().patients(3000, seed) for seed in (0, 1))
    source["ventilated"], target["ventilated"] = 1 * (np.random.default_rng(2).random((2, 3000)) < 0.5)
    target["ventilated"] |= target["died"] & (target.index % 2)
    record = audit_frames(source, target, **ONE_NODE)
    assert ("how ventilated is recorded" in record["next_step"], has_update_advice(record)) == (True, False)


@pytest.mark.slow
def test_labels_that_are_joined_to_the_wrong_patients_get_no_update():
    record = audit_frames(SOURCE, TARGET.assign(died=np.roll(TARGET["died"], 1)), threshold=0.2)
    assert (record["verdict"], get_headline_code(record), has_update_advice(record)) == (
        "act",
        "labels.unrelated",
        False,
    )


@pytest.mark.slow
def test_repeated_rows_of_events_get_no_update():
    record = audit_frames(SOURCE, pd.concat([TARGET, TARGET.query("died == 1")], ignore_index=True))
    assert (get_headline_code(record), has_update_advice(record)) == ("rows.repeated_events", False)


@pytest.mark.slow
def test_lost_rows_of_survivors_get_no_update():
    source, log = Year(60, days=150).tables(1)
    is_lost = (log["scored_at"].dt.day_of_year > 60) & (log.index % 2 == 0) & (log["died"] == 0)
    record = audit_frames(source, log[~is_lost], time="scored_at", as_of="2030-01-01")
    assert (get_headline_code(record), has_update_advice(record)) == ("rows.non_event_volume", False)


@pytest.mark.slow
def test_a_lasting_share_of_missing_labels_hides_no_harm():
    source, log = Year(40, odds(2.5), onset=150, days=250).tables(1)
    log["died"] = log["died"].mask((log["scored_at"].dt.day_of_year > 150) & (log.index % 8 == 0))
    record = audit_frames(source, log, time="scored_at", as_of="2030-01-01")
    assert (record["verdict"], has_update_advice(record)) == ("act", True)


@pytest.mark.slow
def test_a_number_that_moved_only_among_the_patients_with_the_outcome_is_a_suspected_leak():
    source, target = Ward().patients(4000, 11), Ward().patients(4000, 12)
    leaked = target.assign(sodium=target["sodium"] + 3 * target["died"])
    record = audit_frames(source, leaked)
    assert (record["reasons"][0]["code"], record["about"]) == ("input.suspect", ["sodium"])
    real_change = audit_frames(source, Ward(added=lambda table: 0.17 * (table["sodium"] - 140)).patients(4000, 12))
    assert "input.suspect" not in [reason["code"] for reason in real_change["reasons"]]


@pytest.mark.slow
def test_a_default_score_is_a_fault_and_a_floor_is_not():
    record = audit_frames(SOURCE, TARGET.assign(risk=TARGET["risk"].mask(UNIFORM < 0.4, 0)), threshold=0.25)
    assert (record["verdict"], get_headline_code(record)) == ("act", "scores.default_value")
    assert not has_update_advice(record)
    harmed = odds(2.2).patients(len(TARGET), 1)
    record = audit_frames(SOURCE, harmed.assign(risk=harmed["risk"].clip(lower=0.03)), threshold=0.25)
    assert "scores.default_value" not in list_codes(record)
