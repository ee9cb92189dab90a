"""Models through `register`, `init` and MLflow, and what `check` says."""

import json

import joblib
import mlflow
import numpy as np
import pandas as pd
import pytest
import sklearn.base
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from xgboost import XGBClassifier

from audits import match_published
from models import MODELS, draw_stays
from shiftaudit import InputError
from shiftaudit.data.scoring import ScoringTask
from shiftaudit.data.tables.files import read_table
from shiftaudit.integrations.mlflow.model_files import load_logged
from shiftaudit.integrations.mlflow.models import pin_model
from shiftaudit.simulation.hospital import patients
from workspaces import Site

FILES = ["--source", "source.csv", "--target", "target.csv", "--label", "died"]


def save(directory, source, target):
    source.to_csv(directory / "source.csv", index=False)
    target.to_csv(directory / "target.csv", index=False)


def fit_early_stopped(training):
    columns, model = ["bun", "age"], XGBClassifier(n_estimators=200, early_stopping_rounds=20)
    model.fit(
        training[columns][:700],
        training["died"][:700],
        eval_set=[(training[columns][700:], training["died"][700:])],
        verbose=False,
    )
    return model, lambda rows: model.predict_proba(rows[columns])[:, 1]


def test_registered_models_give_their_own_scores_and_name_their_libraries(make_site, command, tmp_path):
    site, rows = make_site(), draw_stays(200, 1, lacking=1)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for number, (fit, file, library) in enumerate(
        [
            (MODELS["XGBClassifier"], "m.joblib", "xgboost=="),
            (MODELS["XGBoost's Booster"], "m.ubj", "xgboost=="),
            (fit_early_stopped, "m.json", "xgboost=="),
            (MODELS["LightGBM's Booster"], "m.txt", "lightgbm=="),
            (MODELS["LightGBM in a pipeline"], "m.joblib", "lightgbm=="),
        ],
        start=1,
    ):
        model, own = fit(draw_stays(1500, 0))
        joblib.dump(model, tmp_path / file) if file.endswith("joblib") else model.save_model(tmp_path / file)
        command(site, "register", "m", tmp_path / file)
        pinned = pin_model(site.workspace, f"models:/m/{number}")
        scores = load_logged(pinned.uri, pinned.digest).score(ScoringTask([read_table(tmp_path / "rows.csv")])).values
        np.testing.assert_allclose(scores, own(rows), 1e-6)
        with open(mlflow.pyfunc.get_model_dependencies(pinned.uri)) as requirements:
            assert library in requirements.read()


@pytest.mark.slow
def test_init_from_a_model_alone_then_against_logged_scores(command, tmp_path):
    (model, own), source, target = MODELS["one-hot"](draw_stays(1500, 0)), draw_stays(600, 1), draw_stays(600, 2)
    joblib.dump(model, tmp_path / "m.joblib")
    save(tmp_path, source.assign(old=own(source).round(4)), target.assign(old=own(target).round(4) / 2))
    command(tmp_path, "init", "work", "--name", "north", *FILES, "--model", "m.joblib")
    site = Site(tmp_path / "work")
    command(site, "audit")
    (record,) = site.records()
    assert record["metrics"]["brier"]["target"] == match_published(
        np.mean((own(target) - target["died"]) ** 2), record["metrics"]["brier"]
    )
    assert (record["columns"]["dx"], "old" in record["graph"]["inputs"]["columns"]) == ("category", False)
    site.set("north", model={"uri": "models:/north@champion", "score": "old"})
    assert (
        "differ from those logged in 'old', in under 5% of the source's rows and about 100%"
        in command(site, "audit").out
    )
    assert "agree with" in command(tmp_path, "check", "source.csv", "--score", "old", "--model", "m.joblib").out


@pytest.mark.slow
@pytest.mark.parametrize("classes", [[2, 3, 1], ["home", "Ward", "died"]])
def test_a_registered_model_of_several_classes(classes, command, tmp_path):
    def draw_three_classes(seed):
        rows = patients(800, seed)[["age", "gcs", "died"]]
        return rows.assign(died=np.array(classes)[np.where(rows["died"], 0, 1 + rows.index % 2)])

    training, source, target = map(draw_three_classes, range(3))
    model = LogisticRegression(max_iter=500).fit(training[["age", "gcs"]], training["died"])
    joblib.dump(model, tmp_path / "m.joblib")
    save(tmp_path, source, target)
    command(tmp_path, "init", "work", "--name", "north", *FILES, "--model", "m.joblib")
    command(tmp_path / "work", "audit")
    expected = log_loss(target["died"], model.predict_proba(target[["age", "gcs"]]))
    loss = Site(tmp_path / "work").records()[0]["metrics"]["log_loss"]
    assert loss["target"] == match_published(expected, loss)


