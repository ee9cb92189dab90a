"""Making a workspace, adding deployments to it, and giving it new snapshots."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from textwrap import indent
from typing import Any

from shiftaudit.api.draft import Draft
from shiftaudit.audit.drafts import draft_from_tables
from shiftaudit.audit.table_audit import check_tables
from shiftaudit.config.feeds import Feed
from shiftaudit.config.params import format_flow_line, validate_model, with_deployment
from shiftaudit.config.sections import Analysis, Settings
from shiftaudit.data.columns import DECLARED
from shiftaudit.data.scoring import Scorer
from shiftaudit.data.table_inputs import TableInputs
from shiftaudit.data.tables.files import read_rows
from shiftaudit.errors import InputError
from shiftaudit.integrations import versioning
from shiftaudit.integrations.changes import lock_changes, recover_interrupted_change, save_settings
from shiftaudit.integrations.incremental_table import IncrementalTable
from shiftaudit.integrations.ingestion import contract
from shiftaudit.integrations.ingestion.loss_guard import MIN_KEPT_SHARE
from shiftaudit.integrations.mlflow import registry
from shiftaudit.records.data_check import DataCheck
from shiftaudit.services.initial_tables import InitialTables
from shiftaudit.services.models import open_model
from shiftaudit.storage.workspace import Workspace, to_slug

HEADER = """\
# Settings of a shiftaudit workspace. docs/settings.md in shiftaudit's repository lists them all.
#
# Each `source` must be rows that the model was NOT trained on: overfitting would read as drift.
# Each `target` is read at its newest commit; `shiftaudit snapshot NAME FILE` adds one.
# A `graph` with more nodes gives more exact causes: `shiftaudit graph` drafts one.

defaults:  # for every deployment, unless it sets them itself
  schedule: {cron: "0 2 * * *", timezone: UTC}  # when `shiftaudit serve` audits
  # owner: Clinical AI lead                      # named in every verdict
  # threshold: 0.2                               # the score from which the model alerts
  # metrics: [brier, auroc, observed_expected]   # any of them can raise the verdict
  # subgroups: [sex]                             # columns to break performance down by
  # notify: ["${SLACK_WEBHOOK}"]                 # Apprise URLs, best kept in environment variables

deployments:
"""


def add_deployment(
    directory: Path, name: str, first: InitialTables, settings: Analysis, tiers: list[list[str]] | None = None
) -> DataCheck:
    """Check the first tables, put them under DVC and add the deployment to `params.yaml`, made if need be.

    With `tiers`, even none, its graph is drafted.
    """
    workspace, reference = Workspace(directory.resolve()), settings.model.uri
    scorer = open_model(reference, directory) if reference else None
    read = TableInputs.from_tables(first.tables, settings, scorer)
    if tiers is not None:
        drafted = Draft(draft_from_tables(read, tiers))
        asked = settings.model_dump(exclude_defaults=True) | {"graph": dict(drafted), "inputs": None}
        read = TableInputs.from_tables(read.tables, validate_model(Analysis, asked, ""), scorer)
    reading = check_tables(read)
    first, reading = _propose_key(first, read, reading)
    with lock_changes(workspace):
        reject_existing_name(workspace, name)
        entry = _store_snapshots(workspace, name, first, read)
        if reference and scorer:
            entry["model"]["uri"] = _persist_model(workspace, name, reference, scorer)
        text = _format_settings(name, entry, {column: found.reason for column, found in reading.columns.items()})
        text = (
            text
            if tiers is None
            else text.partition("\n    graph:\n")[0] + "\n    graph:\n" + indent(drafted.to_yaml(), " " * 6)
        )
        validate_model(Settings, {"deployments": {name: entry}}, workspace.params)
        text = with_deployment(workspace.params, text) if workspace.params.exists() else HEADER + text
        uncommitted = save_settings(workspace, {workspace.params: text}, f"Add {name} to the settings")
    return replace(reading, notes=[*reading.notes, *filter(None, [uncommitted])])


def _propose_key(first: InitialTables, read: TableInputs, reading: DataCheck) -> tuple[InitialTables, DataCheck]:
    """Name the one id that is unique in the target. A query with `:since` gets it as `feed.key`, if it has none."""
    target = first.sides["target"]
    feed = Feed.model_construct().model_copy(update=target.get("feed", {}))
    if feed.key:
        return first, reading
    settings = read.typed_cohort.settings.model_copy(update={"columns": read.typed_cohort.columns.declarations})
    identity = contract.build_identity(settings, feed, first.tables["target"].form, ())
    key = contract.select_unique_column(first.target_rows, contract.list_id_columns(settings), identity)
    if not key and feed.is_incremental:
        raise InputError("A query with :since needs --key, the columns that identify a row. No one id column does.")
    if not key:
        return first, reading
    if feed.is_incremental:
        first = replace(first, sides=first.sides | {"target": target | {"feed": target["feed"] | {"key": key}}})
    note = f"A feed identifies a row by {key[0]!r}, the one id that is unique. If it can repeat, set `feed.key`."
    return first, replace(reading, notes=[*reading.notes, note])


def reject_existing_name(workspace: Workspace, name: str) -> None:
    if workspace.params.exists():
        recover_interrupted_change(workspace)
        if name in Workspace(workspace.root).settings.deployments:
            raise InputError(
                f"{workspace.params} already has {name!r}. Choose another name, or use `shiftaudit snapshot`."
            )


def _store_snapshots(workspace: Workspace, name: str, first: InitialTables, read: TableInputs) -> dict[str, Any]:
    """Put the tables under DVC, and give the deployment's settings."""
    versioning.create_repository(workspace, workspace.root)
    commit = versioning.add_snapshots(workspace, workspace.root, first.snapshots, f"Add the first snapshots of {name}")
    source = first.sides["source"]
    entry: dict[str, Any] = {
        # Days of the log may still be waiting for their labels.
        "source": source if "window" in source else source | {"rev": commit},
        "target": first.sides["target"],
        **read.typed_cohort.settings.model_dump(exclude_defaults=True),
        "columns": read.typed_cohort.columns.declarations,
    }
    if "outcomes" in first.sides:
        entry["outcomes"] |= first.sides["outcomes"]
    if workspace.params.exists():
        # The files were checked without these.
        entry = entry | {key: None for key in ("graph", "inputs") if key in workspace.settings.defaults} | entry
    return entry


