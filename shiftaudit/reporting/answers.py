"""The words and the choices of a report's first two screens."""

from __future__ import annotations

from dataclasses import dataclass

from shiftaudit.records.audit import Assessment
from shiftaudit.records.causes import MetricResult
from shiftaudit.records.harm import WardCost
from shiftaudit.records.number_format import format_count, join_names
from shiftaudit.records.parts import Figure
from shiftaudit.records.summary import INCONCLUSIVE, Summary
from shiftaudit.stats.graph import COURSE, SCORE

MAX_CAUSES = 3  # that are explained before the fold
MAX_ORIGINS = 2  # of each
OFFSET = 0.5  # of a cause's share, which other shifts must take back for it to be said that they cancel


def describe_cost(cost: WardCost, brief: bool = False) -> str | None:
    """Against the source's rates. A `brief` one has no intervals."""
    changes = {"outcome{s} missed": cost.missed, "alert{s}": cost.alerts}
    parts = [_describe_count(change, what, brief) for what, change in changes.items() if change]
    if not parts:
        return None
    if brief:
        return f"{join_names(parts)} {cost.per}"
    text = f"{join_names(parts)} {cost.per}, against the source."
    if cost.missed and cost.missed_unforeseen and (cost.missed.low or 0) > 0:
        text += f" Beyond what the scores foresee: {_describe_count(cost.missed_unforeseen, 'missed', brief)}."
    return text


def _describe_count(change: Figure, what: str, brief: bool) -> str:
    """`what` has {s} where its plural has an s."""
    direction = "fewer" if (change.value or 0) < 0 else "more"
    interval = "" if brief else f" ({format_count(change.low, '+')} to {format_count(change.high, '+')})"
    size = format_count(abs(change.value or 0))
    return f"{size} {direction} {what.format(s='' if size == '1' else 's')}{interval}"


def describe_impact(record: Assessment) -> str | None:
    """Without a threshold there are no alerts to count, but there are outcomes against those predicted."""
    if record.cost:
        return describe_cost(record.cost)
    ratio = record.shown_metrics.get("observed_expected")
    if ratio is None or ratio.source is None or ratio.target is None:
        return None
    return (
        f"For every 100 outcomes that the scores predict, {100 * ratio.target:.0f} happen, against "
        f"{100 * ratio.source:.0f} in the source. With a threshold, this would count missed outcomes and alerts."
    )


def has_chart(metric: MetricResult) -> bool:
    return metric.clear or has_cancelling_shifts(metric)


def has_cancelling_shifts(metric: MetricResult) -> bool:
    """Whether a flat total hides a cause."""
    shifted = [share for share in metric.attributions.values() if share.shifted]
    for size in (share.attribution for share in shifted if share.cause and share.attribution):
        against = [share.attribution / -size for share in shifted if share.attribution]
        if not metric.clear and sum(part for part in against if part > 0) >= OFFSET:
            return True
    return False


def select_lead_chart(record: Assessment) -> str | None:
    """The metric that best shows the headline: one with its top cause, and with its verdict if there is one."""
    charted = {name: metric for name, metric in record.shown_metrics.items() if has_chart(metric)}

    def rank_metric(name: str) -> tuple[bool, ...]:
        metric = charted[name]
        causes = [node for node, share in metric.attributions.items() if share.cause]
        is_about_it = bool(record.causes) and record.causes[0] in causes
        return is_about_it, metric.verdict == record.verdict, metric.verdict != "ok", bool(causes)

    return max(
        (name for name in charted if any(rank_metric(name)[2:]) or not record.causes), key=rank_metric, default=None
    )


@dataclass(frozen=True)
class Cause:
    node: str
    text: str


def describe_causes(record: Assessment) -> list[Cause]:
    """What changed in each of the first causes."""
    found = []
    for node in record.causes[:MAX_CAUSES]:
        texts = [origin.text for origin in record.origins if origin.node == node][:MAX_ORIGINS]
        if node == record.outcome_node:
            care = "" if record.cost else ", and without a threshold so does care prompted by the model's own alerts"
            texts = [
                "Like patients now have different outcomes.",
                f"A change in how outcomes are coded looks exactly the same in these data{care}. Rule that out first.",
            ]
        elif node == SCORE:
            texts = ["The same inputs now get different scores."]
        elif node == COURSE:
            texts = ["Like patients start with the same scores, but their stays' length or later scores differ."]
        found.append(Cause(node, " ".join(texts) or "It differs from the source."))
    return found


def find_first_night(record: Assessment, nights: list[Summary]) -> str | None:
    """Where the rows give no date: the first of the latest run of nights that named the top cause.

    A night that could not be assessed does not break the run.
    """
    if not record.causes or len(nights) < 2:
        return None
    since = None
    for night in reversed(nights):
        if record.causes[0] in night.causes:
            since = night.as_of[:10]
        elif night.status not in INCONCLUSIVE:
            break
    return since
