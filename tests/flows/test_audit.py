"""The audit on the real stack: what is recomputed, what is recorded, and how a failure is contained."""

import csv
import hashlib
import json
import subprocess
from pathlib import Path

import mlflow
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from audits import match_published
from reference import WEIGHTED
from shiftaudit.integrations import git, versioning
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.integrations.mlflow.registry import register_model
from shiftaudit.simulation.hospital import GRAPH, patients
from workspaces import wait_until

INPUTS = ["age", "heart_rate", "bun", "gcs", "bilirubin"]
TRAINING = patients(3000, 9)


def fit_model(model):
    return model.fit(TRAINING[INPUTS], TRAINING["died"])


def fit_linear_model():
    return fit_model(make_pipeline(SimpleImputer(), LogisticRegression(max_iter=500)))


@pytest.mark.slow
def test_only_the_steps_that_a_change_reaches_are_recomputed(make_site, command, monkeypatch):
    site = make_site(model={"uri": "models:/m@live"})
    register_model(site.workspace, "m", fit_linear_model(), "live")

    def list_computed():
        command(site, "audit")
        return {name for name, state in site.records()[-1]["tasks"].items() if state == "computed"}

    everything = list_computed()
    of_metrics = {"measure", "coalitions", "shapley", "describe", "foresee", "faults", "remedies"}
    assert everything >= {"pull-source", "pull-target", "validate", "score", "ratios", "coalitions", "shapley"}
    assert list_computed() == set()
    assert len(site.records()) == len(site.mlflow_runs()) == 2
    register_model(site.workspace, "m", fit_model(XGBClassifier(n_estimators=20, max_depth=2)), "live")
    assert list_computed() == {
        "model-inputs",
        "score",
        "groups",
        "origins",
        "outcome-model",
        "fit-remedies",
        "decision-curve",
        *of_metrics,
    }
    assert site.records()[-1]["provenance"]["model"]["version"] == "2"
    site.set(metrics=["log_loss"])
    assert list_computed() == of_metrics
    site.set(owner="Someone else", tolerances={"log_loss": 0.01})
    assert list_computed() == set()
    site.set(graph={**GRAPH, "age": {"columns": ["age"], "parents": ["demographics"]}})
    assert list_computed() == everything - {
        "pull-source",
        "pull-target",
        "select",
        "types",
        "expectations",
        "validate",
        "model-inputs",
        "score",
        "outcome-model",
    }
    site.commit({"north.parquet": patients(1500, 2, excess=1)})
    assert list_computed() == everything - {"pull-source", "expectations", "model-inputs"}
    monkeypatch.setattr("shiftaudit.tasks.steps.get_code_version", lambda: "edited")
    assert list_computed() == everything


@pytest.mark.slow
def test_prefect_shows_what_was_cached_and_which_step_fed_which(make_site, command):
    from prefect import get_client
    from prefect.client.schemas.filters import TaskRunFilter

    site = make_site({"graphed": patients(1500, 1)})
    command(site, "audit")
    command(site, "audit")

    def both_nights():
        with get_client(sync_client=True) as client:
            runs = client.read_task_runs(task_run_filter=TaskRunFilter(name={"like_": "graphed: "}))
        # The server records a run before its state, and runs in any order.
        if not all(run.state and run.state.is_final() and run.start_time for run in runs):
            return None
        known = {run.id for run in runs}
        is_whole = all(given.id in known for run in runs for given in run.task_inputs["work"])
        return is_whole and sum(run.name.endswith("report") for run in runs) == 2 and runs

    runs = sorted(wait_until(both_nights), key=lambda run: run.start_time)
    names = {run.id: run.name.removeprefix("graphed: ") for run in runs}
    assert [run.state_name for run in runs if names[run.id] == "ratios"] == ["Completed", "Cached"]
    for run in runs:
        fed_by = {names[given.id] for given in run.task_inputs["work"]}
        assert fed_by or names[run.id].startswith("pin-"), run.name
        assert names[run.id] != "shapley" or fed_by >= {"coalitions", "measure"}


def test_the_code_digest_follows_the_source(tmp_path):
    from shiftaudit.storage.fingerprint import hash_code

    (tmp_path / "deep").mkdir()
    digests = set()
    for text in ("x = 1", "x = 2", "x = 1"):
        (tmp_path / "deep/helper.py").write_text(text)
        digests.add(hash_code.__wrapped__(tmp_path))
    assert len(digests) == 2


