"""A workspace over time: snapshots, backfills, replays, history, baselines, pruning and notifications."""

import json
import time
from datetime import datetime, timedelta

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from shiftaudit.config.windows import get_current_time
from shiftaudit.integrations import dvc_internals, git
from shiftaudit.integrations.mlflow.registry import register_model
from shiftaudit.simulation.hospital import patients
from shiftaudit.simulation.log import prediction_log
from webhook import start_webhook
from workspaces import Site

pytestmark = pytest.mark.slow


def subtract_days(days):
    return get_current_time() - timedelta(days=days)


@pytest.fixture
def five_nights(make_site):
    """Outcomes changed four days ago, and no snapshot arrived three days ago."""
    site = make_site()
    site.commits = [
        site.commit({"north.parquet": patients(1500, days, excess=1.0 * (days <= 4))}, subtract_days(days))
        for days in (6, 5, 4, 2, 1)
    ]
    return site


def test_init_snapshot_and_a_second_site(command, tmp_path):
    for name, seed in {"old.csv": 0, "new.csv": 1, "newer.parquet": 2}.items():
        table = patients(400 + 10 * seed, seed)
        table.to_csv(tmp_path / name, index=False) if name.endswith("csv") else table.to_parquet(tmp_path / name)
    options = ["--source", "old.csv", "--target", "new.csv", "--score", "risk", "--label", "died"]
    assert "not trained on" in command(tmp_path, "init", "work", "--name", "north", *options).out
    command(tmp_path, "init", "work", "--name", "St. Mary's: ICU", *options, "--inputs", "age,gcs")
    assert "already has" in command(tmp_path, "init", "work", "--name", "north", *options, status=2).err
    site = Site(tmp_path / "work")
    command(site, "snapshot", "north", "../newer.parquet")
    command(site, "audit")
    assert [site.records(name)[0]["rows"]["target"]["received"] for name in ("north", "St. Mary's: ICU")] == [420, 410]
    assert "# owner:" in site.workspace.params.read_text()
    (site.root / "data/north-target.csv").write_text("edited by hand")
    assert "no snapshot has" in command(site, "snapshot", "north", "../new.csv", status=2).err


def test_backfill_shows_when_a_cause_first_appeared_and_history_lists_the_gaps(five_nights, command):
    site = five_nights
    command(site, "backfill", "north", "--since", site.commits[0])
    assert [record["causes"] for record in site.records()] == [[], [], ["outcome"], ["outcome"], ["outcome"]]
    page = (site.root / "reports/north" / site.records()[-1]["id"] / "report.html").read_text()
    assert f"outcome was first named on {subtract_days(4):%Y-%m-%d}" in page
    command(
        site,
        "audit",
        "--incident",
        "INC-1",
        "--source-from-target",
        "--source-rev",
        site.commits[1],
        "--target-rev",
        site.commits[2],
    )
    provenance = site.records()[-1]["provenance"]
    assert provenance["source"]["md5"] == site.records()[1]["provenance"]["target"]["md5"]
    command(site, "audit", "--source-from-target")
    assert site.records()[-1]["provenance"]["source"]["commit"] == site.commits[-2]
    lines = command(site, "history", "north", "--from", f"{subtract_days(5):%Y-%m-%d}").out.splitlines()
    assert [line.split()[3] for line in lines[:5]] == ["audit", "audit", "missed", "audit", "audit"]
    assert any("INC-1" in line for line in lines)
    history = (site.root / "reports/history.html").read_text()
    assert f"not missed, no audit is on record for 1 scheduled night:\n{subtract_days(3):%Y-%m-%d}" in history


def test_an_unchanged_snapshot_is_stale_on_a_later_night_and_an_old_audit_is_overdue(five_nights, command):
    command(five_nights, "audit", "--as-of", subtract_days(2.5).isoformat())
    assert five_nights.records()[0]["provenance"]["target"]["commit"] == five_nights.commits[2]
    assert "overdue</span>" in (five_nights.root / "reports/index.html").read_text()
    command(five_nights, "audit", "--as-of", subtract_days(0.9).isoformat())
    command(five_nights, "audit")
    assert [record["stale"] for record in five_nights.records()] == [False, False, True]
    assert "overdue</span>" not in (five_nights.root / "reports/index.html").read_text()


