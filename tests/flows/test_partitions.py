"""A log that is stored in parts gives the audit that the whole file gives, and a night pays only for what is new."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftaudit.config.file_format import PLAIN
from shiftaudit.data.tables.layout import Part
from shiftaudit.data.tables.times import parse_local_times
from shiftaudit.integrations.partition_writer import Version
from shiftaudit.simulation.wards import odds
from shiftaudit.simulation.years import FIRST_DAY, Year

DAYS = 400


@pytest.fixture(autouse=True)
def small_logs_count_as_long(monkeypatch):
    monkeypatch.setattr("shiftaudit.tasks.loading.prediction_log.LONG", 1000)
    monkeypatch.setattr("shiftaudit.integrations.incremental_table.MIN_PARTITIONED_ROWS", 1000)


def tables(until):
    """Patients return, some stays are scored again months later, and deaths are listed days after they happen."""
    rng = np.random.default_rng(0)
    stays = Year(40, odds(2.5), onset=170, until=until, days=DAYS).tables(1)[1]
    stays = stays.assign(stay=[f"S{n:06}" for n in range(len(stays))], patient=rng.integers(0, 9000, len(stays)))
    stays["closed"] = stays["scored_at"] + pd.Timedelta(days=3)
    again = stays.sample(frac=0.1, random_state=0)
    again = again.assign(
        risk=again["risk"] ** 0.9, scored_at=again["scored_at"] + pd.to_timedelta(rng.integers(1, 120, len(again)), "D")
    )
    log = pd.concat([stays, again]).sort_values("scored_at").drop(columns="died")
    return log, stays.query("died == 1")[["stay", "closed"]].rename(columns={"closed": "recorded"})


def create_dated_site(make_site):
    site = make_site()
    site.set(
        source={"path": "log.csv", "window": "2025-01-01..2025-03-15"},
        time="scored_at",
        patient="patient",
        encounters={"id": "stay", "keep": "highest"},
        outcomes={"path": "events.csv", "key": "stay", "events_only": True, "closed": "closed"},
        label_time="recorded",
        horizon_days=4,
    )
    site.set("north", target={"path": "log.csv", "last_days": 45})
    return site


def export_snapshots(site, command, log, events):
    log.to_csv(site.root.parent / "log.csv", index=False, date_format="%d/%m/%Y %H:%M")
    events.to_csv(site.root.parent / "events.csv", index=False)
    command(site, "snapshot", "north", "../log.csv")
    command(site, "snapshot", "north", "../events.csv", "--outcomes")


def run_audit(site, command, day=DAYS):
    command(site, "audit", "--as-of", FIRST_DAY + pd.Timedelta(days=day))
    return site.records()[-1]


@pytest.mark.slow
@pytest.mark.parametrize("until", [DAYS, 230], ids=["standing", "recovered"])
def test_parts_give_what_the_whole_file_gives(until, make_site, command):
    site, (log, events) = create_dated_site(make_site), tables(until)
    site.commit({"log.csv": log, "events.csv": events})
    whole = run_audit(site, command)
    export_snapshots(site, command, log, events)
    parted = run_audit(site, command)
    assert {"quarter-2025-01", "quarter-2025-04", "quarter-2025-07"} <= set(parted["tasks"])
    (episode,) = whole["monitoring"]["episodes"]
    assert episode["onset"]["low"] <= f"{FIRST_DAY + pd.Timedelta(days=170):%Y-%m-%d}" <= episode["onset"]["high"]
    for section in ("verdict", "summary", "monitoring", "metrics", "judged_through"):
        assert parted[section] == whole[section], section
    for count in ("labelled", "immature", "match_rate"):
        assert parted["rows"]["target"][count] == whole["rows"]["target"][count]


@pytest.mark.slow
def test_quarters_after_the_last_event_raise_no_alarm(make_site, command):
    site, (log, events) = create_dated_site(make_site), tables(230)
    export_snapshots(site, command, log, events[events["recorded"] < FIRST_DAY + pd.Timedelta(days=130)])
    record = run_audit(site, command)
    assert "quarter-2025-07" in record["tasks"]
    assert (record["verdict"], record["monitoring"]["episodes"]) == ("cannot-assess", [])
    assert "Check that events are arriving" in record["next_step"]


def measure_size(directory):
    return sum(file.stat().st_size for file in directory.rglob("*") if file.is_file())


@pytest.mark.slow
def test_a_night_stores_and_tallies_only_what_changed(make_site, command):
    site, (log, events) = create_dated_site(make_site), tables(230)

    def run_night(day, events=events):
        end = FIRST_DAY + pd.Timedelta(days=day)
        export_snapshots(site, command, log[log["scored_at"] < end], events[events["recorded"] < end])
        tasks = run_audit(site, command, day)["tasks"]
        return {name for name, state in tasks.items() if state == "computed" and name.startswith("quarter")}

    assert len(run_night(DAYS - 3)) == 3
    before = measure_size(site.root / ".dvc/cache") + measure_size(site.root / ".shiftaudit/cache")
    first = site.records()[-1]
    assert run_night(DAYS - 2) <= {"quarter-2025-07"}, "only that one has stays that are still being scored"
    added = measure_size(site.root / ".dvc/cache") + measure_size(site.root / ".shiftaudit/cache") - before
    assert added < 0.1 * (site.root.parent / "log.csv").stat().st_size
    withdrawn = events["recorded"].between("2025-06-15", "2025-06-30")
    assert "quarter-2025-04" in run_night(DAYS - 2, events[~withdrawn])
    assert site.records()[-1]["monitoring"]["stretches"] != first["monitoring"]["stretches"]
    assert "matches its record." in command(site, "replay", first["id"]).out


@pytest.mark.slow
def test_a_damaged_part_is_noticed_and_a_new_snapshot_mends_it(make_site, command):
    from shiftaudit.integrations.dvc_internals import compute_md5

    site, (log, events) = create_dated_site(make_site), tables(200)
    export_snapshots(site, command, log[:5000], events)
    md5 = compute_md5(part := site.root / "log.csv/2025-01-06.parquet")
    cached = site.root / ".dvc/cache/files/md5" / md5[:2] / md5[2:]
    cached.chmod(0o600)
    cached.write_bytes(part.read_bytes()[:-1])
    assert "does not match DVC's hash" in command(site, "check", "north", status=1).err
    export_snapshots(site, command, log[:5100], events)
    command(site, "check", "north")


def test_parts_of_format_1_still_open(make_site):
    from shiftaudit.integrations import snapshots
    from shiftaudit.integrations.partitioned_snapshot import PartitionedSnapshot

    site = make_site()
    site.commit({"north.parquet": Path(__file__).parents[1] / "fixtures/parts-1"})
    stored = PartitionedSnapshot.from_pinned(
        snapshots.pin_snapshot(site.workspace, site.workspace.get_deployment("north").target)
    )
    table = stored.select_partitions(
        stored.index.list_parts_between(datetime(2026, 3, 4), datetime(2026, 3, 5)), PLAIN
    ).read_table()
    assert stored.index.rows == 22
    assert list(pd.DatetimeIndex(parse_local_times(table["at"], "UTC"))) == list(
        pd.date_range("2026-03-02", "2026-03-08")
    )


@settings(max_examples=60)
@given(
    hours=st.lists(st.integers(0, 24 * 60), min_size=1, max_size=30),
    zone=st.sampled_from(["Pacific/Kiritimati", "Pacific/Pago_Pago", "Europe/London"]),
    first=st.integers(0, 60),
    days=st.integers(1, 10),
)
def test_the_parts_chosen_hold_every_row_of_a_window_in_any_time_zone(hours, zone, first, days):
    times = pd.Timestamp("2026-03-01", tz="UTC") + pd.to_timedelta(hours, "h")
    version = Version.from_export(Part.from_rows(pa.table({"at": times, "row": range(len(hours))})), "at", PLAIN, None)
    start, end = (datetime(2026, 3, 1) + timedelta(days=later) for later in (first, first + days))
    local = times.tz_convert(zone).tz_localize(None)
    read = {
        row
        for name in version.index.list_parts_between(start, end)
        for row in version.pieces[name].rows["row"].to_pylist()
    }
    assert set(np.flatnonzero((local >= start) & (local < end))) <= read
