"""Logs with many scores a stay: when alerts fire, and what a stay's highest score can and cannot say."""

import numpy as np
import pytest

from hourly_logs import SETTINGS, count_alerts
from shiftaudit import InputError, attribute, explain, validate
from shiftaudit.messages.alerts import MISSING_ONSETS, describe_kept_score
from shiftaudit.simulation.hourly_log import simulate_log

LATER = {"start": "2025-01-01"}


@pytest.fixture(scope="module")
def source():
    return simulate_log(2500, 0)


@pytest.mark.parametrize(
    "alerts", [{}, {"silence_hours": 6}, {"silence_hours": 8, "min_lead_hours": 4, "max_lead_hours": 12}]
)
def test_timing_metrics_equal_a_walk_through_each_stay(alerts):
    log = simulate_log(700, 1)
    stays = count_alerts(log, 0.1, **alerts)
    caught, alerted = stays["lead"].notna().sum(), (stays["alerts"] > 0).sum()
    found = validate(log.sample(frac=1, random_state=0), **SETTINGS, alerts=alerts or None, threshold_risk=0.2)
    assert {name: found.metrics[name].value for name in found.metrics} == pytest.approx(
        {name: found.metrics[name].value for name in found.metrics}
        | {
            "lead_time": stays["lead"].median(),
            "alert_burden": 100 * stays["alerts"].sum() / (stays["scores"].sum() / 24),
            "sensitivity": caught / stays["label"].sum(),
            "ppv": caught / alerted,
            "number_needed_to_evaluate": alerted / caught,
            "alert_rate": alerted / len(stays),
            "net_benefit": (caught - (alerted - caught) / 4) / len(stays),
        }
    )
    for point in found.published.lead_curve:
        expected = (stays["lead"] >= point.hours).sum() / stays["label"].sum()
        assert point.caught.value == pytest.approx(expected, abs=0.08)
    assert len(found.published.lead_curve) > 2


def test_an_unchanged_log_has_no_cause_and_no_calibration(source):
    record = explain(source, simulate_log(2500, 1, **LATER), **SETTINGS)
    assert record.verdict != "act"
    assert (record.causes, list(record.nodes)) == ([], ["inputs", "outcome"])
    assert {"lead_time", "alert_burden", "net_benefit"} <= set(record.metrics)
    assert not {"brier", "observed_expected", "calibration_slope"} & set(record.performance)


def test_a_later_warning_is_harm_although_sensitivity_holds():
    settings = SETTINGS | {"threshold": 0.05}
    source, target = simulate_log(3000, 0), simulate_log(3000, 1, warning_hours=7, **LATER)
    record = explain(source, target, **settings, alerts={"max_lead_hours": 18}, metrics=["lead_time", "sensitivity"])
    lead_time = record.metrics["lead_time"]
    assert (record.verdict, lead_time.verdict) == ("act", "act")
    assert record.metrics["sensitivity"].verdict == "ok"
    assert [node for node, share in lead_time.attributions.items() if share.harmful] == ["course of the stay"]


@pytest.mark.parametrize("change", [{"interval": 0.25}, {"mean_hours": 90}, {"interval": 4.0}])
def test_longer_or_more_frequent_scoring_is_not_blamed_on_the_model(source, change):
    record = explain(source, simulate_log(2500, 1, **change, **LATER), **SETTINGS)
    assert record.reasons[0].code == "alerts.exposure"
    assert record.alert_timing.exposure_share >= 0.8
    assert "score" not in record.nodes


def test_a_changed_model_is_not_put_down_to_the_stays(source):
    record = explain(source, simulate_log(2500, 1, offset=0.6, **LATER), **SETTINGS)
    assert record.causes[0] == "score"
    assert record.alert_timing.exposure_share <= 0.2


def test_frequent_scoring_is_not_harm_and_does_not_hide_a_lost_warning(source):
    assert explain(source, simulate_log(2500, 1, interval=0.5, **LATER), **SETTINGS).verdict == "watch"
    weakened = explain(source, simulate_log(2500, 1, interval=0.5, warning_hours=1, **LATER), **SETTINGS)
    assert (weakened.verdict, weakened.metrics["sensitivity"].verdict) == ("act", "act")
    assert "alerts.exposure" not in [reason.code for reason in weakened.reasons]


def test_lead_time_is_published_although_few_events_are_missed():
    log = simulate_log(900, 1)
    found = validate(log, **SETTINGS | {"threshold": 0.085})
    assert 0 < (1 - found.metrics["sensitivity"].value) * found.metrics["prevalence"].value * 900 <= 10
    assert found.published.metrics["sensitivity"] is None
    assert found.published.metrics["lead_time"].value == pytest.approx(found.metrics["lead_time"].value, abs=1)


def test_missing_onsets_and_a_first_score_are_pointed_out():
    log = simulate_log(900, 1)
    log["onset_at"] = log["onset_at"].mask(log["age"] > 60)
    settings = SETTINGS | {"encounters": {"id": "stay", "before": "onset_at"}, "threshold": 0.03}
    assert validate(log, **settings).published.warnings[:2] == [describe_kept_score("first"), MISSING_ONSETS]


def test_a_highest_score_is_a_probability_only_if_a_metric_says_so(source):
    result = attribute(source, simulate_log(800, 1, **LATER), metric="brier", **SETTINGS)
    stays = source.groupby("stay")[["risk", "sepsis"]].max()
    assert result.source == pytest.approx(np.mean((stays["risk"] - stays["sepsis"]) ** 2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alerts": {"min_lead_hours": 6, "max_lead_hours": 2}}, "greater than"),
        ({"alerts": {"silence_hours": 6}, "encounters": None}, "needs `encounters`"),
        ({"alerts": {"min_lead_hours": 2}, "encounters": {"id": "stay"}}, "encounters.before"),
        ({"metrics": ["lead_time"], "encounters": {"id": "stay"}}, "encounters.before"),
        ({"patient": "age", "encounters": {"id": "sepsis"}}, "one stay of one patient"),
    ],
)
def test_settings_that_cannot_time_alerts_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        validate(simulate_log(300, 1), **SETTINGS | settings)
