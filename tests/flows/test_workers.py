"""A typed audit of enough sites for a pool of processes."""

import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from servers import start_serve, wait_until_ended
from shiftaudit.parallel import count_cores
from shiftaudit.simulation.hospital import patients
from workspaces import COMMAND, Site, build_user_environment, run_alone, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(count_cores() < 2, reason="With one core there is no pool.")]

NAMES = [f"site-{number}" for number in range(8)]


@pytest.fixture
def site(tmp_path):
    return Site.create(tmp_path / "work", {name: patients(1500, n, excess=n / 5) for n, name in enumerate(NAMES, 1)})


def start_audit(site):
    """The command, and a worker that holds a step's lock, so is in the middle of a site."""
    audit = psutil.Popen(
        [*COMMAND, "audit"],
        cwd=site.root,
        env=build_user_environment(),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )

    def find_busy_worker():
        for child in audit.children(recursive=True):
            with suppress(psutil.Error):
                if "multiprocessing" in str(child.cmdline()) and "/locks/step-" in str(child.open_files()):
                    return child
        return None

    return audit, wait_until(find_busy_worker)


@pytest.mark.parametrize("temporary", ["", "t" * 110], ids=["forked", "too long a path for a socket"])
def test_a_pool_gives_the_audits_of_one_process_and_prefect_has_every_task(site, tmp_path, temporary):
    (tmp_path / temporary).mkdir(exist_ok=True)
    done = run_alone("audit", cwd=site.root, **({"TMPDIR": str(tmp_path / temporary)} if temporary else {}))
    assert done.returncode == 0, done.stderr
    runs = site.task_runs()
    assert {state for _, state, _ in runs} == {"COMPLETED"}
    assert len({flow_run for _, _, flow_run in runs}) == 1
    recorded = Counter(name for name, _, _ in runs)
    for name in NAMES:
        steps = [f"{name}: {step}" for step in ("report", *site.records(name)[0]["tasks"])]
        assert {recorded[run] for run in (name, *steps)} == {1}

    shutil.rmtree(site.root / ".shiftaudit/cache")
    assert run_alone("audit", NAMES[-1], cwd=site.root).returncode == 0
    pooled, alone = site.records(NAMES[-1])
    assert (pooled["verdict"], pooled["causes"]) == (alone["verdict"], alone["causes"]) == ("act", ["outcome"])
    for node, share in alone["metrics"]["brier"]["attributions"].items():
        assert pooled["metrics"]["brier"]["attributions"][node]["attribution"] == share["attribution"]


def test_a_script_in_the_workspace_does_not_stand_in_for_a_library(site):
    (site.root / "xgboost.py").write_text("open('was-run', 'w')")
    # The installed command: `python -m` looks here itself, and `-P` would be passed on to the workers.
    command = [Path(sys.executable).with_name("shiftaudit"), "audit"]
    assert subprocess.run(command, cwd=site.root, env=build_user_environment(), timeout=240).returncode == 0
    assert not (site.root / "was-run").exists()


def test_a_killed_worker_costs_its_own_site_alone(site):
    audit, worker = start_audit(site)
    worker.kill()
    printed = audit.communicate(timeout=240)[1]
    (lost,) = [name for name in NAMES if not site.records(name)[0]["metrics"]]
    assert audit.returncode == 1
    assert f"{lost}: Its process ended before the audit did" in printed
    assert "Its process ended" in (site.root / "reports/index.html").read_text()
    assert len(site.mlflow_runs(lost)) == 1
    states = {name: state for name, state, _ in site.task_runs() if state != "COMPLETED"}
    assert states[lost] == "CRASHED"
    assert all(name.startswith(lost) and state in ("CRASHED", "FAILED") for name, state in states.items())


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_workers_end_with_the_command(site, ending):
    audit, _ = start_audit(site)
    children = audit.children(recursive=True)
    # Ctrl-C reaches the whole group.
    (os.killpg if ending == signal.SIGINT else os.kill)(audit.pid, ending)
    printed = audit.communicate(timeout=60)[1]
    wait_until_ended(children)
    assert "Traceback" not in printed
    assert ending == signal.SIGKILL or "Stopped." in printed
    assert sum(bool(site.records(name)) for name in NAMES) < len(NAMES)


def test_serve_closes_the_tasks_of_a_killed_command(site):
    audit, _ = start_audit(site)
    wait_until(lambda: any(state == "RUNNING" for _, state, _ in site.task_runs()))
    children = audit.children(recursive=True)
    audit.kill()
    audit.communicate(timeout=60)
    wait_until_ended(children)
    left = {name for name, state, _ in site.task_runs() if state == "RUNNING"}
    with start_serve(site, signal.SIGTERM):
        crashed = {name for name, state, _ in site.task_runs() if state == "CRASHED"}
    assert crashed >= left != set()
