"""The sections on alerts: whether they are worth their cost, and when they come."""

from __future__ import annotations

from shiftaudit.records.parts import Figure, Part


class DecisionPoint(Part):
    """Net benefit where an alert is worth its cost from `risk` on. That of treating nobody is 0."""

    risk: float
    model: Figure
    treat_all: float | None


class DecisionCurve(Part):
    decision_curve: list[DecisionPoint] = []
    """In the target. Scores that are not probabilities keep their threshold at every risk."""
    threshold_risk: float | None = None
    """The risk at which the metric `net_benefit` weighs false alerts."""


class LeadPoint(Part):
    """The share of outcomes with an alert at least `hours` before the onset."""

    hours: float
    caught: Figure


class AlertTimingResult(Part):
    """Each list has the source's and then the target's."""

    lead_curves: list[list[LeadPoint]]
    stay_hours: list[float]
    """The median hours for which a stay without the outcome is scored."""
    interval_hours: list[float]
    """The median hours between two scores."""
    is_stay_maximum: bool
    exposure_share: float | None
    """Of a material change in the highest scores of stays without the outcome, the share that those two explain."""


class AlertTiming(Part):
    alert_timing: AlertTimingResult | None = None
