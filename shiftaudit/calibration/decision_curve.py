"""Decision curve analysis (Vickers and Elkin 2006): net benefit against treating everyone and nobody."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.stats.arrays import ALL_ROWS
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.metrics import METRICS
from shiftaudit.stats.predictions import Predictions
from shiftaudit.stats.rounding import round_step

MAX_POINTS = 20
MAX_RISK = 0.95


def list_risks(predictions: Predictions) -> list[float]:
    """Return round threshold risks that span the decisions which the model could inform, or none if it has none."""
    if not (_has_risks(predictions) or predictions.has_alerts):
        return []
    own, rate = predictions.decision_risk, predictions.compute_mean(predictions.label)[0]
    highest = float(np.quantile(predictions.score, 0.98)) if _has_risks(predictions) else 4 * rate
    highest = min(max(highest, 1.5 * (own or 0), 1.5 * rate), MAX_RISK)
    step = round_step(highest / MAX_POINTS)
    grid = {round(step * index, 10) for index in range(1, int(highest / step + 1e-6) + 1)}
    return sorted(grid | {own} if own else grid)


def set_risk(dataset: EvaluationDataset, risk: float) -> EvaluationDataset:
    """Return `dataset` with false alerts weighed by `risk`. Probabilities alert from there, and others as they do."""
    predictions = dataset.predictions
    threshold = risk if _has_risks(predictions) else predictions.threshold
    return replace(dataset, predictions=replace(predictions, threshold=threshold, threshold_risk=risk))


def estimate_treat_all(dataset: EvaluationDataset) -> Estimate:
    """Return the net benefit of an alert for every patient, at the dataset's risk."""
    risk = dataset.predictions.decision_risk
    assert risk is not None
    return dataset.estimate_metric(METRICS["prevalence"], ALL_ROWS).shift_by(-risk).scale_by(1 / (1 - risk))


def estimate_advantages(dataset: EvaluationDataset) -> dict[str, Estimate]:
    """Return by how much the model's net benefit exceeds that of alerting for `everyone`, and for `nobody`."""
    model = dataset.estimate_metric(METRICS["net_benefit"], ALL_ROWS)
    return {"everyone": model - estimate_treat_all(dataset), "nobody": model}


def _has_risks(predictions: Predictions) -> bool:
    """Whether the scores are read as risks. They are not where the threshold is declared to stand for another."""
    is_declared = predictions.threshold_risk not in (None, predictions.threshold)
    return predictions.kind == "probability" and not (predictions.is_yes_no or is_declared)
