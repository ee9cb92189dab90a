"""Since when: alarms, onsets and recoveries in logs whose changes begin on a known day."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from shiftaudit import InputError, explain, find_groups, monitor
from shiftaudit.monitoring.likelihood_ratios import SIZES
from shiftaudit.simulation.wards import Ward, odds
from shiftaudit.simulation.years import FIRST_DAY, Year

COLUMNS = {"time": "scored_at", "label": "died", "score": "risk"}
SHORT = Year(80, onset=60, days=110, source_rows=5000)
ONSET = SHORT.date(60).date()


def select_black_patients(table):
    return table["ethnicity"] == "black"


def contains_day(when, day):
    return when.low <= day <= when.high


@pytest.mark.parametrize(
    ("after", "words"),
    [
        (odds(2), "Outcomes are commoner than for like patients in the source."),
        (odds(0.4), "Outcomes are rarer than for like patients in the source."),
        (odds(4, select_black_patients), "among patients with ethnicity = black are commoner"),
        (Ward(added=lambda t: 0.18 * (t["sodium"] - 138.5)), "rise with sodium"),
        (Ward(added=lambda t: -0.06 * (t["age"] - 62)), "fall with age"),
    ],
)
def test_harm_is_caught_in_days_named_and_dated(after, words):
    found = monitor(*replace(SHORT, after=after).tables(1), **COLUMNS)
    (episode,) = found.episodes
    assert words in episode.text
    assert ONSET <= found.alarm <= ONSET + timedelta(20)
    assert found.onset_low <= ONSET <= found.onset_high <= found.onset_low + timedelta(40)
    assert found.is_standing


def test_an_alarm_needs_no_later_row_and_no_order_of_rows():
    source, log = replace(SHORT, after=odds(2)).tables(2)
    alarm = monitor(source, log, **COLUMNS).alarm
    through = [log[log["scored_at"].dt.date <= alarm - timedelta(back)] for back in (0, 1)]
    assert [monitor(source, rows, **COLUMNS).alarm for rows in through] == [alarm, None]
    assert monitor(source.sample(frac=1, random_state=0), log.sample(frac=1, random_state=0), **COLUMNS).alarm == alarm


def test_a_days_evidence_is_the_log_likelihood_ratio():
    from scipy.stats import bernoulli

    from shiftaudit.data.pooled_samples import PooledSamples
    from shiftaudit.monitoring.directions import LEVEL, Material
    from shiftaudit.monitoring.events import build_event_kinds
    from shiftaudit.monitoring.hypotheses import compute_likelihood_ratios
    from shiftaudit.stats.predictions import Predictions

    died, days = np.r_[np.arange(1000) < 200, 1, 0, 0].astype(float), np.repeat(np.datetime64("2026-01-01"), 3)
    samples = PooledSamples(pd.DataFrame(index=range(1003)), 1000)
    events = build_event_kinds(samples, Predictions(died, np.full(1003, 0.2), "probability"))
    found = compute_likelihood_ratios(samples, events, [np.zeros(1003)], [LEVEL], days, Material(1.2, 1.5))
    probabilities = 1 / (1 + 4 / 1.2**SIZES)
    expected = [
        np.sum(bernoulli.logpmf(died[1000:], one) - bernoulli.logpmf(died[1000:], 0.2)) for one in probabilities
    ]
    assert found.evidence[0, :, 0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "year",
    [
        Year(80, winter={"mean_age": 72, "acuity": 0.6}, days=200),
        Year(1000, odds(1.08), onset=0, days=60),
        Year(80, source_rows=600, days=200),
        Year(80, Ward(), before=odds(0.5), onset=20, days=120),
        Year(80, before=odds(4, select_black_patients), days=200),
    ],
    ids=["winter", "slight, at a large site", "a small source", "came right", "an old flaw"],
)
def test_harmless_logs_raise_no_alarm(year):
    assert [monitor(*year.tables(seed), **COLUMNS).alarm for seed in (1, 2)] == [None, None]


def test_a_wider_tolerance_ignores_more():
    tables = Year(400, odds(1.45), onset=10, days=60, source_rows=20_000).tables(1)
    assert monitor(*tables, **COLUMNS).alarm
    assert monitor(*tables, **COLUMNS, tolerances={"observed_expected": "100%"}, group_tolerance=3).alarm is None


def test_recovery_is_dated_and_later_harm_is_a_new_episode():
    source, first = Year(100, odds(2.5), onset=30, until=60, days=110).tables(1)
    second = Year(100, odds(0.3), onset=0, days=30).tables(3)[1]
    log = pd.concat([first, second.assign(scored_at=second["scored_at"] + timedelta(110))])
    passed, standing = monitor(source, log, **COLUMNS).episodes
    dates = [(FIRST_DAY + timedelta(day)).date() for day in (30, 60, 110)]
    assert list(map(contains_day, [passed.onset, passed.recovery, standing.onset], dates)) == [True] * 3
    assert standing.recovery is None


def test_harm_to_a_few_does_not_pass_for_a_recovery():
    year = Year(200, odds(3.7, lambda t: t["female"] & (t["age"] < 55)), onset=20, days=100)
    assert all(monitor(*year.tables(seed), **COLUMNS).recovery is None for seed in range(3))


def test_deaths_that_are_labelled_first_raise_no_alarm():
    source, log = Year(300, days=80).tables(1)
    delays = np.random.default_rng(0).exponential(np.where(log["died"], 1, 12))
    log["died"] = log["died"].where(log["scored_at"] + pd.to_timedelta(delays, "D") < FIRST_DAY + timedelta(80))
    assert log["died"].tail(3000).mean() > 2 * source["died"].mean()
    assert monitor(source, log, **COLUMNS).alarm is None
    assert explain(source, log, **COLUMNS).verdict != "act"


def test_rows_of_one_patient_count_once_even_if_the_source_has_one_each():
    source, log = (
        table.assign(id=table.index + 10**6 * index) for index, table in enumerate(Year(30, days=150).tables(1))
    )
    repeated = log.loc[log.index.repeat(np.random.default_rng(0).geometric(0.1, len(log)))]
    assert monitor(source, repeated, patient="id", **COLUMNS).alarm is None


def as_number(table, rng):
    return table.assign(
        died=rng.lognormal(1 + 3 * table["risk"] + table["change"], 0.8), risk=np.exp(1.3 + 3 * table["risk"])
    )


def as_points(table, rng):
    return table.assign(
        died=table["died"] | (rng.random(len(table)) < table["change"] / 4), risk=(20 * table["risk"]).round()
    )


def as_classes(table, rng):
    died = np.where(
        table["died"], "died", np.where(rng.random(len(table)) < 0.3 + table["change"] / 2, "moved", "home")
    )
    return table.assign(died=died, home=0.7 * (1 - table["risk"]), moved=0.3 * (1 - table["risk"]))


@pytest.mark.parametrize(
    ("recast", "score"),
    [(as_number, "risk"), (as_points, "risk"), (as_classes, {"died": "risk", "home": "home", "moved": "moved"})],
)
def test_numbers_points_and_classes(recast, score):
    (source, log), rng = SHORT.tables(1), np.random.default_rng(0)
    tables = source.assign(change=0), log.assign(change=0.5 * (log["scored_at"].dt.date >= ONSET))
    found = monitor(*(recast(table, rng).drop(columns="change") for table in tables), **COLUMNS | {"score": score})
    assert ONSET <= found.alarm <= ONSET + timedelta(15)
    assert contains_day(found.episodes[0].onset, ONSET)


def test_a_log_without_labels_or_with_a_stray_date_and_a_source_too_small():
    source, log = replace(SHORT, after=odds(2)).tables(1)
    assert str(monitor(source, log.drop(columns="died"), **COLUMNS)) == "No day has its labels yet"
    stray = log.assign(scored_at=log["scored_at"].where(log.index > 0, pd.Timestamp("1900-01-01")))
    assert monitor(source, stray, **COLUMNS).alarm == monitor(source, log, **COLUMNS).alarm
    with pytest.raises(InputError, match="fewer than 50"):
        monitor(source[:30], log, **COLUMNS)


def draw_misspecified_rows(rows, rng):
    """Six flags, of which any one nearly decides the outcome. The scores add them up, and are far off for most."""
    flags = pd.DataFrame(1 * (rng.random((rows, 6)) < [0.05, 0.04, 0.03, 0.03, 0.02, 0.08]), columns=list("abcdef"))
    flags.loc[rng.random(rows) < 0.03, ["a", "b", "c"]] = 1
    risk = 1 / (1 + np.exp(3.3 - flags @ [0.8, 2.1, 1.0, 1.5, 1.7, 3.1]))
    truth = np.where(flags["f"], 0.45 + 0.3 * flags["a"], np.where(flags[["c", "d", "e"]].any(axis=1), 0.9, 0.02))
    return flags.assign(risk=risk, died=1 * (rng.random(rows) < truth))


@pytest.mark.slow
def test_gross_old_flaws_raise_no_alarm_and_name_no_group():
    for rng in map(np.random.default_rng, range(8)):
        source, log = draw_misspecified_rows(4000, rng), draw_misspecified_rows(12_000, rng)
        groups = find_groups(source, log, label="died", score="risk").groups
        assert all(group.p_value > 0.001 for group in groups)
        assert (
            monitor(source, log.assign(scored_at=FIRST_DAY + pd.to_timedelta(log.index // 100, "D")), **COLUMNS).alarm
            is None
        )


def test_harm_that_turns_round_is_a_new_episode_and_no_recovery():
    source, first = Year(100, odds(2), onset=10, days=60).tables(1)
    second = Year(100, odds(0.3), onset=0, days=30).tables(3)[1]
    found = monitor(source, pd.concat([first, second.assign(scored_at=second["scored_at"] + timedelta(60))]), **COLUMNS)
    assert ["rarer" in episode.text for episode in found.episodes] == [False, True]
    assert found.is_standing


def test_an_export_knows_no_more_than_on_its_last_day():
    source, log = Year(300, days=60).tables(1)
    age = (log["scored_at"].max() - log["scored_at"]).dt.days
    log["died"] *= age >= np.random.default_rng(0).integers(0, 15, len(log))
    assert monitor(source, log, **COLUMNS).alarm
    assert monitor(source, log, horizon_days=14, **COLUMNS).alarm is None
    assert explain(source, log, horizon_days=14, **COLUMNS).verdict == "ok"
