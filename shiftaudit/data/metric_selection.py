"""Which of the registry's metrics an audit judges, and which it reports."""

from __future__ import annotations

from shiftaudit.config.sections import Analysis
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.errors import InputError
from shiftaudit.stats.metrics import METRICS, Metric
from shiftaudit.stats.predictions import Predictions


def select_metrics(settings: Analysis, dataset: EvaluationDataset) -> list[Metric]:
    """Return the metrics to judge: those of `settings`, or the defaults. Without labels, only those that need none."""
    predictions = dataset.predictions
    listed, with_floors = settings.find_metrics(settings.metrics), settings.find_metrics(settings.floors)
    if dataset.label is None:
        usable = dict.fromkeys((listed if listed and not settings.label else list(METRICS.values())) + with_floors)
        return [one for one in usable if not one.needs_label and _is_informative(one, predictions)]
    defaults = [one for one in METRICS.values() if predictions.kind in one.default_for]
    metrics = listed or [one for one in defaults if _is_informative(one, predictions)]
    for metric in (selected := list(dict.fromkeys(metrics + with_floors))):
        metric.check_applicable(predictions)
        if settings.model.uri and predictions.is_yes_no and not _is_informative(metric, predictions):
            raise InputError(
                f"The model gives hard labels, but {metric.name} needs probabilities. Log one that returns them."
            )
    return selected


def _is_informative(metric: Metric, predictions: Predictions) -> bool:
    """Whether `metric` applies. A yes or no has nothing to rank or to calibrate."""
    return not metric.find_obstacle(predictions) and (not predictions.is_yes_no or metric.is_rate or metric.uses_alerts)


def select_subgroup_metrics(dataset: EvaluationDataset, metrics: list[Metric]) -> list[Metric]:
    """Return the metrics to report for a subgroup: `metrics`, and the default ones of alerts."""
    of_alerts = [metric for metric in METRICS.values() if metric.needs_threshold and metric.default_for]
    of_alerts = [one for one in of_alerts if not (dataset.lacks_alerts(one) or one.find_obstacle(dataset.predictions))]
    return list(dict.fromkeys(metrics + of_alerts)) if dataset.predictions.has_alerts else metrics


def select_reported_metrics(dataset: EvaluationDataset) -> list[Metric]:
    """Return the metrics that every report shows, where they apply."""
    predictions = dataset.predictions
    return [
        metric
        for metric in METRICS.values()
        if _is_informative(metric, predictions)
        and (metric.is_reported or predictions.kind in metric.default_for)
        and (dataset.label or not metric.needs_label)
        and not dataset.lacks_alerts(metric)
    ]
