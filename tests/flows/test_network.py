"""Logs through the real flow: rows beyond the window, replay, and sites that share a model."""

import re
from datetime import timedelta

import pandas as pd
import pytest

from shiftaudit.config.windows import get_current_time
from shiftaudit.simulation import hospital
from shiftaudit.simulation.wards import odds
from shiftaudit.simulation.years import FIRST_DAY, Year
from webhook import start_webhook

TODAY = pd.Timestamp(get_current_time().date())


def log_of(year, seed):
    """It ends yesterday."""
    log = year.tables(seed)[1]
    return log.assign(scored_at=log["scored_at"] + (TODAY - FIRST_DAY) - timedelta(year.days))


def format_days_ago(days):
    return f"{TODAY - timedelta(days):%Y-%m-%d}"


@pytest.mark.slow
def test_an_onset_before_the_window_is_found_and_a_replay_agrees(make_site, command):
    site = make_site({"north": log_of(Year(40, odds(2.5), onset=40, days=100), 1)}, time="scored_at")
    site.set("north", target={"path": "north.parquet", "last_days": 20})
    printed = command(site, "audit").out
    (record,) = site.records()
    assert "Since: " in printed
    (first,) = re.findall(r"Rows: from (\S+) on", printed)
    assert format_days_ago(70) <= first <= format_days_ago(50)
    assert record["since"]["low"] <= format_days_ago(60) <= record["since"]["high"]
    assert record["rows"]["target"]["labelled"] > 40 * 45
    assert "matches its record" in command(site, "replay", record["id"]).out
    assert site.mlflow_runs()[0].data.tags["since"] == record["since"]["day"]


@pytest.mark.slow
def test_one_cause_at_several_sites_is_told_once_and_a_local_one_as_local(make_site, command):
    harmed = Year(40, odds(3), onset=20, days=40)
    logs = {name: log_of(harmed, seed) for seed, name in enumerate(["north", "south"], 1)}
    logs["east"] = log_of(Year(40, odds(0.1), onset=10, days=40), 3)
    with start_webhook() as (port, received):
        site = make_site(logs, time="scored_at", notify=f"json://127.0.0.1:{port}")
        assert "Network-wide: act" in command(site, "audit").out
        command(site, "audit", "north")
    shared, local = received
    assert (shared["title"], local["title"]) == ("shiftaudit: network-wide: act", "shiftaudit: east: act")
    assert ("2 of the 3 sites" in shared["message"], "it is local" in local["message"]) == (True, True)
    index = (site.root / "reports/index.html").read_text()
    assert (index.count("One change has reached"), index.count("it is local")) == (1, 1)


@pytest.mark.slow
def test_small_sites_show_together_what_none_shows_alone(make_site, command):
    logs = {f"site-{seed}": log_of(Year(3, odds(1.9), onset=10, days=45), seed) for seed in range(21, 28)}
    site = make_site(logs, source=hospital.patients(6000, 0), time="scored_at", early_warning_days=0)
    printed = command(site, "audit", "--fail-on", "act", status=3).out
    quiet = [name for name in logs if not site.records(name)[0]["monitoring"]["episodes"]]
    assert len(quiet) >= 5
    assert f"Taken together, {len(quiet)} sites" in printed
    assert "badge too-early" in (site.root / "reports/index.html").read_text()
    earlier = command(site, "audit", quiet[0], "--as-of", format_days_ago(36), "--fail-on", "act").out
    assert "Network-wide" not in earlier