@pytest.mark.slow
def test_a_model_from_another_scikit_learn_says_so_at_every_audit(make_site, command, tmp_path, monkeypatch):
    site, training = make_site(model={"uri": "models:/m/1"}), patients(500, 9)
    with monkeypatch.context() as older:
        older.setattr(sklearn.base, "__version__", "1.2.0")
        joblib.dump(LogisticRegression().fit(training[["age"]], training["died"]), tmp_path / "m.joblib")
    assert "scikit-learn version 1.2.0" in command(site, "register", "m", tmp_path / "m.joblib").err
    assert "scikit-learn version 1.2.0" in command(site, "audit").out


def score_by_rule(rows):
    flagged = rows["flag"].map({True: 0.2, False: 0.1}).fillna(0)
    return (
        0.01 * rows["count"]
        + 0.3 * (rows["drg"] == "871")
        + 0.1 * (rows["race"] == "NA")
        + flagged
        + rows.get("extra", 0)
    )


def test_a_pyfunc_gets_its_signatures_types_and_no_cast_changes_a_value(tmp_path):
    columns = [
        ColSpec("long", "count"),
        ColSpec("string", "drg"),
        ColSpec("string", "race"),
        ColSpec("boolean", "flag"),
    ]
    signature = ModelSignature(Schema([*columns, ColSpec("double", "extra", required=False)]))
    mlflow.pyfunc.save_model(tmp_path / "m", python_model=score_by_rule, signature=signature, pip_requirements=[])
    rows = pd.DataFrame(
        {"FLAG": [True, None, False], "race": ["NA", "?", "a"], "drg": ["871", "470", "871"], "count": [1, 2, 3]}
    )

    def scores(rows):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        return load_logged(str(tmp_path / "m")).score(ScoringTask([read_table(tmp_path / "rows.csv")])).values

    assert scores(rows) == pytest.approx([0.61, 0.02, 0.43])
    with pytest.raises(InputError, match="wants a whole number in 'count', but line 3 "):
        scores(rows.assign(count=[1, 0.9, 3]))


@pytest.mark.slow
def test_check_says_what_it_understood_and_what_looks_wrong(command, tmp_path):
    def export(seed):
        rows = patients(1000, seed)[["age", "bun", "gcs", "risk", "died"]]
        return rows.assign(
            risk=1 - rows["risk"],
            bun=rows["bun"].where(rows.index % 9 > 0, -999),
            gcs=rows["gcs"].where(rows.index % 20 > 0, -1),
            days_to_event=np.where(rows["died"], rows.index % 30, -1),
            year=2025 + seed,
        )

    save(tmp_path, export(0), export(1))
    (tmp_path / "target.csv").write_text(f"March\n{export(1).to_csv(index=False)}\n(1000 rows affected)\n")
    printed = command(tmp_path, "check", "source.csv", "target.csv", "--score", "risk", "--label", "died").out
    assert "has 1,000 rows in 1,004 lines" in printed
    for words in ("looks reversed", "bun=-999", "gcs=-1", "'days_to_event' gives the outcome away"):
        assert words in printed
    assert "'age'" not in printed
    assert printed in command(tmp_path, "init", "work", "--name", "north", *FILES, "--score", "risk").out
    columns = json.loads(command(tmp_path / "work", "check", "--json").out)["north"]["columns"]
    assert {name: column["type"] for name, column in columns.items() if not column["is_input"]} == {
        "risk": "number", "died": "number", "days_to_event": "ignore", "year": "time",
    }  # fmt: skip
    command(tmp_path / "work", "audit")
    skipped = Site(tmp_path / "work").records()[0]["rows"]["target"]["skipped_lines"]
    assert skipped == {"title": 1, "header": 1, "empty": 1, "footer": 1}


@pytest.mark.slow
def test_each_side_has_its_own_encoding_and_a_ragged_snapshot_is_not_committed(command, tmp_path):
    source, target = (patients(1000, seed).replace("white", "européen") for seed in (0, 1))
    source.to_csv(tmp_path / "source.csv", index=False)
    target.to_csv(tmp_path / "target.csv", index=False, encoding="cp1252")
    start = ["init", "work", "--name", "north", *FILES, "--score", "risk"]
    assert "--encoding target:NAME" in command(tmp_path, *start, status=2).err
    assert "source.csv is not cp1252" in command(tmp_path, *start, "--encoding", "cp1252", status=2).err
    command(tmp_path, *start, "--encoding", "target:cp1252")
    site = Site(tmp_path / "work")
    (tmp_path / "cut.csv").write_bytes((tmp_path / "target.csv").read_bytes()[:-40])
    assert "line 1,001 has" in command(site, "snapshot", "north", "../cut.csv", status=2).err
    command(site, "audit")
    assert not any(node["shifted"] for node in site.records()[0]["nodes"].values())
