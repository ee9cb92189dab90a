"""Which of Prefect's deployments each schedule continues, so that an edit of a cron loses no pause and no history."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from shiftaudit.config.sections import Schedule


@dataclass(frozen=True)
class NightlyDeployment:
    """One deployment of the `night` flow. The UI can pause it whole, or make its schedule inactive."""

    name: str
    schedule: Schedule
    sites: Sequence[str]
    is_paused: bool = False
    is_active: bool = True

    @property
    def runs(self) -> bool:
        return self.is_active and not self.is_paused


def reconcile_deployments(
    earlier: Sequence[NightlyDeployment], groups: Mapping[Schedule, list[str]], stem: str
) -> list[NightlyDeployment]:
    """Each takes the pause of the closest earlier one, by sites and then by schedule, and its name if that is free."""

    def measure_similarity(schedule: Schedule, old: NightlyDeployment) -> tuple[bool, bool, int]:
        shared = len(set(groups[schedule]) & set(old.sites))
        return bool(shared), old.schedule == schedule, shared

    predecessors = {}
    for schedule in groups:
        related = [old for old in earlier if any(measure_similarity(schedule, old))]
        if related:
            predecessors[schedule] = max(related, key=lambda old: measure_similarity(schedule, old))
    names: dict[Schedule, str] = {}
    for schedule, old in sorted(predecessors.items(), key=lambda pair: measure_similarity(*pair), reverse=True):
        if old.name.startswith(stem) and old.name not in names.values():
            names[schedule] = old.name
    numbered = (f"{stem} {number}" if number > 1 else stem for number in count(1))
    unused = (name for name in numbered if name not in names.values())
    found = []
    for schedule, sites in groups.items():
        old = predecessors.get(schedule) or NightlyDeployment("", schedule, [])
        found.append(
            NightlyDeployment(names.get(schedule) or next(unused), schedule, sites, old.is_paused, old.is_active)
        )
    return found