def test_the_record_and_the_mlflow_run(make_site, command):
    site, target = make_site(root_causes="auto"), patients(1500, 1, excess=1)
    command(site, "audit", "north", "--incident", "INC-42", "--reason", "Deaths are up", "--fail-on", "act", status=3)
    (record,), (run,) = site.records(), site.mlflow_runs()
    md5 = hashlib.md5((site.root / "north.parquet").read_bytes()).hexdigest()
    assert (
        record["provenance"]["target"] | {"md5": md5, "commit": git.run_git(site.root, "rev-parse", "HEAD")}
        == record["provenance"]["target"]
    )
    assert record["metrics"]["auroc"]["target"] == match_published(
        WEIGHTED["auroc"](target["died"], target["risk"]), record["metrics"]["auroc"]
    )
    assert run.data.metrics["brier/outcome/low"] == record["metrics"]["brier"]["attributions"]["outcome"]["low"]
    assert (
        run.data.metrics["drivers/target/nodes/age/contribution"]
        == record["root_causes"]["target"]["contributions"]["age"]["contribution"]
    )
    assert run.data.params["target.md5"] == md5 in {given.dataset.digest for given in run.inputs.dataset_inputs}
    assert [run.data.tags[key] for key in ("verdict", "incident", "reason", "mlflow.user")] == [
        "act",
        "INC-42",
        "Deaths are up",
        record["incident"]["by"],
    ]
    artifacts = Path(run.info.artifact_uri.removeprefix("file://"))
    assert {path.name for path in artifacts.iterdir()} == {
        "report.html",
        "audit.json",
        "validation.json",
        "coalitions.csv",
    }
    table = [
        row
        for row in csv.DictReader((artifacts / "coalitions.csv").read_text().splitlines())
        if row["metric"] == "brier"
    ]
    assert (len(table), float(table[0]["value"])) == (64, pytest.approx(record["metrics"]["brier"]["source"]))


@pytest.mark.slow
def test_broken_structure_stops_one_deployment_and_drift_stops_none(make_site, command):
    target = patients(1000, 1)
    broken = {
        "no column": (target.drop(columns="bun"), "no column 'bun'"),
        "text": (target.assign(age="old"), "'age' of the target holds text"),
        "label": (target.assign(died=target["died"] * 2), "values other than 0 and 1"),
        "scale": (target.assign(risk=target["risk"] * 100), "Put them on one scale"),
    }
    drifted = target.assign(sodium=target["sodium"] + 12, wbc=target["wbc"].where(target.index > 400))
    drifted["ethnicity"] = drifted["ethnicity"].replace("black", "unstated")
    site = make_site({name: table for name, (table, _) in broken.items()} | {"Île [2] | ../b": drifted})
    site.set("bad rev", target={"path": "text.parquet", "rev": "--nope"})
    site.set("bad path", target={"path": "absent.parquet"})
    printed = command(site, "audit", status=1)
    for name, (_, cause) in (
        broken | {"bad rev": (0, "no revision '--nope'"), "bad path": (0, "tracks no absent")}
    ).items():
        assert cause in site.records(name)[0]["failure"] in printed.err
    (record,) = site.records("Île [2] | ../b")
    assert (record["failure"], {finding["column"] for finding in record["validation"]["findings"]}) == (
        None,
        {"sodium", "wbc", "ethnicity"},
    )
    assert (site.root / "reports/index.html").read_text().count("✕ failed</span>") == 6
    assert len(site.mlflow_runs("Île [2] | ../b")) == 1


class Wrapper(mlflow.pyfunc.PythonModel):
    def __init__(self, method):
        self.method = method

    def predict(self, context, model_input, params=None):
        return self.method(model_input)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["scikit-learn", "XGBClassifier", "Booster", "pyfunc", "hard labels"])
def test_models_give_probabilities(kind, make_site, command):
    site, target = make_site(model={"uri": "models:/m/latest"}, metrics="brier"), patients(1500, 1, excess=1)
    model = (
        fit_model(XGBClassifier(n_estimators=20, max_depth=2))
        if kind in ("XGBClassifier", "Booster")
        else fit_linear_model()
    )
    if kind in ("pyfunc", "hard labels"):
        wrapped = Wrapper(model.predict_proba if kind == "pyfunc" else model.predict)
        signature = mlflow.models.infer_signature(TRAINING[INPUTS])
        mlflow.pyfunc.save_model(site.root / "saved", python_model=wrapped, signature=signature, pip_requirements=[])
        site.set(model={"uri": "saved"})
    else:
        register_model(site.workspace, "m", model.get_booster() if kind == "Booster" else model)
    if kind == "hard labels":
        assert "gives hard labels" in command(site, "audit", status=1).err
        return
    command(site, "audit")
    expected = WEIGHTED["brier"](target["died"], model.predict_proba(target[INPUTS])[:, 1])
    brier = site.records()[0]["metrics"]["brier"]
    assert brier["target"] == match_published(expected, brier)


