"""Feeds from a directory of files, through the commands."""

import csv
import os
import shutil
import time
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from fed import build_log, create_workspace, read_stored, write_export
from workspaces import Site

KEYED = {"files": "drop/*", "key": "encounter_id"}
KEYLESS = {"files": "drop/*"}
ROWS = build_log(20).rename(columns={"id": "encounter_id"})
NO_IDS = ROWS.drop(columns="encounter_id")
ONE_HOUR = pd.Timedelta(hours=1)
WINDOWS_FORMAT = {"lineterminator": "\r\n", "sep": ";", "encoding": "utf-8-sig", "quoting": csv.QUOTE_ALL}


def read_ages(site):
    return read_stored(site).astype({"encounter_id": int}).sort_values("encounter_id")["age"].astype(int).tolist()


def round_like_spreadsheet(rows):
    minutes = rows["scored_at"].dt.strftime("%Y-%m-%d %H:%M")
    return rows.round(dict.fromkeys(rows.select_dtypes("float"), 4)).assign(scored_at=minutes)


@pytest.mark.parametrize(
    ("spans", "is_dated"),
    [
        ([(0, 1000), (0, 2015), (0, 3000)], True),
        ([(0, 1000), (500, 2015), (1500, 3000)], False),
    ],
    ids=["whole exports", "rolling exports"],
)
def test_overlapping_files_store_each_row_once(spans, is_dated, tmp_path, command):
    rows = build_log()
    sides = {"source": {"path": "a.csv"}, "target": {"path": "data/log.parquet", "feed": KEYLESS}}
    site = create_workspace(tmp_path, {}, **sides, time="scored_at" if is_dated else None, columns={"id": "id"})
    for night, (first, end) in enumerate(spans):
        export = rows[first:end].copy()
        if night < 2:
            export.loc[end - 100 :, "died"] = np.nan
            export.loc[end - 7, "age"] = 999
        write_export(site, f"{night}.csv", export)
        command(site, "fetch")
    actual = read_stored(site).sort_values("scored_at")
    np.testing.assert_array_equal(actual[["age", "died"]].astype(float), rows[["age", "died"]])


def test_keyless_files_keep_patients_with_equal_inputs(tmp_path, command):
    site = create_workspace(tmp_path, KEYLESS)
    coarse = build_log(30)[["female", "elective", "died", "scored_at"]].assign(risk=0.1)
    for night in range(3):
        write_export(site, f"{night}.csv", coarse[300 * night :][:300])
    command(site, "fetch")
    assert len(read_stored(site)) == 900


@pytest.mark.parametrize(
    "repeated",
    [
        NO_IDS[599:].assign(died=np.nan),
        NO_IDS.assign(scored_at=ROWS["scored_at"] + ONE_HOUR),
        round_like_spreadsheet(NO_IDS[100:]),
        ROWS[::50].assign(age=1, bun=2, risk=0.5, scored_at=ROWS["scored_at"] + ONE_HOUR),
    ],
    ids=["one row", "corrected times", "saved by a spreadsheet", "an undeclared id"],
)
def test_a_keyless_file_that_repeats_stored_rows_asks_for_the_key(repeated, tmp_path, command):
    site = create_workspace(tmp_path, KEYLESS)
    write_export(site, "1.csv", ROWS, age=9000)
    write_export(site, "2.csv", repeated)
    error = command(site, "fetch", status=1).err
    assert ("2.csv is held back" in error, "`feed.key`" in error, len(read_stored(site))) == (True, True, 600)


def test_a_key_that_is_added_later_ingests_the_held_file(tmp_path, command):
    site = create_workspace(tmp_path, KEYLESS)
    write_export(site, "1.csv", ROWS.assign(age=1), age=9000)
    write_export(site, "2.csv", ROWS[300:].assign(age=2))
    command(site, "fetch", status=1)
    command(create_workspace(tmp_path, KEYED), "fetch")
    assert read_ages(site) == [1] * 300 + [2] * 300
    create_workspace(tmp_path, KEYLESS | {"key": "female"})
    assert "from 600 rows to 2" in command(site, "fetch", status=1).err
    assert len(read_stored(site)) == 600


