"""The record of a model's validation on one table."""

from __future__ import annotations

from shiftaudit.records.alerts import DecisionCurve, LeadPoint
from shiftaudit.records.fairness import Fairness
from shiftaudit.records.parts import Figure, Part, Reason, Verdict
from shiftaudit.records.provenance import Stored
from shiftaudit.records.sections import CalibrationPoint, RowCounts


class MetricRow(Part):
    """The metrics of one subgroup, or at one threshold. One is None where it is undefined or withheld."""

    name: str
    rows: int | None = None
    metrics: dict[str, Figure | None]


class FirstValidation(Fairness, DecisionCurve):
    format: int
    verdict: Verdict
    summary: str
    next_step: str
    reasons: list[Reason]
    warnings: list[str]
    more_patients: int | None
    """Further patients that would settle what is unclear."""
    label: str
    score: str | None
    """The columns of logged scores, if there are any."""
    threshold: float | None
    rows: RowCounts
    events: int | None
    metrics: dict[str, Figure | None]
    calibration: list[CalibrationPoint]
    thresholds: list[MetricRow]
    lead_curve: list[LeadPoint]
    subgroups: dict[str, list[MetricRow]]
    file_sha256: str | None = None
    """Of the table, if it was one file."""


class FirstValidationRecord(Stored, FirstValidation):
    file: str | None = None
    """The name of the file that was validated, unless that was the deployment's source."""
