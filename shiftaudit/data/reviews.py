"""The stored rounds of chart review, as labels with sampling probabilities.

The table has a row for each round and each stay that it could have drawn: `round`, `key`, the stay's inclusion
`probability`, whether it `is_sampled`, its `label`, and the `worklist` that it was on.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from shiftaudit.data.cohort import CohortSample
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import as_keys


def add_reviews(sample: CohortSample, reviews: Table, key: str) -> CohortSample:
    """Return `sample` with its reviewed labels. Stays that no round could have drawn are pending.

    A label in the log keeps its own probability, by default 1. A sample that no round covers is returned as it is.
    """
    stays, outcomes = sample.select_stay_rows("first"), sample.outcomes
    if key not in stays or reviews.frame.empty:
        return sample
    combined = combine_rounds(reviews.frame)
    own_keys, reviewed_keys = as_keys(stays[key], RawColumn.from_values(combined.index))
    matched = combined.groupby(reviewed_keys).last().reindex(own_keys)
    is_covered = outcomes.is_mature & (matched["probability"] > 0).to_numpy()
    if not is_covered.any():
        return sample
    is_own = outcomes.is_observed & matched["label"].isna().to_numpy()
    labels = np.where(is_own, outcomes.labels, matched["label"])
    probabilities = np.where(
        is_own, 1 if outcomes.label_probabilities is None else outcomes.label_probabilities, matched["probability"]
    )
    reviewed = replace(outcomes, labels=labels, label_probabilities=probabilities)
    return replace(sample, outcomes=reviewed.mark_pending(~is_covered))


def combine_rounds(reviews: pd.DataFrame) -> pd.DataFrame:
    """Return each key's `label`, and its `probability` of having one after all the rounds.

    Rounds are nested, so each adds the probability by which it exceeds the earlier ones. Rows that a reviewer left
    blank are taken to be missing at random.
    """
    keys = pd.Index(reviews["key"].unique())
    probabilities, labels = pd.Series(0.0, keys), pd.Series(np.nan, keys)
    for _, rows in reviews.set_index("key").groupby("round"):
        response_rate = rows["label"].notna().sum() / max(rows["is_sampled"].sum(), 1)
        added = (rows["probability"].reindex(keys, fill_value=0) - probabilities).clip(lower=0)
        probabilities, labels = probabilities + response_rate * added, rows["label"].reindex(keys).fillna(labels)
    return pd.DataFrame({"label": labels, "probability": probabilities})
