"""Each fault ends in a right result or a clear error, and the next run needs no repair."""

import errno
import os
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest

from servers import wait_until_ended
from shiftaudit.integrations import dvc_internals
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.simulation.hospital import patients
from workspaces import COMMAND, Site, build_user_environment, find_unused_port, run_alone, wait_until


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["truncated", "flipped"])
def test_a_damaged_cache_gives_the_same_answer(damage, make_site, command):
    site, rng = make_site(), random.Random(0)
    command(site, "audit")
    entries = list(site.root.glob(".shiftaudit/cache/*"))
    assert len(entries) == len(site.records()[0]["tasks"])
    for path in entries:
        content = bytearray(path.read_bytes())
        content[rng.randrange(len(content))] ^= 1 << rng.randrange(7)
        path.write_bytes(content[: len(content) // 2] if damage == "truncated" else content)
    command(site, "audit")
    first, second = site.records()
    assert second["metrics"] == first["metrics"]
    assert set(second["tasks"].values()) == {"computed"}


@pytest.mark.slow
def test_an_altered_or_missing_object_is_named_and_a_passing_fault_is_retried(make_site, command, monkeypatch):
    from shiftaudit.integrations import snapshots

    site = make_site()
    (stored,) = dvc_internals.list_cached_objects(site.root, dvc_internals.compute_md5(site.root / "north.parquet"))
    good = stored.read_bytes()
    stored.unlink()
    patients(100, 5).to_parquet(stored)
    assert "does not match DVC's hash" in command(site, "audit", status=1).err
    stored.unlink()
    site.set("far", target={"repo": f"http://user:SECRET@127.0.0.1:{find_unused_port()}/data.git", "path": "x.csv"})
    monkeypatch.setattr("prefect.task_engine.time.sleep", lambda seconds: None)
    printed = command(site, "audit", status=1).err
    assert "neither DVC's cache nor a remote" in printed
    assert "/data.git could not be fetched" in printed
    assert subprocess.run(["grep", "-rl", "SECRET", "reports", ".shiftaudit"], cwd=site.root).returncode == 1
    assert "SECRET" not in printed
    pull = snapshots.pull_snapshot

    def restored_after_failing(pinned, form):
        try:
            return pull(pinned, form)
        finally:
            if pinned.name == "north.parquet" and not stored.exists():
                stored.write_bytes(good)

    monkeypatch.setattr(snapshots, "pull_snapshot", restored_after_failing)
    command(site, "audit", "north")


@pytest.mark.slow
def test_with_mlflow_down_the_report_is_written_and_logged_later(make_site, command, monkeypatch):
    site = make_site()
    with monkeypatch.context() as down:
        down.setattr(mlflow_store, "EXTERNAL", f"http://127.0.0.1:{find_unused_port()}")
        down.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        assert "The next run logs what it missed" in command(site, "audit").err
    command(site, "audit")
    assert [run.data.tags["audit_id"] for run in site.mlflow_runs()] == [record["id"] for record in site.records()]
    assert len(site.records()) == 2


@pytest.mark.slow
def test_a_typed_audit_says_that_mlflow_is_down_and_logs_when_its_logging_process_is_killed(tmp_path):
    site = Site.create(tmp_path, {"north": patients(1500, 1, excess=1)})
    down = run_alone("audit", cwd=tmp_path, MLFLOW_TRACKING_URI=f"http://ann:SECRET@127.0.0.1:{find_unused_port()}")
    assert (down.returncode, "The next run logs what it missed" in down.stderr) == (0, True)
    assert "SECRET" not in down.stdout + down.stderr

    def logging_processes():
        with suppress(psutil.NoSuchProcess):
            return [
                child
                for child in audit.children()
                if "shiftaudit.integrations.mlflow.logging_process" in child.cmdline()
            ]

    with site.workspace.lock_snapshots(exclusively=True):
        audit = psutil.Popen([*COMMAND, "audit"], cwd=tmp_path, env=build_user_environment())
        (victim,) = wait_until(logging_processes)
        victim.kill()
    assert audit.wait(240) == 0
    assert [run.data.tags["audit_id"] for run in site.mlflow_runs()] == [record["id"] for record in site.records()]
    assert len(site.records()) == 2


@pytest.mark.slow
def test_a_full_disk_leaves_no_half_report(make_site, command, monkeypatch):
    site = make_site()

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", raise_disk_full)
        assert "No space left on device" in command(site, "audit", status=1).err
    assert not [
        path for path in site.root.glob("reports/**/*") if path.is_file() and path.stem not in ("index", "history")
    ]
    command(site, "audit")
    assert sorted(run.info.status for run in site.mlflow_runs()) == ["FAILED", "FINISHED"]


@pytest.mark.slow
def test_four_audits_at_once_in_a_new_workspace_then_kills(tmp_path):
    site = Site.create(tmp_path, {"north": patients(1500, 1, excess=1)})
    with ThreadPoolExecutor(4) as executor:
        done = list(executor.map(lambda _: run_alone("audit", cwd=tmp_path), range(4)))
    assert [(run.returncode, "Error" in run.stderr) for run in done] == [(0, False)] * 4
    before = site.records()
    assert len(before) == len(site.mlflow_runs()) == 4
    for moment in ("cache/*.pickle", "outbox/*"):
        shutil.rmtree(tmp_path / ".shiftaudit/cache")
        process = psutil.Popen([*COMMAND, "audit"], cwd=tmp_path, env=build_user_environment())
        while not any(tmp_path.glob(f".shiftaudit/{moment}")):
            assert process.poll() is None
            time.sleep(0.002)
        children = process.children(recursive=True)
        process.kill()
        process.wait()
        wait_until_ended(children)
    assert run_alone("audit", cwd=tmp_path).returncode == 0
    after = site.records()
    assert after[:4] == before
    assert all(record["metrics"] == before[0]["metrics"] for record in after)
    assert [run.info.status for run in site.mlflow_runs()] == ["FINISHED"] * len(after)


SPY = """
import os, sys
def note(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        address = arguments[0] if event == "socket.getaddrinfo" else arguments[1]
        with open(os.environ["CONNECTIONS"], "a") as log:
            print(address[0] if isinstance(address, tuple) else address, file=log)
        if not str(address[0] if isinstance(address, tuple) else address).strip("b'").startswith("127.0.0.1"):
            raise OSError("refused by the test")
sys.addaudithook(note)
"""


def test_no_patient_data_leaks_and_no_connection_leaves_the_machine(tmp_path):
    def build_marked_table(seed, **changes):
        table = patients(1200, seed, **changes)
        ethnicity = np.where(table.index < 4, "CANARY-RARE", table["ethnicity"])
        return table.assign(patient_id=[f"CANARY-{seed}-{n}" for n in table.index], ethnicity=ethnicity)

    bad = build_marked_table(2).astype({"bun": str})
    bad.loc[5, "bun"] = "CANARY-CELL"
    targets = {
        "north": build_marked_table(1, excess=1),
        "broken": bad,
        "bad label": build_marked_table(3).assign(died="CANARY-LABEL"),
    }
    site = Site.create(
        tmp_path / "work",
        targets,
        build_marked_table(0).iloc[4:],
        patient="patient_id",
        subgroups="ethnicity",
        root_causes="auto",
    )
    (tmp_path / "sitecustomize.py").write_text(SPY)
    done = run_alone("audit", cwd=site.root, PYTHONPATH=str(tmp_path), CONNECTIONS=str(tmp_path / "connections"))
    assert (done.returncode, site.records()[0]["causes"]) == (1, ["outcome"])
    assert {line.strip("b'") for line in (tmp_path / "connections").read_text().split()} == {"127.0.0.1"}

    holders = {path for path in site.root.rglob("*") if path.is_file() and b"canary" in path.read_bytes().lower()}
    data = {path for path in holders if path.suffix == ".parquet" or path.is_relative_to(site.root / ".dvc/cache")}
    assert {path.parent for path in holders - data} == {site.root / ".shiftaudit/cache"}
    assert {path.stat().st_mode & 0o777 for path in holders - data} == {0o600}
    assert (
        (site.root / ".shiftaudit").stat().st_mode & 0o777 == (site.root / ".dvc/cache").stat().st_mode & 0o777 == 0o700
    )
    history = subprocess.check_output(["git", "log", "--all", "--patch"], cwd=site.root, text=True)
    assert "canary" not in (done.stdout + done.stderr + history).lower()
    states = {name: state for name, state, _ in site.task_runs()}
    assert (states["north: ratios"], states["broken: types"]) == ("COMPLETED", "FAILED")
