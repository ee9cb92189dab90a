"""The weaknesses that one table shows of a model, and how many patients would settle what it leaves unclear."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shiftaudit.audit.analyses.alerts import find_net_harm
from shiftaudit.audit.analyses.sample_size import MIN_MORE_PATIENTS
from shiftaudit.audit.findings import Finding, Kind
from shiftaudit.audit.verdict import Limits, judge_limit
from shiftaudit.calibration.decision_curve import estimate_advantages
from shiftaudit.calibration.model_validity_checks import HIGH_SLOPE, LOW_SLOPE, Flaw, find_flaw
from shiftaudit.config.sections import Analysis
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.messages import first_validation as messages
from shiftaudit.messages import model_validity
from shiftaudit.messages.catalogue import Message
from shiftaudit.model_updates.selection import POWER
from shiftaudit.records.parts import Figure
from shiftaudit.residuals.responses import build_responses
from shiftaudit.stats.estimates import Z95, Estimate
from shiftaudit.stats.metrics import METRICS
from shiftaudit.stats.rounding import round_significant

LEVEL = 0.025  # one-sided, as at an end of a 95% interval
CALIBRATED_RANGES = {"observed_expected": (0.8, 1.25), "calibration_slope": (LOW_SLOPE[1], HIGH_SLOPE[1])}
NEGLIGIBLE_SHARE = 0.5  # of a tolerance; a value nearer than that to a bound is settled once it is known that well


@dataclass(frozen=True)
class OpenQuestion:
    """An estimate whose interval holds a bound. `distance` is from the bound, in the units of its standard `error`."""

    message: Message
    distance: float
    error: float

    @property
    def size_ratio(self) -> float:
        """How many times the patients would settle it, four times in five."""
        return ((Z95 + POWER) * self.error / self.distance) ** 2


@dataclass(frozen=True)
class Judge:
    """`estimates` are exact and `figures` are published, both by metric."""

    dataset: EvaluationDataset
    settings: Analysis
    estimates: Mapping[str, Estimate]
    figures: Mapping[str, Figure | None]

    @cached_property
    def flaw(self) -> Flaw | None:
        return find_flaw(self.dataset, build_responses(self.dataset.predictions, len(self.dataset.samples)), 0)

    def find_weaknesses(self) -> Iterator[Finding]:
        if (flaw := self.flaw) == "backwards":
            message = model_validity.describe_flaw(flaw, self.figures, False)
            yield Finding(Kind.BACKWARDS, "act", message, model_validity.CHECK_SCORE_DIRECTION)
            return
        miscalibration = [] if flaw == "chance" else list(self._find_miscalibration())
        if flaw == "chance" or (flaw and not miscalibration):
            message = model_validity.describe_flaw(flaw, self.figures, False)
            yield Finding(Kind.BAD_MODEL, "watch", message, model_validity.CHECK_INTENDED_USE, strength=(1,))
        yield from miscalibration
        if (predictions := self.dataset.predictions).has_alerts and not np.ptp(predictions.alert):
            message = messages.describe_idle_threshold(bool(predictions.alert.any()))
            yield Finding(Kind.NET_HARM, "watch", message, messages.CHOOSE_THRESHOLD)
        else:
            yield from find_net_harm(self.dataset)
        yield from self._find_breaches()

    def list_open_questions(self) -> Iterator[OpenQuestion]:
        if self.flaw in ("chance", "backwards"):
            return
        limits = Limits.from_source(self.settings, self.dataset.predictions)

        def build_question(message: Message, name: str, estimate: Estimate, bound: float) -> OpenQuestion:
            negligible = NEGLIGIBLE_SHARE * limits.get_tolerance(METRICS[name], 1)
            return OpenQuestion(message, max(abs(estimate.value - bound), negligible), estimate.error)

        if (auroc := self.estimates.get("auroc")) and auroc.low < 0.5 < auroc.high:
            yield build_question(messages.describe_unclear_ranking(self.figures["auroc"]), "auroc", auroc, 0.5)
        for name, bounds in CALIBRATED_RANGES.items():
            estimate = self.estimates.get(name)
            if estimate and (crossed := [bound for bound in bounds if estimate.low < bound < estimate.high]):
                message = messages.describe_unclear_calibration(METRICS[name], self.figures[name], bounds)
                distances = {bound: abs(bound - estimate.value) for bound in crossed}
                yield build_question(message, name, estimate, min(distances, key=distances.__getitem__))
        if "net_benefit" in self.estimates:
            policy, advantage = min(estimate_advantages(self.dataset).items(), key=lambda item: item[1].value)
            if advantage.low < 0 < advantage.high:
                yield build_question(messages.describe_unclear_benefit(policy), "net_benefit", advantage, 0)

    def _find_miscalibration(self) -> Iterator[Finding]:
        for name, (low, high) in CALIBRATED_RANGES.items():
            if (estimate := self.estimates.get(name)) and (estimate.high < low or estimate.low > high):
                message = messages.describe_miscalibration(METRICS[name], self.figures[name], estimate.low > high)
                yield Finding(Kind.BAD_MODEL, "watch", message, messages.RECALIBRATE_FIRST)

    def _find_breaches(self) -> Iterator[Finding]:
        floors = self.settings.floors
        for metric in self.settings.find_metrics(floors):
            if (estimate := self.estimates.get(metric.name)) is None:
                continue
            if (verdict := judge_limit(metric, estimate, estimate.error, Limits(floors=floors), LEVEL)) != "ok":
                message = messages.describe_breach(
                    metric, self.figures[metric.name], floors[metric.name], verdict == "act"
                )
                yield Finding(Kind.METRIC, verdict, message, model_validity.CHECK_INTENDED_USE)


def estimate_more_patients(questions: list[OpenQuestion], patient_count: int) -> int | None:
    if not questions:
        return None
    size_ratio = max(question.size_ratio for question in questions)
    return int(round_significant(patient_count * max(size_ratio - 1, MIN_MORE_PATIENTS), 2))
