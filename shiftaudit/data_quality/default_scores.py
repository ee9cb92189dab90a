"""Whether one score stands in for missing ones, as a default that a failing scorer writes."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shiftaudit.data_quality.missing_labels import CLEAR_ERRORS, LabelledSample
from shiftaudit.stats.arrays import Floats

MIN_ADDED_SHARE = 0.05  # of the rows
MIN_FREQUENCY_RATIO = 3  # over the value's share in the source, and over that of the target's next commonest value
MIN_EXCESS_SHARE = 0.1  # of all the events


def find_default_score(source_scores: Floats, scores: Floats, target: LabelledSample) -> float | None:
    """Return a score that has become common in the target, if its rows' outcomes do not follow it as the others' do.

    Rounding makes many values common, and a floor or a cap keeps its rows' outcomes, so neither is returned.
    """
    shares = pd.Series(scores).value_counts(normalize=True)
    if len(shares) <= 2:
        return None
    value, (share, next_share) = float(shares.index[0]), shares.iloc[:2]
    source_share = np.mean(source_scores == value)
    if share < max(source_share + MIN_ADDED_SHARE, MIN_FREQUENCY_RATIO * max(source_share, next_share)):
        return None
    own, others = (target[target.is_labelled & rows] for rows in (scores == value, scores != value))
    expected = own.expected.sum() * (others.labels.sum() + 0.5) / (others.expected.sum() + 0.5)
    observed = own.labels.sum()
    least = max(CLEAR_ERRORS * np.sqrt(max(observed, expected)), MIN_EXCESS_SHARE * np.nansum(target.labels))
    return value if abs(observed - expected) > least else None
