"""The performance to expect from the target's inputs, if outcomes follow them as they did in the source."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shiftaudit.attribution.basis import build_prefix_bases
from shiftaudit.attribution.coalitions import estimate_coalition_values
from shiftaudit.attribution.ratios import Mechanism
from shiftaudit.attribution.variance_subsample import select_every_row
from shiftaudit.audit.findings import Result
from shiftaudit.audit.state import AuditState
from shiftaudit.calibration.curve import CalibrationCurve
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.metric_selection import select_metrics
from shiftaudit.records import disclosure
from shiftaudit.records.sections import Expected, ExpectedMetric
from shiftaudit.residuals.responses import build_responses
from shiftaudit.stats.graph import SCORE_NODES
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.predictions import BINARY


def analyse_expected_performance(audit: AuditState) -> Result:
    found, scored, settings = audit.estimates, audit.scored, audit.settings
    if found is None or audit.window.labelled or not audit.window.source_is_labelled:
        return Result()
    mechanisms = found.solution.game.mechanisms
    if mechanisms.keys() & SCORE_NODES or not scored.graph.is_leaf(settings.label):
        return Result()
    source = scored.build_dataset(True, scored.samples.is_target == 0)
    metrics = [metric for metric in select_metrics(settings, source) if metric.needs_label and not metric.needs_course]
    metrics = [metric for metric in metrics if not disclosure.is_disclosive(source, metric)]
    return Result(
        audit.window.run("expected", estimate_expected_performance, found.dataset, mechanisms, source, metrics)
    )


def estimate_expected_performance(
    dataset: EvaluationDataset, mechanisms: dict[str, Mechanism], source: EvaluationDataset, metrics: Sequence[Metric]
) -> Expected:
    """Estimate each metric for the target's inputs and the source's outcomes. The dataset has no labels.

    The interval is for the value that the target's own labels will give, so it includes their randomness.
    """
    samples, known = dataset.samples, source.predictions
    labels = np.pad(known.label, (0, samples.sizes[1]))
    predictions = replace(
        dataset.predictions,
        label=labels,
        kind=known.kind,
        threshold_risk=known.threshold_risk,
        observed_label=None if known.observed_label is None else labels,
        likelihood_weights=None
        if known.likelihood_weights is None
        else np.pad(known.likelihood_weights, (0, samples.sizes[1])),
    )
    values, influences = estimate_coalition_values(
        samples,
        np.array([*(mechanism.log_ratio for mechanism in mechanisms.values()), np.zeros(len(samples))]),
        build_prefix_bases(samples, dataset.graph, [*mechanisms, ""], dataset.predictions, None),
        predictions,
        metrics,
        np.array([[True] * len(mechanisms) + [False]]),
        np.ones((1, 1)),
        select_every_row(samples),
    )
    found, risks = {}, None
    if known.kind in BINARY:
        curve = CalibrationCurve.fit(build_responses(predictions, samples.source_count)[0], samples.source_count)
        risks = curve.means[samples.sides[1]]
    for metric, (value,), (influence,) in zip(metrics, values, influences, strict=True):
        in_source = source.estimate_metric(metric, slice(None))
        label_variance = in_source.error**2 * known.effective_size / samples.sizes[1]
        if risks is not None:
            slopes = metric.build_expectation(predictions[samples.sides[1]])(risks)[2]
            label_variance = float(slopes**2 @ (risks * (1 - risks))) / samples.inverse_design_effect
        estimated = disclosure.publish_estimate(samples.build_estimate(value, influence, label_variance), metric)
        found[metric.name] = ExpectedMetric(
            source=disclosure.publish_estimate(in_source, metric).value, **dict(estimated)
        )
    return Expected(expected=found)
