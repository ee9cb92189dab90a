"""Noise for the cell-key method (Fraser and Wooton 2005): the same rows always draw the same noise, other rows new.

Every row has a key, the hash of its values. A sample's cell key is the sum of its rows' keys.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np
import pandas as pd

from shiftaudit.stats.arrays import Floats, Ints

NOISE_IN_PATIENTS = 2.0  # the noise's standard deviation, over the largest change that one patient can make
MAX_NOISE_IN_ERRORS = 0.5  # the same, over the estimate's standard error
MAX_DRAW = 2.5  # standard deviations


@dataclass(frozen=True)
class CellKeys:
    """The cell keys of the source and of the target, and a multiplier of mean 0 and variance 1 for each row.

    The sum of the rows' influences times their multipliers is noise with the estimates' own correlations, as in a
    multiplier bootstrap. Averaging many published values of the same patients therefore does not remove it.
    """

    by_sample: tuple[int, int]
    multipliers: Floats = field(compare=False, repr=False)

    @classmethod
    def from_rows(cls, row_keys: Ints, source_count: int, patients: Ints | None) -> CellKeys:
        """`row_keys` are uint64, source first. One patient's rows share a multiplier, and so do identical rows."""
        sums = np.array([part.sum(dtype=np.uint64) for part in np.split(row_keys, [source_count])])
        salts = np.repeat(sums, [source_count, len(row_keys) - source_count])
        draws = pd.util.hash_array((row_keys if patients is None else patients.astype(np.uint64)) ^ salts)
        multipliers = np.sqrt(12) * (draws / 2.0**64 - 0.5)
        if patients is None:
            codes = pd.factorize(row_keys)[0]
            multipliers /= np.sqrt(np.bincount(codes))[codes]
        return cls((int(sums[0]), int(sums[1])), multipliers)

    def select_rows(self, rows: np.ndarray | slice) -> CellKeys:
        """A subset keeps its samples' keys, or a value that stays the same would show that a patient is not in it."""
        return CellKeys(self.by_sample, self.multipliers[rows])


def draw_noise(cell_key: int, *labels: object) -> float:
    """Return a standard normal draw, within MAX_DRAW, that depends only on the arguments."""
    digest = hashlib.sha256(repr((cell_key, *labels)).encode()).digest()
    draw = NormalDist().inv_cdf((int.from_bytes(digest[:6]) + 0.5) / 2**48)
    return min(max(draw, -MAX_DRAW), MAX_DRAW)


def compute_noise_scale(patient_influence: float, standard_error: float) -> float:
    """Return the noise's standard deviation for an estimate that one patient can move by `patient_influence`."""
    scale = min(NOISE_IN_PATIENTS * patient_influence, MAX_NOISE_IN_ERRORS * standard_error)
    return scale if np.isfinite(scale) else 0.0
