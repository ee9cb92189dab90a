"""A simulated intensive-care unit on the eICU graph of Zhang et al. 2023. Every number is invented."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from shiftaudit.simulation.world import Columns, Node, World, coin


def _draw_demographics(rng: Generator, rows: int, known: Columns) -> Columns:
    groups = np.array(["asian", "black", "hispanic", "other", "white"])
    return {"female": rng.random(rows) < 0.46, "ethnicity": rng.choice(groups, rows, p=[0.06, 0.13, 0.08, 0.05, 0.68])}


def _draw_age(rng: Generator, rows: int, known: Columns, mean_age: float = 60) -> Columns:
    return {"age": np.clip(rng.normal(mean_age, 14, rows), 18, 99).round()}


def _draw_vitals(rng: Generator, rows: int, known: Columns, acuity: float = 0, variety: float = 1) -> Columns:
    years = (known["age"] - 60) / 14
    shock = acuity + 0.25 * years + variety * rng.normal(size=rows)
    return {
        "heart_rate": rng.normal(88 + 11 * shock + 2 * known["female"], 13).round(),
        "systolic": rng.normal(122 - 12 * shock + 5 * years, 15).round(),
        "temperature": rng.normal(37 + 0.25 * shock, 0.55).round(1),
        "pao2_fio2": rng.lognormal(5.65 - 0.18 * shock, 0.28).round(),
        "urine": rng.lognormal(7.35 - 0.25 * shock, 0.45).round(-1),
    }


def _draw_labs(
    rng: Generator, rows: int, known: Columns, assay: float = 1, sodium_bias: float = 0, untested: float = 0.1
) -> Columns:
    renal = 0.35 * (known["age"] - 60) / 14 - 0.25 * known["female"] + rng.normal(size=rows)
    return {
        "bun": (assay * rng.lognormal(2.95 + 0.4 * renal, 0.35)).round(1),
        "sodium": rng.normal(138.5 + sodium_bias, 4.2, rows).round(),
        "potassium": rng.normal(4.15 + 0.2 * renal, 0.5).round(1),
        "bicarbonate": rng.normal(24.5 - 1.3 * renal, 3.6).round(),
        "bilirubin": np.where(coin(rng, rows, untested), np.nan, rng.lognormal(-0.25, 0.65, rows).round(2)),
        "wbc": rng.lognormal(2.35, 0.42, rows).round(1),
        "gcs": 15 - rng.binomial(12, rng.beta(0.7, 4, rows)),
    }


def _compute_severity(known: Columns, urea_weight: float = 0.8) -> np.ndarray:
    return (
        0.038 * (known["age"] - 60)
        + 0.02 * (known["heart_rate"] - 88)
        - 0.017 * (known["systolic"] - 122)
        - 0.6 * np.log(known["pao2_fio2"] / 285)
        + urea_weight * np.log(known["bun"] / 19)
        + 0.19 * (13 - known["gcs"])
    )


def _draw_surgery(rng: Generator, rows: int, known: Columns, elective: float = 0) -> Columns:
    return {"elective": coin(rng, rows, expit(elective - 1.5 - 0.5 * _compute_severity(known, 0)))}


def _compute_log_odds(known: Columns, slope: float = 1) -> np.ndarray:
    return -2.45 + slope * _compute_severity(known) - 0.8 * known["elective"]


def true_log_odds(known: Columns, slope: float = 1) -> np.ndarray:
    fever_or_chill = 0.3 * np.abs(known["temperature"] - 37)
    return _compute_log_odds(known, slope) + fever_or_chill


def model_risk(known: Columns) -> np.ndarray:
    return expit(_compute_log_odds(known) + 0.15)


def _draw_outcome(
    rng: Generator, rows: int, known: Columns, excess: float = 0, slope: float = 1, young_women: float = 0
) -> Columns:
    of_group = young_women * (known["female"] & (known["age"] < 55))
    return {"died": coin(rng, rows, expit(true_log_odds(known, slope) + excess + of_group))}


WORLD = World(
    {
        "demographics": Node((), _draw_demographics),
        "age": Node((), _draw_age),
        "vitals": Node(("age", "demographics"), _draw_vitals),
        "labs": Node(("age", "demographics"), _draw_labs),
        "surgery": Node(("age", "demographics", "labs", "vitals"), _draw_surgery),
        "outcome": Node(("age", "demographics", "labs", "surgery", "vitals"), _draw_outcome),
    },
    lambda rng, known: model_risk(known),
    label="died",
)
GRAPH = WORLD.graph

_NODE_OF = {
    "mean_age": "age", "acuity": "vitals", "variety": "vitals", "assay": "labs", "sodium_bias": "labs",
    "untested": "labs", "elective": "surgery", "excess": "outcome", "slope": "outcome",
    "young_women": "outcome",
}  # fmt: skip


def shifts(**changes: float) -> dict[str, dict[str, float]]:
    """Changed parameters, such as `mean_age=70`, under the nodes that they belong to."""
    nodes = dict.fromkeys(_NODE_OF[name] for name in changes)
    return {node: {name: value for name, value in changes.items() if _NODE_OF[name] == node} for node in nodes}


def patients(rows: int, seed: int, **changes: float) -> pd.DataFrame:
    """Stays with the graph's columns and a well-calibrated model's `risk`."""
    return WORLD.sample(rows, seed, shifts(**changes))
