"""The demo's tables and models. Five of six hospitals change, each in its own way."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shiftaudit.simulation import hospital
from shiftaudit.simulation.incomplete_labels import add_event_days, export_log
from shiftaudit.simulation.wards import Ward, odds

NIGHTS = 6
FIRST_DAY = pd.Timestamp("2025-03-03")
DAYS, DAILY = 14, 200  # that each night's snapshot adds to a log, and patients a day
CHANGES = {
    "north": (20, Ward({"mean_age": 72})),
    "east": (52, Ward(feed=lambda patients: patients.assign(bun=6 * patients["bun"]))),
    "south": (42, odds(2)),
    "west": (0, Ward()),
    "central": (37, odds(3.7, lambda patients: patients["female"] & (patients["age"] < 55))),
}  # the day of each one's change, and its patients from then on
HORIZON_DAYS, COAST_CHANGE = 90, (30, odds(2.2))  # at the hospital whose own model predicts death within that time
TAGS = ("v1", *(f"night-{number}" for number in range(1, NIGHTS + 1)))
ALIASES = ("champion", "challenger")
DECIMALS = 3  # of fitted parameters, whose last digits differ between processors
INPUTS = [
    column
    for name, node in hospital.GRAPH.items()
    if name not in ("demographics", "outcome")
    for column in node["columns"]
]


def revisions() -> dict[str, dict[str, pd.DataFrame]]:
    """The tables of each tag, by their path: first the reference, then each night's snapshots."""
    reference = {
        "reference.parquet": hospital.patients(12_000, 1).drop(columns="risk"),
        "coast-reference.parquet": _round_floats(add_event_days(hospital.patients(12_000, 2), HORIZON_DAYS, 2)),
    }
    return dict(zip(TAGS, [reference, *map(night, range(1, NIGHTS + 1))], strict=True))


def night(number: int) -> dict[str, pd.DataFrame]:
    """Each hospital's log so far."""
    logs = {}
    for site, (name, change) in enumerate(CHANGES.items()):
        parts = [_simulate_fortnight(index, 10 * (index + 1) + site, *change) for index in range(number)]
        logs[f"{name}.parquet"] = pd.concat(parts, ignore_index=True).drop(columns="risk")
    seeds = [10 * (index + 1) + len(CHANGES) for index in range(number)]
    parts = [
        add_event_days(_simulate_fortnight(index, seed, *COAST_CHANGE), HORIZON_DAYS, seed)
        for index, seed in enumerate(seeds)
    ]
    coast = export_log(pd.concat(parts, ignore_index=True), FIRST_DAY + pd.Timedelta(days=DAYS * number))
    return logs | {"coast.parquet": _round_floats(coast)}


def _round_floats(patients: pd.DataFrame) -> pd.DataFrame:
    """Their last digits differ between processors."""
    return patients.round({"risk": 4, "days": 2})


def _simulate_fortnight(number: int, seed: int, onset: int, ward: Ward) -> pd.DataFrame:
    days = DAYS * number + np.arange(DAYS * DAILY) / DAILY
    before, after = (one.patients(len(days), seed) for one in (Ward(), ward))
    rows = pd.concat([before[days < onset], after[days >= onset]])
    return rows.assign(scored_at=FIRST_DAY + pd.to_timedelta(days, "D").round("min"))


def models() -> dict[str, object]:
    """By their alias, trained on rows of their own. The challenger does without urea."""
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PowerTransformer, StandardScaler
    from xgboost import XGBClassifier

    training = hospital.patients(20_000, 0)
    linear = make_pipeline(SimpleImputer(), PowerTransformer(standardize=False), StandardScaler(), LogisticRegression())
    linear.fit(training[INPUTS], training["died"])
    for step in linear:
        for name, value in vars(step).items():
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                setattr(step, name, np.vectorize(lambda number: float(f"{number:.{DECIMALS}e}"))(value))
    trees = XGBClassifier(n_estimators=120, max_depth=2, learning_rate=0.15)
    trees.fit(training[INPUTS].drop(columns="bun"), training["died"])
    return dict(zip(ALIASES, (linear, trees), strict=True))
