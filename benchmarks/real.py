"""The public data sets, from the user's own download in the directory SHIFTAUDIT_DATA. docs/results.md says which."""

import os
import runpy
from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from shiftaudit.config.params import read_graph

DATA = Path(os.environ.get("SHIFTAUDIT_DATA", "data"))
EXAMPLE = Path(__file__).parents[1] / "examples/stroke_trial"


def build_graph(**nodes):
    return {
        name: {"columns": columns.split(), "parents": parents.split()} for name, (columns, parents) in nodes.items()
    }


def list_inputs(graph, label):
    return [column for node in graph.values() for column in node["columns"] if column != label]


def load_stroke():
    trial = runpy.run_path(str(EXAMPLE / "run.py"))["read_trial"](DATA / "stroke_trial/ist.csv.gz")
    settings = YAML(typ="safe").load(EXAMPLE / "params.yaml")["defaults"]
    return trial.dropna(subset=settings["label"]), settings["graph"], settings["label"]


def load_icu():
    stays = pd.concat(
        pd.read_csv(next(DATA.glob(f"icu_2012/*set-{name}.csv.gz"))).copy().assign(set=name) for name in "ab"
    )
    graph = build_graph(
        demographics=("Gender Weight", ""),
        age=("Age", ""),
        vitals=("HR_median NISysABP_median Temp_median PaO2_first UrineOutputSum", "age demographics"),
        labs=("BUN_last Na_last K_last HCO3_last Bilirubin_last WBC_last GCS_last", "age demographics"),
        outcome=("In-hospital_death", "age demographics vitals labs"),
    )
    return stays.reset_index(drop=True), graph, "In-hospital_death"


def load_readmission():
    """In the order of the stays."""
    stays = pd.read_csv(next(DATA.glob("readmission/diabetic_data.csv*"))).sort_values("encounter_id")
    graph = read_graph(EXAMPLE.with_name("readmission") / "graph.yaml")
    codes = [name for name in list_inputs(graph, "readmitted") if not name.startswith(("num", "time_"))]
    stays[codes] = stays[codes].astype(str).fillna("none")
    return stays.assign(readmitted=1 * (stays["readmitted"] == "<30")), graph, "readmitted"


def load_heart():
    names = [
        "age",
        "sex",
        "cp",
        "trestbps",
        "chol",
        "fbs",
        "restecg",
        "thalach",
        "exang",
        "oldpeak",
        "slope",
        "ca",
        "thal",
        "num",
    ]
    files = sorted(DATA.glob("heart_disease/*.data"))
    patients = pd.concat([pd.read_csv(f, names=names, na_values="?").assign(site=f.name.split(".")[1]) for f in files])
    graph = build_graph(
        demographics=("age sex", ""),
        risks=("trestbps chol fbs", "demographics"),
        disease=("disease", "demographics risks"),
        symptoms=("cp exang", "demographics disease"),
        tests=("restecg thalach oldpeak", "demographics disease symptoms"),
    )
    return patients.assign(disease=1 * (patients.pop("num") > 0)).reset_index(drop=True), graph, "disease"


LOADERS = {"stroke": load_stroke, "icu": load_icu, "readmission": load_readmission, "heart": load_heart}


def with_scores(table, training, graph, label):
    """The table with the `risk` that a plain logistic regression gives."""
    numbers = (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number"))
    model = make_pipeline(
        make_column_transformer(
            numbers,
            remainder=OneHotEncoder(
                handle_unknown="infrequent_if_exist", min_frequency=100 if len(training) > 10_000 else 1
            ),
        ),
        LogisticRegression(max_iter=999),
    )
    columns = list_inputs(graph, label)
    return table.assign(risk=model.fit(training[columns], training[label]).predict_proba(table[columns])[:, 1])
