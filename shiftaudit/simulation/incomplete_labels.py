"""Simulated patients whose label `died` is censored, delayed, coded imperfectly, or changed by treatment."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logit

DAY = pd.Timedelta(days=1)


def add_event_days(patients: pd.DataFrame, horizon_days: float, seed: int, shape: float = 0.7) -> pd.DataFrame:
    """Add `days`, from the score to the death or the horizon. A lower `shape` or a higher risk makes it shorter."""
    exponents = shape * np.exp(-0.1 * (logit(patients["risk"]) + 2))
    fractions = np.random.default_rng([seed, 11]).random(len(patients)) ** (1 / exponents)
    return patients.assign(days=horizon_days * np.where(patients["died"] == 1, fractions, 1))


def censor_follow_up(patients: pd.DataFrame, follow_up_days: ArrayLike) -> pd.DataFrame:
    """Return `patients` as they are known after each one's `follow_up_days`."""
    has_ended = patients["days"] <= follow_up_days
    return patients.assign(died=patients["died"] * has_ended, days=patients["days"].where(has_ended, follow_up_days))


def export_log(log: pd.DataFrame, exported_at: pd.Timestamp) -> pd.DataFrame:
    """Return the rows and the follow-up that `log` has at the time `exported_at`."""
    scored = log[log["scored_at"] < exported_at]
    return censor_follow_up(scored, (exported_at - scored["scored_at"]) / DAY)


def add_proxy(patients: pd.DataFrame, sensitivity: float, specificity: float, seed: int) -> pd.DataFrame:
    """Add `coded`, an imperfect copy of the label."""
    probabilities = np.where(patients["died"] == 1, sensitivity, 1 - specificity)
    return patients.assign(coded=1 * (np.random.default_rng([seed, 12]).random(len(patients)) < probabilities))


def apply_treatment(patients: pd.DataFrame, probabilities: ArrayLike, efficacy: float, seed: int) -> pd.DataFrame:
    """Add `treated`, with these `probabilities`. Treatment prevents the share `efficacy` of the deaths."""
    assignment, response = np.random.default_rng([seed, 13]).random((2, len(patients)))
    is_treated = assignment < np.asarray(probabilities)
    return patients.assign(treated=1 * is_treated, died=patients["died"] * ~(is_treated & (response < efficacy)))
