import math
import sqlite3
from contextlib import closing
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from audits import audit_frames, prepare_cohort
from shiftaudit import InputError, explain, remedy
from shiftaudit.audit.assessment import build_assessment
from shiftaudit.audit.state import build_state
from shiftaudit.audit.window import AuditRunContext, Timeline, Window
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data.scoring import read_logged_scores
from shiftaudit.data.tables.proposals import infer_input_type
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import as_type
from shiftaudit.data_quality.input_faults import detect_faults
from shiftaudit.model_updates.sql_export import write_sql
from shiftaudit.simulation import hospital
from shiftaudit.simulation.wards import Ward, odds
from shiftaudit.stats.formula import Condition, Formula, Rule

COLUMNS = {"graph": hospital.GRAPH, "label": "died", "score": "risk"}
SOURCE = Ward().patients(6000, 0)


def compute_true_gain(fix, ward, name=None):
    later, risks = ward.with_truth(40_000, 99)
    return np.mean((later["risk"] - risks) ** 2 - (fix.apply(later.drop(columns="died"), name) - risks) ** 2)


def compute_excess_loss(ward):
    later, risks = ward.with_truth(40_000, 99)
    return np.mean((later["risk"] - risks) ** 2)


@pytest.mark.parametrize(
    ("ward", "best"),
    [
        (odds(2), "intercept"),
        (Ward(added=lambda t: -0.5 * (logit(t["risk"]) + 2)), "slope"),
        (odds(4, lambda t: t["female"] & (t["age"] < 60)), "correction"),
        (Ward(added=lambda t: -1.2 * np.log(t["bun"] / 19)), "correction"),
        (Ward(feed=lambda t: t.assign(bun=t["bun"] * 6)), "feed"),
        (Ward(feed=lambda t: t.assign(pao2_fio2=t["pao2_fio2"] / 7.5)), "feed"),
    ],
)
@pytest.mark.slow
def test_the_simplest_remedy_that_wins_the_loss_back_is_chosen_and_its_interval_holds(ward, best):
    fix = remedy(SOURCE, ward.patients(5000, 1), **COLUMNS)
    row, gain = fix.to_frame().loc[fix.best], compute_true_gain(fix, ward)
    assert fix.best == best
    assert gain > 0.8 * compute_excess_loss(ward)
    assert row["low"] > 0
    assert gain == pytest.approx(row["gain"], abs=0.75 * (row["high"] - row["low"]))


@pytest.mark.parametrize("ward", [Ward(), Ward({"mean_age": 72})])
def test_nothing_is_changed_where_the_model_holds(ward):
    target = ward.patients(3000, 1)
    fix = remedy(SOURCE, target, **COLUMNS)
    assert (fix.best, fix.formula) == ("none", None)
    assert np.array_equal(fix.apply(target), target["risk"])


@pytest.mark.slow
def test_a_clear_shift_of_level_on_few_rows_gets_a_new_intercept():
    choices = [remedy(SOURCE, odds(2).patients(500, seed), **COLUMNS).best for seed in range(10)]
    assert choices.count("intercept") >= 9


@pytest.mark.slow
def test_an_unclear_gain_says_how_many_more_patients_would_settle_it():
    flatter = Ward(added=lambda t: -0.5 * (logit(t["risk"]) + 2))
    fix = remedy(SOURCE, flatter.patients(500, 2), **COLUMNS)
    assert (fix.best, "more labelled patients" in fix.advice) == ("none", True)
    assert remedy(SOURCE, flatter.patients(500 + 2 * fix.more_patients, 3), **COLUMNS).best == "slope"


@pytest.mark.slow
def test_whole_patients_are_held_out():
    """Were a patient's copies in the fit, a refit would seem to gain by learning them."""

    def returning(rows, seed):
        table = Ward().patients(rows, seed).assign(patient=lambda t: t.index + 10_000 * seed)
        return table.loc[table.index.repeat(12)]

    fix = remedy(returning(700, 0), returning(400, 1), patient="patient", **COLUMNS)
    assert (fix.best, fix.to_frame()["low"].max()) == ("none", 0)