def test_a_row_number_or_a_returning_patient_replaces_no_row(tmp_path, command):
    site = create_workspace(tmp_path, KEYLESS, columns={"row_id": "id", "encounter_id": "id"})
    write_export(site, "1.csv", ROWS[:300].assign(row_id=range(300)), age=9000)
    write_export(site, "2.csv", ROWS[300:500].assign(row_id=range(200)), age=8000)
    write_export(site, "3.csv", ROWS[500:].assign(row_id=range(100)).replace({"encounter_id": {550: 7}}))
    assert "may be new visits" in command(site, "fetch", status=1).err
    assert len(read_stored(site)) == 500


def test_a_key_that_was_reformatted_beyond_recognition_doubles_no_row(tmp_path, command):
    site = create_workspace(tmp_path, KEYED)
    write_export(site, "1.csv", ROWS, age=9000)
    write_export(site, "2.csv", ROWS[300:].assign(encounter_id="E" + ROWS["encounter_id"].astype(str)))
    assert "under other values of encounter_id" in command(site, "fetch", status=1).err
    assert len(read_stored(site)) == 600


@pytest.mark.parametrize(
    ("name", "options", "round_values"),
    [("1.csv", WINDOWS_FORMAT, False), ("1 (copy).csv", {}, False), ("3.csv", {}, True)],
)
def test_an_old_export_that_is_saved_again_is_held_until_accepted(name, options, round_values, tmp_path, command):
    site = create_workspace(tmp_path, KEYED)
    outdated = ROWS.assign(bun=ROWS["bun"] + 1 / 3)
    write_export(site, "1.csv", outdated, age=9000)
    write_export(site, "2.csv", ROWS.assign(bun=1))
    command(site, "fetch")
    write_export(site, name, round_like_spreadsheet(outdated) if round_values else outdated, age=2000, **options)
    assert f"{name} is held back" in command(site, "fetch", status=1).err
    assert set(read_stored(site)["bun"].astype(float)) == {1}
    command(site, "fetch", "--accept", name)
    np.testing.assert_allclose(read_stored(site)["bun"].astype(float), outdated["bun"], atol=1e-4)


@pytest.mark.parametrize(
    ("export", "cause"),
    [(ROWS.assign(died=ROWS["died"][:500]), "erase died"), (ROWS.rename(columns={"bun": "urea"}), "no values of bun")],
)
def test_a_file_that_would_erase_values_is_held_until_dismissed(export, cause, tmp_path, command):
    site = create_workspace(tmp_path, KEYED)
    write_export(site, "1.csv", ROWS, age=9000)
    write_export(site, "2.csv", export)
    assert cause in command(site, "fetch", status=1).err
    command(site, "fetch", "--retract", "drop/2.csv")
    assert "nothing new" in command(site, "fetch").out
    assert read_stored(site)[["died", "bun"]].count().tolist() == [600, 600]


def test_updated_at_decides_whatever_the_order_of_the_files(tmp_path, command):
    site = create_workspace(tmp_path, KEYED | {"updated_at": "changed"})
    for number, (age, changed) in enumerate([(1, "2026-01-01"), (2, "2026-01-03"), (5, "2026-01-02")]):
        write_export(site, f"{number}.csv", ROWS.assign(age=age, changed=changed), age=9000 - number)
    command(site, "fetch")
    assert set(read_ages(site)) == {2}
    versions = [ROWS.assign(age=1, changed="2026-01-05"), ROWS.assign(age=4, changed="2026-01-04")]
    write_export(site, "3.csv", pd.concat(versions))
    command(site, "fetch")
    assert read_ages(site) == [1] * 600


def test_a_file_from_a_clock_that_is_ahead_is_corrected_like_any_other(tmp_path, command, monkeypatch):
    monkeypatch.setattr("shiftaudit.integrations.ingestion.file_source.QUIET_SECONDS", 0)
    site = create_workspace(tmp_path, KEYED)
    for name, age, seconds in [("1.csv", 1, -(10**6)), ("2.csv", 2, 3600)]:
        write_export(site, name, ROWS.assign(age=age), age=seconds)
        command(site, "fetch")
    assert set(read_ages(site)) == {2}


