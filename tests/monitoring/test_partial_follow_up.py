from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from shiftaudit import InputError, explain, monitor
from shiftaudit.simulation.incomplete_labels import add_event_days, export_log
from shiftaudit.simulation.wards import odds
from shiftaudit.simulation.years import FIRST_DAY, Year

COLUMNS = {"time": "scored_at", "label": "died", "score": "risk", "inputs": ["age", "female"]}
FOLLOW_UP = {"duration": "days", "horizon_days": 60}


def simulate_year(year, seed=1):
    source, log = year.tables(seed)
    return add_event_days(source, 60, seed), add_event_days(log, 60, seed + 1)


def export_after(log, day):
    return export_log(log, pd.Timestamp(day + timedelta(days=1)))


def test_an_alarm_comes_before_labels_mature_and_is_raised_by_that_days_export():
    source, log = simulate_year(Year(80, odds(2), onset=30, days=100))
    watched = monitor(source, export_after(log, date(2025, 4, 10)), **COLUMNS, **FOLLOW_UP)
    assert date(2025, 1, 31) < watched.alarm < date(2025, 3, 2)
    assert watched.onset_low <= date(2025, 1, 31) <= watched.onset_high
    on_that_day, day_before = (
        monitor(source, export_after(log, watched.alarm - timedelta(days=days)), **COLUMNS, **FOLLOW_UP)
        for days in (0, 1)
    )
    assert (on_that_day.alarm, day_before.alarm) == (watched.alarm, None)
    assert on_that_day.daily["evidence"].to_numpy() == pytest.approx(
        watched.daily["evidence"][: len(on_that_day.daily)], rel=1e-3
    )


def test_expected_events_follow_the_follow_up_so_far():
    source, log = simulate_year(Year(400, days=40))
    exported = export_after(log, date(2025, 2, 9))
    watched = monitor(source, exported, **COLUMNS, **FOLLOW_UP)
    assert (watched.alarm, watched.daily["observed"].sum()) == (None, exported["died"].sum())
    assert watched.daily["expected"].sum() == pytest.approx(exported["died"].sum(), rel=0.1)
    assert exported["died"].sum() < 0.6 * log["died"].sum()


def test_event_times_give_the_same_alarm_as_durations():
    source, log = simulate_year(Year(80, odds(2), onset=30, days=70))
    source["scored_at"] = FIRST_DAY - pd.to_timedelta(np.linspace(500, 200, len(source)), "D")
    # A later score shows that the source was exported after its follow-up had ended.
    source.loc[len(source)] = source.iloc[0].to_dict() | {"scored_at": FIRST_DAY - pd.Timedelta(days=100), "died": 0}
    tables = source, export_after(log, date(2025, 3, 11))
    dated = [
        table.assign(died_at=table["scored_at"] + pd.to_timedelta(table["days"].where(table["died"] == 1), "D"))
        for table in tables
    ]
    expected = monitor(*tables, **COLUMNS, **FOLLOW_UP).alarm
    # That last row is censored at once under `event_time`, which can move a marginal alarm by a day.
    assert abs((monitor(*dated, event_time="died_at", horizon_days=60, **COLUMNS).alarm - expected).days) <= 1


def test_events_that_only_come_earlier_are_in_doubt_and_then_retracted():
    source, log = simulate_year(Year(80, days=160))
    is_earlier = (log["scored_at"] >= "2025-01-31") & (log["died"] == 1)
    log["days"] = log["days"].mask(is_earlier, log["days"] / 4)
    early, late = (
        explain(source, export_after(log, day), **COLUMNS, **FOLLOW_UP) for day in (date(2025, 3, 15), date(2025, 6, 9))
    )
    assert (early.verdict, early.reasons[0].code, early.remedies) == ("act", "monitor.timing_changed", None)
    assert (late.verdict, late.reasons[0].code, late.monitoring.episodes) == ("watch", "monitor.retracted", [])


def test_before_any_label_is_mature_an_alarm_has_no_metrics_and_no_remedy():
    source, log = simulate_year(Year(80, odds(2.5), onset=20, days=50))
    record = explain(source, export_after(log, date(2025, 2, 19)), **COLUMNS, **FOLLOW_UP)
    assert (record.verdict, record.reasons[0].code, record.labelled, record.remedies) == (
        "act",
        "monitor.alarm",
        False,
        None,
    )


def test_an_input_that_has_always_made_events_earlier_raises_no_alarm():
    source, log = simulate_year(Year(300, days=60))
    for table in (source, log):
        table["days"] = table["days"].mask((table["died"] == 1) & (table["female"] == 1), table["days"] / 3)
    assert monitor(source, export_after(log, date(2025, 3, 1)), **COLUMNS, **FOLLOW_UP).alarm is None


def test_a_placeholder_date_for_survivors_is_refused():
    source, log = simulate_year(Year(30, days=100))
    dated = log.assign(
        died_at=(log["scored_at"] + pd.Timedelta(days=5)).where(log["died"] == 1, pd.Timestamp("1900-01-01"))
    )
    with pytest.raises(InputError, match="List a placeholder date"):
        monitor(source, dated, event_time="died_at", horizon_days=60, **COLUMNS)
