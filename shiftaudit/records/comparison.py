"""The records that compare models, or sites."""

from __future__ import annotations

from typing import Literal

from shiftaudit.records.causes import MetricResult, Overlap
from shiftaudit.records.fairness import DisparityChange
from shiftaudit.records.parts import Figure, Part
from shiftaudit.records.provenance import ModelOrigin, Stored
from shiftaudit.records.remedies import AlertImpact
from shiftaudit.records.sections import RowCounts


class Difference(Figure):
    """A model minus the first."""

    clear: bool
    worse: str | None
    """The one that is clearly worse, or more exposed."""
    material: bool = True
    """Of a metric in the target: the difference is as large as its tolerance."""
    helped: bool = False
    """Of a share: the shift helped both."""


class MetricDifferences(Part):
    target: Difference
    attributions: dict[str, Difference]


class ModelResult(Part):
    threshold: float | None
    metrics: dict[str, MetricResult]
    provenance: ModelOrigin


class GroupDifferences(Part):
    name: str
    rows: int | None
    differences: dict[str, dict[str, Figure]]


class Recommendation(Part):
    decision: Literal["switch", "stay", "too close to call"]
    model: str
    """The one to run."""
    text: str
    at_threshold: AlertImpact | None = None
    """Of the best other model."""


class Comparison(Part):
    format: int
    recommendation: Recommendation | None = None
    """None without labels."""
    deployed: str | None = None
    """The one of the models that the deployment runs."""
    conclusions: list[str]
    warnings: list[str] = []
    models: dict[str, ModelResult]
    differences: dict[str, dict[str, MetricDifferences]]
    """By model, then by metric."""
    subgroups: dict[str, list[GroupDifferences]]
    disparities: dict[str, list[DisparityChange]] = {}
    """By model, against the deployed one or else the first."""
    rows: dict[str, RowCounts]

    @property
    def decision(self) -> str | None:
        return self.recommendation.decision if self.recommendation else None

    @property
    def sentences(self) -> list[str]:
        return [self.recommendation.text, *self.conclusions] if self.recommendation else self.conclusions


class ComparisonRecord(Stored, Comparison):
    pass


class MatrixFigure(Figure):
    clear: bool


class MatrixCell(Part):
    """A model trained at one site and judged at another. `home` is its value on its own site's held-out rows."""

    trained: str
    judged: str
    home: float | None
    overlap: Overlap
    inputs: MatrixFigure
    outcome: MatrixFigure
    change: MatrixFigure


class MatrixData(Part):
    """What it was made from. `rows` are each site's labelled ones, and `unused` says why a column is no input."""

    file: str | None
    site: str
    label: str
    event: list[str]
    rows: dict[str, int | None]
    other_sites: int
    categories: list[str]
    unused: dict[str, str]


class Matrix(Part):
    data: MatrixData
    abroad: dict[str, MatrixFigure]
    """By site, how much worse its model does at the other sites than their own models, on average."""
    worst: str | None
    """The site whose model does so by most, if that is clear."""
    metric: str
    threshold: float | None
    sites: list[str]
    inputs: list[str]
    left_out: bool
    cells: list[MatrixCell]

    def get_cell(self, trained: str, judged: str) -> MatrixCell | None:
        return next((cell for cell in self.cells if (cell.trained, cell.judged) == (trained, judged)), None)

    def get_home_value(self, site: str) -> float | None:
        return next((cell.home for cell in self.cells if cell.trained == site), None)

    @property
    def largest_change(self) -> float:
        return max(abs(cell.change.value or 0) for cell in self.cells) or 1
