"""The packages' layers, their map in CONTRIBUTING.md, and the declared dependencies."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


@pytest.fixture
def installed_tree(tmp_path):
    """The source as a wheel lays it out, with flows/ and tasks/ inside the package."""
    ignore = shutil.ignore_patterns("__pycache__")
    for name, path in {"shiftaudit": ".", "flows": "flows", "tasks": "tasks"}.items():
        shutil.copytree(ROOT / name, tmp_path / "shiftaudit" / path, ignore=ignore)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    return tmp_path


def run_tool(directory, name, *arguments):
    command, environment = [Path(sys.executable).with_name(name), *arguments], os.environ | {"PYTHONPATH": "."}
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


def test_each_package_imports_only_those_below_it(installed_tree):
    result = run_tool(installed_tree, "lint-imports", "--no-cache")
    assert result.returncode == 0, result.stdout


def test_an_upward_import_breaks_the_contract(installed_tree):
    (installed_tree / "shiftaudit/tasks/upward.py").write_text("import shiftaudit.flows.audit\n")
    result = run_tool(installed_tree, "lint-imports", "--no-cache")
    assert (result.returncode, "shiftaudit.tasks.upward" in result.stdout) == (1, True)


def test_every_imported_distribution_is_declared(installed_tree):
    result = run_tool(installed_tree, "deptry", ".")
    assert result.returncode == 0, result.stderr


def test_the_map_lists_the_layers_in_order():
    paths = re.findall(r"^\| `((?:shiftaudit/)?[\w.]+)/?` \|", (ROOT / "CONTRIBUTING.md").read_text(), re.M)
    assert [Path(path).stem for path in paths] == PROJECT["tool"]["importlinter"]["contracts"][0]["layers"]


def test_the_wheel_has_every_package(installed_tree):
    directories = (path.parent.relative_to(installed_tree) for path in installed_tree.rglob("__init__.py"))
    assert {".".join(path.parts) for path in directories} == set(PROJECT["tool"]["setuptools"]["packages"])
