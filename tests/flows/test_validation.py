"""First validations and disparities in a workspace, through the commands."""

import json
import shutil

import joblib
import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from sklearn.linear_model import LogisticRegression

from hourly_logs import count_alerts
from shiftaudit.simulation.hospital import patients
from shiftaudit.simulation.hourly_log import simulate_log
from workspaces import Site


def read_validation(root, name):
    (path,) = root.glob(f"reports/{name}/validation-*/first_validation.json")
    return json.loads(path.read_text())


def test_a_file_is_validated_to_a_page_with_no_workspace(command, tmp_path):
    patients(3000, 1, excess=0.9).to_csv(tmp_path / "rows.csv", index=False)
    options = ["--score", "risk", "--label", "died", "--threshold", "0.2", "--subgroups", "female"]
    record = json.loads(command(tmp_path, "validate", "rows.csv", *options, "--json").out)
    assert (record["verdict"], record["reasons"][0]["code"]) == ("watch", "validation.miscalibrated")
    assert "Decision curve" in (tmp_path / "validation.html").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["rows.csv", "validation.html"]
    assert "--score" in command(tmp_path, "validate", "rows.csv", "--label", "died", status=2).err


@pytest.mark.slow
def test_init_validates_the_source_against_the_models_version(command, tmp_path):
    inputs, training = ["age", "bun", "gcs"], patients(3000, 0).dropna()
    joblib.dump(LogisticRegression().fit(training[inputs], training["died"]), tmp_path / "model.joblib")
    for name, seed in (("source", 1), ("target", 2)):
        patients(2000, seed, excess=0.9).dropna()[[*inputs, "died"]].to_parquet(tmp_path / f"{name}.parquet")
    files = ["--source", "source.parquet", "--target", "target.parquet", "--model", "model.joblib"]
    command(tmp_path, "init", "work", "--name", "north", *files, "--label", "died")
    site = Site(tmp_path / "work")
    record, (run,) = read_validation(site.root, "north"), site.mlflow_runs()
    assert record["reasons"][0]["code"] == "validation.miscalibrated"
    assert (run.data.tags["registered_model"], run.data.tags["model_version"]) == ("north", "1")
    assert run.data.metrics["auroc/validation"] == record["metrics"]["auroc"]["value"]
    linked = MlflowClient(f"sqlite:///{site.root}/.shiftaudit/mlflow.db").get_run(run.info.run_id).inputs.model_inputs
    assert [one.model_id for one in linked] == [record["provenance"]["model"]["model_id"]]
    command(site, "validate", "../target.parquet", "--model", "models:/north@champion", "--label", "died")
    assert site.mlflow_runs("validations")[0].data.tags["model_version"] == "1"
    command(site, "audit")
    assert f"{record['id']}/validation.html" in (site.root / "reports/north/index.html").read_text()
    assert "validation" in command(site, "history").out
    assert "validations" not in (site.root / "reports/index.html").read_text()


@pytest.mark.slow
def test_a_disparity_is_watch_until_it_is_acknowledged(make_site, command):
    def draw_table(seed):
        table = patients(8000, seed)
        blurred = table["risk"].where(table["age"] > 60, 0.3)
        return table.assign(band=np.where(table["age"] > 60, "older", "younger"), blurred=blurred)

    site = make_site({"north": draw_table(1)}, source=draw_table(0), threshold=0.25, subgroups=["band"])
    command(site, "audit")
    command(site, "acknowledge", "north", "--reason", "Younger patients get a second check")
    command(site, "audit")
    before, after = site.records()
    assert (before["verdict"], before["reasons"][0]["code"], after["verdict"]) == ("watch", "disparity.flagged", "ok")
    assert {one["acknowledged"] for one in after["disparities"] if one["flagged"]} == {True}
    for record in (before, after):
        command(site, "replay", record["id"])
    command(site, "compare", "north", "risk", "blurred", "--threshold", "0.25", "--threshold", "0.25")
    (comparison,) = site.records(kind="comparison")
    assert "net_benefit" in comparison["differences"]["blurred"]
    (change,) = (one for one in comparison["disparities"]["blurred"] if one["metric"] == "sensitivity")
    assert change["other"]["value"] < 0.8 < 1.25 < change["deployed"]  # the older over the younger


@pytest.mark.slow
def test_the_layout_of_seismometer_goes_through_a_workspace(command, tmp_path, shared_state):
    logs = {"source": simulate_log(1200, 0), "target": simulate_log(1200, 1, start="2025-01-01")}
    for name, log in logs.items():
        columns = {"stay": "Id", "scored_at": "Time", "risk": "Score"}
        log[list(columns)].rename(columns=columns).to_parquet(tmp_path / f"{name}.parquet")
    onsets = pd.concat(logs.values()).dropna().drop_duplicates("stay")
    events = pd.DataFrame({"Id": onsets["stay"], "Type": "Target", "EventTime": onsets["onset_at"], "Value": 1})
    pd.concat([events, events.assign(Type="Discharge", Id=events["Id"] + "0")]).to_csv(
        tmp_path / "events.csv", index=False
    )
    (tmp_path / "usage.yaml").write_text("data_usage: {events: [{source: Target, window_hr: 12}]}")
    shutil.copy(shared_state / "mlflow.db", Site(tmp_path / "work").workspace.get_private_directory())
    files = ["--source", "source.parquet", "--target", "target.parquet", "--events", "events.csv"]
    command(tmp_path, "init", "work", "--name", "north", *files, "--layout", "usage.yaml", "--threshold", "0.1")
    site = Site(tmp_path / "work")
    command(site, "audit")
    stays, lead_time = count_alerts(logs["source"], 0.1, max_lead_hours=12), site.records()[0]["metrics"]["lead_time"]
    assert lead_time["source"] == pytest.approx(stays["lead"].median(), abs=1)
    assert site.records()[0]["verdict"] != "act"
