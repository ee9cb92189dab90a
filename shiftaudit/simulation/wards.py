"""The simulated unit with each patient's true risk, so that a verdict, a group or a remedy has a right answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from shiftaudit.simulation import hospital

OfPatients = Callable[[pd.DataFrame], Any]


@dataclass(frozen=True)
class Ward:
    """`mix` changes who comes, `added` adds to their true log odds, and `feed` garbles what the model reads."""

    mix: Mapping[str, float] = field(default_factory=dict)
    added: OfPatients = lambda patients: 0.0
    feed: OfPatients = lambda patients: patients

    def with_truth(self, rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
        """What the hospital records, and each patient's true risk."""
        real = hospital.patients(rows, seed, **self.mix)
        risks = np.asarray(expit(hospital.true_log_odds(real) + self.added(real)))
        seen = self.feed(real)
        died = np.random.default_rng([seed, 1]).random(rows) < risks
        return seen.assign(died=died.astype(int), risk=hospital.model_risk(seen)), risks

    def patients(self, rows: int, seed: int) -> pd.DataFrame:
        return self.with_truth(rows, seed)[0]


def odds(factor: float, group: OfPatients = lambda patients: 1, **mix: float) -> Ward:
    """The odds of death are this many times as high, for everyone or in a group."""
    return Ward(mix, lambda patients: np.log(factor) * group(patients))