def test_replay_matches_or_says_what_differs(five_nights, command, monkeypatch):
    site = five_nights
    command(site, "audit", "--target-rev", site.commits[1])
    (record,) = site.records()
    site.set(metrics="log_loss")
    assert "matches its record." in command(site, "replay", record["id"]).out
    with monkeypatch.context() as edited:
        edited.setattr("shiftaudit.tasks.loading.loader.get_code_version", lambda: "edited")
        edited.setattr("shiftaudit.data.scored_cohort.MIN_JUDGED", 10_000)
        assert "The code differs" in command(site, "replay", record["id"], status=1).out
    (stored,) = dvc_internals.list_cached_objects(site.root, record["provenance"]["target"]["md5"])
    stored.chmod(0o644)
    patients(100, 0).to_parquet(stored)
    assert "the data differs" in command(site, "replay", record["id"], status=1).out


def test_prune_asks_and_spares_baselines_incidents_and_the_newest(five_nights, command, monkeypatch):
    site = five_nights
    command(site, "audit", "--target-rev", site.commits[0])
    command(site, "audit", "--target-rev", site.commits[1], "--incident", "INC-1")
    ordinary, incident = site.records()
    monkeypatch.setattr("typer.confirm", lambda *_, **__: exit(1))
    listed = command(site, "prune", "--older-than", 3, status=1).out
    assert [line[:10] for line in listed.splitlines()] == [f"{subtract_days(days):%Y-%m-%d}" for days in (6, 4)]
    command(site, "replay", ordinary["id"])
    command(site, "prune", "--older-than", 0, "--yes")
    assert "The data has expired" in command(site, "replay", ordinary["id"], status=1).out
    command(site, "replay", incident["id"])
    command(site, "audit")
    assert site.records()[:2] == [ordinary, incident]


def test_the_cache_keeps_to_its_limit_and_records_stay(make_site, command):
    site = make_site()
    site.set(top={"cache_gb": 0.0004})
    command(site, "audit")
    assert 0 < sum(path.stat().st_size for path in site.root.glob(".shiftaudit/cache/*.pickle")) <= 400_000
    command(site, "audit")
    first, second = site.records()
    assert (first["metrics"], len(site.mlflow_runs())) == (second["metrics"], 2)


def test_baseline_refuses_immature_rows_and_keeps_the_first_in_view(make_site, command):
    start = datetime.fromisoformat(f"{subtract_days(90):%Y-%m-%d}")
    log, events = prediction_log(start, 90, ["north"], 30)

    def window(first, last):
        return f"{start + timedelta(first):%Y-%m-%d}..{start + timedelta(last):%Y-%m-%d}"

    site = make_site(
        {"north": log.assign(died=log["stay_id"].isin(events["stay_id"]))},
        time="scored_at",
        horizon_days=10,
        encounters={"id": "stay_id"},
    )
    site.set(
        "north",
        source={"path": "north.parquet", "window": window(0, 19)},
        target={"path": "north.parquet", "last_days": 70},
    )
    command(site, "audit", "--as-of", subtract_days(1).isoformat(), "--target-window", window(20, 88))
    site.set("north", target={"path": "north.parquet", "last_days": 69})
    command(site, "audit", "--as-of", subtract_days(1).isoformat())
    assert "immature" in command(site, "baseline", "north", "--window", window(60, 85), "--reason", "x", status=2).err
    command(site, "baseline", "north", "--window", window(25, 50), "--reason", "New ward")
    command(site, "audit")
    *_, before, after = site.records()
    assert (after["baseline"]["reason"], after["baseline"]["by"]) == ("New ward", after["by"])
    stays = log.groupby("stay_id")["scored_at"].min().between(start + timedelta(25), start + timedelta(51)).sum()
    assert after["rows"]["source"]["labelled"] == 5 * round(stays / 5)
    assert after["baseline"]["previous"] == before["settings"]["source"]
    page = (site.root / "reports/north" / after["id"] / "report.html").read_text()
    assert "new baseline" in page
    assert f"Brier score {before['metrics']['brier']['source']:#.3g}" in page
    assert "New ward" in command(site, "history").out