def test_no_command_shrinks_the_table_unconfirmed(tmp_path, command):
    site = create_workspace(tmp_path, KEYED)
    first = write_export(site, "1.csv", ROWS[:400].assign(age=1), age=9000)
    second = write_export(site, "2.csv", ROWS[300:].assign(age=2, extra=1))
    command(site, "fetch")
    first.unlink()
    assert "from 600 rows to 300" in command(site, "fetch", "--replace", status=1).err
    assert "from 600 rows to 300" in command(site, "snapshot", "north", second, status=2).err
    assert "from 600 rows to 400" in command(site, "fetch", "--retract", "2.csv", status=1).err
    assert "'3.csv'" in command(site, "fetch", "--retract", "3.csv", status=2).err
    assert len(read_stored(site)) == 600
    command(site, "fetch", "--retract", "2.csv", "--yes")
    assert (read_ages(site), "extra" in read_stored(site)) == ([1] * 400, False)
    command(site, "fetch", "--accept", "2.csv")
    command(site, "fetch", "--replace", "--yes")
    assert read_ages(site) == [2] * 300


def test_a_snapshot_is_adopted_and_no_older_file_reverts_it(tmp_path, command):
    site = create_workspace(tmp_path, KEYED)
    write_export(site, "1.csv", ROWS.assign(age=1), age=9000)
    command(site, "fetch")
    ROWS.assign(age=2).to_csv(tmp_path / "corrected.csv", index=False)
    command(site, "snapshot", "north", "corrected.csv")
    write_export(site, "2.csv", ROWS.assign(age=3))
    assert "may be older than the snapshot" in command(site, "fetch", status=1).err
    assert set(read_ages(site)) == {2}


def test_a_ledger_of_format_1_opens(tmp_path, command, request):
    fixture = request.config.rootpath / "tests/fixtures/ledger-1"
    site = create_workspace(tmp_path, {"files": "drop/*", "key": "id"})
    (tmp_path / "drop").mkdir()
    shutil.copytree(fixture, tmp_path / "data")
    Site.initialize(tmp_path).commit({f"data/{path.name}": path for path in (tmp_path / "data").iterdir()})
    command(site, "fetch", "--retract", "2.csv", "--yes")
    assert read_stored(site)[["id", "died"]].to_numpy().tolist() == [["1", "0"], ["2", "0"]]


def test_files_ingested_without_a_ledger_are_not_ingested_again(tmp_path, command):
    site = create_workspace(tmp_path, KEYLESS)
    path = write_export(site, "1.csv", NO_IDS[:300])
    command(site, "snapshot", "north", path)
    md5 = (tmp_path / "data/log.parquet.dvc").read_text().split("md5: ")[1].split()[0]
    status = path.stat()
    entry = f'{{"stamp": [{status.st_mtime_ns}, {status.st_size}], "cells": "", "second": {int(status.st_mtime)}}}'
    (site.workspace.get_private_directory("feeds") / "a.json").write_text(
        f'{{"hashes": ["{md5}"], "files": {{"{path}": {entry}}}}}'
    )
    write_export(site, "2.csv", NO_IDS[300:], age=1800)
    command(site, "fetch")
    shutil.rmtree(site.workspace.get_private_directory())
    assert "nothing new" in command(site, "fetch").out
    assert len(read_stored(site)) == 600


def test_a_file_with_the_day_and_month_swapped_is_refused(tmp_path, command, monkeypatch):
    monkeypatch.setattr(
        "shiftaudit.integrations.ingestion.upsert.get_current_time", lambda: datetime(2026, 1, 5, tzinfo=UTC)
    )
    site = create_workspace(tmp_path, KEYLESS)
    write_export(site, "1.csv", ROWS[:50].assign(scored_at="12/28/2025"), age=9000)
    write_export(site, "2.csv", ROWS[50:].assign(scored_at="04/01/2026"))
    assert "2.csv: read with the month first" in command(site, "fetch", status=1).err


def test_a_file_that_is_being_written_is_left_for_later(tmp_path, command):
    rows, site = build_log(), create_workspace(tmp_path, {"files": "drop/*"})
    write_export(site, "1.csv", rows[:1000])
    write_export(site, "5.csv.part", rows[:10].assign(id=-1))
    truncated = {
        path: path.read_bytes()
        for path in (write_export(site, "2.csv", rows[1000:2000]), write_export(site, "3.parquet", rows[2000:2500]))
    }
    for path, content in truncated.items():
        path.write_bytes(content[:-3])
        os.utime(path, (time.time() - 60,) * 2)
    with write_export(site, "4.csv", rows[2500:], age=60).open("a"):
        assert command(site, "fetch").out.count("still being written") == 3
    assert len(read_stored(site)) == 1000
    for path, content in truncated.items():
        path.write_bytes(content)
        os.utime(path, (time.time() - 30,) * 2)
    command(site, "fetch")
    assert sorted(read_stored(site)["id"].astype(int)) == list(range(3000))


