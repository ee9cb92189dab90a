"""The other sections of an audit's record, one for each analysis."""

from __future__ import annotations

from shiftaudit.config.file_format import ColumnType
from shiftaudit.records.causes import Movement
from shiftaudit.records.parts import Compared, Figure, GroupShare, Part


class RowCounts(Part):
    """What became of one side's rows. Counts are rounded to 5, and None from 1 to 10."""

    received: int | None
    excluded: dict[str, int | None]
    immature: int | None
    unlabelled: int | None
    labelled: int | None
    skipped_lines: dict[str, int] = {}
    """The file's lines that are no rows, by their kind."""
    match_rate: float | None = None


class GraphNode(Part):
    columns: list[str]
    parents: list[str]


class Coverage(Part):
    """What was audited."""

    labelled: bool = False
    rows: dict[str, RowCounts] = {}
    columns: dict[str, ColumnType] = {}
    graph: dict[str, GraphNode] = {}
    outcome_node: str | None = None
    judged_through: str | None = None


class CalibrationPoint(Part):
    score: float | None
    observed: float | None
    low: float | None
    high: float | None


class Subgroup(Part):
    name: str
    rows: list[int | None]
    metrics: dict[str, Compared | None]


class Performance(Part):
    performance: dict[str, Compared | None] = {}
    calibration: dict[str, list[CalibrationPoint]] | None = None
    subgroups: dict[str, list[Subgroup]] = {}
    scores: list[GroupShare] | None = None
    missingness: dict[str, list[float | None]] = {}


class ExpectedMetric(Figure):
    """The estimate for the target, beside the source's measured value."""

    source: float | None


class Expected(Part):
    expected: dict[str, ExpectedMetric] = {}


class Contribution(Part):
    contribution: float | None
    low: float | None
    high: float | None


class Suppression(Part):
    nodes: list[str]
    pairwise_additive: float | None
    covariance: float | None


class DriversResult(Part):
    """Each node's share of the variance of a response."""

    contributions: dict[str, Contribution]
    explained: float | None
    interactions: float | None
    pairwise: dict[str, dict[str, float | None]]
    pairwise_additive: dict[str, dict[str, float | None]]
    suppressions: list[Suppression]
    warnings: list[str]


class RootCauses(Part):
    root_causes: dict[str, DriversResult] | None = None


class NewestRows(Part):
    since: str
    compared: bool
    movements: dict[str, list[Movement]]


class EarlyWarning(Part):
    early_warning: NewestRows | None = None


class Freshness(Part):
    stale: bool = False
    """An earlier night audited this very snapshot."""
    feed_failures: list[str] = []
    """Why new rows could not be brought in, so that the audit is of an earlier snapshot."""
