"""A table of only the events that stops, has a hole, or comes in batches."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from audits import audit_frames, get_headline_code
from shiftaudit.simulation.log import prediction_log

START, DAYS = datetime(2026, 1, 1), 130
LOG, EVENTS = prediction_log(START, DAYS, ["north"], 40)
LOG = LOG.drop_duplicates("stay_id")
RECORDED = (EVENTS["recorded_at"] - START) / timedelta(days=1)
DATED = {"label_time": "recorded_at", "horizon_days": 14}
SET_UPS = pytest.mark.parametrize(
    "options", [DATED, {"horizon_days": 14}, {"label_time": "recorded_at"}], ids=["both", "horizon", "label time"]
)


def format_day(number):
    return f"{START + timedelta(days=number):%Y-%m-%d}"


def audit_events(events, options=DATED, today=DAYS, target=None):
    log = LOG[LOG["scored_at"] < format_day(today)]
    return audit_frames(
        log,
        log,
        events[events["recorded_at"] < format_day(today)],
        periods=({"window": f"..{format_day(44)}"}, target or {"window": f"{format_day(45)}.."}),
        as_of=f"{format_day(today)}T02:00",
        time="scored_at",
        outcomes={"path": "events", "key": "stay_id", "events_only": True, "closed": "discharged_at"},
        **options,
    )


def is_calibrated(record):
    """The model is, so a figure far from 1 counts missing events as none."""
    return record["metrics"]["observed_expected"]["target"] == pytest.approx(1, abs=0.15)


@pytest.mark.slow
@SET_UPS
def test_no_stay_passes_for_free_of_events_in_the_weeks_after_they_stop(options):
    for today in (104, 112, DAYS):
        record = audit_events(EVENTS[RECORDED < 100], options, today)
        assert (record["verdict"] != "act", is_calibrated(record), record["judged_through"] < format_day(91)) == (
            True,
        ) * 3
    assert (record["verdict"], record["next_step"]) == ("watch", "Check that events are arriving.")


def test_a_window_with_no_events_left_cannot_be_assessed():
    record = audit_events(EVENTS[RECORDED < 100], target={"last_days": 25})
    assert (record["verdict"], record["next_step"]) == ("cannot-assess", "Check that events are arriving.")


OUTAGES = {
    "one came through": EVENTS[(RECORDED < 100) | (RECORDED[RECORDED < 120].max() == RECORDED)],
    "an old one was amended": EVENTS[RECORDED < 100].replace(
        {EVENTS["recorded_at"][300]: pd.Timestamp(format_day(DAYS - 1))}
    ),
    "back, but not filled": EVENTS[~RECORDED.between(95, 124)],
    "the source had one too": EVENTS[(RECORDED < 100) & ~RECORDED.between(8, 12)],
}


@pytest.mark.slow
@pytest.mark.parametrize("outage", OUTAGES)
@pytest.mark.parametrize("options", [DATED, {"horizon_days": 14}], ids=["both", "horizon"])
def test_an_outage_is_seen_whatever_else_came(outage, options):
    record = audit_events(OUTAGES[outage], options)
    assert (record["verdict"], is_calibrated(record)) == ("watch", True)
    assert get_headline_code(record) == "events.gap"


def test_a_hole_that_is_excluded_is_no_longer_a_finding():
    target = {"window": f"{format_day(45)}..", "exclude": f"{format_day(64)}..{format_day(100)}"}
    assert get_headline_code(audit_events(EVENTS[~RECORDED.between(80, 100)])) == "events.gap"
    assert "hardly any" not in str(audit_events(EVENTS[~RECORDED.between(80, 100)], target=target)["reasons"])


@pytest.mark.parametrize(
    "recorded",
    [
        EVENTS["recorded_at"].dt.ceil("7D"),
        EVENTS["recorded_at"].mask(RECORDED.between(90, 120), pd.Timestamp(format_day(121))),
    ],
    ids=["weekly", "a backlog"],
)
def test_events_that_came_late_are_no_outage(recorded):
    patient = DATED | {"horizon_days": 21}
    late, prompt = audit_events(EVENTS.assign(recorded_at=recorded), patient), audit_events(EVENTS, patient)
    for key in ("reasons", "judged_through", "metrics"):
        assert late[key] == prompt[key]


def test_a_rise_in_events_does_not_pass_for_the_backlog_of_a_hole():
    rng = np.random.default_rng(1)
    more = LOG[(LOG["scored_at"] >= format_day(60)) & (rng.random(len(LOG)) < 1.3 * LOG["risk"])]
    more = more.assign(recorded_at=more["discharged_at"] + pd.to_timedelta(rng.uniform(0, 9, len(more)), "D"))
    events = pd.concat([EVENTS, more[["stay_id", "recorded_at"]]]).drop_duplicates("stay_id")
    record = audit_events(events[~events["recorded_at"].between(format_day(95), format_day(109))])
    assert (record["verdict"], record["metrics"]["observed_expected"]["target"] > 1.3) == ("act", True)
    assert f"hardly any from {format_day(95)} to {format_day(108)}" in " ".join(record["warnings"])


def test_stays_that_are_held_back_for_a_few_silent_days_are_remarked_on():
    record = audit_events(EVENTS[RECORDED < DAYS - 6])
    assert f"hardly any since {format_day(DAYS - 6)}" in " ".join(record["warnings"])
    assert "hardly any" not in str(record["reasons"])


@pytest.mark.parametrize(
    ("yes", "no", "options"), [(1, 0, {}), (None, False, {}), ("Y", "N", {}), (0, 1, {"event": 0})]
)
@pytest.mark.slow
def test_an_event_that_was_taken_back_does_not_count(yes, no, options):
    is_taken_back = EVENTS.index % 10 == 0
    corrected = EVENTS.assign(died=[no if taken_back else yes for taken_back in is_taken_back])
    assert audit_events(corrected, DATED | options)["metrics"] == audit_events(EVENTS[~is_taken_back])["metrics"]


@pytest.mark.parametrize("options", [{}, {"event": 1}])
def test_a_label_that_holds_the_events_dates_denies_none(options):
    assert (
        audit_events(EVENTS.assign(died=EVENTS["onset_at"]), DATED | options)["metrics"]
        == audit_events(EVENTS)["metrics"]
    )


@SET_UPS
@pytest.mark.slow
def test_a_real_fall_to_a_third_is_still_harm(options):
    is_kept = (EVENTS["onset_at"] < format_day(75)) | (np.random.default_rng(0).random(len(EVENTS)) < 1 / 3)
    record = audit_events(EVENTS[is_kept], options)
    assert (record["verdict"], "hardly any" in str(record["reasons"])) == ("act", False)
