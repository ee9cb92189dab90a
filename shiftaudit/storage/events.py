"""A deployment's past as events: audits, incidents, comparisons, decisions, remedies and changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from itertools import dropwhile, pairwise

from shiftaudit.config.windows import parse_window, to_local
from shiftaudit.records.number_format import join_names
from shiftaudit.records.overview import Event, Past, StatusPeriod
from shiftaudit.records.provenance import BaselineChange, Decision, Registration
from shiftaudit.records.summary import INCONCLUSIVE, Summary
from shiftaudit.storage.archive import Archive


@dataclass(frozen=True)
class Audited:
    """The days that have a routine audit, and the day on which the first of those ran."""

    days: list[date]
    start: date


@dataclass(frozen=True)
class AuditHistory:
    """All that is on record for one deployment. `logged` are the events that are in no audit."""

    name: str
    audits: list[Summary]
    decisions: list[Decision]
    logged: list[Event]
    unreadable: int

    @classmethod
    def from_archive(cls, archive: Archive, name: str, zone: str, damaged: list[str]) -> AuditHistory:
        """Why anything could not be read is added to `damaged`."""

        def to_site_time(moment: str) -> str:
            return to_local(datetime.fromisoformat(moment), zone).isoformat()

        known = len(damaged)
        audits, decisions = archive.read_summaries(name, damaged), archive.try_read_events(name, Decision, damaged)
        logged = [
            Event(one.as_of, "comparison", f"{join_names(list(one.models))}. {one.sentences[0]}", record=one.id)
            for one in archive.read_comparisons(name, damaged)
        ]
        logged += [
            Event(
                one.as_of,
                "validation",
                f"{one.provenance.model and one.provenance.model.label}: {one.summary}",
                one.verdict,
                one.id,
            )
            for one in archive.read_validations(name, damaged)
        ]
        for one in decisions:
            text = f"{one.author}: “{one.reason}” The finding: {one.finding}"
            logged.append(Event(to_site_time(one.at), "decision", text, one.status, one.audit_id))
        for added in archive.try_read_events(name, Registration, damaged):
            advice = [audit.remedy.text for audit in audits if audit.id == added.audit_id and audit.remedy]
            text = " ".join([f"{added.uri}, as the challenger, by {added.by}.", *advice])
            logged.append(Event(to_site_time(added.at), "remedy registered", text, record=added.audit_id))
        for change in archive.try_read_events(name, BaselineChange, damaged):
            logged.append(Event(to_site_time(change.at), "baseline changed", change.describe_change()))
        return cls(audits[-1].deployment if audits else name, audits, decisions, logged, len(damaged) - known)

    @cached_property
    def routine(self) -> list[Summary]:
        return [audit for audit in self.audits if audit.routine]

    @property
    def audited(self) -> Audited:
        days = sorted({audit.time.date() for audit in self.routine})
        return Audited(days, min((audit.ran.date() for audit in self.routine), default=date.max))

    @cached_property
    def decided(self) -> dict[str, Decision]:
        """By audit, the decision on its finding. A finding that has changed and comes back needs a new one."""
        return {audit_id: decision for decision in self.decisions for audit_id in self.list_repeats(decision.audit_id)}

    def list_repeats(self, audit_id: str | None) -> list[str]:
        """Return `audit_id` and the ids of the later audits with its finding, up to the first that has another."""
        audits = list(dropwhile(lambda audit: audit.id != audit_id, self.routine or self.audits))
        repeats = [audit.id for audit in audits[:1]]
        for audit in audits[1:]:
            if audit.is_repeat_of(audits[0]):
                repeats.append(audit.id)
            elif audit.status not in INCONCLUSIVE or audits[0].status in INCONCLUSIVE:
                break
        return repeats

    def list_events(self, window: str = "..", each_audit: bool = False) -> list[Event]:
        """Oldest first. Unless `each_audit` is requested, the nights with one finding are one event."""
        audits = [audit for audit in self.audits if is_within(audit.as_of, window)]
        asked = [audit for audit in audits if audit.incident or not audit.routine]
        routine = [audit for audit in audits if audit.routine]
        usual = [self._build_event(audit) for audit in routine if not audit.incident]
        judged = [audit for audit in self.routine if not audit.failed]
        others = [
            *_find_changes(judged),
            *_find_proposals([one for one in judged if not one.is_hindsight]),
            *self.logged,
        ]
        found = [
            *(usual if each_audit else self._group_into_periods(routine)),
            *map(self._build_event, asked),
            *(event for event in others if is_within(event.time, window)),
        ]
        return sorted(found, key=lambda event: datetime.fromisoformat(event.time))

    def summarize_period(self, window: str = "..") -> Past:
        routine = [audit for audit in self.routine if is_within(audit.as_of, window)]
        return Past(
            name=self.name,
            models=list(dict.fromkeys(audit.model for audit in routine if audit.model)),
            status=routine[-1].status if routine else None,
            counts=Counter(audit.status for audit in routine),
            events=self.list_events(window),
            unreadable=self.unreadable,
        )

    def _build_event(self, audit: Summary) -> Event:
        is_act = audit.status == "act"
        parts = [
            audit.summary,
            audit.since and is_act and f"Since {audit.since}.",
            audit.also and f"Also: {audit.also}",
            *(failure for failure in audit.feed_failures[:1] if failure not in f"{audit.summary} {audit.also}"),
            audit.stale and "The snapshot was stale.",
            audit.is_hindsight and f"Run afterwards, on {audit.ran.date()}.",
        ]
        text = " ".join(part for part in parts if isinstance(part, str))
        if not audit.routine:
            text = f"With {join_names(audit.differs or ['other settings'])}: {text}"
        is_undecided = is_act and not audit.is_hindsight and audit.id not in self.decided
        event = Event(audit.as_of, "audit", text, audit.status, audit.id, is_undecided, audit.cost if is_act else None)
        if incident := audit.incident:
            asked = f"{incident.id or 'Asked for'} by {incident.by}: {incident.reason or 'no reason given'}"
            return replace(event, kind="incident", text=f"{asked.rstrip('.')}. {text}")
        if not audit.routine:
            return replace(event, kind="other audit")
        return replace(event, kind="failed") if audit.failed else event

    def _group_into_periods(self, audits: list[Summary]) -> Iterator[Event]:
        """Each starts at its first audit, and has the words of its last."""
        runs: list[list[Summary]] = []
        for audit in audits:
            if runs and audit.is_repeat_of(runs[-1][0]) and audit.is_hindsight == runs[-1][0].is_hindsight:
                runs[-1].append(audit)
            else:
                runs.append([audit])
        for run in runs:
            first, last = run[0], run[-1].model_copy(update={"incident": None})
            period = StatusPeriod(len(run), last.as_of, last.id) if run[1:] else None
            if period or not first.incident:
                yield replace(self._build_event(last), time=first.as_of, record=first.id, spell=period)


def is_within(time: str, window: str) -> bool:
    """By the site's own clock."""
    start, end = parse_window(window)
    return start <= datetime.fromisoformat(time).replace(tzinfo=None) < end


def _find_changes(audits: list[Summary]) -> Iterator[Event]:
    for previous, audit in pairwise(audits):
        if audit.model != previous.model:
            yield Event(audit.as_of, "model changed", f"From {previous.model} to {audit.model}.")
        if audit.has_other_source(previous) and audit.baseline == previous.baseline:
            yield Event(audit.as_of, "baseline changed", "The source was changed in the settings.")


def _find_proposals(audits: list[Summary]) -> Iterator[Event]:
    """Each remedy once between two nights that are `ok`, and each step of a challenger's trial."""
    proposed, trial = set[str](), None
    for audit in audits:
        if audit.remedy and audit.remedy.key not in proposed:
            proposed.add(audit.remedy.key)
            yield Event(audit.as_of, "remedy proposed", audit.remedy.text, record=audit.id)
        elif audit.status == "ok" and not audit.remedy:
            proposed.clear()
        if audit.challenger and audit.challenger.key != trial:
            trial = audit.challenger.key
            yield Event(audit.as_of, "challenger", audit.challenger.text, record=audit.id)
