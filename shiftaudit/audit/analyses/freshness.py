"""Whether the snapshot is one that an earlier night already audited, or one that its feed failed to renew."""

from __future__ import annotations

from datetime import datetime, timedelta

from shiftaudit.audit.findings import Finding, Kind, Result
from shiftaudit.audit.state import AuditState
from shiftaudit.messages import coverage as messages
from shiftaudit.records.sections import Freshness
from shiftaudit.records.summary import Summary

NIGHT = timedelta(hours=12)  # closer audits are of the same night


def analyse_freshness(audit: AuditState) -> Result:
    now = audit.window.occasion
    if now.snapshot is None and not now.feed_failures:
        return Result()
    same = [one for one in now.earlier if one.routine and not one.failed and _has_seen_snapshot(one, audit)]
    stale = any(now.as_of - one.time >= NIGHT or (now.scheduled and one.trigger == "schedule") for one in same)
    if not now.feed_failures:
        return Result(Freshness(stale=stale))
    finding = Finding(Kind.DEAD_FEED, "watch", messages.describe_feed_failure(now.feed_failures[0]), messages.FIX_FEED)
    return Result(Freshness(stale=stale, feed_failures=list(now.feed_failures)), (finding,))


def _has_seen_snapshot(earlier: Summary, audit: AuditState) -> bool:
    """An audit as of a time before a dated log was committed did not see the log's later rows."""
    if earlier.get_md5("target") != audit.window.occasion.snapshot:
        return False
    committed = earlier.snapshots["target"].committed
    return not (audit.settings.time and committed) or datetime.fromisoformat(committed) < earlier.time + NIGHT