def test_patients_outside_the_fitted_sample_are_held_out_too(monkeypatch):
    monkeypatch.setattr("shiftaudit.model_updates.candidates.FITTED_ROWS", 150)
    gains = remedy(SOURCE, Ward().patients(450, 1), **COLUMNS).to_frame()["gain"]
    assert gains["refit"] < 0, "on its own rows, a fit to so few would seem to gain"
    fix = remedy(SOURCE, odds(3).patients(6000, 1), **COLUMNS)
    low, high = fix.to_frame().loc["intercept", ["low", "high"]]
    assert low < compute_true_gain(fix, odds(3), "intercept") < high


@pytest.mark.slow
def test_threads_change_nothing(monkeypatch):
    target = odds(2, mean_age=66).patients(3000, 1)
    alone = explain(SOURCE, target, **COLUMNS).to_json()
    monkeypatch.setattr("shiftaudit.parallel.MIN_THREADED_ROWS", 0)
    monkeypatch.setattr("shiftaudit.parallel.get_thread_limit", lambda: 3)
    assert explain(SOURCE, target, **COLUMNS).to_json() == alone


def test_a_model_is_run_again_on_the_corrected_feed():
    target = Ward(feed=lambda t: t.assign(bun=t["bun"] * 6)).patients(8000, 1)
    inputs = [name for name in SOURCE if name not in ("died", "risk")]
    fix = remedy(SOURCE[[*inputs, "died"]], target[[*inputs, "died"]], label="died", model=hospital.model_risk)
    factor = float(fix.advice.split("bun divided by ")[1].split(",")[0])
    right = hospital.model_risk(target.assign(bun=target["bun"] / factor))
    assert factor == pytest.approx(6, abs=0.15)
    assert fix.apply(target[inputs]) == pytest.approx(right.to_numpy())
    assert fix.to_frame().loc["feed", "brier"] == pytest.approx(np.mean((target["died"] - right) ** 2))


def score_by_ethnicity(table):
    """A model that knows two of the categories by their spelling."""
    added = table["ethnicity"].map({"black": 1.3, "hispanic": -1.5}).fillna(0)
    return 1 / (1 + np.exp(-logit(hospital.model_risk(table)) - added))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda cells: cells.str.upper() + " ", ["spelled as in the source"]),
        (lambda cells: cells.replace({"black": "black or african", "hispanic": "latino"}), ["as black", "as hispanic"]),
    ],
)
def test_categories_that_the_model_no_longer_knows_are_corrected(spoil, words):
    ward = Ward(added=lambda t: logit(score_by_ethnicity(t)) - logit(t["risk"]))
    source, target = (ward.patients(6000, seed).drop(columns="risk") for seed in (0, 1))
    garbled = target.assign(ethnicity=spoil(target["ethnicity"]))
    fix = remedy(source, garbled, label="died", model=score_by_ethnicity)
    assert (fix.best, all(text in fix.advice for text in words)) == ("feed", True)
    assert np.abs(fix.apply(garbled) - score_by_ethnicity(target)).mean() < 0.004


def test_an_input_that_is_often_lost_is_not_fitted_around():
    def imputing(table):
        return table.assign(gcs=table["gcs"].where(table.index % 3 == 0))

    target = imputing(Ward().patients(8000, 1))
    target["risk"] = hospital.model_risk(target.fillna({"gcs": 15}))
    fix = remedy(SOURCE, target, **COLUMNS)
    assert (fix.best, "how often gcs is missing" in fix.advice) == ("feed", True)
    assert fix.to_frame().loc["feed", ["gain", "low", "high"]].isna().all()


def test_the_score_is_not_said_to_be_back_while_other_harm_remains():
    ward = Ward(added=lambda t: 1.5, feed=lambda t: t.assign(bun=t["bun"] / 6))
    assert "still worse than in the source" in remedy(SOURCE, ward.patients(3000, 1), **COLUMNS).advice


