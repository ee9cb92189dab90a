"""The section on labels that were estimated. A list has the source's value and then the target's."""

from __future__ import annotations

from shiftaudit.records.parts import Compared, Figure, Part


class CensoringResult(Part):
    horizon_days: float
    censored: list[float | None]
    """The share of patients whose follow-up ended before the horizon, with no event."""
    competing: list[float | None]
    """The share with a competing event."""


class TreatmentResult(Part):
    treated: list[float | None]
    """The share of patients who were treated."""
    treated_high: float | None
    """The same for the target's patients with an alert or, with no threshold, for its highest fifth of scores."""
    treated_low: float | None
    """The same for its other patients."""
    prevented: Figure | None
    """The events that treatment appears to prevent, per 1,000 of the target's patients who were judged."""
    positivity_limit: float | None
    """The score from which hardly anybody is untreated. Only patients below it are judged."""


class ProxyResult(Part):
    sensitivity: Compared | None
    specificity: Compared | None
    drifted: bool


class LabelEstimation(Part):
    effective_rows: list[int | None]
    """The number of equally weighted, fully labelled rows that would tell as much."""
    reviewed: list[int | None] | None = None
    """The rows that were reviewed, where those are a sample."""
    censoring: CensoringResult | None = None
    treatment: TreatmentResult | None = None
    proxy: ProxyResult | None = None
    notes: list[str]
    """What was estimated, and on which assumptions."""


class IncompleteLabels(Part):
    label_estimation: LabelEstimation | None = None
