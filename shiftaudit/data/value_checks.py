"""Signs that a column is not what it seems: a leak of the outcome, a code for unknown, a reversed score."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.metrics import METRICS
from shiftaudit.stats.patient_counts import SMALL_CELL
from shiftaudit.stats.predictions import Predictions

SAMPLED = 20_000  # rows, on which a column is tried as a predictor
BINS = 20  # fine enough to isolate an outcome of one in twenty
LEAKING_AUROC = 0.95  # which no single measurement reaches for an outcome that is yet to happen
BETTER_THAN_THE_MODEL = 0.03  # of AUROC; a model that used the column would do about as well as it
FOLLOW_UP_AUROC = 0.6
SENTINELS = (-9999, -999, -99, -9, -1, 0, 99, 999, 9999, 99999)
ALL_BUT_CERTAIN = 0.99  # of a group have the outcome, which no real predictor achieves


def estimate_auroc(scores: Floats, labels: Floats) -> Estimate | None:
    """Of a yes/no label with enough of both, on the rows that have a score and a label."""
    known = np.isfinite(scores) & np.isfinite(labels)
    events = (labels[known] == 1).sum()
    if not np.isin(labels[known], (0, 1)).all() or min(events, known.sum() - events) <= SMALL_CELL:
        return None
    value, influence = METRICS["auroc"].evaluate(Predictions(labels[known], scores[known], "points"))
    return Estimate.from_variance(value, float(influence @ influence))


def is_leak(column: pd.Series, labels: Floats, of_model: Estimate | None) -> bool:
    """Whether a typed column tells the outcome, on rows held out, as only something recorded afterwards could."""
    rows = np.flatnonzero(np.isfinite(labels))[:: len(labels) // SAMPLED + 1]
    column, labels = column.iloc[rows], labels[rows]
    if not isinstance(column.dtype, pd.CategoricalDtype) and column.nunique() > BINS:
        # A code for "did not happen" gets a bin of its own.
        edges = np.unique([*column.quantile(np.arange(1, BINS) / BINS), -0.5])
        column = pd.Series(np.searchsorted(edges, column)).where(column.notna().to_numpy())
    levels = pd.factorize(column, use_na_sentinel=False)[0]
    counts, events = np.bincount(levels), np.bincount(levels, labels)
    # Where every row of a level is an event, there is no other explanation.
    certain = (events > ALL_BUT_CERTAIN * counts) & (counts > 2 * SMALL_CELL)
    foreseen = (events[levels] - labels + labels.mean()) / counts[levels] if len(rows) else labels
    found = estimate_auroc(foreseen, labels)
    if found is None:
        return False
    best = LEAKING_AUROC if of_model is None else of_model.value
    is_telling = found.value > LEAKING_AUROC or (events[certain].sum() > events.sum() / 2 and labels.mean() < 0.5)
    return bool(is_telling and (found.value > best + BETTER_THAN_THE_MODEL or (certain.any() and best < LEAKING_AUROC)))


def is_shorter_for_events(values: Floats, labels: Floats) -> bool:
    """Whether `values` are clearly lower for rows with the event, as follow-up is, since the event ends it."""
    auroc = estimate_auroc(-values, labels)
    return auroc is not None and auroc.low > FOLLOW_UP_AUROC and not (values < 0).any()


def find_sentinels(values: Floats) -> list[int]:
    """The usual codes for unknown that lie apart from a column's other values."""
    values = values[np.isfinite(values)]
    found = []
    for code in np.intersect1d(SENTINELS, values):
        others = values[~np.isin(values, SENTINELS)]
        if len(np.unique(others)) < 3 or (code == 0 and len(others) < len(values) / 2):
            continue
        low, high = np.quantile(others, [0.01, 0.99])
        is_below = others.min() >= 0 > code
        is_apart = np.abs(others - code).min() > (high - low) / 5 and np.abs(others - code).min() > 1
        if is_below or (is_apart and not low < code < high):
            found.append(int(code))
    return found