@pytest.mark.slow
def test_a_source_that_mlflow_records_as_training_data_is_refused(make_site, command):
    site = make_site(source=TRAINING, model={"uri": "models:/m/1"})
    store = mlflow_store.get_client(site.workspace)
    with mlflow.start_run(experiment_id=mlflow_store.ensure_experiment(site.workspace, store, "training")):
        mlflow.log_input(mlflow.data.from_pandas(TRAINING), "training")
        mlflow.xgboost.log_model(
            fit_model(XGBClassifier(n_estimators=3)), name="m", registered_model_name="m", pip_requirements=[]
        )
    assert "training data of models:/m/1" in command(site, "audit", status=1).err


@pytest.mark.slow
def test_a_git_url_with_a_remote_and_a_folder_of_parquet(make_site, command, tmp_path):
    site, upstream, parts = make_site(), tmp_path / "upstream", tmp_path / "parts"
    parts.mkdir()
    for number in range(2):
        patients(400, number + 5).to_parquet(parts / f"part-{number}.parquet")
    versioning.create_repository(site.workspace, upstream)
    subprocess.run(["dvc", "remote", "add", "-q", "-d", "store", tmp_path / "remote"], cwd=upstream, check=True)
    git.commit_paths(upstream, [upstream / ".dvc/config"], "Add a remote")
    versioning.add_snapshots(site.workspace, upstream, {"log.parquet": parts}, "Add")
    subprocess.run(["dvc", "push", "-q"], cwd=upstream, check=True)
    site.set("north", target={"repo": upstream.as_uri(), "path": "log.parquet", "rev": "main"})
    command(site, "audit")
    (record,) = site.records()
    assert (record["rows"]["target"]["labelled"], record["provenance"]["target"]["md5"][-4:]) == (800, ".dir")


@pytest.mark.slow
def test_compare_fits_the_ratios_once_and_logs_a_child_for_each_version(make_site, command):
    target = patients(1500, 1)
    site = make_site({"north": target.assign(bun=target["bun"] * 6)})
    register_model(site.workspace, "m", fit_linear_model())
    register_model(
        site.workspace, "m", XGBClassifier(n_estimators=30, max_depth=2).fit(TRAINING[["age", "gcs"]], TRAINING["died"])
    )
    printed = command(site, "compare", "north", "models:/m/1", "models:/m/2")
    assert "models:/m/1 is more exposed than models:/m/2 to the shift in labs" in printed.out
    (record,), (parent, *children) = site.records(kind="comparison"), site.mlflow_runs()
    assert [name for name, state in record["tasks"].items() if "ratios" in name and state == "computed"] == ["ratios"]
    assert [(c.data.tags["mlflow.parentRunId"], c.data.tags["model_version"]) for c in children] == [
        (parent.info.run_id, v) for v in "12"
    ]
    assert children[0].data.metrics["brier/target"] > children[1].data.metrics["brier/target"]
    store = mlflow_store.get_client(site.workspace)
    assert all(store.get_run(child.info.run_id).inputs.model_inputs for child in children)


@pytest.mark.slow
def test_explain_and_root_cause_need_no_workspace(command, tmp_path):
    patients(2000, 0).to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",")
    patients(2000, 1, excess=1).to_excel(tmp_path / "b.xlsx", index=False)
    (tmp_path / "graph.yaml").write_text(json.dumps(GRAPH))
    printed = command(tmp_path, "explain", "a.csv", "b.xlsx", "--score", "risk", "--label", "died", "--json")
    record = json.loads(printed.out)
    assert (record["format"], record["verdict"], record["causes"]) == (1, "act", ["outcome"])
    assert printed.err.startswith("Inputs: age, bicarbonate")
    drivers = json.loads(
        command(tmp_path, "root-cause", "a.csv", "--response", "risk", "--graph", "graph.yaml", "--json").out
    )
    assert drivers["contributions"]["age"]["low"] > 0.1 > drivers["contributions"]["demographics"]["high"]
    refusal = command(tmp_path, "explain", "a.csv", "b.xlsx", "--score", "risks", status=2).err
    assert refusal == "Error: The source (a.csv) has no column 'risks'. Did you mean 'risk'?\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "b.xlsx", "graph.yaml"]
