"""One sample's decision curve, and its share of outcomes caught against the hours before the onset."""

from __future__ import annotations

from dataclasses import replace

from shiftaudit.calibration.decision_curve import list_risks, set_risk
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.records import disclosure
from shiftaudit.records.alerts import DecisionCurve, DecisionPoint, LeadPoint
from shiftaudit.stats.metrics import METRICS
from shiftaudit.stats.rounding import round_significant

LEAD_HOURS = (0, 1, 2, 4, 6, 12, 24, 48)


def publish_decision_curve(sample: EvaluationDataset) -> DecisionCurve:
    """Compute net benefit at each threshold risk. That of treating everyone follows from the published prevalence."""
    points, risks = [], list_risks(sample.predictions)
    prevalence = disclosure.publish_metric(sample, METRICS["prevalence"]) if risks else None
    for risk in risks:
        if model := disclosure.publish_metric(set_risk(sample, risk), METRICS["net_benefit"]):
            treat_all = round_significant(((prevalence.value or 0) - risk) / (1 - risk), 3) if prevalence else None
            points.append(DecisionPoint(risk=risk, model=model, treat_all=treat_all))
    return DecisionCurve(decision_curve=points, threshold_risk=sample.predictions.decision_risk)


def publish_lead_curve(sample: EvaluationDataset) -> list[LeadPoint]:
    predictions, points = sample.predictions, []
    if predictions.courses is None or (lead_hours := predictions.courses.lead_hours) is None:
        return []
    for hours in LEAD_HOURS:
        warned = replace(predictions, score=1.0 * (lead_hours >= hours), threshold=0.5, courses=None)
        if warned.score.any() and (
            caught := disclosure.publish_metric(replace(sample, predictions=warned), METRICS["sensitivity"])
        ):
            points.append(LeadPoint(hours=hours, caught=caught))
    return points
