"""A model's scores beside the labels of the same rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from shiftaudit.stats.arrays import Flags, Floats, select_optional, select_rows
from shiftaudit.stats.formula import to_logit
from shiftaudit.stats.stay_courses import StayCourses

Kind = Literal["probability", "points", "regression", "multiclass"]

BINARY: tuple[Kind, ...] = ("probability", "points")
CALIBRATED: tuple[Kind, ...] = ("probability", "multiclass")
NUMERIC: tuple[Kind, ...] = (*BINARY, "regression")

MIN_SCORE = 1e-4  # so that scores of 0 and 1 have log odds


@dataclass(frozen=True)
class Predictions:
    """Labels `(rows,)` and scores `(rows,)`, or `(rows, classes)` with labels that index the classes.

    Attributes:
        sample_weights: How many patients each row stands for, with a mean of 1 in each sample.
        observed_label: Where some labels are hidden, 0, 1 or NaN. `label` is then a pseudo-outcome: a row counts as
            an event with that weight, and as a non-event with one minus it.
        likelihood_weights: `sample_weights`, scaled so that a likelihood claims only the information that it has.
        variance_gaps: By how much each pseudo-outcome's squared residual falls short of its expected value.
        threshold_risk: The risk from which an alert is worth its cost, where that is not `threshold` itself.
        is_stay_maximum: Each score is the highest of a stay's probabilities.
        is_yes_no: The model gives only 0 or 1.
    """

    label: Floats
    score: Floats
    kind: Kind
    threshold: float | None = None
    sample_weights: Floats | None = None
    observed_label: Floats | None = None
    likelihood_weights: Floats | None = None
    variance_gaps: Floats | None = None
    threshold_risk: float | None = None
    courses: StayCourses | None = None
    is_stay_maximum: bool = False
    is_yes_no: bool = False

    def __getitem__(self, rows: slice | np.ndarray) -> Predictions:
        return replace(
            self,
            label=select_rows(self.label, rows),
            score=select_rows(self.score.T, rows).T,
            sample_weights=select_optional(self.sample_weights, rows),
            observed_label=select_optional(self.observed_label, rows),
            likelihood_weights=select_optional(self.likelihood_weights, rows),
            variance_gaps=select_optional(self.variance_gaps, rows),
            courses=self.courses and self.courses[rows],
        )

    @property
    def is_event(self) -> Flags:
        """The rows that are known to have had the event. None have, unless the outcome is binary."""
        known = self.label if self.observed_label is None else self.observed_label
        return np.asarray((known == 1) & (self.kind in BINARY))

    @property
    def effective_size(self) -> float:
        """The number of equally weighted, fully labelled rows that would tell as much as these."""
        return float(len(self.label) if self.likelihood_weights is None else self.likelihood_weights.sum())

    def compute_mean(self, values: Floats) -> tuple[float, Floats]:
        """Return the weighted mean of `values`, `(rows,)`, and each row's influence on it."""
        shares = self.normalize_weights()
        mean = float(shares @ values)
        return mean, shares * (values - mean)

    def normalize_weights(self) -> Floats:
        """Return the rows' sample weights, summing to 1."""
        weights = np.ones(len(self.label)) if self.sample_weights is None else self.sample_weights
        return np.asarray(weights / weights.sum())

    def with_both_labels(self) -> Predictions:
        """Return every row as an event, and then every row as a non-event."""
        labels = np.repeat([1.0, 0.0], len(self.score))
        return Predictions(
            labels,
            np.tile(self.score, 2),
            self.kind,
            self.threshold,
            threshold_risk=self.threshold_risk,
            courses=self.courses and self.courses.map_arrays(lambda values: np.tile(values, 2)),
        )

    def to_linear_scale(self, scores: Floats) -> Floats:
        """Return `scores` as log odds if they are made of probabilities, and otherwise as they are."""
        return to_logit(scores, MIN_SCORE) if self.kind == "probability" or self.is_stay_maximum else scores

    @property
    def has_alerts(self) -> bool:
        return self.kind in BINARY and self.threshold is not None

    @property
    def alert(self) -> Floats:
        return (self.score >= (0.5 if self.threshold is None else self.threshold)).astype(float)

    @property
    def is_stay_ranking(self) -> bool:
        """Whether the scores are the stays' highest probabilities, and count only as points."""
        return self.is_stay_maximum and self.kind == "points"

    @property
    def caught(self) -> Floats:
        """1 for an event with an alert that came in time."""
        timeliness = self.courses.timeliness if self.courses else None
        return self.label * self.alert * (1 if timeliness is None else timeliness)

    @property
    def decision_risk(self) -> float | None:
        """The risk at which net benefit weighs false alerts, if one is known."""
        if self.threshold_risk is None and self.kind == "probability" and not self.is_yes_no:
            return self.threshold if self.threshold and 0 < self.threshold < 1 else None
        return self.threshold_risk

    @property
    def label_probability(self) -> Floats:
        """The probability that the model gave to what happened."""
        if self.kind == "multiclass":
            return self.score[np.arange(len(self.label)), self.label.astype(int)]
        return np.where(self.label == 1, self.score, 1 - self.score)
