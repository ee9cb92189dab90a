"""Runs in the drift peers' environment: the columns that each peer names, for every pair of tables in a directory."""

import io
import json
import sys
import warnings
from contextlib import redirect_stderr
from pathlib import Path

import nannyml
import numpy as np
import pandas as pd
from causallearn.search.ConstraintBased.CDNOD import cdnod
from evidently import Report
from evidently.presets import DataDriftPreset

CHUNK = 500  # rows; NannyML learns its thresholds from the source's chunks


def run_evidently(source, target):
    metrics = Report([DataDriftPreset()]).run(current_data=target, reference_data=source).dict()["metrics"]
    drifts = [(one["config"], one["value"]) for one in metrics if "column" in one["config"]]
    return [
        config["column"] for config, value in drifts if (value < config["threshold"]) == ("p_value" in config["method"])
    ]


def run_nannyml(source, target):
    """A column counts if more than half of the target's chunks raise an alert."""
    flags = [name for name in source if source[name].nunique() <= 2]
    calculator = nannyml.UnivariateDriftCalculator(
        list(source), treat_as_categorical=flags, chunk_size=min(CHUNK, len(target))
    )
    alerts = calculator.fit(source).calculate(target).filter(period="analysis").to_df().xs("alert", axis=1, level=2)
    return [name for (name, _), share in alerts.mean().items() if share > 0.5]


def run_causal_learn(source, target):
    """The neighbours of the sample, by CD-NOD with Fisher's test. Its kernel test cannot take this many rows."""
    both = pd.concat([source, target], ignore_index=True)
    parts = {}
    for name, column in both.items():
        is_number = column.dtype.kind in "fiub"
        parts[name, "value"] = (
            column.astype(float).rank().fillna(len(both) / 2) if is_number else column == column.mode()[0]
        )
        parts[name, "gap"] = column.isna()
    numbers = pd.DataFrame(parts).astype(float)
    numbers = numbers.loc[:, (numbers.std() > 0) & ~numbers.T.duplicated()]
    side = np.repeat([0.0, 1.0], [len(source), len(target)])[:, None]
    with redirect_stderr(io.StringIO()):  # It draws progress bars whatever it is told.
        edges = cdnod(numbers.to_numpy(), side, 0.01 / both.shape[1]).G.graph
    return sorted({name for (name, _), edge in zip(numbers, edges[-1], strict=False) if edge})


def main(directory):
    warnings.simplefilter("ignore")
    answers = {}
    for path in sorted(directory.glob("*.source.csv")):
        source, target = pd.read_csv(path), pd.read_csv(str(path).replace(".source.", ".target."))
        for name, peer in {
            "Evidently": run_evidently,
            "NannyML": run_nannyml,
            "causal-learn": run_causal_learn,
        }.items():
            answers.setdefault(path.name.split(".")[0], {})[name] = peer(source, target)
    (directory / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
