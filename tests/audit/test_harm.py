"""The verdict means harm: on wards where each patient's true risk is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from audits import audit_frames, get_headline_code
from reference import THRESHOLD, WEIGHTED
from shiftaudit.simulation.hospital import GRAPH, patients
from shiftaudit.simulation.wards import Ward, odds

SOURCE = Ward().patients(8000, 0)


def test_older_patients_are_not_a_broken_model():
    record = audit_frames(SOURCE, patients(8000, 1, mean_age=72), threshold=THRESHOLD)
    assert (record["verdict"], record["causes"][0], record["groups"]) == ("watch", "age", [])
    assert get_headline_code(record) == "metric.expected_change"
    assert "no update would win that back" in record["next_step"]
    assert record["metrics"]["brier"]["attributions"]["age"]["harmful"]
    assert "remedies" not in record


@pytest.mark.slow
def test_the_two_parts_of_a_change_cover_their_true_values():
    before, older, both = (ward.patients(300_000, 5) for ward in (Ward(), Ward({"mean_age": 70}), odds(2, mean_age=70)))
    record = audit_frames(SOURCE, odds(2, mean_age=70).patients(6000, 1), threshold=THRESHOLD)
    for name in ("brier", "auroc", "observed_expected", "sensitivity", "ppv"):
        start, middle, end = (WEIGHTED[name](table["died"], table["risk"]) for table in (before, older, both))
        found = record["metrics"][name]
        for part, truth in (("foreseen", middle - start), ("unforeseen", end - middle)):
            assert found[part]["value"] == pytest.approx(truth, abs=0.75 * (found[part]["high"] - found[part]["low"]))
        assert found["foreseen"]["value"] + found["unforeseen"]["value"] == pytest.approx(found["change"])


def test_more_patients_of_a_kind_that_the_model_serves_badly_is_act():
    def with_blind_spot(seed, untested):
        return odds(6, lambda t: t["bilirubin"].isna(), untested=untested).patients(6000, seed)

    record = audit_frames(with_blind_spot(0, 0.04), with_blind_spot(1, 0.5))
    assert (record["verdict"], record["causes"][0]) == ("act", "labs")
    assert record["old_flaws"][0]["rule"] == "bilirubin is missing"
    assert "They are now 5" in record["old_flaws"][0]["text"]


@pytest.mark.parametrize("factor", [0.5, 2.2])
def test_outcomes_that_move_to_the_scores_are_no_harm_but_are_to_be_reviewed(factor):
    record = audit_frames(odds(factor).patients(10_000, 0), Ward().patients(10_000, 3), threshold=0.2)
    assert (record["verdict"], record["reasons"][0]["code"]) == ("watch", "metric.better_calibrated")
    assert f"outcomes became {'commoner' if factor < 1 else 'rarer'}" in record["summary"]


def test_a_user_who_has_just_recalibrated_is_told_that_it_got_better():
    target = odds(0.4).patients(6000, 1)
    target["risk"] = expit(logit(target["risk"]) + np.log(0.4))
    record = audit_frames(odds(0.4).patients(6000, 0), target, threshold=0.15)
    assert (record["verdict"], record["summary"].partition(":")[0]) == ("watch", "Calibration got better")
    assert "feed" not in record["next_step"]


def test_a_target_of_only_the_oldest_is_no_broken_feed():
    record = audit_frames(SOURCE, Ward().patients(25_000, 1).query("age > 70"))
    assert (record["verdict"], record["summary"][:20]) == ("watch", "The patients changed")


@pytest.mark.slow
def test_an_overshoot_past_calibration_is_harm():
    assert audit_frames(odds(0.6).patients(8000, 0), odds(2.2).patients(6000, 1))["verdict"] == "act"
    assert audit_frames(odds(2.6).patients(8000, 0), odds(0.55).patients(6000, 1))["verdict"] == "act"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "verdict", "words"),
    [
        (lambda t: t.assign(risk=expit(logit(t["risk"]) - 1)), "watch", "predicts far too little"),
        (lambda t: t.assign(risk=expit(3 * logit(t["risk"]) + 3.2)), "watch", "far too extreme"),
        (lambda t: t.assign(risk=t["risk"].to_numpy()[::-1]), "watch", "no better than chance"),
        (lambda t: t.assign(risk=1 - t["risk"]), "act", "run backwards"),
    ],
)
def test_a_model_that_was_wrong_all_along_is_never_ok(spoil, verdict, words):
    record = audit_frames(spoil(SOURCE), spoil(Ward().patients(8000, 1)))
    assert record["verdict"] == verdict
    assert words in record["summary"]
    assert get_headline_code(record) == "model.flaw"


def test_errors_that_cancel_between_groups_are_act():
    record = audit_frames(SOURCE, Ward(added=lambda t: np.where(t["female"], 0.5, -0.55)).patients(8000, 1))
    assert {metric["verdict"] for metric in record["metrics"].values()} <= {"ok", "watch"}
    assert (record["verdict"], record["groups"][0]["rule"][:8]) == ("act", "female =")


def test_an_input_that_starts_to_matter_is_act_and_is_called_a_trend():
    record = audit_frames(SOURCE, Ward(added=lambda t: 0.13 * (t["sodium"] - 138.5) - 0.1).patients(6000, 1))
    assert (record["verdict"], record["groups"][0]["along"]) == ("act", "sodium")
    assert "sodium" in record["summary"]
    assert record["remedies"]["candidates"]["correction"]["title"] == "Correct the scores for sodium"


def test_a_listed_subgroup_that_loses_its_alerts_is_act_by_name():
    def with_unit(table, alerted):
        """120 patients with the same scores in both samples, of whom 21 die."""
        risk = np.r_[np.full(40, 0.38), np.full(80, 0.07)]
        died = np.r_[np.arange(40) < alerted, np.arange(80) < 21 - alerted]
        unit = table[:120].assign(ethnicity="island", risk=risk, died=1 * died)
        return pd.concat([unit, table[120:]])

    record = audit_frames(
        with_unit(SOURCE, 15), with_unit(Ward().patients(8000, 1), 0), threshold=0.25, subgroups="ethnicity"
    )
    assert record["verdict"] == "act"
    assert (get_headline_code(record), record["groups"][0]["rule"]) == ("subgroup.ranking", "ethnicity = island")
    assert record["groups"][0]["metrics"]["sensitivity"] is None


@pytest.mark.slow
def test_the_cost_is_in_a_wards_terms():
    target = odds(2).patients(7000, 1)
    missed = [(t["died"] * (t["risk"] < 0.2)).mean() for t in (SOURCE, target)]
    cost = audit_frames(SOURCE, target, threshold=0.2)["cost"]
    assert (cost["per"], cost["missed"]["value"]) == ("per 1,000 patients", pytest.approx(1000 * np.ptp(missed), abs=3))
    dated = [
        t.assign(at=pd.Timestamp(start) + pd.to_timedelta(t.index // 250, "D"))
        for t, start in ((SOURCE, "2026-01-01"), (target, "2026-05-04"))
    ]
    cost = audit_frames(*dated, threshold=0.2, time="at")["cost"]
    assert (cost["per"], cost["missed"]["value"]) == ("a week", pytest.approx(1750 * np.ptp(missed), abs=5))


@pytest.mark.parametrize(
    ("feed", "symptom"),
    [
        (lambda t: t.assign(bun=t["bun"] * 2.5), "bun is about 2.5 times"),
        (lambda t: t.assign(gcs=15), "gcs is stuck at one value"),
        (lambda t: t.assign(elective=1), "elective is stuck at one value"),
        (lambda t: t.assign(bun=t["bun"] * np.where(t.index % 3, 1, 8)), "bun is often above"),
    ],
)
def test_a_broken_feed_gives_the_headline_the_cause_and_the_step(feed, symptom):
    record = audit_frames(SOURCE, Ward(feed=feed).patients(3000, 1))
    assert (record["verdict"], record["remedies"]["best"]) == ("act", "feed")
    assert symptom.split()[0] in GRAPH[record["causes"][0]]["columns"]
    assert symptom in record["summary"]
    assert record["next_step"].startswith("Fix the feed: with")


def test_a_score_that_is_stuck_outranks_too_few_rows():
    record = audit_frames(SOURCE, patients(45, 1).assign(risk=0.0))
    assert (record["verdict"], record["summary"]) == ("act", "In the target, the score is stuck at one value.")


def test_a_unit_without_elective_surgery_is_no_broken_feed():
    assert audit_frames(SOURCE, Ward().patients(9000, 1).query("elective == 0"))["verdict"] in ("ok", "watch")


def test_urea_that_really_is_higher_is_no_broken_feed():
    assert audit_frames(SOURCE, patients(5000, 1, assay=2.5))["verdict"] == "watch"


def test_without_labels_other_patients_are_watch_and_a_new_unit_is_act():
    older, garbled = patients(3000, 1, mean_age=72), Ward(feed=lambda t: t.assign(bun=t["bun"] * 2.5)).patients(3000, 1)
    graph = {"inputs": {"columns": ["age", "bun", "gcs", "heart_rate", "systolic", "pao2_fio2", "elective"]}}
    verdicts = [audit_frames(SOURCE, target, label=None, graph=graph)["verdict"] for target in (older, garbled)]
    assert verdicts == ["watch", "act"]


def test_a_dead_feed_outranks_too_few_rows():
    source = SOURCE.assign(at=pd.Timestamp("2026-01-01") + pd.to_timedelta(SOURCE.index // 100, "D"))
    record = audit_frames(source, patients(30, 1).assign(at=pd.Timestamp("2026-05-01")), time="at")
    assert (record["verdict"], record["summary"]) == ("cannot-assess", "No rows have arrived since 2026-05-01.")
    assert "data feed" in record["next_step"]


def test_patients_who_have_long_been_older_do_not_fire_the_early_warning():
    tables = [
        t.assign(at=pd.Timestamp(start) + pd.to_timedelta(t.index // 400, "D"))
        for t, start in ((SOURCE, "2026-01-01"), (patients(8000, 1, mean_age=72), "2026-05-12"))
    ]
    record = audit_frames(*tables, time="at", threshold=THRESHOLD)
    assert (record["verdict"], record["summary"][:20]) == ("watch", "The patients changed")


def as_points(table):
    return table.assign(risk=(10 * logit(table["risk"]) + 60).round())


def as_stay(table):
    """A number whose errors grow with it, as a length of stay's do. Those who would have died stay longer."""
    noise = np.random.default_rng(len(table)).gamma(4, 1 / 4, len(table))
    return table.assign(risk=2 + 20 * table["risk"], died=(2 + 20 * table.pop("truth")) * noise)


