"""The answers of dcurves, fairlearn, seismometer and meds-evaluation. references.py runs it in their environment."""

import json
import sys
from pathlib import Path

import pandas as pd
import polars as pl
from dcurves import dca
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from meds_evaluation.evaluate import evaluate_binary_classification
from seismometer.data.pandas_helpers import event_score, merge_windowed_event
from sklearn.metrics import precision_score

GROUP_METRICS = {
    "sensitivity": true_positive_rate,
    "false_positive_rate": false_positive_rate,
    "ppv": precision_score,
    "alert_rate": selection_rate,
}


def run_dcurves(directory, job):
    curves = dca(pd.read_parquet(directory / "patients.parquet"), "died", ["risk"], thresholds=job["risks"])
    rows = curves[curves["model"] != "none"]
    return {f"{row.model} {row.threshold:g}": row.net_benefit for row in rows.itertuples()}


def run_fairlearn(directory, job):
    table = pd.read_parquet(directory / "patients.parquet")
    alerts, groups = (table["risk"] >= job["threshold"]).astype(int), table["ethnicity"]
    frame = MetricFrame(metrics=GROUP_METRICS, y_true=table["died"], y_pred=alerts, sensitive_features=groups)
    return {f"{group} {metric}": value for (group, metric), value in frame.by_group.stack().items()}


def run_seismometer(directory, job):
    predictions, events = (pd.read_parquet(directory / f"{name}.parquet") for name in ("predictions", "events"))
    window = {"min_leadtime_hrs": 2, "window_hrs": 10, "event_base_time_col": "EventTime"}
    merged = merge_windowed_event(predictions, "ScoringTime", events, "SepsisOnset", ["Id"], **window)
    stays = event_score(merged, ["Id"], "Risk", "ScoringTime", "SepsisOnset", "max")
    is_event, is_alert = stays["SepsisOnset_Value"] == 1, stays["Risk"] >= job["threshold"]
    counts = {"events": is_event, "caught": is_event & is_alert, "false alerts": ~is_event & is_alert}
    return {name: int(flags.sum()) for name, flags in counts.items()}


def run_meds_evaluation(directory, job):
    found = evaluate_binary_classification(pl.read_parquet(directory / "meds.parquet"))["samples_equally_weighted"]
    names = {
        "auroc": "roc_auc_score",
        "auprc": "average_precision_score",
        "brier": "brier_score",
        "accuracy": "binary_accuracy",
        "f1": "f1_score",
    }
    return {name: float(found[key]) for name, key in names.items()}


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    job = json.loads((directory / "job.json").read_text())
    runners = (run_dcurves, run_fairlearn, run_seismometer, run_meds_evaluation)
    answers = {runner.__name__.removeprefix("run_"): runner(directory, job) for runner in runners}
    (directory / "answers.json").write_text(json.dumps(answers))
