"""Simulated audits whose true attributions are known. They need only NumPy, pandas and scikit-learn."""

from dataclasses import dataclass, field

import numpy as np
from sklearn import metrics

from shiftaudit.simulation import hospital
from shiftaudit.simulation.coded import coded_world, icd9_codes, integer_codes
from shiftaudit.simulation.textbook import FACES, GAUSSIAN, SPURIOUS, random_world
from shiftaudit.simulation.world import Node, World

PERFORMANCE = {
    "mse": metrics.mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "brier": metrics.mean_squared_error,
    "log_loss": metrics.log_loss,
    "accuracy": lambda y, s: np.mean(y == (s >= 0.5)),
    "auroc": metrics.roc_auc_score,
    "auprc": metrics.average_precision_score,
    "observed_expected": lambda y, s: y.mean() / s.mean(),
}


@dataclass(frozen=True)
class Case:
    world: World
    metric: str
    source_rows: int
    target_rows: int
    shifts: dict = field(default_factory=dict)

    def tables(self, seed):
        source = self.world.sample(self.source_rows, 2 * seed)
        return source, self.world.sample(self.target_rows, 2 * seed + 1, self.shifts)

    def performance(self, table):
        return PERFORMANCE[self.metric](table[self.world.label], table["risk"])

    def truth(self):
        return self.world.true_shares(self.shifts, PERFORMANCE[self.metric], rows=1_000_000)


# Length of stay: skewed inputs, heavy-tailed noise, and a model that misses a curve.
STAY = World(
    {
        "frailty": Node((), lambda r, n, c, by=0: {"frailty": r.lognormal(by, 0.6, n)}),
        "unit": Node(("frailty",), lambda r, n, c, by=0: {"icu": 1 * (r.logistic(size=n) < np.log(c["frailty"]) + by)}),
        "crp": Node(("frailty",), lambda r, n, c, by=0: {"crp": r.gamma(2, np.exp(by) * (1 + c["frailty"]))}),
        "y": Node(
            ("frailty", "unit", "crp"),
            lambda r, n, c, by=0: {
                "y": 2 * c["frailty"] + (2 + by) * c["icu"] + 2 * c["crp"] ** 0.5 + (1 + c["icu"]) * r.standard_t(5, n)
            },
        ),
    },
    lambda r, c: 2 + 2 * c["frailty"] + 2 * c["icu"] + 0.4 * c["crp"],
)

ICU, shifts = hospital.WORLD, hospital.shifts
CASES = {
    "gaussian": Case(GAUSSIAN, "mse", 3000, 3000, {"x": {"mu": 1.5}, "y": {"theta": 0.6}}),
    "spurious": Case(SPURIOUS, "brier", 8000, 8000, {"y": {"q": 0.3}, "x1": {"omega": 0}}),
    "faces": Case(FACES, "accuracy", 6000, 6000, {"lipstick": {"male": 2}, "bald": {"base": 1.5}}),
    "icu-three-causes": Case(ICU, "brier", 5000, 5000, shifts(mean_age=68, assay=1.3, excess=0.5)),
    "icu-small-target": Case(ICU, "brier", 6000, 400, shifts(acuity=0.7, excess=0.6)),
    "icu-faint": Case(ICU, "brier", 4000, 2000, shifts(mean_age=61, acuity=0.08, excess=0.2)),
    "icu-far": Case(ICU, "log_loss", 5000, 5000, shifts(mean_age=76, variety=1.7)),
    "icu-auroc": Case(ICU, "auroc", 6000, 6000, shifts(variety=1.5, slope=0.6)),
    "icu-auprc": Case(ICU, "auprc", 6000, 6000, shifts(acuity=0.6, slope=0.6)),
    "icu-calibration": Case(ICU, "observed_expected", 5000, 3000, shifts(mean_age=66, excess=-0.5)),
    "stay-mse": Case(STAY, "mse", 4000, 4000, {"frailty": {"by": 0.3}, "y": {"by": 1.5}}),
    "stay-mae": Case(STAY, "mae", 4000, 4000, {"crp": {"by": 0.5}, "unit": {"by": 1}}),
    "random-5": Case(random_world(1, 5), "brier", 5000, 5000, {"n00": {"by": 0.8}, "n02": {"scale": 1.6}}),
    "random-6": Case(random_world(2, 6, 2), "accuracy", 5000, 2500, {"n01": {"by": -0.8}, "y": {"by": 0.6}}),
    "random-7": Case(random_world(3, 7, 3), "auroc", 5000, 5000, {"n03": {"by": 0.6}, "y": {"scale": 1.7}}),
    "icu-quiet": Case(ICU, "brier", 5000, 1500),
}

SICKER, DEADLIER = {"case": {"sicker": 0.7}}, {"outcome": {"excess": 0.4}}
TEXT_CODES = [f"C{number}" for number in integer_codes(300)]
CODED_CASES = {
    "25-integers": Case(coded_world(integer_codes(25), 1), "brier", 3000, 3000, SICKER),
    "25-in-a-row": Case(coded_world(range(1, 26), 2), "brier", 3000, 3000, SICKER),
    "300-texts": Case(coded_world(TEXT_CODES, 3), "brier", 3000, 3000, SICKER),
    "300-unknown-to-the-model": Case(coded_world(TEXT_CODES, 4, known=0), "brier", 3000, 3000, SICKER),
    "300-small-target": Case(coded_world(TEXT_CODES, 5, known=0.5), "auroc", 8000, 800, SICKER),
    "300-and-outcome": Case(coded_world(TEXT_CODES, 6), "brier", 3000, 3000, SICKER | DEADLIER),
    "300-unchanged": Case(coded_world(TEXT_CODES, 7), "brier", 3000, 1000),
    "3000-icd9": Case(coded_world(icd9_codes(3000), 8), "brier", 5000, 5000, SICKER),
    "700-in-three-columns": Case(coded_world(icd9_codes(700), 9, 0.7, 3), "brier", 5000, 5000, SICKER),
}
