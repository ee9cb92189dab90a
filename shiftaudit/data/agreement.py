"""Whether a model gives the scores that were logged."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shiftaudit.stats.arrays import Floats

SAME_MODEL = 0.999  # of the scores agree; the rest are ties in rounding


@dataclass(frozen=True)
class Agreement:
    """The share of each sample's rows in which the model gives the score that was logged."""

    column: str
    source: float
    target: float

    @property
    def agree(self) -> bool:
        return min(self.source, self.target) > SAME_MODEL

    def __str__(self) -> str:
        if self.agree:
            return f"The model's scores agree with those logged in {self.column!r}."
        return (
            f"The model's scores differ from those logged in {self.column!r}, in "
            f"{_format_share(1 - self.source)} of the "
            f"source's rows and {_format_share(1 - self.target)} of the target's. If this "
            "is the deployed model, its version "
            "or its inputs were different when those were logged."
        )


def _format_share(share: float) -> str:
    return "under 5%" if share < 0.05 else f"about {round(share * 20) / 20:.0%}"


def measure_agreement(scores: Floats, logged: Floats, sources: int, column: str) -> Agreement:
    source, target = map(_compute_equal_share, np.split(scores, [sources]), np.split(logged, [sources]))
    return Agreement(column, source, target)


def _compute_equal_share(scores: Floats, logged: Floats) -> float:
    """To within the rounding of the logged scores, or of single precision."""
    known = np.isfinite(logged)
    if scores.shape != logged.shape or not known.any():
        return float(not known.any())
    scores, logged = scores[known], logged[known]
    places = next((n for n in range(1, 7) if np.allclose(logged.round(n), logged, rtol=0, atol=1e-9)), 7)
    return float(np.isclose(scores, logged, rtol=1e-5, atol=0.51 * 10.0**-places + 1e-6).mean())