def test_one_notification_over_three_bad_nights_and_one_for_each_change(make_site, command, monkeypatch):
    site = make_site(notify=["${HOOK}"])
    with start_webhook() as (port, received):
        monkeypatch.setenv("HOOK", f"json://127.0.0.1:{port}/SECRET")
        for night in range(3):
            site.commit({"north.parquet": patients(1500, 10 + night, excess=1)})
            command(site, "audit")
        assert [message["title"] for message in received] == ["shiftaudit: north: act"]
        site.commit({"north.parquet": patients(1500, 20, excess=1, mean_age=72)})
        command(site, "audit")
        site.set(label="absent", graph=None)
        for _ in range(2):
            command(site, "audit", status=1)
        assert [message["title"].split(": ")[-1] for message in received] == ["act", "act", "the audit failed"]
    site.set(label="died")
    printed = command(site, "audit")
    assert "entry 1 of `notify` could not be reached" in printed.err
    assert "SECRET" not in printed.err + json.dumps(site.records())


def test_notification_through_a_prefect_block(make_site, command):
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    with start_webhook() as (port, received):
        block = CustomWebhookNotificationBlock(
            name="hook", url=f"http://127.0.0.1:{port}/", json_data={"title": "{{subject}}"}
        )
        block.save("ward", overwrite=True)
        command(make_site(notify="block:custom-webhook/ward"), "audit")
    assert received == [{"title": "shiftaudit: north: act"}]


def test_a_snapshot_inside_a_tracked_folder_is_committed_and_nothing_else_is(make_site, command, tmp_path):
    site = make_site()
    (tmp_path / "data").mkdir()
    patients(300, 1).to_csv(tmp_path / "data/north.csv", index=False)
    site.commit({"data": tmp_path / "data"})
    site.set("north", target={"path": "data/north.csv"})
    with (site.root / ".dvc/config").open("a") as config:
        config.write("# SECRET\n")
    patients(400, 2).to_csv(tmp_path / "new.csv", index=False)
    command(site, "snapshot", "north", tmp_path / "new.csv")
    assert "in the future" in command(site, "audit", "--as-of", "2072-01-01", status=2).err
    command(site, "audit")
    (record,) = site.records()
    assert record["rows"]["target"]["received"] == 400
    assert "SECRET" not in git.run_git(site.root, "log", "--patch")


def test_old_exports_loaded_in_one_sitting_are_backfilled_as_of_their_last_day(make_site, command):
    log = patients(3000, 1).assign(
        scored_at=lambda table: pd.Timestamp("2026-01-01") + pd.Timedelta("28min") * table.index
    )
    site = make_site({"north": log[log["scored_at"] < "2026-02-01"]}, time="scored_at")
    site.commit({"north.parquet": log})
    command(site, "backfill", "north")
    january, newest = site.records()
    assert (january["as_of"][:10], newest["as_of"][:10]) == ("2026-02-01", f"{get_current_time():%Y-%m-%d}")
    assert "No rows have arrived" not in str(january["reasons"])


def test_a_new_models_inputs_are_watched_and_a_new_baseline_ends_a_decision(make_site, command):
    columns = {"age": "number", "gcs": "number", "bun": "number", "risk": "ignore"}
    site = make_site(model={"uri": "models:/m/1"}, graph=None, inputs=["age"], columns=columns)
    training = patients(4000, 9)
    for inputs in (["age"], ["age", "gcs", "bun", "wbc"]):
        register_model(site.workspace, "m", LogisticRegression(max_iter=900).fit(training[inputs], training["died"]))
    command(site, "audit")
    command(site, "acknowledge", "north", "--reason", "Switching")
    time.sleep(1)  # Records are dated to the second.
    command(site, "baseline", "north", "--model", "models:/m/2", "--reason", "Switched")
    index = (site.root / "reports/index.html").read_text()
    assert ("Switching" in index, "the baseline has moved" in index, "models:/m/2" in index) == (False, True, True)
    site.commit({"north.parquet": patients(1500, 3, excess=1).assign(bun=lambda table: 6 * table["bun"])})
    command(site, "audit")
    record = site.records()[-1]
    assert record["next_step"].startswith("Fix the feed: with bun divided by")
    assert "The model also reads wbc, so a fault there cannot be named. Add them to `inputs`." in record["warnings"]
    command(site, "replay", record["id"])
