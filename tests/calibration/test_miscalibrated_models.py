"""Models whose scores are not risks, such as class-weighted ones: harm is found, and updates keep their alerts."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from audits import audit_frames
from shiftaudit import explain, find_groups, monitor, remedy
from shiftaudit.simulation.wards import Ward, odds
from shiftaudit.simulation.years import Year

COLUMNS = {"label": "died", "score": "risk"}
OFFSET = 2.0  # in log odds, as balanced class weights add where 12% have the outcome


def weight_classes(table):
    return table.assign(risk=expit(logit(table["risk"]) + OFFSET))


def test_a_rise_in_deaths_raises_an_alarm():
    year = Year(80, odds(2.2), onset=60, days=110, source_rows=5000)
    alarm = monitor(*map(weight_classes, year.tables(1)), time="scored_at", **COLUMNS).alarm
    assert timedelta(0) <= alarm - year.date(60).date() <= timedelta(20)


def test_a_hurt_subgroup_is_found():
    target = odds(4, lambda t: t["ethnicity"] == "black").patients(5000, 1)
    group = find_groups(weight_classes(Ward().patients(5000, 0)), weight_classes(target), **COLUMNS).groups[0]
    np.testing.assert_array_equal(group.contains(target), target["ethnicity"] == "black")


def test_inputs_that_are_noise_do_not_delay_an_alarm():
    def add_noise(table):
        noise = np.random.default_rng(len(table)).normal(size=(40, len(table)))
        return table.assign(**{f"test_{index}": values for index, values in enumerate(noise)})

    tables = Year(80, odds(2), onset=60, days=110, source_rows=5000).tables(2)
    plain, noisy = (monitor(*both, time="scored_at", **COLUMNS).alarm for both in (tables, map(add_noise, tables)))
    assert abs(noisy - plain) <= timedelta(2)


@pytest.mark.slow
def test_an_update_states_its_alerts_at_the_risk_that_the_threshold_stood_for():
    ward = odds(2.5)
    source, target, later = map(
        weight_classes, (Ward().patients(6000, 0), ward.patients(6000, 1), ward.patients(30_000, 2))
    )
    record = audit_frames(source, target, threshold=0.5)
    impact = record["remedies"]["candidates"][record["remedies"]["best"]]["at_threshold"]
    assert impact["threshold"] == pytest.approx(expit(-OFFSET), abs=0.02)
    assert f"alert from {impact['threshold']:g}" in record["next_step"]
    is_alert = remedy(source, target, threshold=0.5, **COLUMNS).apply(later) >= impact["threshold"]
    assert impact["alerts"]["remedied"] == pytest.approx(1000 * is_alert.mean(), rel=0.05)
    assert impact["caught"]["remedied"] == pytest.approx(1000 * (is_alert * later["died"]).mean(), rel=0.07)
    assert impact["caught"]["remedied"] > impact["caught"]["deployed"]


def test_recalibrating_the_scores_raises_no_alarm_and_deaths_that_reach_them_do():
    source, log = Year(80, days=110, source_rows=5000).tables(3)
    recalibrated = log.assign(risk=log["risk"].where(log.index > 2000, weight_classes(log)["risk"]))
    assert monitor(weight_classes(source), recalibrated, time="scored_at", **COLUMNS).alarm is None
    year = Year(80, odds(np.exp(OFFSET)), onset=60, days=110, source_rows=5000)
    alarm = monitor(*map(weight_classes, year.tables(3)), time="scored_at", **COLUMNS).alarm
    assert timedelta(0) <= alarm - year.date(60).date() <= timedelta(3)


def test_the_gain_from_recalibration_does_not_hide_a_subgroups_correction():
    target = odds(4, lambda t: t["ethnicity"] == "black").patients(6000, 1)
    best = remedy(weight_classes(Ward().patients(6000, 0)), weight_classes(target), **COLUMNS).best
    assert best in ("correction", "refit")


@pytest.mark.slow
@pytest.mark.parametrize(("odds_ratio", "is_act"), [(2.0, True), (1.1, False)])
def test_doubled_odds_of_a_common_outcome_are_act_although_its_rate_rises_by_under_a_fifth(odds_ratio, is_act):
    def draw_common_outcomes(seed, offset):
        table = Ward().patients(6000, seed)
        risk = expit(logit(table["risk"]) + 3.2)
        return table.assign(
            risk=risk, died=1 * (np.random.default_rng(seed).random(6000) < expit(logit(risk) + offset))
        )

    source, target = draw_common_outcomes(0, 0), draw_common_outcomes(1, np.log(odds_ratio))
    assert target["died"].mean() < 1.2 * source["died"].mean()
    assert (explain(source, target, label="died", score="risk").verdict == "act") == is_act


@pytest.mark.parametrize("zero_share", [0, 0.6])
def test_a_unit_change_that_lowers_class_weighted_scores_is_a_fault(zero_share):
    def draw_table(seed, factor):
        rng = np.random.default_rng(seed)
        age, dose = rng.normal(60, 10, 4000), rng.gamma(4, 1, 4000) * (rng.random(4000) >= zero_share)
        died = rng.random(4000) < expit(-4 + (age - 60) / 15 + dose / 2)
        risk = expit(-2 + (age - 60) / 15 + dose * factor / 2)
        return pd.DataFrame({"age": age, "dose": dose * factor, "risk": risk, "died": 1 * died})

    fix = remedy(draw_table(0, 1), draw_table(1, 0.01), label="died", score="risk", threshold=0.5)
    assert fix.best == "feed"
