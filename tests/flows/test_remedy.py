"""From `act` to a registered remedy, its confirmation on later patients, and the switch."""

import json
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

from shiftaudit.config.windows import get_current_time
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.integrations.mlflow.registry import register_model
from shiftaudit.simulation.hospital import patients
from shiftaudit.simulation.wards import Ward, odds
from workspaces import build_user_environment

INPUTS = ["age", "gcs", "heart_rate", "systolic"]
HURT = odds(5, lambda t: t["ethnicity"] == "black")
WITHOUT_SHIFTAUDIT = """
import sys
sys.modules["shiftaudit"] = None
import mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
print(mlflow.pyfunc.load_model("models:/fix@challenger").predict(pandas.read_csv(sys.argv[2]))["score"].tolist())
"""


@pytest.mark.slow
def test_the_loop_closes_for_a_model_in_mlflow(make_site, command, tmp_path):
    site = make_site({"south": HURT.patients(4000, 1)}, source=Ward().patients(4000, 0), model={"uri": "models:/m/1"})
    training = Ward().patients(5000, 9).assign(age=lambda t: t["age"].mask(t.index == 0, 61.98765))
    model = LogisticRegression(max_iter=500).fit(training[INPUTS], training["died"])
    store = mlflow_store.get_client(site.workspace)
    with mlflow.start_run(experiment_id=mlflow_store.ensure_experiment(site.workspace, store, "models")):
        options = {"pip_requirements": ["scikit-learn"], "serialization_format": "cloudpickle"}
        example = training[INPUTS].head(2)
        mlflow.sklearn.log_model(model, name="m", registered_model_name="m", input_example=example, **options)

    printed = command(site, "remedy", "south", "--register", "fix").out
    first, version = site.records("south")[0], store.get_model_version_by_alias("fix", "challenger")
    best = first["remedies"]["best"]
    assert (first["verdict"], first["tasks"]["remedies"], "→" in printed) == ("act", "computed", True)
    assert site.workspace.get_deployment("south").model.uri == "models:/m/1"
    run = store.get_run(version.tags["audit_run_id"])
    assert (version.tags["audit_id"], run.data.tags["remedy"]) == (first["id"], best)
    assert run.data.metrics[f"remedy/{best}/gain"] == first["remedies"]["candidates"][best]["gain"]["value"]
    directory = tmp_path / "downloaded"
    mlflow.artifacts.download_artifacts("models:/fix/1", dst_path=str(directory))
    assert not any(b"61.98765" in path.read_bytes() for path in directory.rglob("*") if path.is_file())
    assert "ethnicity" in mlflow.models.Model.load(directory).signature.inputs.input_names()

    later, risks = HURT.with_truth(3000, 2)
    later.assign(ethnicity=later["ethnicity"].str.title()).to_csv(tmp_path / "later.csv")
    arguments = [mlflow_store.get_tracking_uri(site.workspace), tmp_path / "later.csv"]
    plain = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_SHIFTAUDIT, *arguments], env=build_user_environment()
    )
    scores, deployed = np.array(json.loads(plain)), model.predict_proba(later[INPUTS])[:, 1]
    assert np.mean((scores - risks) ** 2) < 0.6 * np.mean((deployed - risks) ** 2)

    command(site, "audit")
    assert (site.records("south")[-1]["challenger"]["status"], site.records("south")[-1]["tasks"]["remedies"]) == (
        "waiting",
        "cached",
    )
    site.commit({"south.parquet": pd.concat([HURT.patients(4000, 1).round({"bun": 0}), later])})
    assert "Switch to the challenger" in command(site, "audit").out
    confirmed = site.records("south")[-1]["challenger"]
    gain = np.mean((later["died"] - deployed) ** 2 - (later["died"] - scores) ** 2)
    assert (confirmed["rows"], confirmed["gains"]["gain"]["value"]) == (3000, pytest.approx(gain, abs=2e-3))

    site.commit({"south.parquet": HURT.patients(12_000, 3)})
    command(site, "baseline", "south", "--model", "models:/fix@challenger", "--reason", "Confirmed")
    assert (site.workspace.get_deployment("south").model.uri, site.workspace.get_deployment("south").challenger) == (
        "models:/fix/1",
        None,
    )
    site.commit({"south.parquet": pd.concat([HURT.patients(12_000, seed) for seed in (3, 4)])})
    command(site, "audit")
    assert (site.records("south")[-1]["verdict"], site.records("south")[-1]["baseline"]["reason"]) == (
        "ok",
        "Confirmed",
    )


