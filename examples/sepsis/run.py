"""An hourly sepsis model from one hospital, audited at another: python examples/sepsis/run.py DATA [DIR]

DATA has the PhysioNet 2019 challenge's `training_setA/` and `training_setB/`, or each joined into one file with a
`stay_id`, as `hospital_a.parquet` and `hospital_b.parquet`. The data have no dates, so those here are invented.
"""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

LABEL_LEAD = pd.Timedelta(hours=6)  # by which `SepsisLabel` turns 1 before the onset
TRAINING_ROWS = 100_000
OPTIONS = (
    "--score risk --label sepsis --threshold 0.05 --time scored_at --subgroups Gender "
    "--encounter stay_id --keep highest --onset onset_at --silence-hours 12"
)


def read_hospital(data_directory, letter):
    """Return a row for each hour, with each measurement's latest value, as a deployed model has it."""
    if (joined := data_directory / f"hospital_{letter}.parquet").exists():
        hours = pd.read_parquet(joined)
    else:
        paths = sorted(data_directory.glob(f"**/training_set{letter.upper()}/*.psv"))
        hours = pd.concat([pd.read_csv(path, sep="|").assign(stay_id=path.stem) for path in paths], ignore_index=True)
    return hours[["stay_id"]].join(hours.groupby("stay_id").ffill())


def build_log(hours, scores, year):
    """Spread the admissions over ten months of `year`, and put the onset in the place of the hourly label."""
    stay, stay_ids = pd.factorize(hours["stay_id"])
    admission_hours = np.random.default_rng(0).integers(300 * 24, size=len(stay_ids))
    scored_at = pd.Timestamp(year, 1, 1) + pd.to_timedelta(admission_hours[stay] + hours["ICULOS"], "h")
    onset_at = scored_at.where(hours["SepsisLabel"] == 1).groupby(stay).transform("min") + LABEL_LEAD
    added = {"risk": scores, "scored_at": scored_at, "onset_at": onset_at, "sepsis": onset_at.notna().astype(int)}
    return hours.drop(columns="SepsisLabel").assign(**added)


def write_logs(data_directory, output_directory):
    """Train on half of hospital A. Its other half is the source, and hospital B is the target."""
    home, away = read_hospital(data_directory, "a"), read_hospital(data_directory, "b")
    is_training = pd.factorize(home["stay_id"])[0] % 2 == 0
    training = home[is_training].sample(min(TRAINING_ROWS, is_training.sum()), random_state=0)
    inputs = training.drop(columns=["stay_id", "SepsisLabel"]).dropna(axis="columns", how="all")
    model = HistGradientBoostingClassifier(max_depth=4, max_iter=60, min_samples_leaf=200, random_state=0)
    model.fit(inputs, training["SepsisLabel"])
    for name, hours, year in (("source", home[~is_training], 2024), ("target", away, 2025)):
        log = build_log(hours, model.predict_proba(hours[inputs.columns])[:, 1], year)
        log.to_parquet(output_directory / f"{name}.parquet", index=False)


def main(data_directory, workspace):
    with tempfile.TemporaryDirectory() as logs:
        write_logs(data_directory, Path(logs))
        location = shlex.quote(str(workspace.resolve()))
        for command in (
            f"init {location} --name hospital-b --source source.parquet --target target.parquet {OPTIONS}",
            f"audit --workspace {location}",
        ):
            print(f"$ shiftaudit {command}", flush=True)
            subprocess.run([sys.executable, "-m", "shiftaudit", *shlex.split(command)], cwd=logs, check=True)


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2] if sys.argv[2:] else "shiftaudit-sepsis"))
