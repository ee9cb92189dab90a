"""Runs inside the peers' own environment: reads a job that peers.py wrote, and prints the answers as JSON."""

import json
import sys
import time
from itertools import product
from math import comb
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, train_test_split

ROW_LOSS = {
    "mse": lambda y, s: (y - s) ** 2,
    "brier": lambda y, s: (y - s) ** 2,
    "mae": lambda y, s: np.abs(y - s),
    "log_loss": lambda y, s: -np.log(np.where(y == 1, s, 1 - s)),
    "accuracy": lambda y, s: 1.0 * (y == (s >= 0.5)),
}


def load_paper_code():
    # Its tabular path never calls the deep-learning libraries that it imports.
    stubs = ["torch", "torch.nn", "torch.nn.functional", "torch.utils", "torch.utils.data", "torch.utils.data.dataset"]
    for name in [*stubs, "torch.utils.data.dataloader", "expl_perf_drop.data", "future", "future.utils"]:
        sys.modules[name] = MagicMock(Tensor=type("Tensor", (), {}), nn=MagicMock(Module=object))
    np.int, np.float = int, float
    from expl_perf_drop import explainers, shapley, utils

    shapley.set_random_seed = np.random.seed  # Its own passes a NumPy integer that Python 3.11 refuses.
    return explainers.CGExplainerDR, utils.Graph


def run_paper_code(source, target, graph, label, metric):
    """expl-perf-drop 0.5 at its defaults, with the paper's 75/25 split."""

    def compute_performance(model, data, subset_cols=None, weight=None, target_name=None):
        if metric == "auroc":
            return roc_auc_score(data[label], data["risk"], sample_weight=weight)
        return np.average(ROW_LOSS[metric](data[label], data["risk"]), weights=weight)

    explainer_type, graph_type = LOADED
    edges = [(parent, node) for node in graph for parent in graph[node]["parents"]]
    splits = [part for table in (source, target) for part in train_test_split(table, test_size=0.25, random_state=0)]
    columns = {node: graph[node]["columns"] for node in graph}
    explainer = explainer_type(graph_type(list(graph), edges), *splits, [], columns, target_name=label)
    explainer.shapley_config.n_jobs = 1
    shares = explainer.explain(SimpleNamespace(), compute_performance, pretty_format=False)
    return {key if isinstance(key, str) else key[1]: float(share) for key, share in shares.items()}


def run_dowhy(source, target, graph, label, metric):
    """DoWhy's multiply-robust estimator with its default learners, helped with grouped nodes and missing values."""
    from dowhy.gcm.distribution_change_robust import ThetaC

    rows = pd.concat([source, target], ignore_index=True)
    blocks = [rows[node["columns"]].astype(float) for node in graph.values()]
    blocks = [
        np.c_[((b - b.mean()) / b.std()).fillna(0), b.isna().loc[:, b.isna().any()]].astype(float) for b in blocks
    ]
    x, side = np.hstack(blocks), 1.0 * (np.arange(len(rows)) >= len(source))
    loss = np.asarray(ROW_LOSS[metric](rows[label], rows["risk"]))
    folds, shares = list(StratifiedKFold(5, shuffle=True, random_state=0).split(x, side)), np.zeros(len(graph))
    for members in product((0, 1), repeat=len(graph)):
        changed = ThetaC([*np.repeat(members, [block.shape[1] for block in blocks]), members[-1]])
        coalition_value = np.mean(
            [changed.est_theta(x[b], loss[b], side[b], x[a], loss[a], side[a])[0] for a, b in folds]
        )
        shares += [(2 * m - 1) * coalition_value / len(graph) / comb(len(graph) - 1, sum(members) - m) for m in members]
    return dict(zip(graph, shares.tolist(), strict=True))


def run_kl_attribution(source, target, graph, label, metric):
    """Budhathoki et al. 2021: each mechanism's KL divergence, by DoWhy's estimator. Nodes have one column each."""
    from dowhy.gcm.divergence import auto_estimate_kl_divergence

    def estimate_joint_divergence(columns):
        jitter = np.random.default_rng(0).normal(0, 1e-3, (2, 3000, len(columns)))
        samples = [
            table[columns][:3000].to_numpy(float) + noise for table, noise in zip((target, source), jitter, strict=True)
        ]
        return float(auto_estimate_kl_divergence(*samples)) if columns else 0.0

    return {
        node: max(
            0.0, estimate_joint_divergence([node, *parts["parents"]]) - estimate_joint_divergence(parts["parents"])
        )
        for node, parts in graph.items()
    }


PEERS = {"paper_code": run_paper_code, "dowhy": run_dowhy, "kl_attribution": run_kl_attribution}

if __name__ == "__main__":
    directory = Path(sys.argv[1])
    job = json.loads((directory / "job.json").read_text())
    peer = job.pop("peer")
    LOADED = load_paper_code() if peer == "paper_code" else __import__("dowhy.gcm")
    answers = []
    for pair in range(job.pop("pairs")):
        tables = [pd.read_csv(directory / f"{side}-{pair}.csv") for side in ("source", "target")]
        np.random.seed(pair)
        started = time.process_time()
        shares = PEERS[peer](*tables, **job)
        answers.append({"shares": shares, "seconds": time.process_time() - started})
    (directory / "answers.json").write_text(json.dumps(answers))
