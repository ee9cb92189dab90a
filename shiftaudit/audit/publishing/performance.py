"""The model's performance in both samples: overall, by risk, and by subgroup."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shiftaudit.audit.publishing.metric_results import measure_metrics
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.records import disclosure
from shiftaudit.records.grouping import build_subgroups, merge_small, publish_distribution
from shiftaudit.records.parts import Figure, GroupShare
from shiftaudit.records.sections import CalibrationPoint, Performance, Subgroup
from shiftaudit.stats.arrays import ALL_ROWS, Floats, Ints
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.predictions import Predictions

CALIBRATION_BINS = 10  # deciles, as is customary


def publish_performance(dataset: EvaluationDataset, metrics: Sequence[Metric], groups: pd.DataFrame) -> Performance:
    """Measure calibration, missingness and the subgroups' performance in both samples."""
    samples, predictions = dataset.samples, dataset.predictions
    gaps = {str(name): column.isna().to_numpy() for name, column in samples.table.items()}
    calibration = None
    if dataset.label and predictions.kind != "multiclass":
        calibration = {name: publish_calibration(dataset, index) for index, name in enumerate(("source", "target"))}
    return Performance(
        calibration=calibration,
        subgroups={str(name): _publish_subgroups(dataset, metrics, column) for name, column in groups.items()},
        scores=_publish_scores(dataset) if predictions.score.ndim == 1 else None,
        missingness={
            name: disclosure.publish_sample_shares(missing, samples) for name, missing in gaps.items() if missing.any()
        },
    )


def _publish_scores(dataset: EvaluationDataset) -> list[GroupShare]:
    samples, scores = dataset.samples, dataset.predictions.score
    rows = ALL_ROWS if samples.weights is None else samples.subsample_mask
    return publish_distribution(pd.Series(scores[rows]), samples.representative_rows)


def publish_calibration(dataset: EvaluationDataset, sample_index: int) -> list[CalibrationPoint]:
    """Mean outcome against mean score, in bins of the score."""
    predictions, sample = (
        dataset.predictions[dataset.samples.sides[sample_index]],
        dataset.samples.select_sample(sample_index),
    )
    edges = np.unique(np.quantile(predictions.score, np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS))
    bins: Ints = np.searchsorted(edges, predictions.score)
    bins = merge_small(bins, predictions.is_event.astype(int), sample.patients, neighbours_only=True)[bins]
    points = []
    for code in np.unique(bins):
        rows = np.flatnonzero(bins == code)
        score, observed = (
            _publish_mean(values, predictions, sample, rows) for values in (predictions.score, predictions.label)
        )
        points.append(
            CalibrationPoint(score=score.value, observed=observed.value, low=observed.low, high=observed.high)
        )
    return points


def _publish_mean(values: Floats, predictions: Predictions, sample: PooledSamples, rows: Ints) -> Figure:
    influence = np.zeros(len(sample))
    mean, influence[rows] = predictions[rows].compute_mean(values[rows])
    return disclosure.publish_estimate(sample.build_estimate(float(mean), influence))


def _publish_subgroups(dataset: EvaluationDataset, metrics: Sequence[Metric], column: pd.Series) -> list[Subgroup]:
    codes, titles = build_subgroups(dataset, column)
    hidden = {metric.name: disclosure.find_withheld_groups(dataset, metric, codes) for metric in metrics}
    found = []
    for code, title in titles.items():
        part, figures = dataset.select_rows(codes == code), {}
        if all(part.samples.sizes):
            shown = [metric for metric in metrics if code not in hidden[metric.name]]
            measured = measure_metrics(part, shown)
            figures = {metric.name: measured[metric.name].published if metric in shown else None for metric in metrics}
        samples = zip(part.samples.sizes, part.samples.cell_keys.by_sample, strict=True)
        rows = [disclosure.publish_count(size, cell_key=cell_key) for size, cell_key in samples]
        found.append(Subgroup(name=title, rows=rows, metrics=figures))
    return found
