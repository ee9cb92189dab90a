"""The recommendation and the conclusions of a comparison of models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from shiftaudit.data_quality.input_faults import Fault
from shiftaudit.messages.feeds import describe_correction, describe_symptom
from shiftaudit.records.comparison import MetricDifferences
from shiftaudit.records.number_format import format_number, join_names
from shiftaudit.stats.metrics import Metric, get_recorded_metric

MAX_QUOTED_METRICS = 3

Ground = Literal[
    "data in doubt", "effective care", "better", "cures harm", "lower net benefit", "worse", "trade-off",
    "immaterial", "no difference",
]  # fmt: skip


@dataclass(frozen=True)
class QuotedMetric:
    """The published values of one metric in the target."""

    metric: Metric
    incumbent: float | None
    rival: float | None


@dataclass(frozen=True)
class RecommendationFacts:
    """`rival` is the best of `rival_count` other models, and `wins` and `losses` are its clear ones.

    With `faults`, the metrics are those of the corrected feed. `doubt` is a finding about the data.
    """

    incumbent: str
    is_deployed: bool
    rival: str
    rival_count: int
    threshold: float | None
    wins: Sequence[QuotedMetric]
    losses: Sequence[QuotedMetric]
    faults: Sequence[Fault]
    doubt: str | None


def describe_recommendation(ground: Ground, facts: RecommendationFacts) -> str:
    role = "deployed" if facts.is_deployed else "the first listed; none of these is deployed"
    incumbent, wins, losses = f"{facts.incumbent} ({role})", _quote_metrics(facts.wins), _quote_metrics(facts.losses)
    subject, rival, fix_feed = "It", facts.rival, ""
    if facts.faults:
        condition = f"With {join_names(list(map(describe_correction, facts.faults)))},"
        subject, rival = f"{condition} it", f"{condition} {facts.rival}"
        fix_feed = f" Fix the feed first: {join_names(list(map(describe_symptom, facts.faults)))}."
    threshold = "" if facts.threshold is None else f", alerting from {facts.threshold:g}"
    others = facts.rival if facts.rival_count == 1 else f"the others; the nearest is {facts.rival}"
    stay, switch = (
        f"Stay with {incumbent}.{fix_feed}",
        f"Switch from {incumbent} to {facts.rival}{threshold}.{fix_feed}",
    )
    keep = f"Too close to call, so keep {incumbent}.{fix_feed}"
    texts: dict[Ground, str] = {
        "data in doubt": f"Stay with {incumbent} until the data is checked. {facts.doubt}",
        "effective care": f"Stay with {incumbent}. Outcomes fell most at its high scores, as when alerts prompt care, "
        "so another model can seem better by withholding them.",
        "better": f"{switch} {subject} does better: {wins}.",
        "cures harm": f"{switch} {subject} wins back some of the audit's harm: {wins}.",
        "lower net benefit": f"{stay} {facts.rival} has {wins}, but its alerts would lower net benefit.",
        "worse": f"{stay} {subject} does better than {others}, which has {losses}.",
        "trade-off": f"{keep} {rival} trades {wins} for {losses}.",
        "immaterial": f"{keep} {rival} gains less than the tolerances: {wins}.",
        "no difference": f"{keep} {rival} shows no clear difference.",
    }
    return texts[ground]


def _quote_metrics(quoted: Sequence[QuotedMetric]) -> str:
    texts = [
        f"{one.metric.name_in_text} {format_number(one.rival, one.incumbent)} against {format_number(one.incumbent)}"
        for one in quoted[:MAX_QUOTED_METRICS]
    ]
    return join_names(texts) if texts else ""


def describe_differences(first: str, other: str, found: dict[str, MetricDifferences], has_faults: bool) -> list[str]:
    where = "With the feed as it is" if has_faults else "In the target"
    in_target = []
    for worse, better in ((first, other), (other, first)):
        won = {
            get_recorded_metric(name).title: one.target.material
            for name, one in found.items()
            if one.target.worse == worse
        }
        if titles := [title for title, is_material in won.items() if is_material]:
            in_target.append(f"{where}, {better} does better than {worse} on {join_names(titles)}.")
        if titles := [title for title, is_material in won.items() if not is_material]:
            in_target.append(f"{where}, {better} is ahead on {join_names(titles)}, by less than is material.")
    exposed: dict[str, list[str]] = {}
    for name, metric in found.items():
        for node, difference in metric.attributions.items():
            if difference.worse:
                better = first if difference.worse == other else other
                how = f"was helped less than {better} by" if difference.helped else f"is more exposed than {better} to"
                exposed.setdefault(f"{difference.worse} {how} the shift in {node}", []).append(
                    get_recorded_metric(name).title
                )
    sentences = [*in_target, *(f"{claim} ({', '.join(titles)})." for claim, titles in exposed.items())]
    if not exposed:
        sentences.append(f"The data cannot tell whether {first} or {other} is more exposed to any shift.")
    if not in_target:
        sentences.append(f"The data cannot tell {first} and {other} apart in the target.")
    return sentences
