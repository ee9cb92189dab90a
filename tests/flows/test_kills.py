"""Commands killed at random moments, and interleaved at random. SHIFTAUDIT_KILLS sets how many kills each gets."""

import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import time
from datetime import timedelta

import pandas as pd
import pytest

from audits import match_published
from shiftaudit.config.windows import get_current_time
from shiftaudit.integrations import dvc_internals, git, snapshots
from shiftaudit.records.provenance import BaselineChange, Pruning
from shiftaudit.simulation.hospital import patients
from workspaces import COMMAND, Site, build_user_environment, start_command

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("SHIFTAUDIT_KILLS", 6))
START = pd.Timestamp(get_current_time().date()) - timedelta(days=400)
LOG = patients(9000, 0)[["age", "bun", "risk", "died"]].assign(
    at=START + pd.to_timedelta(pd.RangeIndex(9000) // 30, "D")
)
INIT = ["--source", "../source.csv", "--target", "../target.csv", "--score", "risk", "--label", "died"]


def format_window(first, last):
    return f"{START + timedelta(first):%Y-%m-%d}..{START + timedelta(last):%Y-%m-%d}"


def write_export(directory, first, last):
    LOG[30 * first : 30 * last].to_csv(directory / "export.csv", index=False)
    return directory / "export.csv"


@pytest.fixture
def site(tmp_path, command):
    LOG[:600].to_csv(tmp_path / "source.csv", index=False)
    LOG[600:1500].to_csv(tmp_path / "target.csv", index=False)
    (tmp_path / "work").mkdir()
    command(tmp_path / "work", "init", ".", "--name", "north", *INIT)
    site, log = Site(tmp_path / "work"), {"path": "data/north-target.csv"}
    site.set(
        "north",
        source=log | {"window": format_window(0, 9)},
        target=log | {"exclude": [format_window(0, 9)]},
        time="at",
    )
    site.set(root_causes="never", early_warning_days=0)
    command(site, "snapshot", "north", write_export(tmp_path, 0, 120))
    return site


def kill_after(seconds, directory, *arguments):
    """How long the command ran, and whether it was killed. Its libraries are loaded, so that kills land in its work."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["shiftaudit.services.setup", "shiftaudit.services.pruning", "dvc.repo", "dvc.api", "workspaces"]
    )
    is_ready, says_ready = context.Pipe(duplex=False)
    process = context.Process(target=start_command, args=[str(directory), list(map(str, arguments)), says_ready])
    process.start()
    is_ready.recv()
    started = time.monotonic()
    process.join(seconds)
    if process.is_alive():
        # Half of the time git and its like are left running, as after `kill -9` of the one process.
        (os.killpg if round(seconds * 1000) % 2 else os.kill)(process.pid, signal.SIGKILL)
        process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return time.monotonic() - started, bool(process.exitcode)


def kill_repeatedly(attempt):
    """`attempt(number, seconds)` runs the command, kills it after that long, and checks what is left."""
    rng, (whole, _), kills, number = random.Random(0), attempt(0, 120), 0, 0
    while kills < KILLS:
        number += 1
        took, killed = attempt(number, rng.uniform(0, whole))
        kills += killed
        # A run that finished says anew how long one takes, since the first had colder caches.
        whole = whole if killed else max(took, 0.7 * whole)


def assert_whole(site):
    """Every version in git is in the cache intact, and git sees no patient's row."""
    for _, _, md5 in snapshots.list_versions(site.workspace, site.workspace.get_deployment("north").target):
        assert list(map(dvc_internals.compute_md5, dvc_internals.list_cached_objects(site.root, md5))) == [md5]
    for name in git.run_git(site.root, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        assert not (site.root / name).read_text().startswith("age,bun")


def test_snapshot(site, command, tmp_path):
    def run_attempt(number, seconds):
        outcome = kill_after(seconds, site.root, "snapshot", "north", write_export(tmp_path, 0, 121 + 2 * number))
        assert_whole(site)
        command(site, "snapshot", "north", newest := write_export(tmp_path, 0, 121 + 2 * number + number % 2))
        assert snapshots.pin_snapshot(
            site.workspace, site.workspace.get_deployment("north").target
        ).md5 == dvc_internals.compute_md5(newest)
        assert not git.run_git(site.root, "status", "--porcelain", "--untracked-files=no", "--", "data")
        return outcome

    kill_repeatedly(run_attempt)
    assert_whole(site)


def test_init(site, command, tmp_path):
    def run_attempt(number, seconds):
        """Of a new workspace, and of a second deployment, in turn."""
        (directory := tmp_path / f"new-{number // 2}").mkdir(exist_ok=True)
        name = ["north", "south"][number % 2]
        outcome = kill_after(seconds, directory, "init", ".", "--name", name, *INIT)
        printed = command(directory, "init", ".", "--name", name, *INIT, status=(0, 2))
        assert not printed.err or "already has" in printed.err
        assert f"  {name}:" in git.run_git(directory, "show", "HEAD:params.yaml")
        command(directory, "check")
        assert_whole(Site(directory))
        return outcome

    kill_repeatedly(run_attempt)


def test_baseline(site, command):
    def run_attempt(number, seconds):
        moved = format_window(10 + number % 80, 20 + number % 80)
        outcome = kill_after(seconds, site.root, "baseline", "north", "--window", moved, "--reason", "Reviewed")
        command(site, "snapshot", "north", site.root / "data/north-target.csv")
        if events := site.archive.read_events("north", BaselineChange):
            assert events[-1].window == site.workspace.get_deployment("north").source.window
            assert not git.run_git(site.root, "status", "--porcelain", "--", "params.yaml")
        return outcome

    kill_repeatedly(run_attempt)
    command(site, "baseline", "north", "--window", format_window(90, 100), "--reason", "Reviewed")
    command(site, "audit")


def test_prune(site, command, tmp_path):
    command(site, "audit", "--incident", "INC-1")
    for last in range(121, 126):
        command(site, "snapshot", "north", write_export(tmp_path, last - 119, last))

    def run_attempt(number, seconds):
        copy = Site(shutil.copytree(site.root, tmp_path / f"copy-{number}"))
        outcome = kill_after(seconds, copy.root, "prune", "--older-than", 0, "--yes")
        command(copy, "prune", "--older-than", 0, "--yes")
        command(copy, "replay", site.records()[0]["id"])
        # The first source, the incident's log and the newest two.
        assert len(list(copy.root.glob(".dvc/cache/files/md5/*/*"))) == 4
        return outcome

    kill_repeatedly(run_attempt)


def test_audit(site, command):
    def run_attempt(number, seconds):
        """With a server of its own, and every third time with databases still to be made."""
        before = site.records()
        shutil.rmtree(site.root / ".shiftaudit/cache", ignore_errors=True)
        if number % 3 == 0:
            shutil.rmtree(site.root / ".shiftaudit/prefect", ignore_errors=True)
        started, process = (
            time.monotonic(),
            subprocess.Popen([*COMMAND, "audit"], cwd=site.root, env=build_user_environment()),
        )
        try:
            assert process.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            process.kill()
        outcome = time.monotonic() - started, bool(process.wait())
        assert "Error" not in command(site, "audit").err
        after = site.records()
        assert after[: len(before)] == before
        assert all(record["metrics"] == after[0]["metrics"] for record in after)
        assert [run.info.status for run in site.mlflow_runs()] == ["FINISHED"] * (1 + len(after))  # with `init`'s
        return outcome

    kill_repeatedly(run_attempt)
    assert subprocess.run([*COMMAND, "audit"], cwd=site.root, env=build_user_environment()).returncode == 0


@pytest.mark.parametrize("seed", range(2))
def test_what_prune_spares_still_replays_after_any_order_of_commands(seed, site, command, tmp_path):
    rng, first, last, source, spared = random.Random(seed), 0, 120, (0, 9), []
    for step in range(36):
        kind = rng.choice(["snapshot"] * 4 + ["audit", "incident", "incident", "baseline", "prune", "prune", "init"])
        if kind == "snapshot":
            first, last = first + rng.choice([0, 3]), last + 2
            command(site, "snapshot", "north", write_export(tmp_path, first, last))
        elif kind == "baseline":
            source = max(first, source[1] + 1), max(first, source[1] + 1) + 9
            command(site, "baseline", "north", "--window", format_window(*source), "--reason", "Reviewed")
        elif kind == "prune":
            command(site, "prune", "--older-than", 0, "--yes")
        elif kind == "init":
            command(site, "init", ".", "--name", f"site-{step}", *INIT)
        else:
            command(site, "audit", "north", *["--incident", f"INC-{step}"] * (kind == "incident"))
            record, rows = site.records()[-1], LOG[30 * source[0] : 30 * source[1] + 30]
            brier = record["metrics"]["brier"]
            assert brier["source"] == match_published(((rows["risk"] - rows["died"]) ** 2).mean(), brier)
            assert record["rows"]["source"]["labelled"] == 300
            spared += [record["id"]] * (kind == "incident")
    command(site, "audit", "north")
    assert "Freed" in command(site, "prune", "--older-than", 0, "--yes").out or site.archive.read_events(
        "north", Pruning
    )
    for audit_id in [*spared, site.records()[-1]["id"]]:
        command(site, "replay", audit_id)
    assert spared
