"""Where each deployment stands now, and its history over any dates, with the nights that it missed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from itertools import groupby

from pydantic import BaseModel

from shiftaudit.config import cron
from shiftaudit.config.sections import Deployment, Schedule
from shiftaudit.config.windows import parse_window, to_local, to_midnight
from shiftaudit.records.overview import DeploymentStatus, Event, EventKind, Gap, History, Past
from shiftaudit.records.provenance import Decision
from shiftaudit.records.summary import Summary, select_nights
from shiftaudit.storage.archive import Archive
from shiftaudit.storage.atomic_files import read_state, write_atomically
from shiftaudit.storage.events import Audited, AuditHistory
from shiftaudit.storage.workspace import Workspace, to_slug

GRACE = timedelta(hours=6)  # for a night's run to finish before it is overdue
TREND_NIGHTS = 14  # that fit in the index's strip
RECENT = timedelta(days=7)  # for which the index tells of an incident


class Digest(BaseModel):
    """What every run needs of every deployment. `stamp` stands for the state of its directory.

    `record_stamp` stands for the files of the records from `first_checked_id` on, which decide `latest`.
    """

    stamp: str
    first_checked_id: str
    record_stamp: str
    is_latest_unreadable: bool
    trend: list[tuple[str, str]]
    latest: Summary | None
    decision: Decision | None
    audited: Audited
    past: Past


def iterate_scheduled_times(schedule: Schedule, before: datetime) -> Iterator[datetime]:
    """The schedule's times before this one, latest first."""
    return cron.iterate_due_times(schedule.cron, to_local(before, schedule.timezone))


@dataclass
class Overview:
    """The workspace at one moment."""

    workspace: Workspace
    moment: datetime
    _due_days: dict[tuple[Schedule, str], list[date]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """Those in the settings, and then those that have left them but have records."""
        archive, listed = Archive(self.workspace), list(self.workspace.get_deployments())
        directories = set(map(to_slug, listed))
        return listed + [
            name for name in archive.list_deployments() if name not in directories and archive.list_record_ids(name)
        ]

    def read_history(self, name: str, damaged: list[str]) -> AuditHistory:
        deployment = self.workspace.settings.deployments.get(name)
        return AuditHistory.from_archive(
            Archive(self.workspace), name, deployment.zone if deployment else "UTC", damaged
        )

    def get_digest(self, name: str) -> Digest:
        """Kept for as long as the deployment's directory is unchanged."""
        archive = Archive(self.workspace)
        stamp, cache = archive.compute_stamp(name), archive.get_digest_path(name)
        cached = read_state(cache, Digest, None)
        if cached and (cached.stamp, cached.record_stamp) == (
            stamp,
            archive.compute_record_stamp(name, cached.first_checked_id),
        ):
            return cached
        audit_history = self.read_history(name, [])
        routine = select_nights(audit_history.audits)[-TREND_NIGHTS:]
        latest = next(reversed(routine or audit_history.audits), None)
        first_checked_id, readable_ids = latest.id if latest else "", {audit.id for audit in audit_history.audits}
        unreadable_ids = {path.parent.name for path in archive.list_audit_paths(name)} - readable_ids
        if is_unreadable := max(unreadable_ids, default="") > first_checked_id:
            latest = Summary.from_unreadable_record(name, max(unreadable_ids), self.moment)
            routine = [*routine, latest][-TREND_NIGHTS:]
        digest = Digest(
            stamp=stamp,
            first_checked_id=first_checked_id,
            record_stamp=archive.compute_record_stamp(name, first_checked_id),
            is_latest_unreadable=is_unreadable,
            trend=[(night.as_of, night.status) for night in routine],
            latest=latest and latest.model_copy(update={"metrics": {}}),
            decision=audit_history.decided.get(latest.id) if latest else None,
            audited=audit_history.audited,
            past=audit_history.summarize_period(),
        )
        write_atomically(cache, digest.model_dump_json())
        return digest

    def get_status(self, name: str) -> DeploymentStatus:
        digest, deployment = self.get_digest(name), self.workspace.settings.deployments.get(name)
        latest = digest.latest
        overdue = bool(latest and deployment and latest.time < next(self._iterate_due_times(deployment.schedule)))
        age = self.moment - latest.time if latest else timedelta()
        history = self.build_history(name, digest.past, digest.audited)
        status = DeploymentStatus(
            digest.stamp + digest.record_stamp,
            history,
            latest,
            digest.decision,
            self._list_recent_events(digest),
            digest.trend,
            overdue,
            age,
        )
        return replace(status, decision=None) if status.awaits_audit else status

    def _list_recent_events(self, digest: Digest) -> list[Event]:
        def select_after(moment: datetime, *kinds: EventKind) -> list[Event]:
            return [event for event in digest.past.select_events(*kinds) if datetime.fromisoformat(event.time) > moment]

        done = select_after(digest.latest.ran, "baseline changed", "remedy registered") if digest.latest else []
        return [*select_after(self.moment - RECENT, "incident")[-1:], *done]

    def build_history(self, name: str, past: Past, audited: Audited, window: str = "..") -> History:
        deployment = self.workspace.settings.deployments.get(name)
        gaps = self._find_gaps(deployment, audited, window) if deployment and audited.days else []
        has_page = Archive(self.workspace).get_directory(name).is_dir()
        return History(
            to_slug(name), deployment.owner if deployment else None, deployment is None, past, gaps, has_page
        )

    def _iterate_due_times(self, schedule: Schedule) -> Iterator[datetime]:
        return iterate_scheduled_times(schedule, self.moment - GRACE)

    def _find_gaps(self, deployment: Deployment, audited: Audited, window: str) -> list[Gap]:
        start, end = parse_window(window)
        first, stop, done = max(audited.days[0], start.date()), end.date(), set(audited.days)
        due = [day for day in self._list_due_days(deployment.schedule, deployment.zone, first) if first <= day < stop]
        if done.issuperset(due):
            return []
        runs = groupby(due, lambda day: (day in done, day < audited.start))
        missed = [(list(days), is_early) for (is_done, is_early), days in runs if not is_done]
        return [Gap(days[0], days[-1], len(days), is_early) for days, is_early in missed]

    def _list_due_days(self, schedule: Schedule, zone: str, since: date) -> list[date]:
        """By the site's clock and oldest first, from that day or before. Sites with one schedule share the list."""
        days = self._due_days.setdefault((schedule, zone), [])
        while not days or days[0] > since:
            earlier = (
                iterate_scheduled_times(schedule, to_local(to_midnight(days[0]), zone))
                if days
                else self._iterate_due_times(schedule)
            )
            days.insert(0, to_local(next(earlier), zone).date())
        return days
