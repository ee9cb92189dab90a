"""The rows on which a model is evaluated, as every estimator takes them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from shiftaudit.data.columns import Columns
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.data.score_scale import ScoreScale, estimate_threshold_risk
from shiftaudit.incomplete_labels.nuisance import compute_likelihood_weights
from shiftaudit.stats.arrays import Flags, Floats, select_optional
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.graph import Graph
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.predictions import BINARY, Predictions
from shiftaudit.stats.stay_courses import StayCourses

MIN_ROWS = 20  # below which the folds have nothing to fit on
SCORE_INPUT = "the score"  # the column that stands for the model's inputs in a table that lacks them


@dataclass(frozen=True)
class EvaluationDataset:
    """The inputs, scores and labels of both samples. `label` is None in a dataset of inputs and scores alone."""

    samples: PooledSamples
    graph: Graph
    predictions: Predictions
    label: str | None
    _observed: dict[tuple[object, int], tuple[float, Floats]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )
    _with_listed: dict[tuple[str, ...], PooledSamples] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @classmethod
    def from_scores(
        cls,
        samples: PooledSamples,
        graph: Graph,
        scores: Floats,
        label: str | None,
        scale: ScoreScale,
        pseudo_outcomes: Floats | None = None,
        variance_gaps: Floats | None = None,
        courses: StayCourses | None = None,
    ) -> EvaluationDataset:
        """Keep the rows that have a score and, if `label` is given, a label or else one of `pseudo_outcomes`."""
        labels = np.full(len(samples), np.nan) if label is None else samples.table[label].to_numpy(dtype=float)
        estimated = labels if pseudo_outcomes is None else pseudo_outcomes
        usable = has_score(scores) & ((label is None) | ~np.isnan(estimated))
        samples = PooledSamples(
            samples.table[graph.all_columns], samples.source_count, samples.patients, None, samples.weights
        )
        if not usable.all():
            samples = samples.select_rows(usable, inherits_keys=False)
            labels, estimated, scores = labels[usable], estimated[usable], scores[usable]
            courses = courses and courses[usable]
        if samples.weights is not None:
            parts = [part / part.mean() for part in np.split(samples.weights, [samples.source_count]) if len(part)]
            samples = replace(samples, weights=np.concatenate(parts))
        predictions = scale.read_predictions(labels, scores, samples.source_count, label)
        predictions = replace(predictions, sample_weights=samples.weights, courses=courses)
        if label and not np.array_equal(labels, estimated):
            predictions = replace(
                predictions,
                label=estimated,
                observed_label=labels,
                variance_gaps=select_optional(variance_gaps, usable),
            )
        if label and (samples.weights is not None or predictions.observed_label is not None):
            weights = [_weight_likelihood(predictions[side]) for side in samples.sides]
            predictions = replace(predictions, likelihood_weights=np.concatenate(weights))
        if label and predictions.kind == "points" and predictions.threshold_risk is None:
            predictions = replace(predictions, threshold_risk=estimate_threshold_risk(predictions[samples.sides[0]]))
        return cls(samples, graph, predictions, label)

    @cached_property
    def modelled_graph(self) -> Graph:
        """The nodes that get a density ratio: all but an outcome whose labels are weighted or estimated."""
        is_adjusted = self.predictions.likelihood_weights is not None and self.predictions.kind in BINARY
        has_inputs = len(self.graph.nodes) > 1
        return (
            self.graph.without_columns([self.label])
            if is_adjusted and has_inputs and self.graph.is_leaf(self.label)
            else self.graph
        )

    def get_sizes(self, metric: Metric) -> tuple[float, float]:
        """Return the source's and the target's effective number of rows for `metric`."""
        source, target = (self.predictions[side].effective_size for side in self.samples.sides)
        return (source, target) if metric.needs_label else self.samples.sizes

    def select_rows(self, rows: Flags) -> EvaluationDataset:
        return EvaluationDataset(self.samples.select_rows(rows), self.graph, self.predictions[rows], self.label)

    def select_sample(self, index: int) -> EvaluationDataset:
        """Return the source's rows for `index` 0 and the target's for 1."""
        predictions = self.predictions[self.samples.sides[index]]
        return EvaluationDataset(self.samples.select_sample(index), self.graph, predictions, self.label)

    def with_listed(self, listed: pd.DataFrame) -> PooledSamples:
        """The columns that a rule can use: the inputs, and the listed subgroups of these same rows."""
        if (names := tuple(listed)) not in self._with_listed:
            inputs = self.samples.table.drop(columns=[self.label, SCORE_INPUT, *names], errors="ignore")
            self._with_listed[names] = self.samples.with_table(pd.concat([inputs, listed], axis=1))
        return self._with_listed[names]

    def evaluate_sample(self, metric: Metric, side: int) -> tuple[float, Floats]:
        """Return `metric` on one sample and each of its rows' influence. The result is cached."""
        if (key := (metric.evaluator, side)) not in self._observed:
            self._observed[key] = metric.evaluate(self.predictions[self.samples.sides[side]])
        return self._observed[key]

    def estimate_sample(self, metric: Metric, side: int, other_variance: float = 0.0) -> Estimate:
        """Return `metric` on one sample, with an influence for every patient of the dataset."""
        influence = np.zeros(len(self.samples))
        value, influence[self.samples.sides[side]] = self.evaluate_sample(metric, side)
        return self.samples.build_estimate(value, influence, other_variance)

    def compute_variance_shortfall(self, metric: Metric, side: int) -> float:
        """Return how far the observed variance of `metric` on one sample falls short of the expected one."""
        sample = self.predictions[self.samples.sides[side]]
        if sample.variance_gaps is None or not (metric.needs_label and sample.variance_gaps.any()):
            return 0.0
        slopes = metric.build_expectation(sample)(sample.label)[2]
        return max(float(np.nan_to_num(slopes) ** 2 @ sample.variance_gaps), 0.0)

    def estimate_metric(self, metric: Metric, rows: slice | Flags) -> Estimate:
        """The metric on these rows, with an influence for every patient of the dataset."""
        influence = np.zeros(len(self.samples))
        value, influence[rows] = metric.evaluate(self.predictions[rows])
        return self.samples.build_estimate(value, influence)

    def lacks_alerts(self, metric: Metric) -> bool:
        """Whether `metric` needs labelled alerts, and there are none, as when every patient with one was treated."""
        return metric.needs_threshold and metric.needs_label and not self.predictions.alert.any()

    def find_obstacle(self, metric: Metric) -> str | None:
        """Why the metric cannot be attributed on these rows, if it cannot."""
        for index, side in enumerate(("source", "target")):
            if self.samples.sizes[index] < MIN_ROWS:
                return f"The {side} has fewer than {MIN_ROWS} usable rows."
            if np.isnan(self.evaluate_sample(metric, index)[0]) or self.lacks_alerts(metric):
                return f"{metric.title} is undefined in the {side}: its rows lack a class, an alert or a non-alert."
        return None


def _weight_likelihood(sample: Predictions) -> Floats:
    """Return one sample's likelihood weights. Unless the outcome is binary, they sum to Kish's effective size."""
    weights = np.ones(len(sample.label)) if sample.sample_weights is None else sample.sample_weights
    is_complete = sample.observed_label is None or np.array_equal(sample.observed_label, sample.label)
    if is_complete and (weights == 1).all():
        return weights
    if sample.kind not in BINARY:
        return np.asarray(weights * weights.sum() / (weights @ weights))
    return compute_likelihood_weights(sample.label, sample.score, weights)


def has_score(scores: Floats) -> Flags:
    return np.isfinite(scores if scores.ndim == 1 else scores.sum(axis=1))


def build_samples(
    columns: Columns, sources: int, label: str | None = None, labels: Floats | None = None
) -> PooledSamples:
    table = columns.table[list(columns.inputs)]
    return PooledSamples(table if label is None else table.assign(**{label: labels}), sources, columns.patients)
