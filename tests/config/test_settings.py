import subprocess
import sys

import pytest

from shiftaudit import InputError
from shiftaudit.config.params import read_settings
from shiftaudit.storage.workspace import to_slug

VALID = """
defaults:
  label: died
  model: {score: risk}
deployments:
  north:
    source: {path: a.csv, rev: v1}
    target: {path: b.csv}
"""
BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID + "    treshold: 0.2", "deployments.north: Unknown key 'treshold'. Did you mean 'threshold'"),
        (VALID.replace("label", "lable"), "defaults: Unknown key 'lable'. Did you mean 'label'"),
        (VALID.replace("rev:", "ref:"), "north.source: Unknown key 'ref'. Did you mean 'rev'"),
        (VALID + "    metrics: [auc]", "Unknown metric 'auc'. Did you mean 'au"),
        (VALID + "    metrics: [ppv]", "ppv needs `threshold`"),
        (VALID + "    schedule: {cron: nightly}", "not a cron expression"),
        (VALID + "    schedule: {timezone: London}", "Unknown time zone"),
        (VALID + "    graph: {age: {columns: [age]}}", "'died' is in no node"),
        (VALID + "    horizon_days: 3", "need `time`"),
        (VALID.replace("rev: v1", "window: 2026-02-01..2026-01-01"), "ends before it starts"),
        (VALID.replace("    target: {path: b.csv}", ""), "north.target: This is required"),
        (VALID + "  north: {}", "line 9: found duplicate key"),
        (VALID + "    notify: [json://user:SECRET@host", "line 9"),
        ("", "must be a mapping"),
        (VALID + "#" * 1_000_000, "larger than the limit"),
        (BOMB, "expands to more than"),
    ],
    ids=range(16),
)
def test_bad_settings_get_one_line_that_says_where(text, message, tmp_path):
    (path := tmp_path / "params.yaml").write_text(text)
    with pytest.raises(InputError, match=message) as refusal:
        read_settings(path)
    assert "params.yaml" in str(refusal.value)
    assert "\n" not in str(refusal.value)
    assert "SECRET" not in str(refusal.value)


def test_a_deployment_overrides_the_defaults_and_has_one_time_zone(tmp_path):
    (path := tmp_path / "params.yaml").write_text(
        VALID + "    label: y\n    schedule: {timezone: Asia/Tokyo}", "utf-8-sig"
    )
    north = read_settings(path).deployments["north"]
    assert (north.label, north.model.score, north.zone) == ("y", "risk", "Asia/Tokyo")


def test_any_name_makes_a_safe_folder_of_its_own():
    names = ["north", "a/b", "a|b", "a b", "..", "", "Île [2]", "index.html", "-x"]
    assert len(set(map(to_slug, names))) == len(names)
    assert all(to_slug(name).replace("-", "").isalnum() and to_slug(name)[0] != "-" for name in names)
    assert to_slug("north") == "north"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "barred"),
    [
        (
            "import shiftaudit; [getattr(shiftaudit, name) for name in shiftaudit.__all__]",
            {"prefect", "dvc", "great_expectations", "mlflow", "shiftaudit.tasks"},
        ),
        ("import shiftaudit.cli, shiftaudit.storage.workspace", {"pandas", "xgboost", "prefect", "scipy"}),
    ],
    ids=["library", "command line"],
)
def test_heavy_libraries_load_only_when_needed(script, barred):
    loaded = subprocess.check_output([sys.executable, "-c", f"{script}\nimport sys; print(*sys.modules)"], text=True)
    assert "shiftaudit.config.sections" in loaded.split()
    assert not barred & set(loaded.split())
