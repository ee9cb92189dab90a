"""The command that says what was understood of the data."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from shiftaudit.cli import options as o
from shiftaudit.cli.terminal import print_lines
from shiftaudit.errors import InputError
from shiftaudit.storage.atomic_files import to_json

if TYPE_CHECKING:
    from shiftaudit.records.data_check import DataCheck


def check(
    given: Annotated[
        list[str] | None,
        Argument(
            metavar="[FILE [FILE] | DEPLOYMENT...]", help="A source and a target, or deployments; by default all."
        ),
    ] = None,
    *,
    score: o.Score = None,
    model: o.ModelFile = None,
    question: o.AnalysisOptions,
    reading: o.ReadOptions,
    json: o.Json = False,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Say what was understood of the files: rows, types, and what looks wrong.

    Example: shiftaudit check reference.csv march.csv --score risk --label died
    """
    from shiftaudit.reporting.text import format_data_check

    names = given or []
    has_settings = (workspace / "params.yaml").is_file()
    known = o.open_workspace(workspace).settings.deployments if has_settings else {}
    if any(name not in known and (Path(name).exists() or not has_settings) for name in names):
        found = {"": _check_files([Path(name) for name in names], score, model, question, reading, workspace)}
    else:
        if (score, question, reading) != (None, o.AnalysisOptions(), o.ReadOptions()):
            raise InputError("A deployment is checked as params.yaml describes it. Only --model can be added.")
        opened_workspace = o.open_workspace(workspace, *names)
        from shiftaudit.services.data_check import check_deployment

        found = {
            name: check_deployment(opened_workspace, name, model) for name in opened_workspace.get_deployments(names)
        }
    if json:
        readings = {name: asdict(one) for name, one in found.items()}
        print(to_json(readings.get("", readings)))
        return
    for name, one in found.items():
        print_lines(*([f"{name}:"] if name else []), bold=True)
        print_lines(*format_data_check(one))


def _check_files(
    paths: list[Path],
    score: str | None,
    model: str | None,
    question: o.AnalysisOptions,
    reading: o.ReadOptions,
    directory: Path,
) -> "DataCheck":
    from shiftaudit.audit.table_audit import check_tables
    from shiftaudit.data.table_inputs import TableInputs

    if len(paths) > 2:
        raise InputError("Give one file, or a source and a target.")
    settings, scorer = question.build_settings(reading, score or ("" if model is None else None), model), None
    if model:
        from shiftaudit.services.models import open_model

        scorer = open_model(model, directory)
    return check_tables(TableInputs.from_files(question.list_files(reading, *paths), settings, scorer))
