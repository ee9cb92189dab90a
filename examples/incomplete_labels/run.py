"""Audit four simulated sites with incomplete labels, on three nights: python examples/incomplete_labels/run.py [DIR]"""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from shiftaudit.simulation import incomplete_labels as labels
from shiftaudit.simulation.wards import Ward, odds
from shiftaudit.simulation.years import FIRST_DAY, Year

EXPORT_DAYS = (45, 80, 140)  # after the logs' first day
OPTIONS = {
    "censored": "--duration days --horizon-days 365",
    "delayed": "--time scored_at --event-time died_at --horizon-days 90",
    "reviewed": "--proxy-label coded",
    "treated": "--treatment treated",
}


def simulate_censored(night, seed):
    """A correct one-year model. Its healthier patients drop out sooner."""
    patients = labels.add_event_days(Ward().patients(4000, seed), 365, seed)
    follow_up_days = np.random.default_rng(seed).exponential(700 * (patients["risk"] / 0.1) ** 0.5)
    return patients if night is None else labels.censor_follow_up(patients, follow_up_days)


def simulate_delayed(night, seed):
    """A 90-day outcome whose odds double on day 30."""
    source, log = (labels.add_event_days(table, 90, 1) for table in Year(60, odds(2), onset=30, days=140).tables(1))
    if night is None:
        table = source.assign(scored_at=FIRST_DAY - pd.to_timedelta(np.linspace(400, 100, len(source)), "D"))
    else:
        table = labels.export_log(log, FIRST_DAY + pd.Timedelta(days=EXPORT_DAYS[night]))
    died_at = table["scored_at"] + pd.to_timedelta(table["days"].where(table["died"] == 1), "D")
    return table.assign(died_at=died_at.dt.round("s")).drop(columns="days")


def simulate_reviewed(night, seed):
    """Only a reviewer can tell the outcome. The model holds, but the billing code now finds half of the events."""
    if night is None:
        return labels.add_proxy(Ward().patients(6000, seed), 0.85, 0.98, seed).assign(chart_id=range(6000))
    patients = labels.add_proxy(Ward().patients(6000, 7), 0.5, 0.99, 7).assign(chart_id=range(10_000, 16_000))
    return patients[: 2000 * (night + 1)]


def simulate_treated(night, seed):
    """Most alerts prompt care that prevents half of the deaths. The model itself is right."""
    patients = Ward().patients(8000, seed)
    return (
        patients
        if night is None
        else labels.apply_treatment(patients, 0.1 + 0.6 * (patients["risk"] >= 0.2), 0.5, seed)
    )


SIMULATORS = dict(zip(OPTIONS, (simulate_censored, simulate_delayed, simulate_reviewed, simulate_treated), strict=True))


def run_command(directory, command):
    print(f"$ shiftaudit {command}", flush=True)
    subprocess.run([sys.executable, "-m", "shiftaudit", *shlex.split(command)], cwd=directory, check=True)


def review_charts(directory, night):
    """Stand in for the reviewer, who looks each chart up."""
    worklist = directory / f"exports/worklist-{night}.csv"
    run_command(directory, f"review reviewed --budget 300 --out exports/{worklist.name}")
    charts, truth = pd.read_csv(worklist), simulate_reviewed(night, 0).set_index("chart_id")["died"]
    charts.assign(died=charts["chart_id"].map(truth)).to_csv(worklist, index=False)
    run_command(directory, f"review reviewed --submit exports/{worklist.name}")


def main(directory):
    if (directory / "params.yaml").exists():
        sys.exit(f"{directory} is already a workspace. Give another folder.")
    (directory / "exports").mkdir(parents=True)
    (directory / "exports/.gitignore").write_text("*\n")
    for night in range(len(EXPORT_DAYS)):
        for name, simulate in SIMULATORS.items():
            source, target = f"exports/{name}-source.parquet", f"exports/{name}.parquet"
            simulate(night, night + 1).drop(columns=["died"] * (name == "reviewed")).to_parquet(directory / target)
            if night:
                run_command(directory, f"snapshot {name} {target}")
                continue
            simulate(None, 0).to_parquet(directory / source)
            columns = f"--score risk --label died --threshold 0.2 {OPTIONS[name]}"
            run_command(directory, f"init . --name {name} --source {source} --target {target} {columns}")
        review_charts(directory, night)
        run_command(directory, "audit")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "shiftaudit-labels"))
