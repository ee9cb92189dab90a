"""The library's keywords as settings, and its frames or files as the inputs of an audit."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TypeAlias, cast

import pandas as pd

from shiftaudit.config.layouts import apply_layout
from shiftaudit.config.params import read_graph, validate_model
from shiftaudit.config.sections import Analysis
from shiftaudit.data.scoring import Scorer
from shiftaudit.data.table_inputs import TableInputs
from shiftaudit.data.tables.files import read_table
from shiftaudit.data.tables.table import Table
from shiftaudit.errors import InputError, suggest_name

Rows: TypeAlias = pd.DataFrame | str | PathLike[str]
Score: TypeAlias = str | Mapping[str, str]

ONLY_IN_WORKSPACES = frozenset({"outcomes", "owner", "reviews"})


def read_inputs(
    source: Rows, target: Rows | None, score: Score | None, model: object, settings: dict[str, object]
) -> TableInputs:
    """Besides the keys of `params.yaml`, `settings` can have a `layout`, and with it a table of `events`."""
    settings = dict(settings)
    layout, events = settings.pop("layout", None), cast("Rows | None", settings.pop("events", None))
    if score is None and model is None and layout is None:
        raise InputError("Give `score`, the column of the model's scores, or `model`.")
    if not isinstance(source, pd.DataFrame | str | PathLike):
        raise InputError("Give the rows as a pandas DataFrame, or as the path of a file.")
    if isinstance(model, str | PathLike):
        raise InputError("`model` is the fitted model itself. Load its file first, as with `joblib.load`.")
    known = Analysis.model_fields.keys() - ONLY_IN_WORKSPACES
    for name in settings.keys() - known:
        raise InputError(f"There is no setting {name!r}. {suggest_name(name, known)}")
    given = {
        "model": {"score": score, "uri": None if model is None else type(model).__name__},
        "root_causes": "never",
        **settings,
    }
    if isinstance(graph := settings["graph"], str | PathLike):
        given["graph"] = read_graph(Path(graph))
    given = {key: value for key, value in given.items() if value is not None}
    analysis = validate_model(Analysis, apply_layout(given, str(layout) if layout else None, events is not None), "")
    by_role = {"source": source, "target": target, "outcomes": events}
    tables = {
        role: _load_table(rows, "table" if role == "source" and target is None else role, analysis)
        for role, rows in by_role.items()
        if rows is not None
    }
    return TableInputs.from_tables(tables, analysis, None if model is None else Scorer(model))


def _load_table(rows: Rows, side: str, settings: Analysis) -> Table:
    if isinstance(rows, str | PathLike):
        return read_table(Path(rows), settings.files.build_format(), side)
    return Table(rows, side, settings.files.build_format())
