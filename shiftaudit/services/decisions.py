"""Recording that somebody saw a finding, and what they decided."""

from __future__ import annotations

from shiftaudit.config.windows import get_current_time
from shiftaudit.errors import AuditError, ConflictError, InputError
from shiftaudit.records.actions import Actor
from shiftaudit.records.provenance import Decision
from shiftaudit.records.summary import Summary
from shiftaudit.storage.action_log import lock_actions, log_action
from shiftaudit.storage.archive import Archive
from shiftaudit.storage.history import Overview
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.pages import write_pages

MAX_REASON_LENGTH = 2000  # characters; the index shows a reason whole


def acknowledge_finding(
    workspace: Workspace, actor: Actor, name: str, reason: str, audit_id: str | None = None
) -> Decision:
    """Record the decision of `actor` on the finding that the index shows for the deployment `name`.

    With `audit_id`, the audit that the actor saw, it is refused if the finding has changed since.
    """
    reason = normalize_reason(reason)
    try:
        return _record_decision(workspace, actor, name, reason, audit_id)
    finally:
        write_pages(workspace)


def normalize_reason(reason: str, field: str = "reason") -> str:
    """Return `reason` on one line. Raises if it is blank or too long."""
    if not (text := " ".join(reason.split())):
        raise InputError(f"The {field} is blank. Write one.")
    if len(text) > MAX_REASON_LENGTH:
        raise InputError(f"Keep the {field} within {MAX_REASON_LENGTH:,} characters, and name any longer document.")
    return text


def get_current_finding(workspace: Workspace, name: str, audit_id: str | None) -> Summary:
    """Return the latest audit of the deployment `name`. Raises unless it has the finding of `audit_id`, if given."""
    overview = Overview(workspace, get_current_time())
    digest = overview.get_digest(name)
    if (latest := digest.latest) is None:
        raise ConflictError(f"{name} has no audit yet, so there is no finding. Run `shiftaudit audit`.")
    if digest.is_latest_unreadable:
        raise AuditError(f"Nothing was recorded. {latest.summary} {latest.next_step}")
    if audit_id not in (None, latest.id) and latest.id not in overview.read_history(name, []).list_repeats(audit_id):
        raise ConflictError(f"The finding at {name} has changed. Read the new one first.")
    return latest


def _record_decision(workspace: Workspace, actor: Actor, name: str, reason: str, audit_id: str | None) -> Decision:
    with lock_actions(workspace):
        latest = get_current_finding(workspace, name, audit_id)
        decision = Decision(
            at=get_current_time().isoformat(timespec="seconds"),
            by=actor.claimed_name or actor.name,
            actor=actor,
            reason=reason,
            audit_id=latest.id,
            status=latest.status,
            finding=latest.summary,
            disparities=latest.disparities,
        )
        files = dict([Archive(workspace).with_event(name, decision)])
        log_action(workspace, actor, "acknowledge", [name], f"Audit {latest.id} ({latest.status}): {reason}", files)
    return decision