def test_a_bad_file_is_named_and_keeps_no_other_out(tmp_path, command):
    rows, site = build_log(), create_workspace(tmp_path, {"files": "drop/*.csv"})
    write_export(site, "1.csv", rows[:1000], age=9000)
    write_export(
        site, "2.csv", rows[1000:2000].astype({"scored_at": str}).replace({str(rows["scored_at"][1500]): "soon"})
    )
    write_export(site, "3.csv", rows[2000:])
    write_export(site, "4.csv", rows[:50][["id", "scored_at"]])
    wide = write_export(site, "5.csv", rows[:50])
    wide.write_text(wide.read_text(), encoding="utf-16")
    os.utime(wide, (time.time() - 3600,) * 2)
    said = command(site, "fetch", status=1).err
    assert "5.csv is not utf-8" in said
    assert "--encoding" not in said
    assert ("2.csv: Column 'scored_at'" in said, "4.csv: the new rows have no" in said, "soon" in said) == (
        True,
        True,
        False,
    )
    assert len(read_stored(site)) == 2000


def test_the_events_of_one_day_can_come_in_several_files(tmp_path, command):
    outcomes = {"path": "events", "key": "id", "events_only": True, "closed": "left", "feed": {"files": "drop/*"}}
    site = create_workspace(tmp_path, None, outcomes=outcomes, label_time="recorded")
    for number, stays in enumerate([[1], [2], [2, 3]]):
        write_export(site, f"{number}.csv", pd.DataFrame({"id": stays, "recorded": "2026-03-01"}))
    command(site, "fetch")
    assert sorted(read_stored(site, "events")["id"]) == ["1", "2", "3"]


def test_a_rounded_copy_keeps_the_exact_values_and_a_round_correction_applies(tmp_path, command):
    site = create_workspace(tmp_path, KEYED)
    write_export(site, "a.csv", ROWS, age=3000)
    write_export(site, "b.csv", round_like_spreadsheet(ROWS.round({"risk": 2})), age=2000)
    write_export(site, "c.csv", ROWS[:1].round({"risk": 1}), age=1000)
    command(site, "fetch")
    actual = read_stored(site).astype({"encounter_id": int}).sort_values("encounter_id")["risk"].astype(float)
    np.testing.assert_allclose(actual, [round(ROWS["risk"].iloc[0], 1), *ROWS["risk"][1:]], rtol=1e-12)


def test_partitions_keep_the_stored_spelling_of_headers(tmp_path, command):
    site = create_workspace(tmp_path, KEYED)
    write_export(site, "a.csv", ROWS[:200], age=2000)
    write_export(site, "b.csv", ROWS[200:].rename(columns=str.upper), age=1000)
    command(site, "fetch")
    assert pd.read_parquet(site.root / "data/log.parquet")["died"].notna().sum() == len(ROWS)


def test_ambiguous_dates_that_would_precede_the_log_are_refused(tmp_path, command):
    site = create_workspace(tmp_path, KEYED)
    write_export(site, "a.csv", ROWS[:50].assign(scored_at="09/28/2025"), age=2000)
    write_export(site, "b.csv", ROWS[50:60].assign(scored_at="02/10/2025"), age=1000)
    assert "files.day_first" in command(site, "fetch", status=1).err
    assert len(read_stored(site)) == 50


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"died": 0, "recorded": "2026-01-03 09:00:00"}, "say no"), ({"recorded": "2026-01-02 08:30"}, "rounded")],
)
def test_outcomes_that_contradict_or_round_stored_events_are_held(changes, cause, tmp_path, command):
    outcomes = {"path": "events", "key": "id", "events_only": True, "closed": "left", "feed": {"files": "drop/*"}}
    site = create_workspace(tmp_path, None, outcomes=outcomes, label_time="recorded")
    events = pd.DataFrame({"id": range(30), "died": 1, "recorded": "2026-01-02 08:30:17"})
    write_export(site, "a.csv", events, age=2000)
    write_export(site, "b.csv", events[:12].assign(**changes), age=1000)
    assert cause in command(site, "fetch", status=1).err
    assert len(pd.read_parquet(site.root / "events")) == 30
