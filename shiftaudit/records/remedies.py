"""The sections on what wins the loss back."""

from __future__ import annotations

from typing import Literal

from shiftaudit.records.fairness import DisparityChange
from shiftaudit.records.parts import Figure, Part
from shiftaudit.stats.formula import Formula


class Improvement(Part):
    """One metric on the same patients, as deployed and with other scores."""

    deployed: float | None
    remedied: float | None
    change: Figure


class AlertImpact(Part):
    """Another model at the threshold that it would be used with, against the deployed model at its own."""

    threshold: float
    caught: Improvement
    """Outcomes with an alert, per 1,000 patients."""
    alerts: Improvement
    """Alerts, per 1,000 patients."""
    sensitivity: Improvement
    ppv: Improvement
    net_benefit: Figure
    """The change, in true alerts per 1,000 patients."""


class Gains(Part):
    """Against the deployed model, on patients who played no part in the fit."""

    gain: Figure
    """By the yardstick; above zero is better."""
    metrics: dict[str, Improvement | None]
    caught: Figure | None
    """More outcomes with an alert, per 1,000 patients."""
    alerts: Figure | None
    """More alerts, per 1,000 patients."""
    at_threshold: AlertImpact | None = None
    """None with no threshold, or if it would reveal a small count."""
    disparities: list[DisparityChange] = []


class RemedyResult(Gains):
    title: str
    hurts: list[str]
    """The listed subgroups that it clearly leaves worse off."""
    fails_later: bool = False
    """It reads the inputs, and such an update of the earlier patients clearly does harm on the newest third."""
    threshold: float | None
    formulas: dict[int, Formula]
    """By the column of the scores."""
    written: list[str]
    """The formula as an analyst would type it, if it is short."""


class Ranking(Part):
    best: str
    reason: Literal["gain", "feed", "alerts", "unclear", "immaterial", "no scores"]
    advice: str
    yardstick: Literal["brier", "mse", "auroc", "net_benefit"]
    more_patients: int | None
    """Further labelled patients that would settle an unclear gain."""
    candidates: dict[str, RemedyResult]
    """From the least disruptive up."""


class Remedies(Part):
    remedies: Ranking | None = None


class ChallengerResult(Part):
    label: str
    status: Literal["waiting", "unclear", "confirmed", "worse"]
    text: str
    rows: int | None
    """The labelled rows that came after it was fitted."""
    gains: Gains | None


class Challenged(Part):
    challenger: ChallengerResult | None = None
