import csv
import io
import stat

import joblib
import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

from shiftaudit.simulation.incomplete_labels import add_event_days, add_proxy
from shiftaudit.simulation.wards import Ward, odds

TARGET = add_proxy(odds(2.5).patients(3000, 1), 0.85, 0.98, 1).assign(chart=[f"=A{index:04d}" for index in range(3000)])


@pytest.fixture
def site(make_site):
    source = add_proxy(Ward().patients(3000, 0), 0.85, 0.98, 0)
    return make_site(
        {"north": TARGET.drop(columns="died")}, source=source, proxy_label="coded", graph=None, inputs=["age", "gcs"]
    )


def fill_worklist(path):
    charts = pd.read_csv(path)
    labels = charts["chart"].str.removeprefix("'").map(TARGET.set_index("chart")["died"])
    charts.assign(died=np.where(labels, "Yes", "no")).to_csv(path, index=False)
    return set(charts["chart"])


def test_rounds_of_review_add_up_and_feed_the_audit(site, command, tmp_path):
    drawn = []
    for path in (tmp_path / "first.csv", tmp_path / "second.csv"):
        command(site, "review", "north", "--budget", 200, "--key", "chart", "--out", path)
        header, *rows = csv.reader(path.read_text().splitlines())
        assert (header, len(rows), stat.S_IMODE(path.stat().st_mode)) == (["review_id", "chart", "died"], 200, 0o600)
        assert not any(cell.startswith("=") for row in rows for cell in row)
        drawn.append(fill_worklist(path))
        command(site, "review", "north", "--submit", path)
    assert drawn[0].isdisjoint(drawn[1])
    command(site, "audit")
    (record,) = site.records()
    assert (record["verdict"], record["causes"], record["label_estimation"]["reviewed"][1]) == ("act", ["outcome"], 400)
    expected = TARGET["died"].sum() / TARGET["risk"].sum()
    assert record["metrics"]["observed_expected"]["target"] == pytest.approx(expected, abs=0.25)
    assert record["provenance"]["reviews"]["path"] == "data/north-reviews.parquet"
    assert "matches its record" in command(site, "replay", record["id"]).out


def test_a_reviewers_work_is_never_overwritten_or_misread(site, command, tmp_path):
    path = tmp_path / "worklist.csv"
    assert "--key" in command(site, "review", "north", "--budget", 50, status=2).err
    draw = ("review", "north", "--budget", 50, "--key", "chart", "--out", path)
    command(site, *draw)
    assert "is empty" in command(site, "review", "north", "--submit", path, status=2).err
    fill_worklist(path)
    filled = path.read_text()
    assert "may hold a reviewer's work" in command(site, *draw, status=2).err
    assert path.read_text() == filled
    path.write_text(filled.replace(",no", ",maybe", 1))
    assert "neither yes nor no" in command(site, "review", "north", "--submit", path, status=2).err
    charts = pd.read_csv(io.StringIO(filled))
    charts.assign(chart=charts["chart"][::-1].to_numpy()).to_csv(path, index=False, encoding="utf-16")
    assert "Sort whole rows" in command(site, "review", "north", "--submit", path, "--encoding", "utf-16", status=2).err
    assert site.workspace.get_deployment("north").reviews is None


def test_a_lifelines_model_is_registered_without_its_training_rows_and_audited(make_site, command, tmp_path):
    source, target, training = (add_event_days(Ward().patients(1500, seed), 90, seed) for seed in range(3))
    site = make_site(
        {"north": target}, source=source, graph=None, inputs=["age", "gcs"], duration="days", horizon_days=60
    )
    model = CoxPHFitter().fit(training[["age", "gcs", "days", "died"]], "days", "died")
    joblib.dump(model, tmp_path / "cox.joblib")
    command(site, "register", "cox", tmp_path / "cox.joblib")
    command(site, "audit", "--model", "models:/cox/1")
    expected = 1 - model.predict_survival_function(target, times=[60]).iloc[0].mean()
    assert site.records()[0]["performance"]["mean_score"]["target"]["value"] == pytest.approx(expected, abs=0.003)
    (stored,) = site.root.glob(".shiftaudit/artifacts/**/model.pkl")
    assert training["days"].sort_values().to_numpy()[-500:].tobytes() not in stored.read_bytes()
