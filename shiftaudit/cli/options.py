"""Options that several commands share."""

import csv
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from typer import Argument, Option

from shiftaudit.errors import InputError, without_secrets

if TYPE_CHECKING:
    from shiftaudit.config.feeds import Feed
    from shiftaudit.config.file_format import ColumnType
    from shiftaudit.config.sections import Analysis, Files
    from shiftaudit.data.input_files import File
    from shiftaudit.records.actions import Actor
    from shiftaudit.storage.workspace import Workspace

CURRENT_DIRECTORY = Path(".")
SIDES = ("source", "target")

WorkspaceDirectory = Annotated[Path, Option("--workspace", metavar="DIR", help="The folder with params.yaml.")]
Name = Annotated[str, Argument(metavar="DEPLOYMENT", help="A deployment in params.yaml.")]
Table = Annotated[Path, Argument(metavar="FILE", help="A Parquet, CSV, TSV or Excel file.")]
Score = Annotated[str | None, Option(metavar="COLUMN", help="The model's logged scores.")]
ModelFile = Annotated[
    str | None, Option("--model", metavar="FILE|URI", help="A saved model that you trust, or an MLflow model.")
]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The outcome. Missing labels are pending.")]
Event = Annotated[
    list[str] | None, Option(metavar="VALUE", help="The label's value that is the event, if not 1 or yes. Or several.")
]
GraphFile = Annotated[Path | None, Option(metavar="FILE", help="A YAML file that maps nodes to columns and parents.")]
Inputs = Annotated[list[str] | None, Option(metavar="A,B,…", help="Without a graph, the input columns.")]
Metrics = Annotated[list[str] | None, Option("--metric", metavar="NAME", help="A metric. Repeat it for several.")]
Threshold = Annotated[float | None, Option(help="The score from which the model raises an alert.")]
Subgroups = Annotated[list[str] | None, Option(metavar="A,B", help="Columns whose groups are each tested for harm.")]
Patient = Annotated[str | None, Option(metavar="COLUMN", help="Patient ids, when a patient has several rows.")]
Tiers = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Columns that come first. Repeat it for the next; ... stands for the rest."),
]
Seed = Annotated[int, Option(min=0, help="Sets the folds and any sampled orders.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


@dataclass(frozen=True)
class ReadOptions:
    """How to read the files. A value that starts with `source:` or `target:` is for that file alone."""

    column: Annotated[
        list[str] | None, Option(metavar="NAME=TYPE", help="A column's type: number, category, id, time or ignore.")
    ] = None
    encoding: Annotated[
        list[str] | None, Option(metavar="[SIDE:]NAME", help="Of text files, if not UTF-8: cp1252, or target:cp1252.")
    ] = None
    decimal: Annotated[
        list[str] | None, Option(metavar="[SIDE:].|,", help="The decimal mark, where the numbers leave it in doubt.")
    ] = None
    missing: Annotated[
        list[str] | None,
        Option(metavar="[SIDE:]TEXT", help="A spelling of missing: unknown, or died=9 for one column."),
    ] = None
    sheet: Annotated[
        list[str] | None, Option(metavar="[SIDE:]NAME", help="The sheet of a workbook that has several.")
    ] = None
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read 01/02/2026, where the dates leave doubt.")
    ] = None

    @property
    def columns(self) -> "dict[str, ColumnType]":
        declared = [given.rpartition("=") for given in self.column or []]
        if not all(name for name, _, _ in declared):
            raise InputError("Write --column as NAME=TYPE, such as dx=category.")
        return {name.strip(): cast("ColumnType", kind.strip().lower()) for name, _, kind in declared}

    def build_settings(self, side: str | None = None) -> "Files":
        """The settings for one side alone, or with no side those for all."""
        from shiftaudit.config.params import validate_model
        from shiftaudit.config.sections import Files

        def select_values(given: list[str] | None) -> list[str]:
            if side:
                return [value.removeprefix(f"{side}:") for value in given or [] if value.startswith(f"{side}:")]
            return [value for value in given or [] if value.partition(":")[0] not in SIDES]

        single = {
            "encoding": select_values(self.encoding),
            "decimal": select_values(self.decimal),
            "sheet": select_values(self.sheet),
        }
        chosen = {key: values[-1] for key, values in single.items() if values}
        return validate_model(
            Files, chosen | {"missing": select_values(self.missing), "day_first": None if side else self.day_first}, ""
        )

    def build_file(self, side: str, path: Path) -> "File":
        from shiftaudit.data.input_files import File

        return File(path, self.build_settings(side))


@dataclass(frozen=True)
class AnalysisOptions:
    """What to audit in the files."""

    label: Label = None
    event: Event = None
    graph: GraphFile = None
    inputs: Inputs = None
    metrics: Metrics = None
    threshold: Threshold = None
    patient: Patient = None
    subgroups: Subgroups = None
    time: Annotated[str | None, Option(metavar="COLUMN", help="Each score's time, to learn since when.")] = None
    timezone: Annotated[str | None, Option(metavar="NAME", help="The site's, for times with an offset.")] = None
    horizon_days: Annotated[
        float | None, Option(metavar="DAYS", help="How long after its score a row's outcome is settled.")
    ] = None
    duration: Annotated[
        str | None, Option(metavar="COLUMN", help="Days from the score to the event or the end of follow-up.")
    ] = None
    event_time: Annotated[str | None, Option(metavar="COLUMN", help="In place of --duration, each event's time.")] = (
        None
    )
    competing_event: Annotated[
        list[str] | None, Option(metavar="VALUE", help="The label's value that rules the event out. Or several.")
    ] = None
    sample_weight: Annotated[str | None, Option(metavar="COLUMN", help="Each row's sampling weight.")] = None
    label_probability: Annotated[
        str | None, Option(metavar="COLUMN", help="Each labelled row's probability of having been reviewed.")
    ] = None
    proxy_label: Annotated[str | None, Option(metavar="COLUMN", help="A cheap label, such as a billing code.")] = None
    treatment: Annotated[str | None, Option(metavar="COLUMN", help="Who got the care that the score prompts.")] = None
    threshold_risk: Annotated[
        float | None, Option(metavar="RISK", help="The risk from which an alert is worth its cost, for net benefit.")
    ] = None
    reference_group: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="The subgroup that the others are compared with.")
    ] = None
    encounter: Annotated[str | None, Option(metavar="COLUMN", help="The stay, in a log with many scores a stay.")] = (
        None
    )
    keep: Annotated[Literal["first", "last", "highest"] | None, Option(help="Which score stands for a stay.")] = None
    onset: Annotated[str | None, Option(metavar="COLUMN", help="The outcome's onset. Later scores are ignored.")] = None
    silence_hours: Annotated[
        float | None, Option(metavar="HOURS", help="How long after an alert a stay raises no other.")
    ] = None
    min_lead_hours: Annotated[
        float | None, Option(metavar="HOURS", help="The least warning before the onset that counts as a catch.")
    ] = None
    max_lead_hours: Annotated[
        float | None, Option(metavar="HOURS", help="The most warning before the onset that counts as a catch.")
    ] = None
    layout: Annotated[
        str | None, Option(metavar="meds|FILE", help="The MEDS prediction schema, or a seismometer usage file.")
    ] = None
    events: Annotated[Path | None, Option(metavar="FILE", help="With a seismometer usage file, its events.")] = None

    def list_files(self, reading: ReadOptions, *paths: Path | None) -> "dict[str, File]":
        """Return the files by their roles. `paths` are the source and any target."""
        by_role = dict(zip(SIDES, paths, strict=False)) | {"outcomes": self.events}
        return {role: reading.build_file(role, path) for role, path in by_role.items() if path}

    def build_settings(
        self, reading: ReadOptions, score: str | None, model: str | None = None, **more: Any
    ) -> "Analysis":
        from shiftaudit.config.layouts import apply_layout
        from shiftaudit.config.params import read_graph, validate_model
        from shiftaudit.config.sections import Alerts, Analysis

        alerts = {name: getattr(self, name) for name in Alerts.model_fields}
        encounters = {"id": self.encounter, "keep": self.keep, "before": self.onset}
        if (self.keep or self.onset) and not (self.encounter or self.layout):
            raise InputError("--keep and --onset need --encounter, the column that names each score's stay.")
        if self.encounter and not (self.keep or self.layout):
            raise InputError(
                "--encounter needs --keep: highest if any alert during a stay counts, or else first or last."
            )
        references = [given.partition("=") for given in self.reference_group or []]
        if not all(column and value for column, _, value in references):
            raise InputError("Write --reference-group as COLUMN=VALUE, such as sex=male.")
        settings = {
            **{name: value for name, value in vars(self).items() if name in Analysis.model_fields},
            "alerts": _drop_unset(alerts),
            "encounters": _drop_unset(encounters),
            "reference_groups": {column.strip(): value.strip() for column, _, value in references},
            "event": parse_event(self.event),
            "competing_event": parse_event(self.competing_event),
            "graph": self.graph and read_graph(self.graph),
            "inputs": split_names(self.inputs),
            "metrics": split_names(self.metrics),
            "subgroups": split_names(self.subgroups),
            "model": {"score": score, "uri": model},
            "columns": reading.columns,
            "files": reading.build_settings(),
            **more,
        }
        return validate_model(Analysis, apply_layout(_drop_unset(settings), self.layout, bool(self.events)), "")


