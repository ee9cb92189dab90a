"""Inputs that describe the day and not the patient, such as the season or the ward's occupancy."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shiftaudit.stats.patient_counts import SMALL_CELL

CONSTANT_SHARE = 0.9  # of the days that have several rows
MIN_VALUES = 3  # a feed that is stuck has one value, or two if it was restarted


def is_daily_input(column: pd.Series, days: np.ndarray) -> bool:
    """Whether `column` has one value on nearly each of its rows' `days`, and has several values over them."""
    by_day = column.groupby(days).agg(["count", "nunique", "first"]).query("count > 1")
    constant = by_day[by_day["nunique"] == 1]
    is_constant = len(by_day) > SMALL_CELL and len(constant) >= CONSTANT_SHARE * len(by_day)
    return is_constant and constant["first"].nunique() >= MIN_VALUES
