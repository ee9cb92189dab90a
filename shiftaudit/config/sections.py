"""The models of `params.yaml`. Their descriptions are the reference in docs/settings.md."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from shiftaudit.config.feeds import Feed
from shiftaudit.config.fields import (
    Cell,
    Cron,
    Filter,
    Metrics,
    Names,
    Section,
    Timezone,
    Tolerance,
    Window,
    Windows,
)
from shiftaudit.config.file_format import ColumnType, Decimal, FileFormat, check_column_types
from shiftaudit.config.web import Web
from shiftaudit.errors import InputError, suggest_name
from shiftaudit.stats.graph import Graph, with_parents
from shiftaudit.stats.metrics import Metric, RowLoss, find_metric
from shiftaudit.stats.shapley import Order


class Node(Section):
    columns: Names
    """The node's columns."""
    parents: Names = []
    """The nodes that directly cause it."""


class Files(Section):
    encoding: str | None = None
    """The encoding of text files. By default UTF-8."""
    decimal: Decimal | None = None
    """The decimal mark, where the numbers leave it in doubt."""
    day_first: bool | None = None
    """Whether 01/02/2026 is 1 February, where the dates leave it in doubt."""
    missing: Names = []
    """More spellings of a missing value: `unknown` for every column, or `died=9` for one."""
    sheet: str | None = None
    """The sheet to read from a workbook that has several."""

    def build_format(self, own: Files | None = None) -> FileFormat:
        """How to read one table. Its `own` settings come before these, and its spellings of missing join these."""
        own = own or Files()
        chosen = self.model_dump(exclude_none=True) | own.model_dump(exclude_none=True)
        chosen["missing"] = (*self.missing, *own.missing)
        return FileFormat(**chosen)


class Snapshot(Section):
    repo: str = "."
    """A DVC repository: a path from the workspace, or a git URL."""
    path: str
    """The file, or folder of Parquet files, in that repository."""
    rev: str = "HEAD"
    """A branch, tag or commit. It is resolved anew at every audit."""
    files: Files | None = None
    """How to read this table, where that differs from the deployment's `files`."""
    feed: Feed | None = Field(default=None, exclude=True)
    """For a target or outcomes, where each routine audit first gets new rows from."""


class Period(Section):
    where: Filter = {}
    """Keep rows in which each of these columns has one of the values given."""
    window: Window | None = None
    """Keep rows whose `time` is in `A..B`, both days included. Either end can be left out."""
    last_days: int | None = Field(default=None, gt=0, le=36_500)
    """Keep rows from midnight this many days before the audit's time."""
    exclude: Windows = []
    """Dates or windows to leave out."""


class Rows(Period, Snapshot):
    @property
    def period(self) -> Period:
        return Period.model_construct(**{name: getattr(self, name) for name in Period.model_fields})


class OutcomeTable(Snapshot):
    key: str
    """The column that both tables share."""
    where: Filter = {}
    """Keep its rows in which each of these columns has one of the values given, such as one type of event."""
    events_only: bool = False
    """The table lists only events. A stay that it lacks is negative once closed, and pending until then."""
    closed: str | None = None
    """Needed with `events_only`, unless there is an `event_time`: the log's column of the time at which each stay
    closed."""


class ReviewTable(Snapshot):
    key: str
    """The log's column that identifies a chart."""


class Encounters(Section):
    id: str
    """The column that names the stay."""
    keep: Literal["first", "last", "highest"] = "first"
    """Which score stands for the stay. Features come from its last row for `last`, and otherwise from its first."""
    before: str | None = None
    """A time column, in the log or the outcomes, such as the outcome's onset. Scores from then on are ignored."""


class Alerts(Section):
    silence_hours: float = Field(default=0, ge=0)
    """How long after an alert a stay raises no other."""
    min_lead_hours: float = Field(default=0, ge=0)
    """An alert that comes later than this before the onset catches nothing."""
    max_lead_hours: float | None = Field(default=None, gt=0)
    """An alert that comes earlier than this before the onset catches nothing."""

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        if self.max_lead_hours is not None and self.max_lead_hours <= self.min_lead_hours:
            raise InputError("`max_lead_hours` must be greater than `min_lead_hours`.")
        return self

    @property
    def has_lead_window(self) -> bool:
        return bool(self.min_lead_hours or self.max_lead_hours)


