"""What the docs show, run as they show it."""

import doctest
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import pandas as pd
import pytest
from ruamel.yaml import YAML
from sklearn.linear_model import LogisticRegression
from typer.main import get_command

from audits import get_headline_code
from shiftaudit.api import attribution, functions, review
from shiftaudit.cli import app
from shiftaudit.config.sections import Deployment, Settings
from shiftaudit.reporting.pages import render_audit
from shiftaudit.root_causes import api as drivers
from shiftaudit.simulation.hospital import patients
from workspaces import Site, build_user_environment

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def read_code_blocks(language, *pages):
    paths = [ROOT / f"docs/{page}.md" for page in pages] or PAGES
    return [
        block for path in paths for block in re.findall(rf"^```{language}\n(.*?)^```", path.read_text(), re.S | re.M)
    ]


@pytest.mark.slow
def test_the_manuals_commands_run_in_order(command, tmp_path):
    for seed, name in enumerate(["reference", "march", "april"]):
        patients(600, seed).to_csv(tmp_path / f"{name}.csv", index=False)
    pd.concat([patients(700, seed).assign(hospital=name) for seed, name in enumerate("ab")]).to_csv(
        tmp_path / "network.csv"
    )
    training = patients(1000, 9)
    joblib.dump(LogisticRegression().fit(training[["age", "gcs"]], training["died"]), tmp_path / "model.joblib")
    (tmp_path / "graph.yaml").write_text(read_code_blocks("yaml", "graph")[0])
    directory = tmp_path
    for line in "".join(
        read_code_blocks("sh", "graph", "data", "operations", "pages", "remedies", "library", "validation", "web")
    ).splitlines():
        program, *arguments = shlex.split(line)
        if program == "cd":
            directory /= arguments[0]
        else:
            command(directory, *arguments)
    site = Site(directory)
    assert [len(site.records()), len(site.records("south")), len(site.records(kind="comparison"))] == [7, 1, 1]
    assert "west" in site.workspace.get_deployments()
    assert (directory / "matrix.html").exists()


def test_every_other_command_shown_is_one_that_parses():
    commands = get_command(app).commands
    leaves = [leaf for command in commands.values() for leaf in getattr(command, "commands", {"": command}).values()]
    examples = [re.search(r"Example: (.*)", command.help)[1] for command in leaves]
    shown = [line for line in "".join(read_code_blocks("console")).splitlines() if line.startswith("shiftaudit ")]
    for line in examples + shown:
        _, name, *arguments = shlex.split(line)
        command = commands[name].commands[arguments.pop(0)] if name == "user" else commands[name]
        assert command.make_context(name, arguments).params


@pytest.mark.slow
def test_the_python_and_yaml_shown(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    exec("".join(read_code_blocks("python")), names := {})
    assert [label.get_text() for label in names["result"].plot().get_yticklabels()] == list(names["result"].nodes)
    assert "<iframe" in names["found"]._repr_html_()
    assert all("<table" in names[result]._repr_html_() for result in ("result", "drivers", "hurt", "fix", "watched"))
    assert [tuple(doctest.testmod(module)) for module in (attribution, drivers, functions, review)] == [
        (0, 3),
        (0, 4),
        (0, 13),
        (0, 3),
    ]
    assert (
        Settings.model_validate(YAML(typ="safe").load(read_code_blocks("yaml", "data")[0]))
        .deployments["south"]
        .horizon_days
        == 14
    )
    fed = Settings.model_validate(YAML(typ="safe").load(read_code_blocks("yaml", "feeds")[0])).deployments["north"]
    assert fed.target.feed.is_incremental


def test_the_settings_page_is_current_and_links_lead_somewhere():
    reference = runpy.run_path(ROOT / "docs/write_reference.py")
    assert reference["render_page"]() == (ROOT / "docs/settings.md").read_text()
    assert reference["render_schema"]() == (ROOT / "docs/audit.schema.json").read_text()
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert [link for link in links if not link.exists()] == []


@pytest.mark.slow
def test_the_demo_names_each_planted_cause(command, tmp_path):
    assert "simulated" in command(tmp_path, "demo", "demo").out
    site = Site(tmp_path / "demo")
    found = {name: site.records(name)[0] for name in site.workspace.get_deployments()}
    verdicts = {name: (record["verdict"], record["causes"]) for name, record in found.items()}
    assert verdicts == {
        "north": ("watch", ["age"]),
        "east": ("act", ["labs"]),
        "south": ("act", ["outcome"]),
        "central": ("act", ["outcome"]),
        "west": ("ok", []),
        "coast": ("act", []),
    }
    assert found["coast"]["monitoring"]["episodes"][0]["alarm"] < "2025-05-02"  # 60 days before its labels mature
    for name, onset in {
        "east": "2025-04-24",
        "south": "2025-04-14",
        "central": "2025-04-09",
        "coast": "2025-04-02",
    }.items():
        assert found[name]["since"]["low"] <= onset <= found[name]["since"]["high"]
    assert found["central"]["groups"][0]["rule"] in [f"age < {edge} and female = 1" for edge in range(53, 58)]


@pytest.mark.slow
def test_the_commands_that_the_demo_suggests_close_the_loop(command, tmp_path):
    suggested = re.findall(r"^  shiftaudit (.*)", command(tmp_path, "demo", "demo").out, re.M)
    site = Site(tmp_path / "demo")
    for line in suggested:
        command(site, *shlex.split(line))
    *_, confirmed, switched = site.records("south")
    assert (confirmed["verdict"], confirmed["challenger"]["status"], switched["verdict"]) == ("act", "confirmed", "ok")
    assert site.records("east", "comparison")[0]["recommendation"]["decision"] == "stay"


def test_a_format_1_workspace_still_opens(command, tmp_path):
    site = Site(shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "old"))
    before = site.records("south")
    listed = command(site, "history").out
    assert all(record["id"] in listed for record in before)
    assert "A new ward for older patients" in listed
    assert before[-1]["summary"] in (site.root / "reports/index.html").read_text()
    assert [Deployment.model_validate(record["settings"]).horizon_days for record in before] == [14, 14]
    opened = [site.archive.find_audit(record["id"]) for record in before]
    assert [json.loads(record.to_json()) for record in opened] == before
    trend = render_audit(opened[-1], site.archive.read_summaries("south")).partition("Past nights")[2]
    assert all(f"{record['as_of'][:10]}: " in trend for record in before)


