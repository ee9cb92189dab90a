"""Rules, clipped linear terms and the formulas made of them, over columns of floats or categories.

A registered remedy carries a copy of this file, so it imports nothing of shiftaudit's.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

MIN_PROBABILITY = 1e-5  # a score of exactly 0 or 1 has no log odds


def to_logit(probabilities: np.ndarray, floor: float = MIN_PROBABILITY) -> np.ndarray:
    bounded = np.clip(probabilities, floor, 1 - floor)
    return np.log(bounded / (1 - bounded))


def to_probability(linear_predictor: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(linear_predictor / 2)


@dataclass(frozen=True)
class Condition:
    """A missing value meets only the test `is missing`."""

    column: str
    test: Literal["<", "≥", "=", "≠", "is missing", "is recorded"]
    value: float | str | None = None

    def select_rows(self, table: pd.DataFrame) -> np.ndarray:
        cells = table[self.column]
        if self.test == "is missing":
            return np.asarray(cells.isna())
        if self.test == "is recorded":
            return np.asarray(cells.notna())
        if self.test == "≠":
            return np.asarray(cells.array != self.value) & np.asarray(cells.notna())
        if self.test == "=":
            return np.asarray(cells.array == self.value)
        return np.asarray(cells.to_numpy() < self.value if self.test == "<" else cells.to_numpy() >= self.value)

    def __str__(self) -> str:
        value = f"{self.value:.12g}" if isinstance(self.value, float) else self.value
        return f"{self.column} {self.test}" + ("" if value is None else f" {value}")


@dataclass(frozen=True)
class Rule:
    """1 for the rows that meet every condition, and 0 for the others."""

    conditions: tuple[Condition, ...]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(condition.column for condition in self.conditions))

    def select_rows(self, table: pd.DataFrame) -> np.ndarray:
        return np.asarray(np.all([condition.select_rows(table) for condition in self.conditions], axis=0))

    def compute_values(self, table: pd.DataFrame) -> np.ndarray:
        return self.select_rows(table).astype(float)

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))

    @property
    def patients(self) -> str:
        return f"patients with {self}".replace(" is missing", " missing").replace(" is recorded", " recorded")


@dataclass(frozen=True)
class ClippedLinearTerm:
    """A number held between two bounds, or the logarithm of that. A missing one counts as `usual`."""

    column: str
    low: float
    high: float
    usual: float
    logged: bool

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def compute_values(self, table: pd.DataFrame) -> np.ndarray:
        numbers = table[self.column].to_numpy(dtype=float)
        bounded = numbers.clip(self.low, self.high)
        bounded[np.isnan(bounded)] = min(max(self.usual, self.low), self.high)
        return np.log(bounded) if self.logged else bounded


Term = Rule | ClippedLinearTerm


@dataclass(frozen=True)
class Formula:
    """`intercept + slope × score + Σ weight × term`, on the scale of log odds if the scores are probabilities.

    Probabilities are first clipped to `floor` and `1 − floor`.
    """

    on_log_odds: bool
    intercept: float = 0.0
    slope: float = 1.0
    terms: tuple[tuple[float, Term], ...] = ()
    floor: float = MIN_PROBABILITY

    def sum_terms(self, table: pd.DataFrame) -> np.ndarray:
        return sum((weight * term.compute_values(table) for weight, term in self.terms), np.zeros(len(table)))

    def update_scores(self, scores: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        link = to_logit(scores, self.floor) if self.on_log_odds else scores
        linear_predictor = self.intercept + self.slope * link + self.sum_terms(table)
        return to_probability(linear_predictor) if self.on_log_odds else linear_predictor

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Formula:
        """The inverse of `dataclasses.asdict`."""
        terms = tuple((weight, _parse_term(term)) for weight, term in saved["terms"])
        return cls(saved["on_log_odds"], saved["intercept"], saved["slope"], terms, saved["floor"])


def _parse_term(saved: dict[str, Any]) -> Term:
    if "conditions" in saved:
        return Rule(tuple(Condition(**condition) for condition in saved["conditions"]))
    return ClippedLinearTerm(**saved)


def list_columns(formulas: dict[int, Formula]) -> list[str]:
    terms = (term for formula in formulas.values() for _, term in formula.terms)
    return list(dict.fromkeys(column for term in terms for column in term.columns))


def apply_formulas(formulas: dict[int, Formula], scores: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    """The formula of key 0 for `(rows,)`. For `(rows, classes)` each class has its own, and rows still add up to 1."""
    if scores.ndim == 1:
        return formulas[0].update_scores(scores, table) if formulas else scores
    changed = scores.astype(float)
    for index, formula in formulas.items():
        changed[:, index] = formula.update_scores(scores[:, index], table)
    return np.asarray(changed / changed.sum(axis=1, keepdims=True))