class Model(Section):
    score: str | dict[Cell, str] | None = None
    """The column of logged scores; for several classes, a mapping from each class to its column. With `uri`, the
    model's scores are audited and checked against these."""
    uri: str | None = None
    """An MLflow model, such as `models:/mortality@champion`. It is run as trusted code."""
    inputs: Names | None = None
    """The model's columns in its own order, if it was trained on arrays and has no signature."""
    output: Cell | None = None
    """The model's column or class that is the score, where its name does not match `event`."""
    points: bool = False
    """The scores are points, not probabilities. Needed only if they all lie between 0 and 1."""

    @model_validator(mode="after")
    def _has_scores(self) -> Self:
        if self.score is None and self.uri is None:
            raise InputError("Give `score`, a column, or `uri`, an MLflow model.")
        return self


class Schedule(Section):
    cron: Cron = "0 2 * * *"
    """When `serve` audits the deployment, as crontab reads it."""
    timezone: Timezone = "UTC"
    """The time zone of `cron`."""


class Analysis(Section):
    """What an audit needs besides where its tables are."""

    model: Model
    """Where the scores come from."""
    label: str | None = None
    """The outcome's column. A missing label is pending, never negative."""
    event: Cell | Annotated[list[Cell], Field(min_length=1)] | None = None
    """The label's value that the score predicts, when that is not 1, true or yes. A list means any of its values."""
    columns: Annotated[dict[str, ColumnType], BeforeValidator(check_column_types)] = {}
    """Each column's type: `number`, `category`, `id`, `time` or `ignore`. Only the first two can be inputs. For a
    column that is not listed, one is proposed at each audit."""
    graph: Annotated[dict[str, Node] | None, BeforeValidator(with_parents)] = None
    """The causal graph, or a list of nodes that each depend on all before. By default `inputs`, and
    `outcome` given `inputs`."""
    inputs: Names | None = None
    """The columns of the default graph's `inputs`. By default every number and category."""
    metrics: Metrics = []
    """Any of them can raise the verdict. For probabilities the default is brier, auroc and observed_expected, and with
    a `threshold` also sensitivity, ppv, net_benefit and alert_rate. `encounters` adds lead_time and alert_burden."""
    threshold: float | None = None
    """The score from which the model raises an alert."""
    threshold_risk: float | None = Field(default=None, gt=0, lt=1)
    """The risk from which an alert is worth its cost, for net benefit. By default the `threshold` or, where scores are
    not probabilities, the source's risk at it."""
    alerts: Alerts | None = None
    """With `encounters`: how alerts are silenced, and when one counts as a catch."""
    tolerances: dict[str, Tolerance] = {}
    """The worsening that is material, in the metric's units or as a percentage of the source's value."""
    group_tolerance: float = Field(default=1.5, gt=1, le=100)
    """The change in a group's odds of the outcome, beyond everyone's, that is material. For a numeric outcome, its
    logarithm is in standard deviations of the model's errors."""
    floors: dict[str, float] = {}
    """The worst acceptable value of a metric: a ceiling for losses, a floor for the others."""
    floors_for_groups: bool = False
    """Each group of the `subgroups` must meet the `floors` too."""
    owner: str | None = None
    """Who acts on the verdict."""
    subgroups: Names = []
    """Columns to break performance down by. Each of their groups is tested for harm, and compared with a reference
    group."""
    reference_groups: dict[str, Cell] = {}
    """By column of the `subgroups`, the group that the others are compared with. By default the source's largest."""
    patient: str | None = None
    """The column of patient ids, when a patient can have several rows."""
    order: Order = "symmetric"
    """The orders that Shapley values average over."""
    fixed: Names = []
    """Nodes held at the source."""
    root_causes: Literal["auto", "always", "never"] = "auto"
    """When to find what drives the errors. `auto` is for incidents and when a harmful cause is found."""
    seed: int = Field(default=0, ge=0)
    """Sets the folds and any sampled orders."""
    files: Files = Field(default_factory=Files)
    """How to read the files."""
    where: Filter = {}
    """Keep rows of both tables in which each of these columns has one of the values given."""
    time: str | None = None
    """The column of the time of each score. Windows, maturity and the early warning need it."""
    timezone: Timezone | None = None
    """The site's time zone. By default the schedule's, or UTC."""
    encounters: Encounters | None = None
    """Reduce a stay's many scores to one row."""
    outcomes: OutcomeTable | None = None
    """A second table that holds the labels."""
    label_time: str | None = None
    """The column of the time at which each label became known. Later labels are pending."""
    horizon_days: float | None = Field(default=None, ge=0, le=36_500)
    """Rows are judged only this long after their `time`, since early labels are biased. With `duration` or
    `event_time`, the score is the risk by then, and rows are judged on their follow-up so far."""
    duration: str | None = None
    """The column of days from the score to the event or the end of follow-up."""
    event_time: str | None = None
    """In place of `duration`, the column of each event's time. Other stays are followed to the tables' last day."""
    competing_event: Cell | Annotated[list[Cell], Field(min_length=1)] | None = None
    """The label's value or values that rule the event out, such as death from another cause."""
    sample_weight: str | None = None
    """The column of each row's sampling weight, where the table is a sample of the patients."""
    label_probability: str | None = None
    """The column of each labelled row's probability of having been chosen for review."""
    proxy_label: str | None = None
    """The column of a cheap, imperfect label, such as a billing code."""
    reviews: ReviewTable | None = None
    """The results of chart review, with their sampling probabilities. `shiftaudit review` sets it."""
    treatment: str | None = None
    """The column that says who got the care that the score prompts. Performance is then that without it."""
    max_unlabelled: float = Field(default=0.2, ge=0, le=1)
    """The share of mature rows that may lack a label."""
    early_warning_days: int = Field(default=1, ge=0, le=365)
    """How many of the newest days are also compared with the source without labels. 0 turns that off."""

    @property
    def zone(self) -> str:
        return self.timezone or "UTC"

    @property
    def has_follow_up(self) -> bool:
        return bool(self.duration or self.event_time)

    @property
    def outcome_time(self) -> str | None:
        """The column that dates each label, if there is one."""
        return self.label_time or self.event_time

    @property
    def maturity_days(self) -> float | None:
        """How long a row waits before it is judged. With follow-up it does not wait."""
        return None if self.has_follow_up else self.horizon_days

    @property
    def hides_labels(self) -> bool:
        """Whether labels are estimated where censoring, review of a sample or treatment hides them."""
        return bool(self.has_follow_up or self.label_probability or self.reviews or self.treatment)

    @property
    def keep(self) -> str:
        return self.encounters.keep if self.encounters else "first"

    @property
    def onset_time(self) -> str | None:
        """The column of each event's onset, from which lead times are counted."""
        return (self.encounters and self.encounters.before) or self.event_time

    @property
    def needs_probabilities(self) -> bool:
        """Whether a metric that the settings name treats the scores as probabilities."""
        return any("points" not in metric.kinds for metric in self.find_metrics([*self.metrics, *self.floors]))

    @property
    def graph_spec(self) -> dict[str, dict[str, list[str]]] | None:
        return None if self.graph is None else {name: node.model_dump() for name, node in self.graph.items()}

    def find_metrics(self, metrics: Iterable[str | RowLoss]) -> list[Metric]:
        """Return the metrics that `metrics` name. A function in the setting `metrics` is known by its name too."""
        functions = {find_metric(metric).name: metric for metric in self.metrics if callable(metric)}
        return [find_metric(metric if callable(metric) else functions.get(metric, metric)) for metric in metrics]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (
            self.graph_spec is not None
            and Graph.from_spec(self.graph_spec).find_node(self.label) is None
            and self.label
        ):
            raise InputError(f"The label {self.label!r} is in no node of the graph. Add a node for it.")
        if len({metric.name for metric in map(find_metric, set(self.metrics))}) < len(set(self.metrics)):
            raise InputError("Two functions in `metrics` have one name. Define each with `def` and its own name.")
        self.find_metrics(self.tolerances)
        for metric in self.find_metrics([*self.metrics, *self.floors]):
            if metric.needs_label and self.label is None:
                raise InputError(f"{metric.name} needs `label`.")
            if metric.needs_threshold and self.threshold is None:
                raise InputError(f"{metric.name} needs `threshold`, the score at which the model raises an alert.")
        if self.outcomes and self.label is None:
            raise InputError("`outcomes` needs `label`, a name for the outcome.")
        if self.time is None and (self.maturity_days or self.encounters or self.event_time):
            raise InputError(
                "`horizon_days`, `event_time` and `encounters` need `time`, the column of each score's time. "
                "With `duration`, `horizon_days` does not."
            )
        return self

    @model_validator(mode="after")
    def _check_alerts_and_groups(self) -> Self:
        if self.alerts and not self.encounters:
            raise InputError("`alerts` needs `encounters`, which names each score's stay (--encounter).")
        if self.alerts and self.alerts.has_lead_window and not self.onset_time:
            raise InputError("`min_lead_hours` and `max_lead_hours` need `encounters.before`, the onset (--onset).")
        for column in self.reference_groups.keys() - self.subgroups:
            raise InputError(f"`reference_groups` names {column!r}, which is not among the `subgroups`.")
        return self

    @model_validator(mode="after")
    def _check_incomplete_labels(self) -> Self:
        if self.label is None and (self.hides_labels or self.proxy_label):
            raise InputError(
                "`duration`, `event_time`, `label_probability`, `proxy_label` and `treatment` need `label`."
            )
        if self.has_follow_up and not self.horizon_days:
            raise InputError(
                "`duration` and `event_time` need `horizon_days`, the days for which the score is the risk."
            )
        if self.competing_event is not None and not self.has_follow_up:
            raise InputError("`competing_event` needs `duration` or `event_time`.")
        if self.outcomes and self.outcomes.events_only and not (self.outcomes.closed or self.event_time):
            raise InputError("`events_only` needs `closed`, the column that says when a stay ended.")
        given = [
            name
            for name in ("duration", "event_time", "label_time", "label_probability", "reviews")
            if getattr(self, name)
        ]
        if self.has_follow_up and len(given) > 1:
            raise InputError(f"`{given[0]}` and `{given[1]}` cannot be combined. Remove one.")
        return self


