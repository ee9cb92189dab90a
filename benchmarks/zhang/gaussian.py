import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator

from accuracy import map_in_processes, print_table
from shiftaudit import attribute
from shiftaudit.simulation.textbook import GAUSSIAN, gaussian_shares
from zhang.common import compute_distance, compute_shares, create_panels, plot_curves, save

REVERSED = {"y": {"columns": ["y"]}, "x": {"columns": ["x"], "parents": ["y"]}}
PAPER_XGBOOST = {
    200: (0.001, 0.031),
    1000: (0.005, 0.031),
    5000: (0.003, 0.030),
    10_000: (0.001, 0.014),
    50_000: (0.000, 0.002),
}


def tables(mu, theta, rows, seed):
    return GAUSSIAN.sample(rows, 2 * seed), GAUSSIAN.sample(
        rows, 2 * seed + 1, {"x": {"mu": mu}, "y": {"theta": theta}}
    )


def run_closed_form():
    """Table 1 and figures C.1 and C.2"""

    def run(mu, theta, graph=GAUSSIAN.graph):
        return compute_shares(tables(mu, theta, 10_000, round(100 * mu + 10 * theta)), graph, "y", "mse").assign(
            true=gaussian_shares(mu, theta)
        )

    mus, thetas = np.linspace(0, 2, 6), np.linspace(0.4, 1.6, 7)
    runs = {
        ("θ2 = 1.3", "μ2"): {mu: run(mu, 1.3) for mu in mus},
        ("μ2 = 0.7", "θ2"): {theta: run(0.7, theta) for theta in thetas},
        ("μ2 = 1, true graph", "θ2"): {theta: run(1, theta) for theta in thetas},
        ("μ2 = 1, reversed graph", "θ2"): {theta: run(1, theta, REVERSED) for theta in thetas},
    }
    print_table(
        pd.DataFrame(
            {
                key[0]: compute_distance(plot_curves(ax, found, *key))
                for ax, (key, found) in zip(create_panels(4), runs.items(), strict=True)
            }
        ).T
    )
    print_table(runs["μ2 = 1, reversed graph", "θ2"][thetas[-1]])
    save("closed-form")


class Kliep(BaseEstimator):
    """The density ratio of Sugiyama et al. 2008, as a classifier, with its width chosen on held-out rows."""

    def fit(self, features, side):
        source, target = features[side == 0], features[side == 1]
        self.centres, half = target[:100], len(target) // 2

        def fit_weights(width, rows):
            kernels, means = (
                self._compute_kernels(rows, width),
                self._compute_kernels(source, width).mean(axis=0) + 1e-12,
            )
            weights = 1 / means / len(means)
            for _ in range(100):
                weights *= (kernels / (kernels @ weights + 1e-300)[:, None]).mean(axis=0) / means
            return weights

        self.width = max(
            (0.5, 1, 2, 4),
            key=lambda w: np.log(
                self._compute_kernels(target[half:], w) @ fit_weights(w, target[:half]) + 1e-300
            ).mean(),
        )
        self.weights = fit_weights(self.width, target)
        return self

    def _compute_kernels(self, rows, width):
        return np.exp(-cdist(rows, self.centres, "sqeuclidean") / (2 * width**2))

    def predict_proba(self, features):
        ratio = self._compute_kernels(features, self.width) @ self.weights
        return np.c_[1 / (1 + ratio), ratio / (1 + ratio)]


def compute_squared_errors(job):
    rows, seed = job
    estimators = {
        "robust": {},
        **{name: {"method": "importance", "classifier": name} for name in ("xgboost", "logistic")},
    }
    estimators |= {"kliep": {"method": "importance", "classifier": Kliep()}} if rows <= 5000 else {}
    pair, found = tables(0.5, 0.5, rows, seed), {"n": rows}
    for name, options in estimators.items():
        result = attribute(*pair, graph=GAUSSIAN.graph, label="y", score="risk", metric="mse", **options)
        found |= {
            f"{node} {name}": (result.nodes[node].share.value - true) ** 2
            for node, true in gaussian_shares(0.5, 0.5).items()
        }
    return found


def run_convergence():
    """Table E.7: the mean squared error of each attribution, over 20 seeds"""
    table = (
        pd.DataFrame(
            map_in_processes(compute_squared_errors, [(rows, seed) for rows in PAPER_XGBOOST for seed in range(20)])
        )
        .groupby("n")
        .mean()
    )
    table[["x paper", "y paper"]] = list(PAPER_XGBOOST.values())
    print_table(table.sort_index(axis=1))
    for ax, node in zip(create_panels(2), "xy", strict=True):
        table.filter(regex=f"^{node} ").replace(0, np.nan).plot(
            ax=ax, loglog=True, marker=".", title=f"MSE of the share of {node}"
        ).legend(fontsize=7)
    save("convergence")
