"""From the differences between models to one advice: switch, stay, or too close to call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from shiftaudit.audit.publishing.gains import measure_alert_impact
from shiftaudit.audit.verdict import Limits
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data_quality.input_faults import Fault
from shiftaudit.messages.comparison import Ground, QuotedMetric, RecommendationFacts, describe_recommendation
from shiftaudit.messages.remedies import describe_alert_impact
from shiftaudit.model_updates.gains import EvaluationSet, Outputs
from shiftaudit.records import disclosure
from shiftaudit.records.comparison import Recommendation
from shiftaudit.records.remedies import AlertImpact
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.metrics import Metric

DECISIONS: dict[Ground, Literal["switch", "stay", "too close to call"]] = {
    "better": "switch",
    "cures harm": "switch",
    "trade-off": "too close to call",
    "immaterial": "too close to call",
    "no difference": "too close to call",
}  # on every other ground, stay


@dataclass(frozen=True)
class MetricContrast:
    """One metric of the target under two models. `advantage` is the second's, and above zero is better."""

    metric: Metric
    values: tuple[Estimate, Estimate]
    advantage: float
    is_clear: bool
    is_material: bool

    def publish_values(self) -> QuotedMetric:
        return QuotedMetric(self.metric, *(disclosure.publish_estimate(one, self.metric).value for one in self.values))


def contrast_metric(
    first: EvaluationDataset, second: EvaluationDataset, metric: Metric, limits: Limits, level: float
) -> MetricContrast | None:
    if not metric.ranks_models:
        return None
    before, after = (dataset.estimate_sample(metric, 1) for dataset in (first, second))
    advantage = metric.orient_change(before.value - 1) - metric.orient_change(after.value - 1)
    is_clear = (after - before).is_significant(level)
    if metric.worse == "either" and (before.value - 1) * (after.value - 1) < 0:
        # On opposite sides of 1, which is nearer hangs on the outcomes' own noise.
        is_clear = (after - before.scale_by(-1)).shift_by(-2).is_significant(level)
    tolerance = limits.get_tolerance(metric, 1 if metric.worse == "either" else before.value)
    return MetricContrast(metric, (before, after), advantage, is_clear, abs(advantage) >= tolerance)


@dataclass(frozen=True)
class ModelContrast:
    """A rival against the incumbent. `cures` says that the incumbent does harm, and the rival clearly gains on it.

    `impact` is what it does to alerts at its `threshold`.
    """

    name: str
    contrasts: list[MetricContrast]
    gain: float
    cures: bool
    threshold: float | None
    impact: AlertImpact | None
    lowers_net_benefit: bool

    @classmethod
    def from_datasets(
        cls,
        name: str,
        datasets: tuple[EvaluationDataset, EvaluationDataset],
        metrics: list[Metric],
        limits: Limits,
        level: float,
        harms: bool,
    ) -> ModelContrast:
        incumbent, rival = datasets
        contrasts = [contrast_metric(incumbent, rival, metric, limits, level / len(metrics)) for metric in metrics]
        evaluation_set = EvaluationSet.from_target(incumbent.samples, incumbent.predictions, metrics)
        outputs, gain, cures = Outputs.from_predictions(rival.predictions[rival.samples.sides[1]]), 0.0, False
        if incumbent.predictions.kind == rival.predictions.kind:
            gained = evaluation_set.measure_gain(outputs)
            gain, cures = (
                gained.value,
                harms and gained.value >= evaluation_set.material and gained.is_significant(level),
            )
        impact, is_lower = measure_alert_impact(evaluation_set, outputs), evaluation_set.has_lower_net_benefit(outputs)
        return cls(name, list(filter(None, contrasts)), gain, cures, outputs.threshold, impact, is_lower)

    @property
    def wins(self) -> list[MetricContrast]:
        return [one for one in self.contrasts if one.is_clear and one.advantage > 0]

    @property
    def losses(self) -> list[MetricContrast]:
        return [one for one in self.contrasts if one.is_clear and one.advantage < 0]

    @property
    def is_preferable(self) -> bool:
        return self.wins_on_metrics and not self.lowers_net_benefit

    @property
    def wins_on_metrics(self) -> bool:
        is_better = any(one.is_material for one in self.wins) or (self.cures and bool(self.wins))
        return is_better and not any(one.is_material and not self._is_trade_off(one) for one in self.losses)

    def _is_trade_off(self, loss: MetricContrast) -> bool:
        """Where more events are caught, net benefit weighs that against a lower PPV or specificity."""
        return loss.metric.needs_threshold and self.impact is not None and (self.impact.caught.change.value or 0) > 0


def recommend_model(
    incumbent: str,
    is_deployed: bool,
    rivals: Sequence[ModelContrast],
    faults: Sequence[Fault],
    has_alert_effect: bool,
    doubts: Sequence[str],
) -> Recommendation:
    """With `faults`, the `rivals` are contrasted on the corrected feed.

    Under `has_alert_effect`, or `doubts` about the labels or an input's meaning, no other model is recommended.
    """
    best = max(rivals, key=lambda rival: (rival.is_preferable, not rival.losses, rival.gain))
    ground = "data in doubt" if doubts else "effective care" if has_alert_effect else _find_ground(best)
    wins, losses = ([one.publish_values() for one in contrasts] for contrasts in (best.wins, best.losses))
    doubt = next(iter(doubts), None)
    facts = RecommendationFacts(
        incumbent, is_deployed, best.name, len(rivals), best.threshold, wins, losses, faults, doubt
    )
    decision, text = DECISIONS.get(ground, "stay"), describe_recommendation(ground, facts)
    decided = Recommendation(decision=decision, model=best.name if decision == "switch" else incumbent, text=text)
    if best.impact is None:
        return decided
    text = f"{text} {best.name}: {describe_alert_impact(best.impact)}"
    return decided.model_copy(update={"text": text, "at_threshold": best.impact})


def _find_ground(best: ModelContrast) -> Ground:
    has_material_win = any(one.is_material for one in best.wins)
    if best.is_preferable:
        return "better" if has_material_win else "cures harm"
    if best.wins_on_metrics:
        return "lower net benefit"
    if best.losses and (not best.wins or (best.gain < 0 and not has_material_win)):
        return "worse"
    if has_material_win:
        return "trade-off"
    return "immaterial" if best.wins else "no difference"
