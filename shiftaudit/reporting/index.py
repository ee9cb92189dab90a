"""The order and the words of the index."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from shiftaudit.records.monitoring import Network
from shiftaudit.records.overview import DeploymentStatus
from shiftaudit.records.summary import Harm
from shiftaudit.stats.metrics import get_recorded_metric

# Worst first, each with its heading.
BANDS = {
    "act": "Act",
    "failed": "Failed",
    "cannot-assess": "Cannot assess",
    "never audited": "Never audited",
    "overdue": "Overdue",
    "watch": "Watch",
    "stale": "No new data",
    "too early": "Too early to tell",
    "ok": "Nothing to do",
    "retired": "No longer in the settings",
}
CALM = ("too early", "ok", "retired")
MAX_ROWS = 12  # of a band, after which the less harmed are behind a fold; about two screens
FEW = 6  # calm deployments, which can each have a row


@dataclass(frozen=True)
class Band:
    """`rows` are shown in full, `folded` in full behind a fold, and `named` by name and trend alone."""

    key: str
    rows: list[DeploymentStatus]
    folded: list[DeploymentStatus]
    named: list[DeploymentStatus]

    @property
    def title(self) -> str:
        return BANDS[self.key]

    @property
    def anchor(self) -> str:
        return self.key.replace(" ", "-")

    @property
    def size(self) -> int:
        return len(self.rows) + len(self.folded) + len(self.named)


def group_into_bands(standings: Sequence[DeploymentStatus], network: Network) -> list[Band]:
    """By verdict, and within one by harm."""
    found = []
    for key in BANDS:
        own = sorted((one for one in standings if _choose_band(one) == key), key=_get_sort_key)
        if key in CALM and len(own) > FEW:
            found.append(Band(key, [one for one in own if one.news], [], [one for one in own if not one.news]))
        elif own:
            # Those that one event explains would bury the ones that need a look of their own.
            shared = [one for one in own if network.find_event(one.name)] if len(own) > MAX_ROWS else []
            apart = [one for one in own if not (shared and network.find_event(one.name))]
            found.append(Band(key, apart[:MAX_ROWS], [*apart[MAX_ROWS:], *shared], []))
    return found


def _choose_band(standing: DeploymentStatus) -> str:
    if standing.history.is_retired:
        return "retired"
    is_stale = bool(standing.latest and standing.latest.stale)
    keys = [standing.badge, *["overdue"] * standing.overdue, *["stale"] * is_stale]
    return min(keys, key=list(BANDS).index)


def _get_sort_key(standing: DeploymentStatus) -> tuple[bool, float, str]:
    """A flood of alerts is a lesser harm than outcomes that are missed."""
    harm, cost = (standing.latest.harm, standing.latest.cost) if standing.latest else (None, None)
    alerts, missed = (cost.alerts, cost.missed) if cost else (None, None)
    is_only_alerts = bool(alerts and (alerts.low or 0) > 0 and not (missed and (missed.low or 0) > 0))
    return is_only_alerts, -harm.times if harm else 0, standing.name.casefold()


def describe_harm(harm: Harm) -> str:
    return f"{get_recorded_metric(harm.metric).title}: {harm.times:.1f}× its tolerance"


def describe_next_step(standing: DeploymentStatus) -> str:
    if standing.history.is_retired:
        return "Nothing: its records are kept."
    if standing.latest is None:
        return "Run “shiftaudit audit”."
    if standing.awaits_audit:
        return "Read the next audit: the baseline has moved since this one."
    if standing.overdue and standing.badge in CALM:
        return "An audit was due since this one. Check that “shiftaudit serve” is running."
    return standing.latest.next_step


def format_age(elapsed: timedelta) -> str:
    if elapsed >= timedelta(days=2):
        return f"{elapsed.days} days ago"
    hours = elapsed // timedelta(hours=1)
    return f"{hours} h ago" if hours >= 1 else "within the hour"