class Deployment(Analysis):
    source: Rows
    """The reference: rows that the model was not trained on, since overfitting would read as drift."""
    target: Rows
    """The rows to audit."""
    challenger: str | None = None
    """An MLflow model to try beside the deployed one, on patients who came after it. `remedy --register` sets it."""
    schedule: Schedule = Field(default_factory=Schedule)
    """When to audit. The default is 02:00 every night."""
    notify: Names = Field(default=[], exclude=True)
    """Apprise URLs, `${VARIABLE}`s that hold them, or Prefect blocks as `block:slack-webhook/name`."""

    @property
    def one_log(self) -> bool:
        return (self.source.repo, self.source.path) == (self.target.repo, self.target.path)

    @property
    def snapshots(self) -> dict[str, Snapshot]:
        """Every table that an audit reads, by its role."""
        by_role = {"source": self.source, "target": self.target, "outcomes": self.outcomes, "reviews": self.reviews}
        return {role: snapshot for role, snapshot in by_role.items() if snapshot}

    @property
    def growing(self) -> list[Snapshot]:
        """The tables that get new versions."""
        return [self.target, self.outcomes] if self.outcomes else [self.target]

    @model_validator(mode="before")
    @classmethod
    def _one_clock(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(schedule := given.get("schedule", {}), dict):
            zone = given.get("timezone") or schedule.get("timezone") or "UTC"
            return {**given, "timezone": zone, "schedule": {"timezone": zone, **schedule}}
        return given

    @model_validator(mode="after")
    def _windows(self) -> Self:
        if self.time is None and any(r.window or r.last_days or r.exclude for r in (self.source, self.target)):
            raise InputError("A window needs `time`, the column of each score's time.")
        if self.target.last_days and self.target.last_days <= (self.horizon_days or 0):
            raise InputError("`target.last_days` must be longer than `horizon_days`, or no row is ever mature.")
        if any(table.feed and table.feed.is_incremental and not table.feed.key for table in self.growing):
            raise InputError("A query with :since needs `feed.key`, the columns that identify a row.")
        if self.source.feed and (self.source.feed != self.target.feed or not self.one_log):
            raise InputError(
                "A source has no `feed`. Give it to the target, and give the source that path and a window."
            )
        return self


class Settings(Section):
    defaults: dict[str, object] = {}
    """Any setting of a deployment. A deployment that sets it again replaces it whole."""
    deployments: dict[str, Deployment] = Field(min_length=1, max_length=5_000)
    """Each model at each site, by name."""
    cache_gb: float = Field(default=10, gt=0)
    """The size of the cache, past which the entries used longest ago are evicted."""
    dask: str | None = None
    """`local`, or a Dask scheduler's address, to run the audits there."""
    web: Web = Field(default_factory=Web)
    """The web application under `serve`."""

    @model_validator(mode="after")
    def _one_feed_a_table(self) -> Self:
        feeds: dict[tuple[str, str], Feed] = {}
        for table in (table for deployment in self.deployments.values() for table in deployment.growing):
            if table.feed and feeds.setdefault((table.repo, table.path), table.feed) != table.feed:
                raise InputError(f"{table.path} has two different feeds. Give each feed a `path` of its own.")
        return self

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not all(isinstance(given.get(k), dict) for k in ("defaults", "deployments")):
            return given
        for key in given["defaults"].keys() - Deployment.model_fields:
            raise InputError(f"defaults: Unknown key {key!r}. {suggest_name(key, Deployment.model_fields)}")
        own = given["deployments"].items()
        return {**given, "deployments": {n: given["defaults"] | d if isinstance(d, dict) else d for n, d in own}}
