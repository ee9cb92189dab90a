"""Where a column may be cut or named, so that no rule is made of a few patients' own values."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats.arrays import Floats, Ints, get_quantiles
from shiftaudit.stats.patient_counts import SMALL_CELL, count_patients

MAX_DISTINCT = 8  # values of a number, up to which they can be named one by one
LISTED_LEVELS, LISTED_BANDS = 12, 4  # of a listed subgroup's column
PATIENTS_A_BAND = 60  # so that no edge is near a few patients' values


def is_named(column: pd.Series, limit: int = MAX_DISTINCT) -> bool:
    """Whether its values are taken one by one, as categories are."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    return column.head(100 * limit).nunique() <= limit and column.nunique() <= limit


def find_common_levels(column: pd.Series, samples: PooledSamples, limit: int) -> tuple[Ints, list[float | str]]:
    """Each row's level, and the levels that enough patients have. Then come one for the others and one for missing."""
    codes, levels = pd.factorize(column, sort=True)
    sides = [count_patients(codes[side] + 1, len(levels) + 1, samples.get_patients(side))[1:] for side in samples.sides]
    counts = np.max(sides, axis=0)
    named = sorted(code for code in np.argsort(-counts, kind="stable")[:limit] if counts[code] > SMALL_CELL)
    numbered = np.r_[np.full(len(levels), len(named)), len(named) + 1]
    numbered[named] = np.arange(len(named))
    return numbered[codes], levels[named].tolist()


def compute_band_edges(column: pd.Series, samples: PooledSamples, limit: int) -> tuple[Ints, list[float]]:
    """Each row's band, and round edges that lie well inside the bulk of the patients. The last band is for missing."""
    values = column.to_numpy()
    present = ~np.isnan(values)
    patients = count_patients(present, 2, samples.patients)[1]
    count = int(np.clip(patients // PATIENTS_A_BAND, 1, limit))
    edges = round_edges(get_quantiles(np.sort(values[present]), np.arange(1, count) / count))
    bands = (values >= np.array(edges)[:, None]).sum(axis=0, dtype=np.uint8)  # Quicker than a search among so few.
    return np.where(present, bands, len(edges) + 1).astype(np.int64), edges


def round_edges(values: Floats) -> list[float]:
    """To two digits of their spread, or of their own size where that is less. Sorted, and each once."""
    spread = float(np.ptp(values)) if len(values) else 0
    scales = (min(spread, abs(value) or spread) or abs(value) or 1 for value in values)
    digits = (1 - int(np.floor(np.log10(scale))) for scale in scales)
    return sorted({round(float(value), places) + 0.0 for value, places in zip(values, digits, strict=True)})
