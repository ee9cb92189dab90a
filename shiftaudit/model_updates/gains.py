"""What other scores gain over the deployed ones, on the same patients."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.model_updates.thresholds import compute_threshold_risk
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.metrics import METRICS, Metric
from shiftaudit.stats.predictions import Predictions

GainMetric = Literal["brier", "mse", "auroc", "net_benefit"]

MATERIAL_ERROR = 0.2  # in log odds or standard deviations, for a typical patient: the default tolerance of O/E
MATERIAL_AUROC = 0.01
MATERIAL_BENEFIT = 0.02  # of the outcomes


@dataclass(frozen=True)
class Outputs:
    """A model's scores, and its alerts at `threshold`."""

    scores: Floats
    alerts: Floats
    threshold: float | None = None

    @classmethod
    def from_predictions(cls, predictions: Predictions) -> Outputs:
        has_alerts = predictions.threshold is not None
        alerts = predictions.alert if has_alerts else np.zeros(len(predictions.label))
        return cls(predictions.score, alerts, predictions.threshold)


@dataclass(frozen=True)
class EvaluationSet:
    """The patients that remedies are judged on. `risk` is what an alert stands for, and weighs false ones."""

    samples: PooledSamples
    deployed: Predictions
    yardstick: GainMetric
    risk: float = 0.5
    _before: dict[str, Estimate] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def from_target(cls, samples: PooledSamples, predictions: Predictions, metrics: list[Metric]) -> EvaluationSet:
        """Select the target's rows. Gains are in a loss of the risks, unless only alert metrics are audited."""
        kind = predictions.kind
        evaluation_set = cls(
            samples.select_sample(1), predictions[samples.sides[1]], "mse" if kind == "regression" else "brier"
        )
        if predictions.has_alerts:
            evaluation_set = replace(evaluation_set, risk=compute_threshold_risk(predictions, samples.source_count))
            if kind == "points" or all(metric.needs_threshold for metric in metrics):
                return replace(evaluation_set, yardstick="net_benefit")
        return replace(evaluation_set, yardstick="auroc") if kind == "points" else evaluation_set

    @property
    def has_squared_loss(self) -> bool:
        return self.yardstick in ("brier", "mse")

    def select_rows(self, rows: np.ndarray) -> EvaluationSet:
        return replace(self, samples=self.samples.select_rows(rows), deployed=self.deployed[rows])

    def build_predictions(self, metric: Metric, outputs: Outputs) -> Predictions:
        """Return the deployed predictions with those of `outputs` that `metric` reads."""
        if self.deployed.threshold is not None and metric.uses_alerts:
            return replace(self.deployed, score=outputs.alerts, threshold=0.5, threshold_risk=self.risk)
        return replace(self.deployed, score=outputs.scores)

    def measure_metric(self, metric: Metric, outputs: Outputs) -> Estimate:
        return self.samples.build_estimate(*metric.evaluate(self.build_predictions(metric, outputs)))

    def measure_deployed(self, metric: Metric) -> Estimate:
        """Under the deployed scores, against which every remedy is measured."""
        if metric.name not in self._before:
            self._before[metric.name] = self.measure_metric(metric, Outputs.from_predictions(self.deployed))
        return self._before[metric.name]

    def estimate_mean(self, values: Floats) -> Estimate:
        return self.samples.build_estimate(*self.deployed.compute_mean(values))

    def measure_net_benefit_change(self, outputs: Outputs) -> Estimate:
        """Return the change in net benefit per patient (Vickers and Elkin 2006), at the threshold `risk`."""
        metric = METRICS["net_benefit"]
        return self.measure_metric(metric, outputs) - self.measure_deployed(metric)

    def count_catches(self, outputs: Outputs) -> Floats:
        return self.build_predictions(METRICS["sensitivity"], outputs).caught

    def has_lower_net_benefit(self, outputs: Outputs) -> bool:
        return self.deployed.has_alerts and self.measure_net_benefit_change(outputs).value < 0

    def measure_gain(self, outputs: Outputs) -> Estimate:
        """By the yardstick; above zero is better."""
        metric = METRICS[self.yardstick]
        change = self.measure_metric(metric, outputs) - self.measure_deployed(metric)
        return change.scale_by(-1 if metric.worse == "higher" else 1)

    @property
    def material(self) -> float:
        """The least gain that is worth a change."""
        label, scores, shares = self.deployed.label, self.deployed.score, self.deployed.normalize_weights()
        if self.yardstick == "brier":
            return MATERIAL_ERROR**2 * float(np.sum(shares @ (scores * (1 - scores)) ** 2))
        if self.yardstick == "mse":
            return MATERIAL_ERROR**2 * float(np.cov(label - scores, bias=True, aweights=shares))
        return MATERIAL_AUROC if self.yardstick == "auroc" else MATERIAL_BENEFIT * float(shares @ label)