def as_classes(table):
    died = np.where(table["died"] == 0, "home", np.where(table.index % 2, "ward", "unit"))
    return table.assign(home=1 - table["risk"], ward=table["risk"] / 2, unit=table["risk"] / 2, died=died)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recast", "settings"),
    [
        (as_points, {"threshold": 48}),
        (as_stay, {}),
        (as_classes, {"model": {"score": {name: name for name in ("home", "ward", "unit")}}}),
    ],
)
def test_points_numbers_and_classes_tell_harm_from_change(recast, settings):
    def tables(ward, rows, seed):
        table, truth = ward.with_truth(rows, seed)
        return recast(table.assign(truth=truth))

    source = tables(Ward(), 6000, 0)
    older = audit_frames(source, tables(Ward({"mean_age": 74}), 5000, 1), **settings)
    assert (older["verdict"], older["summary"][:20]) == ("watch", "The patients changed")
    hurt = audit_frames(source, tables(odds(6, lambda t: t["ethnicity"] == "black"), 5000, 2), **settings)
    assert (hurt["verdict"], hurt["groups"][0]["rule"]) == ("act", "ethnicity = black")
    assert hurt["remedies"]["best"] in ("correction", "refit")


def test_points_that_now_stand_for_other_risks_are_act():
    record = audit_frames(as_points(SOURCE), as_points(odds(2.5).patients(6000, 1)), threshold=48)
    assert (record["verdict"], record["remedies"]["best"]) == ("act", "threshold")
    assert record["remedies"]["candidates"]["threshold"]["threshold"] in (38, 39, 40)
