"""A simulated log of hourly scores, whose stays' lengths, scoring interval and warning times are known."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import expit


def simulate_log(
    stay_count: int,
    seed: int,
    *,
    mean_hours: float = 30,
    interval: float = 1.0,
    warning_hours: float = 16,
    offset: float = 0.0,
    start: str = "2024-01-01",
) -> pd.DataFrame:
    """The score is a fixed function of `age` and `pulse`. The pulse rises in the `warning_hours` before an onset."""
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 12, stay_count).round()
    has_event = rng.random(stay_count) < expit(-2 + (age - 60) / 30)
    hours = np.where(has_event, rng.uniform(24, 48, stay_count), rng.gamma(6, mean_hours / 6, stay_count)).round() + 1
    stay = np.repeat(np.arange(stay_count), np.ceil(hours / interval).astype(int))
    elapsed = pd.Series(stay).groupby(stay).cumcount().to_numpy() * interval
    is_warned = has_event[stay] & (hours[stay] - elapsed <= warning_hours)
    pulse = 80 + 4 * rng.normal(size=stay_count)[stay] + 8 * rng.normal(size=len(stay)) + 16 * is_warned
    admitted_at = pd.Timestamp(start) + pd.to_timedelta(rng.integers(100 * 24, size=stay_count), "h")
    return pd.DataFrame(
        {
            "stay": [f"{seed}-{index}" for index in stay],
            "scored_at": admitted_at[stay] + pd.to_timedelta(elapsed, "h"),
            "age": age[stay],
            "pulse": pulse,
            "risk": expit(offset - 4.5 + (age[stay] - 60) / 60 + (pulse - 80) / 10),
            "sepsis": has_event[stay].astype(int),
            "onset_at": (admitted_at + pd.to_timedelta(hours, "h")).where(has_event)[stay],
        }
    )


def convert_to_seismometer(log: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the predictions and the events. Besides the onsets, each stay has an event of another type."""
    ages = np.where(log["age"] < 65, "under 65", "65 or over")
    predictions = pd.DataFrame({"Id": log["stay"], "ScoringTime": log["scored_at"], "Risk": log["risk"], "Age": ages})
    stays = log.drop_duplicates("stay").rename(columns={"stay": "Id"}).assign(Value=1)
    onsets = stays.assign(Type="SepsisOnset", EventTime=stays["onset_at"]).dropna()
    admissions = stays.assign(Type="Admission", EventTime=stays["scored_at"])
    return predictions, pd.concat([admissions, onsets], ignore_index=True)[["Id", "Type", "EventTime", "Value"]]


def convert_to_meds(log: pd.DataFrame, threshold: float, horizon_hours: float = 12) -> pd.DataFrame:
    """Return a prediction for each row, whose label is an onset within `horizon_hours`."""
    return pd.DataFrame(
        {
            "subject_id": pd.factorize(log["stay"])[0],
            "prediction_time": log["scored_at"].dt.as_unit("us"),
            "boolean_value": log["onset_at"] - log["scored_at"] <= pd.Timedelta(hours=horizon_hours),
            "predicted_boolean_value": log["risk"] >= threshold,
            "predicted_boolean_probability": log["risk"].astype("float32"),
        }
    )
