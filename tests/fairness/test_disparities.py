"""Each group against a reference group: in one table, from source to target, and under a remedy."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import precision_score, recall_score

from shiftaudit import InputError, explain, validate
from shiftaudit.simulation import hospital

SETTINGS = {"label": "died", "score": "risk", "threshold": 0.25, "subgroups": ["group"]}


def draw_table(row_count, seed, *, bias=0.0, sicker=0.0, shares=(0.6, 0.3, 0.1)):
    """Group b has true log odds that are higher by `sicker`, and scores that are off by `bias`."""
    rng = np.random.default_rng(seed)
    group = rng.choice(list("abcdefgh"[: len(shares)]), row_count, p=shares)
    severity = 1.2 * rng.normal(size=row_count) - 1.8 + sicker * (group == "b")
    died = 1 * (rng.random(row_count) < expit(severity))
    return pd.DataFrame(
        {"group": group, "severity": severity, "risk": expit(severity + bias * (group == "b")), "died": died}
    )


def list_flags(record):
    return {(one.group, one.metric) for one in record.disparities if one.flagged}


def test_ratios_equal_those_of_scikit_learn():
    table = draw_table(4000, 0, bias=-0.5)

    def compute_metrics(rows):
        died, alert = rows["died"], rows["risk"] >= 0.25
        return {
            "sensitivity": recall_score(died, alert),
            "false_positive_rate": 1 - recall_score(died, alert, pos_label=0),
            "ppv": precision_score(died, alert),
            "alert_rate": alert.mean(),
            "observed_expected": died.sum() / rows["risk"].sum(),
        }

    expected = {name: compute_metrics(rows) for name, rows in table.groupby("group")}
    for reference, settings in (("a", {}), ("c", {"reference_groups": {"group": "C"}})):
        found = validate(table, **SETTINGS, **settings).disparities
        assert len(found) == 10
        for one in found:
            assert one.ratio == pytest.approx(expected[one.group][one.metric] / expected[reference][one.metric])
            assert one.low < one.ratio < one.high
    with pytest.raises(InputError, match="whose groups are 'a', 'b' and 'c'"):
        validate(table, **SETTINGS, reference_groups={"group": "d"})


def test_scores_that_are_too_low_for_a_group_are_flagged():
    found = validate(draw_table(8000, 0, bias=-1.2), **SETTINGS)
    assert {("b", "sensitivity"), ("b", "alert_rate"), ("b", "observed_expected")} <= list_flags(found)
    assert {group for group, _ in list_flags(found)} == {"b"}


def test_an_alert_rate_that_risk_explains_is_shown_and_not_flagged():
    found = validate(draw_table(8000, 0, sicker=0.8), **SETTINGS)
    (alerts,) = (one for one in found.disparities if (one.group, one.metric) == ("b", "alert_rate"))
    assert (alerts.low > 1.25, alerts.explained, alerts.flagged) == (True, True, False)


def test_a_group_with_no_catch_at_all_is_flagged():
    found = validate(draw_table(3000, 0, bias=-9), **SETTINGS)
    assert ("b", "sensitivity") in list_flags(found)


@pytest.mark.slow
def test_few_fair_tables_are_flagged_and_intervals_cover():
    shares = (0.4, 0.2, 0.15, 0.1, 0.06, 0.04, 0.03, 0.02)
    tables = [validate(draw_table(1500, seed, shares=shares), **SETTINGS) for seed in range(60)]
    assert sum(bool(list_flags(found)) for found in tables) <= 3
    assert np.mean([one.low <= 1 <= one.high for found in tables for one in found.disparities]) > 0.92


def test_a_standing_disparity_is_watch_and_one_that_widens_is_act():
    source = draw_table(10_000, 0, sicker=-1.0)
    standing = explain(source, draw_table(10_000, 1, sicker=-1.0), **SETTINGS)
    assert (standing.verdict, standing.reasons[0].code) == ("watch", "disparity.flagged")
    assert ("b", "sensitivity") in list_flags(standing)
    widened = explain(draw_table(10_000, 0), draw_table(10_000, 1, sicker=-1.3), **SETTINGS)
    assert (widened.verdict, widened.reasons[0].code) == ("act", "disparity.widened")
    assert "widened" in widened.to_html()


def test_floors_can_apply_to_every_group():
    tables, floors = (draw_table(8000, seed, sicker=-1.5) for seed in (0, 1)), {"sensitivity": 0.5}
    source, target = tables
    assert explain(source, target, **SETTINGS, floors=floors).verdict == "watch"
    record = explain(source, target, **SETTINGS, floors=floors, floors_for_groups=True)
    assert (record.verdict, record.reasons[0].code) == ("act", "subgroup.past_limit")


def test_remedies_say_what_becomes_of_a_disparity():
    target = draw_table(8000, 1, sicker=1.2, bias=-1.2).assign(severity=lambda rows: np.log(rows["risk"]))
    record = explain(draw_table(8000, 0).assign(severity=lambda rows: np.log(rows["risk"])), target, **SETTINGS)

    def get_change(name):
        changes = record.remedies.candidates[name].disparities
        return next(one for one in changes if (one.group, one.metric) == ("b", "observed_expected"))

    assert get_change("intercept").is_flagged
    assert (get_change("correction").was_flagged, get_change("correction").is_flagged) == (True, False)
    assert get_change("correction").other.value == pytest.approx(1, abs=0.1)
    assert "disparity" in record.next_step


@pytest.mark.parametrize("seed", range(4))
def test_noise_never_makes_a_published_interval_exclude_one(seed):
    found = validate(hospital.patients(3000, seed), label="died", score="risk", threshold=0.15, subgroups=["ethnicity"])
    holds_one = {one.key for one in found.disparities if one.low <= 1 <= one.high}
    published = [one for one in found.published.disparities if (one.column, one.group, one.metric) in holds_one]
    assert {one.low <= 1 <= one.high for one in published if one.ratio is not None} == {True}
