"""Audit two readmission models on later stays: python examples/readmission/run.py DATA [DIR]

DATA is your download of Diabetes 130-US Hospitals (Strack et al. 2014; UCI 296, CC BY 4.0): diabetic_data.csv, or the
directory that holds it. LightGBM must be installed.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import joblib
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from shiftaudit.config.params import read_graph

GRAPH = Path(__file__).with_name("graph.yaml").resolve()
INPUTS = [column for name, node in read_graph(GRAPH).items() if name != "outcome" for column in node["columns"]]
COUNTS = [name for name in INPUTS if name.startswith(("num", "time_"))]
CODES = [name for name in INPUTS if name not in COUNTS]


def fit(training):
    """Both take the codes as they are, with `?` as one of them. Returns each model with the way to call it."""
    readmitted = training["readmitted"] == "<30"
    encoder = OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=30)
    linear = make_pipeline(
        make_column_transformer((StandardScaler(), COUNTS), (encoder, CODES)), LogisticRegression(C=0.1, max_iter=1000)
    ).fit(training[INPUTS], readmitted)

    def categorical(stays):
        return stays[INPUTS].astype(dict.fromkeys(CODES, "category"))

    trees = LGBMClassifier(n_estimators=150, learning_rate=0.03, num_leaves=15, cat_smooth=100, verbose=-1)
    trees.fit(categorical(training), readmitted)
    return {
        "linear": (linear, lambda stays: linear.predict_proba(stays[INPUTS])[:, 1]),
        "trees": (trees, lambda stays: trees.predict_proba(categorical(stays))[:, 1]),
    }


def main(data, directory):
    if directory.exists():
        sys.exit(f"{directory} already exists. Give another folder.")
    path = next(data.glob("diabetic_data.csv*")) if data.is_dir() else data
    # There is no date, but encounter_id grows with time.
    stays = pd.read_csv(path).sort_values("encounter_id")
    as_shipped = pd.read_csv(path, dtype=str, keep_default_na=False).loc[stays.index]
    third = len(stays) // 3
    models, later = fit(stays[:third]), stays[2 * third :]

    exports = directory / "exports"
    exports.mkdir(mode=0o700, parents=True)
    (exports / ".gitignore").write_text("*\n")
    as_shipped[third : 2 * third].to_csv(exports / "earlier.csv", index=False)
    as_shipped[2 * third :].to_csv(exports / "later.csv", index=False)
    for name, (model, _) in models.items():
        joblib.dump(model, exports / f"{name}.joblib")
    for command in (
        "init . --name no-graph --source exports/earlier.csv --target exports/later.csv "
        "--model exports/linear.joblib --label readmitted --event '<30'",
        "graph exports/earlier.csv exports/later.csv --label readmitted --event '<30' "
        f"--inputs {','.join(INPUTS)} --out draft.yaml",
        "init . --name readmission --source exports/earlier.csv --target exports/later.csv "
        f"--model exports/linear.joblib --label readmitted --event '<30' --graph {shlex.quote(str(GRAPH))}",
        "register readmission exports/trees.joblib --alias challenger",
        "audit",
        "compare readmission models:/readmission@champion models:/readmission@challenger",
    ):
        print(f"$ shiftaudit {command}", flush=True)
        subprocess.run([sys.executable, "-m", "shiftaudit", *shlex.split(command)], cwd=directory, check=True)

    compared = json.loads(next(directory.glob("reports/readmission/*/comparison.json")).read_text())["models"]
    print("\nBrier score on the later stays, as reported and from calling each model directly:")
    for (name, (_, score)), found in zip(models.items(), compared.values(), strict=True):
        own = brier_score_loss(later["readmitted"] == "<30", score(later))
        brier = found["metrics"]["brier"]
        print(f"  {name}: {brier['target']} (to the nearest {brier['precision']}), {own:.7f}")


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2] if sys.argv[2:] else "shiftaudit-readmission"))
