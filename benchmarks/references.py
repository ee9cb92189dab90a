"""`validate` against the tools that define its figures, on simulated tables: python benchmarks/references.py"""

import json
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from accuracy import print_table
from peers import HERE, install_environment
from shiftaudit import validate
from shiftaudit.simulation.hospital import patients
from shiftaudit.simulation.hourly_log import convert_to_meds, convert_to_seismometer, simulate_log

PEERS = ["dcurves==1.1.7", "fairlearn==0.15.0", "seismometer==0.5.0", "meds-evaluation==0.0.6"]
USAGE = HERE.parent / "examples/vendor_layouts/usage_config.yaml"
THRESHOLD, RISKS, STAY_COUNT = 0.15, [0.02, 0.05, 0.1, 0.2, 0.3, 0.5], 3000


def build_tables():
    log = simulate_log(STAY_COUNT, seed=7)
    predictions, events = convert_to_seismometer(log)
    meds = convert_to_meds(log, THRESHOLD)
    return {"patients": patients(8000, seed=7), "predictions": predictions, "events": events, "meds": meds}


def run_references(tables):
    with tempfile.TemporaryDirectory() as directory:
        for name, table in tables.items():
            table.to_parquet(Path(directory, f"{name}.parquet"), index=False)
        Path(directory, "job.json").write_text(json.dumps({"threshold": THRESHOLD, "risks": RISKS}))
        subprocess.run([install_environment("references", PEERS), HERE / "reference_runner.py", directory], check=True)
        return json.loads(Path(directory, "answers.json").read_text())


def run_validate(tables):
    found = validate(tables["patients"], label="died", score="risk", threshold=THRESHOLD, subgroups=["ethnicity"])
    curve = found.compute_decision_curve(RISKS).rename(columns={"model": "risk", "treat_all": "all"})
    rates = {f"{one.group} {one.metric}": one.value for one in found.disparities}
    rates |= {f"{one.reference} {one.metric}": one.reference_value for one in found.disparities}
    stays = validate(tables["predictions"], events=tables["events"], layout=USAGE, threshold=THRESHOLD).metrics
    event_count = STAY_COUNT * stays["prevalence"].value
    meds = validate(tables["meds"], layout="meds", threshold=THRESHOLD, metrics=["auroc", "accuracy", "f1"]).metrics
    return {
        "dcurves": {f"{policy} {risk:g}": value for (risk, policy), value in curve.stack().items()},
        "fairlearn": rates,
        "seismometer": {
            "events": event_count,
            "caught": event_count * stays["sensitivity"].value,
            "false alerts": (STAY_COUNT - event_count) * (1 - stays["specificity"].value),
        },
        "meds_evaluation": {name: estimate.value for name, estimate in meds.items()},
    }


if __name__ == "__main__":
    tables = build_tables()
    expected, actual = run_references(tables), run_validate(tables)
    differences = {
        peer: [abs(actual[peer][name] - value) for name, value in values.items()] for peer, values in expected.items()
    }
    rows = {peer: (len(values), f"{max(values):.1e}") for peer, values in differences.items()}
    print_table(pd.DataFrame.from_dict(rows, "index", columns=["figures", "largest difference"]))