def run_example(name, *arguments):
    subprocess.run(
        [sys.executable, ROOT / "examples" / name / "run.py", *arguments], env=build_user_environment(), check=True
    )
    return Site(arguments[-1])


@pytest.mark.slow
def test_the_prediction_log_example(tmp_path):
    site = run_example("prediction_log", tmp_path / "log")
    before, after = site.records("north")
    assert (before["causes"], before["groups"], before["monitoring"]["episodes"]) == ([], [], [])
    assert (after["since"]["day"], after["stale"]) == ("2026-04-30", False)
    (east,) = site.records("east")
    assert (east["verdict"], east["causes"]) == ("act", ["outcome"])
    assert east["since"]["low"] <= "2026-03-25" <= east["since"]["high"]
    assert (after["verdict"], after["causes"]) == ("act", ["labs"])
    assert get_headline_code(site.records("south")[0]) == "metric.expected_change"
    assert [record["causes"] for record in site.records("south")] == [["age"], []]


@pytest.mark.slow
def test_the_incomplete_labels_example(tmp_path):
    site = run_example("incomplete_labels", tmp_path / "labels")
    nights = {name: site.records(name) for name in site.workspace.get_deployments()}
    assert not any(
        record["verdict"] == "act" for name in ("censored", "reviewed", "treated") for record in nights[name]
    )
    assert [record["labelled"] for record in nights["delayed"]] == [False, False, True]
    assert [record["verdict"] for record in nights["delayed"][1:]] == ["act", "act"]
    assert [record["label_estimation"]["reviewed"][1] for record in nights["reviewed"]] == [300, 600, 900]
    assert nights["reviewed"][-1]["reasons"][0]["code"] == "proxy.drifted"


@pytest.mark.slow
def test_dvc_repro_leaves_a_clone_clean_and_reruns_only_what_a_change_touches(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path], check=True)
    environment = build_user_environment(DVC_SITE_CACHE_DIR=str(tmp_path / ".shiftaudit/site"))

    def run(*arguments):
        return subprocess.check_output(arguments, cwd=tmp_path, env=environment, text=True)

    head = run("git", "rev-parse", "HEAD")
    run("dvc", "repro", "audit@north")
    assert f"{Site(tmp_path).records()[0]['metrics']['brier']['change']:g}" in run("dvc", "metrics", "show")
    assert (run("git", "rev-parse", "HEAD"), run("git", "status", "--porcelain")) == (head, "")
    assert "Running stage" not in run("dvc", "repro", "audit@north")
    Site(tmp_path).set("north", model={"uri": "models:/mortality@challenger"})
    assert re.findall("Running stage '(.*)'", run("dvc", "repro", "audit@north")) == ["audit@north"]
    assert "auroc.target" in run("dvc", "metrics", "diff")


@pytest.mark.slow
def test_the_vendor_layouts_example(tmp_path):
    run_example("vendor_layouts", tmp_path)
    assert "Lead time" in (tmp_path / "seismometer.html").read_text()
    assert "Calibration slope" in (tmp_path / "meds.html").read_text()


@pytest.mark.slow
def test_the_sepsis_example(real_data, tmp_path):
    (record,) = run_example("sepsis", real_data / "sepsis_2019", tmp_path / "sepsis").records("hospital-b")
    assert (record["verdict"], record["reasons"][0]["code"]) == ("act", "alerts.fewer_caught")
    assert "score" not in record["nodes"]


def test_the_stroke_trial_example(real_data, tmp_path):
    brier = run_example("stroke_trial", real_data / "stroke_trial/ist.csv.gz", tmp_path / "stroke").records("italy")[0][
        "metrics"
    ]["brier"]
    assert (brier["source"], brier["change"]) == pytest.approx((0.135, 0.086), abs=0.005)
    expected = {"outcome": 0.059, "severity": 0.016, "age": 0.007, "workup": 0}
    assert {node: brier["attributions"][node]["attribution"] for node in expected} == pytest.approx(expected, abs=0.012)


def test_the_readmission_example(real_data, tmp_path, capfd):
    site = run_example("readmission", real_data / "readmission", tmp_path / "readmission")
    printed = re.findall(
        r"^  (?:linear|trees): ([\d.]+) \(to the nearest ([\d.]+)\), ([\d.]+)$", capfd.readouterr().out, re.M
    )
    assert all(abs(float(reported) - float(own)) <= float(step) / 2 < 3e-4 for reported, step, own in printed)
    assert len(printed) == 2
    assert site.records("readmission")[0]["nodes"]["diagnoses"]["shifted"]
