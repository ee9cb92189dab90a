"""Audit a UK stroke model in four other countries: python examples/stroke_trial/run.py IST.csv [DIR]"""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from shiftaudit import draft_graph, explain
from shiftaudit.integrations.mlflow.registry import register_model
from shiftaudit.integrations.versioning import add_snapshots, create_repository
from shiftaudit.storage.workspace import Workspace

NUMBERS = ["AGE", "RSBP", "RDELAY"]
CATEGORIES = ["SEX", "RATRIAL", "RCONSC", "STYPE", *(f"RDEF{n}" for n in range(1, 9)), "RSLEEP", "RCT", "RVISINF"]
LABEL = "dead_or_dependent"


def read_trial(path):
    trial = pd.read_csv(path, usecols=["COUNTRY", "OCCODE", *NUMBERS, *CATEGORIES], encoding="latin-1")
    # The state at six months: 1 dead, 2 dependent, 3 not recovered, 4 recovered; 0 and 9 are unknown.
    trial[LABEL] = trial.pop("OCCODE").map({1: 1, 2: 1, 3: 0, 4: 0})
    return trial


def main(path, directory):
    workspace = Workspace(directory.resolve())
    if workspace.params.exists():
        sys.exit(f"{directory} is already a workspace. Give another folder.")
    trial = read_trial(path)
    training, held_out = train_test_split(
        trial.query("COUNTRY == 'UK'").dropna(subset=LABEL), test_size=0.5, random_state=0
    )
    encoder = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), CATEGORIES))
    model = make_pipeline(encoder, LogisticRegression(max_iter=1000)).fit(
        training[NUMBERS + CATEGORIES], training[LABEL]
    )

    create_repository(workspace, workspace.root)
    shutil.copy(Path(__file__).with_name("params.yaml"), workspace.params)
    tables = {"data/uk_held_out.csv": held_out, "data/abroad.csv": trial.query("COUNTRY != 'UK'")}
    add_snapshots(workspace, workspace.root, tables, "Add the trial's patients")
    register_model(workspace, "stroke", model, "champion")
    subprocess.run([sys.executable, "-m", "shiftaudit", "audit"], cwd=directory, check=True)

    scored = trial.assign(risk=model.predict_proba(trial[NUMBERS + CATEGORIES])[:, 1])
    home, italy = scored.loc[held_out.index], scored.query("COUNTRY == 'ITAL'")
    columns = {"label": LABEL, "score": "risk", "inputs": NUMBERS + CATEGORIES}
    print("\nItaly, with no graph:", *(f"  {one.text}" for one in explain(home, italy, **columns).origins), sep="\n")
    draft_graph(home, italy, **columns).save(directory / "draft.yaml")
    print(f"A draft of the graph: {directory / 'draft.yaml'}")


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2] if sys.argv[2:] else "shiftaudit-stroke"))
