"""An estimate with its sampling error."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np

from shiftaudit.stats.arrays import Floats

Z95 = 1.959964


def get_critical_value(level: float) -> float:
    """Return the z score at which a two-sided test rejects at the significance `level`."""
    return -NormalDist().inv_cdf(level / 2)


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. `influences` is how much each patient moves it, where that was kept.

    `cell_key` and `noise` are for disclosure control: see `perturbation.CellKeys`. The noise has the standard
    deviation of the estimate itself.
    """

    value: float
    low: float
    high: float
    influences: Floats | None = field(default=None, compare=False, repr=False)
    cell_key: int = field(default=0, compare=False, repr=False)
    noise: float | None = field(default=None, compare=False, repr=False)

    @classmethod
    def from_variance(cls, value: float, variance: float) -> Estimate:
        margin = Z95 * max(float(variance), 0.0) ** 0.5
        return cls(float(value), float(value) - margin, float(value) + margin)

    @classmethod
    def from_influences(cls, value: float, influences: Floats, other_variance: float = 0.0) -> Estimate:
        """`other_variance` is the variance that does not come from sampling patients."""
        influences = influences.astype(float, copy=False)
        interval = cls.from_variance(value, _sum_squares(influences) + other_variance)
        return cls(interval.value, interval.low, interval.high, influences)

    def __sub__(self, other: Estimate) -> Estimate:
        """Of two estimates over the same patients, so that what they share cancels."""
        assert self.influences is not None
        assert other.influences is not None
        change = Estimate.from_influences(
            self.value - other.value, self.influences - other.influences, self._other_variance + other._other_variance
        )
        noise = None if self.noise is None or other.noise is None else self.noise - other.noise
        return replace(change, cell_key=self.cell_key + other.cell_key, noise=noise)

    @property
    def _other_variance(self) -> float:
        assert self.influences is not None
        sampled = _sum_squares(self.influences)
        # Less what rounding leaves, so that equal estimates differ by exactly nothing.
        return max(self.error**2 - sampled * (1 + 1e-6), 0.0)

    def without_influences(self) -> Estimate:
        return replace(self, influences=None)

    def shift_by(self, by: float) -> Estimate:
        return replace(self, value=self.value + by, low=self.low + by, high=self.high + by)

    def scale_by(self, factor: float) -> Estimate:
        low, high = sorted((self.low * factor, self.high * factor))
        influences = None if self.influences is None else self.influences * factor
        noise = None if self.noise is None else self.noise * factor
        return Estimate(self.value * factor, low, high, influences, self.cell_key, noise)

    def widen_interval(self, factor: float) -> Estimate:
        """With an interval this many times as wide."""
        low, high = (self.value + factor * (end - self.value) for end in (self.low, self.high))
        return replace(self, low=low, high=high)

    def center_on(self, value: float) -> Estimate:
        """Another estimate of the same figure, with this interval stretched to hold it if need be."""
        return Estimate(value, min(self.low, value), max(self.high, value))

    @property
    def error(self) -> float:
        return (self.high - self.low) / (2 * Z95)

    def is_significant(self, level: float = 0.05) -> bool:
        # The margin keeps rounding error from counting when the interval has no width.
        return abs(self.value) > get_critical_value(level) * self.error + 1e-12


def _sum_squares(values: Floats) -> float:
    return float(np.einsum("i,i", values, values))