@pytest.mark.slow
def test_logged_scores_are_confirmed_on_later_days_and_the_formula_is_printed(make_site, command):
    def days(table, ago, span):
        return table.assign(
            at=get_current_time().replace(tzinfo=None) - timedelta(ago) + pd.to_timedelta(table.index % span, "D")
        )

    first, later = days(odds(2.5).patients(3000, 1), 30, 10), days(odds(2.5).patients(2000, 2), 15, 10)
    site = make_site({"south": first}, source=days(Ward().patients(3000, 0), 90, 30), time="at", early_warning_days=0)
    printed = command(site, "remedy", "south", "--register", "fix").out
    intercept = float(printed.split("z = ")[1].split()[0])
    assert intercept == pytest.approx(np.log(2.5), abs=0.2)
    site.commit({"south.parquet": pd.concat([first, later])})
    command(site, "audit")
    found = site.records("south")[-1]["challenger"]
    remedied = np.mean((later["died"] - expit(logit(later["risk"]) + intercept)) ** 2)
    assert (found["status"], found["rows"]) == ("confirmed", 2000)
    assert found["gains"]["metrics"]["brier"]["remedied"] == pytest.approx(remedied, abs=0.002)
    command(site, "baseline", "south", "--model", "models:/fix/1", "--reason", "Confirmed")
    assert (
        site.workspace.get_deployment("south").source.window
        == f"{get_current_time() - timedelta(20):%F}..{get_current_time() - timedelta(7):%F}"
    )


@pytest.mark.slow
def test_a_remedy_is_compared_on_later_patients_and_the_baseline_takes_its_threshold(make_site, command):
    def draw_weighted(ward, row_count, seed):
        return ward.patients(row_count, seed).assign(risk=lambda t: expit(logit(t["risk"]) + 2))

    first, later = draw_weighted(odds(2.5), 4000, 1), draw_weighted(odds(2.5), 3000, 2)
    site = make_site({"south": first}, source=draw_weighted(Ward(), 4000, 0), threshold=0.5)
    command(site, "remedy", "south", "--register", "fix")
    remedies = site.records("south")[-1]["remedies"]
    threshold = remedies["candidates"][remedies["best"]]["threshold"]
    assert threshold == pytest.approx(expit(-2), abs=0.03)
    assert "was fitted on" in command(site, "compare", "south", "risk", "models:/fix/1", status=1).err

    site.commit({"south.parquet": pd.concat([first, later])})
    printed = " ".join(command(site, "compare", "south", "risk", "models:/fix/1").out.split())
    assert f"At a threshold of {threshold:g}, per 1,000 patients it catches" in printed
    command(site, "baseline", "south", "--model", "models:/fix/1", "--reason", "Confirmed")
    assert site.workspace.get_deployment("south").threshold == threshold


def as_classes(table):
    died = np.where(table["died"] == 0, "home", np.where(table.index % 2, "ward", "unit"))
    return table.assign(home=1 - table["risk"], ward=table["risk"] / 2, unit=table["risk"] / 2, died=died)


def as_days(table):
    return table.assign(risk=3 + 20 * table["risk"], died=3 + 20 * table["died"] + table["age"] / 100)


def as_saved(table):
    return table.assign(
        female=table["female"].map({True: "Yes", False: "No"}), ethnicity=table["ethnicity"].str.title()
    )


