"""Audit a simulated 120-day prediction log of four sites: python examples/prediction_log/run.py [DIR]"""

import shlex
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pandas as pd

from shiftaudit.integrations.versioning import add_snapshots, create_repository
from shiftaudit.simulation.log import inflate, prediction_log
from shiftaudit.storage.workspace import Workspace


def simulate_log():
    parts = [
        prediction_log(datetime(2026, 1, 1), 120, ["north", "west"], 80, seed=1),
        prediction_log(datetime(2026, 1, 1), 59, ["south"], 80, seed=2),
        prediction_log(datetime(2026, 3, 1), 61, ["south"], 80, seed=3, mean_age=70),
        prediction_log(datetime(2026, 1, 1), 83, ["east"], 80, seed=4),
        prediction_log(datetime(2026, 3, 25), 37, ["east"], 80, seed=5, excess=0.8),
    ]
    log, events = (pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True))
    log = log[log["scored_at"] < "2026-05-01"]
    return inflate(log, (log["site"] == "north") & (log["scored_at"] >= "2026-04-30"), 9), events


def main(directory):
    workspace = Workspace(directory.resolve())
    if workspace.params.exists():
        sys.exit(f"{directory} is already a workspace. Give another folder.")
    create_repository(workspace, workspace.root)
    shutil.copy(Path(__file__).with_name("params.yaml"), workspace.params)
    log, events = simulate_log()
    add_snapshots(workspace, workspace.root, {"data/log.parquet": log, "data/events.parquet": events}, "Add the log")
    for command in (
        "audit north --as-of 2026-04-30T02:00",
        "audit --as-of 2026-05-01T02:00",
        "baseline south --window 2026-03-01..2026-03-25 --reason 'A new ward for older patients, reviewed'",
        "audit south --as-of 2026-05-02T02:00",
    ):
        print(f"$ shiftaudit {command}", flush=True)
        subprocess.run([sys.executable, "-m", "shiftaudit", *shlex.split(command)], cwd=directory, check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "shiftaudit-log"))
