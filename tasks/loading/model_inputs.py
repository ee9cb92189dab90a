"""Keeping a deployment's inputs in step with its model, which an alias or a new baseline can change."""

from __future__ import annotations

from collections.abc import Sequence

from shiftaudit.config.file_format import INPUT_TYPES, normalize_header
from shiftaudit.config.sections import Deployment
from shiftaudit.data.scoring import find_header
from shiftaudit.data.tables.table import Table
from shiftaudit.data.typed_cohort import build_roles
from shiftaudit.records.number_format import join_names


def add_model_inputs(deployment: Deployment, read: Sequence[str], source: Table) -> tuple[Deployment, list[str]]:
    """The settings with the columns that the model has `read` among the inputs, and a note on any that cannot be.

    A column joins if `columns` gives it an input's type. In a graph, only its author knows where one belongs.
    """
    known = set(map(normalize_header, build_roles(deployment).named))
    declared = {normalize_header(name): kind for name, kind in deployment.columns.items()}
    headers = [find_header(source, name) for name in read]
    kinds = {name: declared.get(normalize_header(name)) for name in headers if normalize_header(name) not in known}
    lacking = [name for name, kind in kinds.items() if name in source and kind in (None, *INPUT_TYPES)]
    added = [] if deployment.graph else [name for name in lacking if kinds[name]]
    notes = [f"The model also reads {join_names(added)}, so those were audited with the `inputs`."] if added else []
    if others := [name for name in lacking if name not in added]:
        where = "the graph" if deployment.graph else "`inputs`"
        notes.append(
            f"The model also reads {join_names(others)}, so a fault there cannot be named. Add them to {where}."
        )
    if added:
        deployment = deployment.model_copy(update={"inputs": [*(deployment.inputs or ()), *added]})
    return deployment, notes