@pytest.mark.slow
def test_fahrenheit_is_corrected_with_its_offset():
    def scored(table):
        return table.assign(risk=1 / (1 + np.exp(-logit(table["risk"]) - 0.5 * (table["temperature"] - 37))))

    ward = Ward(added=lambda t: 0.5 * (t["temperature"] - 37))
    target = ward.patients(3000, 1)
    garbled = scored(target.assign(temperature=1.8 * target["temperature"] + 32))
    fix = remedy(scored(ward.patients(6000, 0)), garbled.assign(risk=garbled["risk"].clip(upper=1 - 1e-5)), **COLUMNS)
    assert fix.best == "feed"
    assert "divided by 1.8" in fix.advice


@pytest.mark.parametrize(
    ("strays", "is_fault"),
    [
        (lambda draw: 55 + draw.exponential(12, 600), False),
        (lambda draw: np.full(600, 99.0), True),
        (lambda draw: 12 * draw.uniform(5, 18, 600), True),
    ],
    ids=["older patients", "a code for unknown", "months for years"],
)
def test_a_longer_tail_of_patients_is_no_broken_input(strays, is_fault):
    draw = np.random.default_rng(0)
    source = np.r_[np.minimum(draw.exponential(11, 3990), 55), draw.uniform(60, 119, 10)]
    target = np.r_[np.minimum(draw.exponential(11, 4400), 55), strays(draw)]
    faults = detect_faults(PooledSamples(pd.DataFrame({"age": np.r_[source, target]}), len(source)))
    assert [fault.kind for fault in faults] == ["too high"] * is_fault


@pytest.mark.slow
def test_alerts_that_save_patients_are_not_recalibrated_away():
    target = odds(0.35, lambda t: t["risk"] >= 0.2).patients(6000, 1)
    fix, blind = (remedy(SOURCE, target, threshold=threshold, **COLUMNS) for threshold in (0.2, None))
    assert (fix.best, blind.best) == ("none", "none")
    assert (fix.apply(target, "slope") >= 0.2).sum() < 0.6 * (target["risk"] >= 0.2).sum()


@pytest.mark.slow
def test_care_that_prevents_half_of_the_deaths_at_any_risk_keeps_its_alerts():
    target = Ward().patients(6000, 1)
    target["died"] *= (target["risk"] < 0.2) | (target.index % 2 == 0)
    assert remedy(SOURCE, target, threshold=0.2, **COLUMNS).best == "none"


@pytest.mark.slow
def test_the_report_says_that_outcomes_fell_only_with_alerts_and_not_when_they_fell_for_all():
    saved, everyone = (
        audit_frames(SOURCE, ward.patients(6000, 1), threshold=0.2)
        for ward in (odds(0.35, lambda t: t["risk"] >= 0.2), odds(0.5))
    )
    assert saved["reasons"][0]["code"] == "alerts.fewer_outcomes"
    assert "Do not recalibrate" in saved["next_step"]
    assert everyone["next_step"].startswith("Recalibrate with a new intercept")
    assert "confirm that the fall in outcomes" in everyone["next_step"]


@pytest.mark.slow
def test_no_update_from_the_inputs_is_advised_where_their_effect_is_unstable():
    """At first the oldest patients die more often than predicted, and later less often."""
    earlier, later = (
        odds(factor, lambda t: t["age"] > 70).patients(rows, rows) for factor, rows in ((4, 4000), (0.6, 2000))
    )
    target = pd.concat([earlier, later], ignore_index=True)
    undated = remedy(SOURCE, target, threshold=0.2, **COLUMNS)
    dated_target = target.assign(scored_at=pd.Timestamp("2025-01-01") + pd.to_timedelta(target.index, "h"))
    prepared = prepare_cohort(SOURCE, dated_target, threshold=0.2, time="scored_at")
    scores = read_logged_scores(prepared.cohort.rows, "risk", False)
    occasion = AuditRunContext(datetime(2026, 1, 1), requests_remedies=True)
    window = Window(ScoredCohort.from_scores(prepared, scores.values), scores, occasion)
    dated = build_assessment(build_state(Timeline(window))).remedies
    assert undated.best in ("correction", "refit")
    assert (dated.candidates["refit"].fails_later, dated.best in ("correction", "refit")) == (True, False)


