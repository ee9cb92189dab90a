"""No data is lost: by a log that drops rows, by `prune`, by a damaged cache or by editing the settings."""

import json
import shutil
import subprocess
from datetime import timedelta

import pandas as pd
import pytest
from ruamel.yaml import YAML
from sklearn.linear_model import LogisticRegression

from audits import match_published
from shiftaudit.config.windows import get_current_time
from shiftaudit.integrations import dvc_internals, git
from shiftaudit.integrations.mlflow.registry import register_model
from shiftaudit.simulation.hospital import patients
from workspaces import Site

pytestmark = pytest.mark.slow

START = pd.Timestamp(get_current_time().date()) - timedelta(days=100)
LOG = patients(4000, 0).assign(at=START + pd.to_timedelta(pd.RangeIndex(4000) // 50, "D"), stay=range(4000))


def format_window(first, last):
    return f"{START + timedelta(first):%Y-%m-%d}..{START + timedelta(last):%Y-%m-%d}"


def select_days(first, last, log=LOG):
    return log[50 * first : 50 * last]


@pytest.fixture
def one_log(make_site):
    site = make_site({"north": select_days(0, 50)}, time="at", early_warning_days=0)
    source, target = (
        {"path": "north.parquet", "window": format_window(0, 19)},
        {"path": "north.parquet", "exclude": format_window(0, 19)},
    )
    site.set("north", source=source, target=target)
    return site


@pytest.mark.parametrize("audited_before", [True, False])
def test_a_source_stays_its_rows_when_the_export_drops_them(one_log, audited_before, command):
    if audited_before:
        command(one_log, "audit")
    for first in (10, 18, 19, 30):
        one_log.commit({"north.parquet": select_days(first, 45 + first)})
    command(one_log, "prune", "--older-than", 0, "--yes")
    shutil.rmtree(one_log.root / ".shiftaudit/sources")
    assert "has lost some of the source's rows" in command(one_log, "audit").out
    record, source = one_log.records()[-1], select_days(0, 20)
    assert record["rows"]["source"]["labelled"] == 1000
    brier = record["metrics"]["brier"]
    assert brier["source"] == match_published(((source["risk"] - source["died"]) ** 2).mean(), brier)
    command(one_log, "replay", record["id"])


def test_a_source_takes_late_labels_and_keeps_events_that_the_outcomes_drop(one_log, command):
    events = LOG.query("died == 1")[["stay"]]
    one_log.commit({"north.parquet": select_days(0, 50).drop(columns="died"), "events.parquet": events[30:]})
    one_log.set(outcomes={"path": "events.parquet", "key": "stay", "events_only": True, "closed": "at"})
    for listed in (events[30:], events, events.query("stay > 900")):
        one_log.commit({"events.parquet": listed})
        command(one_log, "audit")
    early, whole, dropped = (record["performance"]["prevalence"]["source"]["value"] for record in one_log.records())
    assert early < whole == dropped == pytest.approx(select_days(0, 20)["died"].mean(), abs=0.005)
    command(one_log, "replay", one_log.records()[-1]["id"])


def commit_nights(site, count):
    return [
        site.commit({"north.parquet": patients(300, 10 + n)}, get_current_time() - timedelta(9 - n))
        for n in range(count)
    ]


@pytest.mark.parametrize("damage", ["{", "[]", '{"format": 99}', None])
def test_prune_keeps_what_a_damaged_record_may_need_and_reads_it_once_it_is_corrected(damage, make_site, command):
    site = make_site()
    commits = commit_nights(site, 4)
    command(site, "audit", "--target-rev", commits[0], "--incident", "INC-1")
    (path,) = site.root.glob("reports/north/*/audit.json")
    good = path.read_text()
    path.write_text(damage) if damage else path.unlink()
    assert str(path) in command(site, "history").err
    assert str(path) in command(site, "prune", "--older-than", 0, "--yes").err
    path.write_text(good)
    assert "Freed 2" in command(site, "prune", "--older-than", 0, "--yes").out
    command(site, "replay", json.loads(good)["id"])
    assert "INC-1" in command(site, "history").out
    command(site, "audit", "--source-from-target")


def test_prune_decides_again_after_its_question(make_site, command, monkeypatch):
    site = make_site()
    commit_nights(site, 4)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: site.commit({"north.parquet": patients(300, 10)}))
    assert "1 have since come to be needed" in command(site, "prune", "--older-than", 0).out
    command(site, "audit")


@pytest.mark.parametrize("again", [True, False], ids=["the same file", "a new file"])
def test_a_snapshot_mends_a_corrupt_object_from_the_good_copy(again, make_site, command, tmp_path):
    site = make_site()
    shutil.copy(site.root / "north.parquet", tmp_path / "good.parquet")
    patients(300, 5).to_parquet(tmp_path / "new.parquet")
    (stored,) = dvc_internals.list_cached_objects(site.root, dvc_internals.compute_md5(tmp_path / "good.parquet"))
    stored.chmod(0o644)
    stored.write_bytes(b"corrupt")
    given = tmp_path / ("good.parquet" if again else "new.parquet")
    command(site, "snapshot", "north", given)
    assert stored.read_bytes() == (tmp_path / "good.parquet").read_bytes()
    assert (site.root / "north.parquet").read_bytes() == given.read_bytes()
    command(site, "audit")


SHARING = {
    "alias": "  north: &both\n    source: {0}\n    target:\n{1}  south: *both\n",
    "aliased": "  south: &both\n    source: {0}\n    target:\n{1}  north: *both\n",
    "merge": "  north: &both\n    source: {0}\n    target:\n{1}  south:\n    <<: *both\n    owner: me\n",
    "merged": "  south: &both\n    source: {0}\n    target:\n{1}  north:\n    <<: *both\n    owner: me\n",
    "sections": "  north:\n    source: &s {0}\n    target: &t\n{1}  south: {{source: *s, target: *t}}\n",
}


@pytest.mark.parametrize("sharing", SHARING)
def test_baseline_moves_one_deployment_keeps_comments_and_commits(sharing, one_log, command):
    target = (
        "      # the nightly export\n      path: north.parquet  # from the warehouse\n     "
        f" exclude: {format_window(0, 19)}\n"
    )
    deployments = SHARING[sharing].format(f"{{path: north.parquet, window: {format_window(0, 19)}}}", target)
    one_log.workspace.params.write_text(
        "defaults: {model: {score: risk}, label: died, time: at}\ndeployments:\n" + deployments
    )
    before = one_log.workspace.get_deployment("south")
    command(one_log, "baseline", "north", "--window", format_window(20, 35), "--reason", "Reviewed")
    assert (one_log.workspace.get_deployment("south"), one_log.workspace.get_deployment("north").source.window) == (
        before,
        format_window(20, 35),
    )
    committed = git.run_git(one_log.root, "show", "HEAD:params.yaml")
    assert committed == one_log.workspace.params.read_text().strip()
    assert ("# the nightly export" in committed, "# from the warehouse" in committed) == (True, True)


def test_a_clone_has_every_deployment_but_no_secret_and_keeps_its_rows_private(command, tmp_path):
    for seed, name in enumerate(["a.csv", "b.csv", "c.csv"]):
        patients(300, seed).to_csv(tmp_path / name, index=False)
    options = ["--source", "a.csv", "--target", "b.csv", "--score", "risk"]
    for name in ("north", "south"):
        command(tmp_path, "init", "work", "--name", name, *options)
    Site(tmp_path / "work").set(notify="json://127.0.0.1/SECRET")
    assert "was not committed" in command(tmp_path, "init", "work", "--name", "east", *options).out
    subprocess.run(["git", "clone", "--quiet", "work", "clone"], cwd=tmp_path, check=True)
    clone = tmp_path / "clone"
    assert list(YAML().load(clone / "params.yaml")["deployments"]) == ["north", "south"]
    command(clone, "snapshot", "south", "../c.csv")
    holders = [
        path for path in clone.rglob("*") if path.is_file() and path.read_bytes() == (tmp_path / "c.csv").read_bytes()
    ]
    assert len(holders) == 2
    for path in holders:
        assert any(not part.stat().st_mode & 0o077 for part in (path, *path.parents) if part.is_relative_to(clone))


def test_a_copied_workspace_keeps_to_itself(make_site, command, tmp_path):
    site, training = make_site(model={"uri": "models:/m/1"}), patients(500, 9)
    register_model(site.workspace, "m", LogisticRegression().fit(training[["age"]], training["died"]))
    command(site, "audit")
    copy = Site(shutil.copytree(site.root, tmp_path / "copy"))
    shutil.rmtree(site.root / ".shiftaudit/artifacts")
    shutil.rmtree(copy.root / ".shiftaudit/cache")
    command(copy, "audit")
    assert [str(copy.root) in run.info.artifact_uri for run in copy.mlflow_runs()] == [True, True]
    assert not (site.root / ".shiftaudit/artifacts").exists()
