import json
import subprocess
import sys

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss

import shiftaudit
from shiftaudit import explain
from shiftaudit.simulation import hospital
from shiftaudit.simulation.hospital import GRAPH, patients

SOURCE, TARGET = patients(3000, 0), patients(3000, 1, excess=0.9)


def test_frames_and_files_give_one_record_which_saves_as_a_page_or_as_json(tmp_path):
    found = shiftaudit.explain(SOURCE, TARGET, score="risk", label="died", graph=GRAPH)
    assert (found.verdict, found.causes) == ("act", ["outcome"])
    TARGET.to_csv(tmp_path / "target.csv", index=False)
    from_file = shiftaudit.explain(SOURCE, tmp_path / "target.csv", score="risk", label="died", graph=GRAPH)
    assert from_file.metrics == found.metrics
    found.save(tmp_path / "report.html")
    found.save(tmp_path / "record.json")
    assert "because of a change in outcome" in (tmp_path / "report.html").read_text()
    assert (
        json.loads((tmp_path / "record.json").read_text())["metrics"]["brier"]["change"]
        == found.metrics["brier"].change
    )


def test_a_fitted_model_scores_the_rows():
    training, inputs = patients(3000, 2), ["age", "gcs"]
    model = LogisticRegression().fit(training[inputs], training["died"])
    brier = shiftaudit.explain(SOURCE, TARGET, model=model, label="died").metrics["brier"]
    own = brier_score_loss(TARGET["died"], model.predict_proba(TARGET[inputs])[:, 1])
    assert brier.target == pytest.approx(own, abs=brier.precision / 2)


def test_a_misspelt_setting_is_named():
    with pytest.raises(shiftaudit.InputError, match="treshold.*threshold"):
        shiftaudit.explain(SOURCE, TARGET, score="risk", label="died", treshold=0.2)


def test_the_headline_the_top_cause_and_the_next_step_agree_when_two_things_shift():
    target = patients(6000, 1, excess=0.9, mean_age=72)
    found = shiftaudit.explain(SOURCE, target, score="risk", label="died", graph=GRAPH)
    assert set(found.causes) == {"age", "outcome"}
    assert found.causes[0] in found.summary
    assert ("outcomes" in found.next_step) == (found.causes[0] == "outcome")


def test_it_loads_none_of_the_stack():
    stack = {"prefect", "dvc", "mlflow", "great_expectations"}
    code = f"import sys, shiftaudit; shiftaudit.explain; print({stack} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_loss_function_is_judged_attributed_and_reported_like_any_metric():
    def missed_risk(labels, scores):
        return labels * (1 - scores)

    source, target = hospital.patients(3000, 1), hospital.patients(3000, 2, excess=1.0)
    options = {"score": "risk", "label": "died", "graph": hospital.GRAPH, "tolerances": {"missed_risk": "10%"}}
    record = explain(source, target, metrics=["auroc", missed_risk], **options)
    result = record.metrics["missed_risk"]
    assert result.target == pytest.approx(missed_risk(target["died"], target["risk"]).mean(), abs=3 * result.precision)
    assert (result.verdict, result.attributions["outcome"].cause) == ("act", True)
    assert "missed_risk" in record.to_html()