def _drop_unset(settings: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in settings.items() if value not in (None, [], {})}


@dataclass(frozen=True)
class Query:
    """A query in the place of the target's file."""

    url: Annotated[
        str | None, Option("--url", metavar="URL", help="A SQLAlchemy URL, or '${VARIABLE}' in single quotes.")
    ] = None
    sql: Annotated[str | None, Option(metavar="QUERY", help="The SELECT that gives the rows to audit.")] = None
    key: Annotated[
        list[str] | None, Option(metavar="A,B", help="The columns that identify a row. By default, the one unique id.")
    ] = None
    source_window: Annotated[
        str | None, Option(metavar="A..B", help="In place of --source, the query's rows of these dates.")
    ] = None

    def build_feed(self, source: Path | None, target: Path | None, time: str | None) -> "Feed | None":
        from shiftaudit.config.feeds import Feed
        from shiftaudit.config.params import validate_model

        if bool(self.url) != bool(self.sql) or bool(self.sql) == bool(target):
            raise InputError("Give --target, a file of the rows to audit, or else both --url and --sql.")
        if bool(source) == bool(self.source_window) or (self.source_window and not (self.sql and time)):
            raise InputError("Give --source, a file of reference rows, or else --source-window with --sql and --time.")
        return (
            validate_model(Feed, {"url": self.url, "sql": self.sql, "key": split_names(self.key)}, "")
            if self.sql
            else None
        )


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it: with an option for each field of the parameters that are dataclasses."""
    own = inspect.signature(command).parameters
    groups: dict[str, type] = {
        name: cast(type, parameter.annotation) for name, parameter in own.items() if is_dataclass(parameter.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run_command(**given: Any) -> None:
        grouped = {name: group(**{key: given.pop(key) for key in members[name]}) for name, group in groups.items()}
        command(**given, **grouped)

    spread = [member for name in own for member in members.get(name, {name: own[name]}).values()]
    run_command.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in spread])  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return run_command


def open_workspace(folder: Path, *names: str) -> "Workspace":
    """The workspace, with its settings and these deployments' names checked before anything slow is loaded."""
    from shiftaudit.storage.workspace import Workspace

    workspace = Workspace.from_directory(folder)
    workspace.get_deployments(names)
    return workspace