def _persist_model(workspace: Workspace, name: str, reference: str, scorer: Scorer) -> str:
    """A saved file is registered under the deployment's name."""
    if ":/" in reference:
        return reference
    if Path(reference).is_dir():
        return str(Path(reference).resolve())
    registry.register_model(workspace, to_slug(name), scorer.model, "champion", scorer.notes)
    return f"models:/{to_slug(name)}@champion"


def _format_settings(name: str, entry: dict[str, Any], reasons: dict[str, str]) -> str:
    """One line a setting, a column or a node, in YAML's flow style. `reasons` are the columns' comments."""

    def format_line(depth: int, key: str, value: Any, comment: str = "") -> str:
        return " " * depth + format_flow_line(key, value) + (f"  # {comment}" if comment else "") + "\n"

    lines = [format_line(2, name, 0).removesuffix(" 0\n") + "\n"]
    lines += [
        format_line(4, key, value) for key, value in entry.items() if key not in ("columns", "graph") or value is None
    ]
    lines += ["    columns:  # number, category, id, time or ignore; only the first two can be inputs\n"]
    lines += [
        format_line(6, column, kind, reasons[column].replace(DECLARED, "")) for column, kind in entry["columns"].items()
    ]
    if entry.get("graph"):
        lines += ["    graph:\n", *(format_line(6, node, parts) for node, parts in entry["graph"].items())]
    return "".join(lines)


def add_snapshot(
    workspace: Workspace, name: str, file: Path, outcomes: bool = False, is_confirmed: bool = False
) -> list[str]:
    """Version the file as the newest target or outcomes, and return the lines that report it."""
    deployment = workspace.get_deployment(name)
    snapshot = deployment.outcomes if outcomes else deployment.target
    if snapshot is None:
        raise InputError(f"{name} has no `outcomes` in {workspace.params}. Add that setting first.")
    table = IncrementalTable(workspace, name, deployment, snapshot)
    table.prepare_repository()
    readers = {
        other: own
        for other, settings in workspace.get_deployments().items()
        for own in settings.growing
        if (own.repo, own.path) == table.place
    }
    export, stored_count, notes = read_rows(file, table.form), table.count_rows(), []
    if (row_count := export.rows.num_rows) < stored_count:
        notes.append(f"{file.name} takes {snapshot.path} from {stored_count:,} rows to {row_count:,}.")
        # A log accumulates rows. A target of its own is one period's rows, which each snapshot replaces.
        is_log = deployment.time and (outcomes or deployment.one_log)
        has_feed = any(own.feed for own in readers.values())
        if not is_confirmed and (has_feed or (is_log and row_count < MIN_KEPT_SHARE * stored_count)):
            raise InputError(f"{notes[0]} Nothing was changed. To confirm, add --yes.")
    commit, kind = table.store_export(file, export), "outcomes table" if outcomes else "target"
    return [*notes, f"Commit {commit[:12]} is now the newest {kind} of {', '.join(readers)}."]