def fit_trees(recast):
    training = recast(Ward().patients(4000, 9)).astype({"ethnicity": "category"})
    return XGBClassifier(n_estimators=40, max_depth=2, enable_categorical=True).fit(
        training[[*INPUTS, "ethnicity", "bilirubin"]], training["died"]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recast", "model"),
    [
        (as_classes, {"score": {name: name for name in ("ward", "home", "unit")}}),
        (as_days, {"score": "risk"}),
        (as_saved, {"uri": "models:/m/1"}),
    ],
)
def test_any_kind_of_model_gets_a_challenger_that_later_patients_confirm(make_site, command, recast, model):
    hurt = odds(5, lambda t: t["female"] & (t["ethnicity"] == "white"))
    site = make_site({"south": recast(hurt.patients(5000, 1))}, source=recast(Ward().patients(4000, 0)), model=model)
    if "uri" in model:
        register_model(site.workspace, "m", fit_trees(recast))
    command(site, "remedy", "south", "--register", "fix")
    site.commit({"south.parquet": recast(hurt.patients(4000, 2))})
    command(site, "audit")
    first, later = site.records("south")
    promised = first["remedies"]["candidates"][first["remedies"]["best"]]["gain"]
    assert (later["challenger"]["status"], later["challenger"]["rows"]) == ("confirmed", 4000)
    assert later["challenger"]["gains"]["gain"]["value"] == pytest.approx(promised["value"], rel=0.35)


@pytest.mark.slow
def test_nothing_is_registered_for_a_broken_feed_or_over_what_is_deployed(make_site, command):
    site = make_site(
        {"east": Ward(feed=lambda t: t.assign(bun=t["bun"] * 6)).patients(1500, 1)}, challenger="models:/no/1"
    )
    printed = command(site, "remedy", "east", "--register", "fix", status=1)
    assert "bun divided by" in printed.out
    assert "The challenger was not tried" in printed.out
    assert "Nothing was registered" in printed.err
    assert mlflow_store.get_client(site.workspace).search_registered_models() == []
    site.set(model={"uri": "models:/fix@challenger"})
    assert "another name" in command(site, "remedy", "east", "--register", "fix", status=2).err


@pytest.mark.slow
def test_a_served_remedy_scores_one_patient_as_it_scores_a_batch(make_site, command):
    from mlflow.utils.proto_json_utils import dataframe_from_parsed_json

    def blank_some(rows):
        return rows.assign(ethnicity=rows["ethnicity"].mask(rows["ethnicity"] == "black"))

    site = make_site({"south": blank_some(HURT.patients(4000, 1))}, source=blank_some(Ward().patients(4000, 0)))
    site.set(model={"uri": "models:/m/1"})
    training, columns = blank_some(Ward().patients(5000, 9)), [*INPUTS, "ethnicity"]
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["ethnicity"]), remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression(max_iter=2000)).fit(training[columns], training["died"])
    store = mlflow_store.get_client(site.workspace)
    requirements = ["--extra-index-url https://example.org/simple", "mlflow==2.9.0", "lib @ https://example.org/l.whl"]
    with mlflow.start_run(experiment_id=mlflow_store.ensure_experiment(site.workspace, store, "models")):
        options = {"pip_requirements": requirements, "serialization_format": "cloudpickle"}
        mlflow.sklearn.log_model(model, name="m", registered_model_name="m", **options)
    command(site, "remedy", "south", "--register", "fix")

    remedy, rows = mlflow.pyfunc.load_model("models:/fix/1"), blank_some(HURT.patients(60, 2))
    served = [
        remedy.predict(dataframe_from_parsed_json([row], "records", remedy.metadata.get_input_schema()))["score"][0]
        for row in json.loads(rows.to_json(orient="records", double_precision=15))
    ]
    assert rows["ethnicity"].isna().any()
    np.testing.assert_allclose(served, remedy.predict(rows)["score"], rtol=1e-9)
    pinned = Path(mlflow.pyfunc.get_model_dependencies("models:/fix/1")).read_text().splitlines()
    assert {requirements[0], requirements[2], f"mlflow=={mlflow.__version__}"} <= set(pinned)
    assert requirements[1] not in pinned


@pytest.mark.slow
def test_a_confirmed_challenger_keeps_the_condition_that_fallen_outcomes_are_real(make_site, command):
    site = make_site({"north": patients(6000, 1, excess=-1)}, source=patients(6000, 0))
    command(site, "remedy", "north", "--register", "north-remedy")
    site.commit({"north.parquet": patients(6000, 2, excess=-1)})
    command(site, "audit")
    record = site.records()[-1]
    assert record["challenger"]["status"] == "confirmed"
    assert "only once charts confirm" in record["next_step"]
