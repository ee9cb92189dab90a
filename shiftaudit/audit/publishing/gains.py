"""What other scores gain, as it stands in a record and in a sentence."""

from __future__ import annotations

from collections.abc import Sequence

from shiftaudit.model_updates.gains import EvaluationSet, Outputs
from shiftaudit.records import disclosure
from shiftaudit.records.parts import Figure
from shiftaudit.records.remedies import AlertImpact, Gains, Improvement
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.metrics import METRICS, Metric
from shiftaudit.stats.patient_counts import has_small_cell

PER = 1000  # patients


def publish_gains(evaluation_set: EvaluationSet, outputs: Outputs, metrics: Sequence[Metric]) -> Gains:
    deployed = Outputs.from_predictions(evaluation_set.deployed)
    has_alerts = evaluation_set.deployed.has_alerts
    is_few = has_alerts and _has_small_cell(evaluation_set, outputs)
    # A stay's one updated score does not say when its alerts would come.
    metrics = [one for one in dict.fromkeys([METRICS[evaluation_set.yardstick], *metrics]) if not one.needs_course]
    more = outputs.alerts - deployed.alerts
    more_catches = (
        evaluation_set.count_catches(outputs) - evaluation_set.count_catches(deployed) if has_alerts else more
    )
    return Gains(
        gain=disclosure.publish_estimate(evaluation_set.measure_gain(outputs), METRICS[evaluation_set.yardstick]),
        metrics={
            metric.name: None if is_few and metric.is_rate else _publish_improvement(evaluation_set, metric, outputs)
            for metric in metrics
        },
        caught=_publish_count(evaluation_set, more_catches) if has_alerts else None,
        alerts=_publish_count(evaluation_set, more) if has_alerts else None,
        at_threshold=measure_alert_impact(evaluation_set, outputs),
    )


def _has_small_cell(evaluation_set: EvaluationSet, outputs: Outputs) -> bool:
    cells = (
        2 * evaluation_set.deployed.is_event + alerts for alerts in (evaluation_set.deployed.alert, outputs.alerts)
    )
    return any(has_small_cell(codes.astype(int), evaluation_set.samples.patients) for codes in cells)


def measure_alert_impact(evaluation_set: EvaluationSet, outputs: Outputs) -> AlertImpact | None:
    if not evaluation_set.deployed.has_alerts or outputs.threshold is None or _has_small_cell(evaluation_set, outputs):
        return None
    deployed = evaluation_set.deployed
    before, after = PER * deployed.alert, PER * outputs.alerts
    catches = PER * deployed.caught, PER * evaluation_set.count_catches(outputs)
    return AlertImpact(
        threshold=outputs.threshold,
        caught=_publish_change(evaluation_set.estimate_mean(catches[0]), evaluation_set.estimate_mean(catches[1])),
        alerts=_publish_change(evaluation_set.estimate_mean(before), evaluation_set.estimate_mean(after)),
        sensitivity=_publish_improvement(evaluation_set, METRICS["sensitivity"], outputs),
        ppv=_publish_improvement(evaluation_set, METRICS["ppv"], outputs),
        net_benefit=disclosure.publish_estimate(evaluation_set.measure_net_benefit_change(outputs).scale_by(PER)),
    )


def _publish_improvement(evaluation_set: EvaluationSet, metric: Metric, outputs: Outputs) -> Improvement:
    return _publish_change(
        evaluation_set.measure_deployed(metric), evaluation_set.measure_metric(metric, outputs), metric
    )


def _publish_change(before: Estimate, after: Estimate, metric: Metric | None = None) -> Improvement:
    deployed, change = (
        disclosure.publish_estimate(before, metric).value,
        disclosure.publish_estimate(after - before, metric),
    )
    remedied = None if deployed is None or change.value is None else round(deployed + change.value, 12)
    return Improvement(deployed=deployed, remedied=remedied, change=change)


def _publish_count(evaluation_set: EvaluationSet, changes: Floats) -> Figure | None:
    if has_small_cell(changes != 0, evaluation_set.samples.patients):
        return None
    estimate: Estimate = evaluation_set.estimate_mean(PER * changes)
    return disclosure.publish_estimate(estimate)