def get_actor(claimed_name: str | None = None) -> "Actor":
    """Return who is running the command: the system account."""
    from shiftaudit.config.request import get_system_user
    from shiftaudit.records.actions import Actor

    return Actor(name=get_system_user(), method="system", claimed_name=claimed_name)


def log_command(workspace: "Workspace", command: str, names: Sequence[str], text: str) -> None:
    """Add a command to the action log, where its service does not do so with its effect."""
    from shiftaudit.storage.action_log import log_action

    log_action(workspace, get_actor(), command, names, without_secrets(text))


def split_names(listed: list[str] | None) -> list[str]:
    """A name with a comma in it is put in double quotes."""
    return [name.strip() for names in csv.reader(listed or [], skipinitialspace=True) for name in names if name.strip()]


def parse_event(listed: list[str] | None) -> str | list[str] | None:
    """The option can be repeated. Only whole numbers are parted at commas, since a word's may be its own."""
    values = [
        value
        for given in listed or []
        for value in (split_names([given]) if re.fullmatch(r"[\d, ]+", given) else [given])
    ]
    return values[0] if len(values) == 1 else values or None


def parse_tiers(listed: list[str] | None) -> list[list[str]]:
    """A semicolon also parts two tiers."""
    return [names for given in listed or [] for tier in given.split(";") if (names := split_names([tier]))]
