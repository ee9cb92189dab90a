"""Growing logs: sites, windows, encounters, late outcomes and the early warning."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from audits import audit_frames, get_headline_code, list_codes, match_published, prepare_cohort
from reference import THRESHOLD, WEIGHTED
from shiftaudit import InputError
from shiftaudit.simulation.log import inflate, prediction_log

START = datetime(2026, 1, 1)
PERIODS = ({"window": "2026-01-01..2026-01-31"}, {"last_days": 45})
SETTINGS = {
    "where": {"site": "north"}, "time": "scored_at", "label_time": "recorded_at", "horizon_days": 14, "threshold": 0.25,
    "encounters": {"id": "stay_id", "keep": "highest", "before": "onset_at"},
    "outcomes": {"path": "events", "key": "stay_id", "events_only": True, "closed": "discharged_at"},
}  # fmt: skip


@pytest.fixture(scope="module")
def tables():
    return prediction_log(START, 91, ["north", "south"], 60)


def on_day(day, log, events, run=audit_frames, **options):
    as_of = (START + timedelta(days=day, hours=2)).isoformat()
    return run(log, log, events, **{"periods": PERIODS, "as_of": as_of, **SETTINGS, **options})


@pytest.mark.slow
def test_healthy_days_raise_no_act(tables):
    assert {
        on_day(day, *tables, periods=(PERIODS[0], {"window": "2026-02-01.."}))["verdict"] for day in range(50, 91, 4)
    } <= {"ok", "watch"}


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda log, day: inflate(log, day, 9), "bun is about"),
        (lambda log, day: log.assign(bun=log["bun"].where(~day | (log.index % 2 == 0))), "bun"),
    ],
)
def test_one_bad_unlabelled_day_is_act_the_next_morning(tables, spoil, words):
    log, events = tables
    log = spoil(log, log["scored_at"] >= START + timedelta(days=90))
    record = on_day(91, log, events)
    assert (record["verdict"], record["causes"][0]) == ("act", "labs")
    assert words in record["summary"]
    assert record["judged_through"] == "2026-03-19"


@pytest.mark.slow
def test_a_jump_in_alerts_or_a_drop_in_volume_raises_the_verdict(tables):
    log, events = tables
    day = log["scored_at"] >= START + timedelta(days=90)
    alerting = on_day(91, log.assign(risk=log["risk"] + 0.3 * day * (1 - log["risk"])), events)
    assert (alerting["verdict"], get_headline_code(alerting)) == ("act", "scores.jumped")
    thin = on_day(91, log[~day | (log.index % 20 == 0)], events)
    assert "volume.low" in list_codes(thin)
    assert "volume.none" in list_codes(on_day(97, log, events))


@pytest.mark.parametrize(("keep", "reduce"), [("first", "first"), ("last", "last"), ("highest", "max")])
@pytest.mark.slow
def test_encounter_metrics_equal_plain_pandas(tables, keep, reduce):
    log, events = tables
    stays = SETTINGS["encounters"] | {"keep": keep}
    shuffled = log.sample(frac=1, random_state=0)
    record = on_day(91, shuffled, events, encounters=stays, threshold=THRESHOLD, threshold_risk=THRESHOLD)
    rows = log.query("site == 'north'").merge(events, how="left").sort_values("scored_at")
    stays = rows[~(rows["scored_at"] >= rows["onset_at"])].groupby("stay_id")
    stays = stays.agg(
        start=("scored_at", "min"), risk=("risk", reduce), died=("onset_at", lambda onset: onset.notna().max())
    )
    judged = stays[stays["start"].between("2026-02-16", "2026-03-19 02:00")]
    assert record["rows"]["target"]["labelled"] == 5 * round(len(judged) / 5)
    for name in record["metrics"].keys() - {"lead_time", "alert_burden"}:  # test_alert_timing.py has these
        metric = record["metrics"][name]
        assert metric["target"] == match_published(WEIGHTED[name](1 * judged["died"], judged["risk"]), metric)


def test_features_do_not_depend_on_which_row_scored_highest(tables):
    log, events = tables
    cohort = on_day(91, log.assign(hour=log.groupby("stay_id").cumcount()), events, run=prepare_cohort).cohort
    assert set(cohort.target.select_stay_rows("highest").frame["hour"]) == {0}


def test_an_earlier_as_of_sees_only_the_labels_known_by_then(tables):
    log, events = tables
    as_of = START + timedelta(days=80, hours=2)
    target = on_day(80, log, events, run=prepare_cohort, horizon_days=None).cohort.target
    stays = target.select_stay_rows("first").frame.assign(died=target.outcomes.labels).merge(events, how="left")
    expected = np.select([stays["recorded_at"] <= as_of, stays["discharged_at"] <= as_of], [1, 0], np.nan)
    np.testing.assert_array_equal(stays["died"], expected)
    assert target.rows.frame["scored_at"].max() <= as_of
    assert (stays["recorded_at"] > as_of).any()


def test_a_feed_that_loses_a_third_of_rare_events_is_not_ok():
    log, events = prediction_log(START, 91, ["north"], 250, excess=-1.6)
    assert len(events) / log["stay_id"].nunique() == pytest.approx(0.03, abs=0.005)
    lossy = events[(events["onset_at"] < "2026-02-01") | (events.index % 3 > 0)]
    assert on_day(91, log.assign(risk=log["risk"] / 4), lossy, threshold=0.06)["verdict"] in ("watch", "act")


def test_a_full_outcomes_table_reports_its_match_rate_and_too_many_gaps_cannot_be_assessed(tables):
    log, events = tables
    outcomes = (
        log[["stay_id"]]
        .drop_duplicates()
        .assign(died=lambda t: t["stay_id"].isin(events["stay_id"]).map({True: "Yes", False: "no"}))
    )
    options = {"outcomes": {"path": "o", "key": "stay_id"}, "label_time": None, "encounters": {"id": "stay_id"}}
    majority, half = (on_day(91, log, outcomes.sample(frac=share, random_state=0), **options) for share in (0.9, 0.5))
    assert majority["rows"]["target"]["match_rate"] == pytest.approx(0.9, abs=0.02)
    assert (majority["labelled"], half["verdict"]) == (True, "cannot-assess")
    assert get_headline_code(half) == "rows.too_few_labels"
    with pytest.raises(InputError, match="two labels"):
        on_day(91, log, pd.concat([outcomes, outcomes.assign(died="yes")]), **options)


def test_rows_on_both_sides_are_refused(tables):
    with pytest.raises(InputError, match="both the source and the target"):
        on_day(70, *tables)


def test_windows_are_in_the_sites_time_zone_and_dates_can_be_excluded(tables):
    log, events = tables
    log = log.assign(scored_at=log["scored_at"].dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    periods = (PERIODS[0], {"window": "2026-02-10..2026-02-12", "exclude": ["2026-02-11"]})
    prepared = on_day(91, log, events, run=prepare_cohort, periods=periods, timezone="Asia/Tokyo", encounters=None)
    rows = prepared.cohort.target.rows.frame
    local = pd.to_datetime(rows["scored_at"]).dt.tz_convert("Asia/Tokyo")
    assert set(local.dt.day) == {10, 12}
    assert set(rows["site"]) == {"north"}


def test_where_is_data_and_never_code(tables):
    with pytest.raises(InputError, match="No row of the source is selected"):
        on_day(91, *tables, where={"site": "north' or 1==1"})


@pytest.mark.slow
@pytest.mark.parametrize("header", ["stay_id", "ID", "patient"])
def test_repeated_ids_without_encounters_are_remarked_on_and_widen_the_intervals(tables, header):
    log, events = tables
    log = log.assign(died=log["stay_id"].isin(events["stay_id"]))
    options = {"outcomes": None, "encounters": None, "label_time": None}
    known, unknown = (
        on_day(91, table, None, **options)
        for table in (log.rename(columns={"stay_id": header}), log.drop(columns="stay_id"))
    )
    assert f"{header!r} repeat heavily" in known["warnings"][0]
    widths = [record["metrics"]["brier"]["high"] - record["metrics"]["brier"]["low"] for record in (known, unknown)]
    assert widths[0] > 1.3 * widths[1]


@pytest.mark.slow
def test_a_silent_feed_is_noticed_also_where_weekends_are_empty(tables):
    log, events = tables
    log = log[log.groupby("stay_id")["scored_at"].transform("min").dt.day_of_week < 5]

    def silent(day, last_day):
        record = on_day(day, log[log["scored_at"] < START + timedelta(last_day + 1)], events)
        return any("No rows have arrived" in reason["text"] for reason in record["reasons"])

    friday = 85
    assert [silent(friday + later, friday) for later in (1, 3, 4)] == [False, False, True]


def test_scores_that_go_missing_are_act(tables):
    log, events = tables
    unscored = (log["scored_at"] >= START + timedelta(days=90)) & (log.index % 20 > 0)
    record = on_day(91, log.assign(risk=log["risk"].where(~unscored)), events)
    assert (record["verdict"], get_headline_code(record)) == ("act", "scores.missing")


@pytest.mark.slow
def test_keys_match_with_or_without_leading_zeros(tables):
    log, events = (table.assign(stay_id=table["stay_id"].str[3:].astype(int)) for table in tables)
    padded = on_day(91, log.assign(stay_id=log["stay_id"].map("{:06}".format)), events)
    assert (padded["rows"]["target"]["match_rate"], padded["metrics"]) == (1, on_day(91, log, events)["metrics"])


def test_stays_on_both_sides_are_refused_also_from_two_files(tables):
    log, events = tables
    with pytest.raises(InputError, match="both the source and the target"):
        audit_frames(log[:9000], log, events, **SETTINGS)
