"""Categories whose rows have no patient id, but evidently belong to a few patients.

Their rows are grouped as those patients', so that disclosure control does not name the category.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from shiftaudit.data.tables.names import is_lifelong
from shiftaudit.stats.arrays import Flags, Floats, Ints
from shiftaudit.stats.patient_counts import SMALL_CELL

MIN_ROWS_PER_VALUE = 3  # times fewer distinct values than independent rows would have
SCREENED_ROWS = MIN_ROWS_PER_VALUE * (SMALL_CELL + 1)  # of each category, which is enough to rule most out
NOTE = (
    "Some categories seem to be a few patients with many rows each, so they are not named. "
    "Set `patient` to a column of ids that every row has."
)


def find_patient_clusters(columns: pd.DataFrame, labels: Floats | None, lacks_id: Flags) -> Ints | None:
    """Return a hash for each row of such a category and 0 for the other rows, or None if there is no such category.

    A category qualifies if a measurement such as age takes at most SMALL values in it, far fewer than by chance.
    """
    categories = [name for name, column in columns.items() if isinstance(column.dtype, pd.CategoricalDtype)]
    if not (categories and lacks_id.any()):
        return None
    measured = [
        str(name)
        for name, column in columns.items()
        if column.dtype.kind == "f" and len(pd.unique(column.to_numpy())) > MIN_ROWS_PER_VALUE * SMALL_CELL / 2
    ]
    clusters = np.zeros(len(columns), np.uint64)
    for name in categories if measured else ():
        codes = np.where(lacks_id, columns[name].cat.codes, -1)
        for code, witness in _find_candidate_categories(codes, columns, measured):
            rows, values = codes == code, columns[witness].to_numpy()
            if _has_few_patients(rows, values, codes, None if is_lifelong(witness) else labels):
                salt = pd.util.hash_array(np.array([f"{name} {columns[name].cat.categories[code]}"], dtype=object))
                clusters[rows] = pd.util.hash_array(pd.util.hash_array(values[rows]) ^ salt)
    return clusters if clusters.any() else None


def _find_candidate_categories(codes: Ints, columns: pd.DataFrame, measured: list[str]) -> list[tuple[int, str]]:
    """Return the pairs of a category's code and a column that has few values in the category's first rows."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes + 1)
    large = np.flatnonzero(sizes[1:] > SMALL_CELL)
    starts, row_counts = np.cumsum(sizes)[large], sizes[1:][large]
    sampled = order[starts[:, None] + np.minimum(np.arange(SCREENED_ROWS), row_counts[:, None] - 1)]
    pairs = []
    for name in measured:
        values = np.sort(columns[name].to_numpy()[sampled], axis=1)
        distinct_counts = 1 + (np.diff(values, axis=1) > 0).sum(axis=1)
        is_few = (distinct_counts <= np.minimum(SMALL_CELL, row_counts / MIN_ROWS_PER_VALUE)) & ~np.isnan(values[:, -1])
        if is_few.any():
            shares = columns[name].value_counts(normalize=True).to_numpy()
            by_chance = np.array([_estimate_distinct_values(shares, count) for count in row_counts[is_few]])
            pairs += [
                (int(code), name) for code in large[is_few][MIN_ROWS_PER_VALUE * distinct_counts[is_few] <= by_chance]
            ]
    return pairs


def _estimate_distinct_values(shares: Floats, row_count: int) -> float:
    return float((1 - (1 - shares) ** row_count).sum())


def _has_few_patients(rows: Flags, values: Floats, codes: Ints, labels: Floats | None) -> bool:
    """With `labels`, rows that have the same value must also have the same label."""
    own = np.unique(values[rows])
    if len(own) > SMALL_CELL or np.isnan(own).any():
        return False
    shares = pd.Series(values[~rows]).value_counts(normalize=True).to_numpy()
    if MIN_ROWS_PER_VALUE * len(own) > _estimate_distinct_values(shares, rows.sum()):
        return False
    # A category that determines the value, as an age band or "no dose" does, lies inside no other category's range.
    ranges = pd.Series(values[~rows]).groupby(codes[~rows]).agg(["min", "max"])
    if not ((ranges["min"] < np.median(own)) & (ranges["max"] > np.median(own))).any():
        return False
    return labels is None or bool(pd.Series(labels[rows]).groupby(values[rows]).nunique().max() <= 1)
