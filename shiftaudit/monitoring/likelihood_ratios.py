"""Daily log likelihood ratios of each alternative hypothesis against the source. They add over days and sites."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from shiftaudit.monitoring.directions import PRIOR, Direction
from shiftaudit.monitoring.events import EventKind
from shiftaudit.stats.arrays import Flags, Floats, Ints

SIZES = np.array([2.0, 3.2, 5.0, 8.0])  # in units; close enough that a change between two loses little to either
SIZE_PRIOR = np.array([0.25, 0.35, 0.3, 0.1])
DAILY = ("evidence", "information", "repeats")

Role = Literal["harm", "unless calibrated", "calibrated"]


def build_size_powers(sizes: Floats) -> Floats:
    """Evidence is a smooth function of the size, and is nothing at 0. So a polynomial gives it for any other."""
    return np.asarray(sizes[:, None] ** np.arange(1, len(SIZES) + 1))


TO_POLYNOMIAL = np.linalg.inv(build_size_powers(SIZES))


@dataclass(frozen=True)
class AlternativeHypothesis:
    """Events become commoner along a direction, or with a `sign` of −1 rarer. `column` is the class's.

    The `role` of a change towards calibration is `calibrated` if it ends there, which is an improvement, and otherwise
    `unless calibrated`: it is harm only if it explains the outcomes much better than every improvement does.
    """

    events: EventKind
    column: int | None
    direction: Direction
    sign: int
    role: Role = "harm"

    @property
    def key(self) -> tuple[object, ...]:
        return self.events, self.column, self.direction.shape, self.direction.name, self.sign, self.role


@dataclass(frozen=True)
class DailyLogLikelihoodRatios:
    """`evidence` is `(hypotheses, sizes, days)` of log likelihood ratios, for the `days` that have rows.

    `information` and `repeats` are `(hypotheses, days)`: the variance of the residuals' sum if rows were independent,
    and what patients with several rows add to it. `baseline_variance` is `(hypotheses,)`: the variance, in units, of
    the source's own estimate.
    """

    hypotheses: list[AlternativeHypothesis]
    days: np.ndarray
    evidence: Floats
    information: Floats
    repeats: Floats
    baseline_variance: Floats

    @property
    def prior(self) -> Floats:
        """`(hypotheses, sizes)`. One that is harm `unless calibrated` has its twin's weight. The others sum to 1.

        That costs no false alarms, since its twin's null is calibration, which the source is clearly short of.
        """
        shapes = Counter(
            hypothesis.direction.shape for hypothesis in self.hypotheses if hypothesis.role != "unless calibrated"
        )
        weights = np.array(
            [PRIOR[hypothesis.direction.shape] / shapes[hypothesis.direction.shape] for hypothesis in self.hypotheses]
        )
        return np.outer(weights / sum(PRIOR[shape] for shape in shapes), SIZE_PRIOR)

    def select_roles(self, *roles: Role) -> DailyLogLikelihoodRatios:
        kept = np.array([hypothesis.role in roles for hypothesis in self.hypotheses], dtype=bool)
        arrays = {name: getattr(self, name)[kept] for name in (*DAILY, "baseline_variance")}
        return replace(
            self, hypotheses=[hypothesis for hypothesis in self.hypotheses if hypothesis.role in roles], **arrays
        )

    def select_days(self, days: Flags | slice) -> DailyLogLikelihoodRatios:
        daily = {name: getattr(self, name)[..., days] for name in ("days", *DAILY)}
        return replace(self, **daily)

    @staticmethod
    def concatenate_spans(spans: Sequence[DailyLogLikelihoodRatios]) -> DailyLogLikelihoodRatios:
        """Concatenate spans under the last one's hypotheses. A span that lacks one has no evidence for it."""
        last, daily = spans[-1], {name: list[Floats]() for name in DAILY}
        for span in spans:
            for name, values in zip(DAILY, span._align_hypotheses(last.hypotheses), strict=True):
                daily[name].append(values)
        days = np.concatenate([span.days for span in spans])
        evidence, information, repeats = (np.concatenate(daily[name], axis=-1) for name in DAILY)
        return DailyLogLikelihoodRatios(last.hypotheses, days, evidence, information, repeats, last.baseline_variance)

    def _align_hypotheses(self, hypotheses: list[AlternativeHypothesis]) -> list[Floats]:
        arrays = [getattr(self, name) for name in DAILY]
        if hypotheses is self.hypotheses:
            return arrays
        indices = {hypothesis.key: index for index, hypothesis in enumerate(self.hypotheses)}
        chosen = [indices.get(hypothesis.key, -1) for hypothesis in hypotheses]
        return [np.concatenate([one, np.zeros((1, *one.shape[1:]), one.dtype)])[chosen] for one in arrays]


@dataclass(frozen=True)
class ResidualTerms:
    """Evidence is linear in the labels: a row's residual counts `gains` times its value in one of the `vectors`.

    Attributes:
        source_vectors, vectors: `(vectors, rows)`, for the source's rows and for the log's.
        information: `(vectors, days)`, the variance of each day's sum of residuals along each vector.
        vector_indices: `(hypotheses,)`.
        gains: `(hypotheses, sizes)`.
    """

    source_vectors: Floats
    vectors: Floats
    information: Floats
    vector_indices: Ints
    gains: Floats