def test_a_remedy_that_hurts_a_listed_subgroup_says_so():
    target = odds(2.6, lambda t: t["ethnicity"] != "black").patients(8000, 1)
    frame = remedy(SOURCE, target, subgroups=["ethnicity"], **COLUMNS).to_frame()
    assert frame.loc["intercept", "low"] > 0
    assert frame["hurts"].to_dict() | {"slope": ""} == dict.fromkeys(frame.index, "") | {
        "intercept": "ethnicity = black"
    }


def test_outcomes_caught_and_alerts_raised_match_a_count():
    target = odds(2).patients(6000, 1)
    fix = remedy(SOURCE, target, threshold=0.2, **COLUMNS)
    more = 1000 * (1.0 * (fix.apply(target) >= 0.2) - (target["risk"] >= 0.2))
    row = fix.to_frame().loc[fix.best]
    assert [row["caught"], row["alerts"]] == pytest.approx([(more * target["died"]).mean(), more.mean()], rel=0.12)


def test_where_only_alerts_are_audited_a_new_threshold_is_enough():
    fix = remedy(SOURCE, odds(3).patients(8000, 1), threshold=0.2, metrics=["sensitivity", "ppv"], **COLUMNS)
    assert (fix.best, fix.threshold) == ("threshold", pytest.approx(0.077, abs=0.012))


def test_the_formula_typed_into_a_database_gives_the_same_scores():
    def rename(table):
        table["ethnicity"] = table["ethnicity"].replace("black", "O'Neill; --")
        return table.rename(columns={"bilirubin": 'bili "total"'})

    ward = Ward(added=lambda t: 1.6 * (t["ethnicity"] == "black") + 0.9 * np.log(t["bilirubin"].fillna(0.8)))
    target = rename(ward.patients(8000, 1))
    fix = remedy(rename(SOURCE.copy()), target, label="died", score="risk")
    assert "CASE WHEN" in fix.formula
    database = sqlite3.connect(":memory:")
    for name, function in {"LEAST": min, "GREATEST": max, "LN": math.log, "EXP": math.exp}.items():
        database.create_function(name, -1, function)
    target.rename(columns={"risk": "score"}).to_sql("stays", database)
    query = "SELECT * FROM stays"
    for line in fix.formula.splitlines():
        name, _, expression = line.partition(" = ")
        query = f"SELECT *, {expression} AS {name} FROM ({query})"
    assert pd.read_sql(query, database)["new_score"].to_numpy() == pytest.approx(fix.apply(target))


def test_what_cannot_be_done_is_refused_with_its_cause():
    target = Ward().patients(500, 1)
    with pytest.raises(InputError, match="mature label"):
        remedy(SOURCE, target.assign(died=np.nan), **COLUMNS)
    with pytest.raises(InputError, match="No remedy 'slop' was tried.*slope"):
        remedy(SOURCE, target, **COLUMNS).apply(target, "slop")


@pytest.mark.parametrize(
    ("inside", "outside"),
    [(["TRUE", "True"], "FALSE"), ([" Home  haemo ", "home haemo"], "none"), (["É"], "e"), ([None, "?"], "a")],
)
def test_the_sql_of_a_rule_selects_its_group_in_the_file(inside, outside):
    raw = Table(pd.DataFrame({"care": [*inside, outside, None if inside[0] else outside]}, dtype=str))
    typed = pd.DataFrame({"care": as_type([raw["care"]], infer_input_type([raw["care"]]))})
    value = typed["care"][0]
    condition = Condition("care", "is missing") if pd.isna(value) else Condition("care", "=", value)
    (line,) = write_sql({0: Formula(False, terms=((1.0, Rule((condition,))),))}, raw, typed)
    with closing(sqlite3.connect(":memory:")) as database:
        raw.frame.assign(score=0).to_sql("scores", database)
        scores = database.execute(f"SELECT {line.removeprefix('new_score = ')} FROM scores").fetchall()
    assert [score for (score,) in scores] == [1] * len(inside) + [0, 0]
