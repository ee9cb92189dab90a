"""Recomputing a past audit from its record, with no cache."""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import datetime

from shiftaudit.audit.window import AuditRunContext
from shiftaudit.errors import AuditError, InputError
from shiftaudit.integrations.snapshots import pin_at_commit
from shiftaudit.records import disclosure
from shiftaudit.records.audit import Assessment, AuditRecord
from shiftaudit.records.provenance import Pruning
from shiftaudit.records.sections import RowCounts
from shiftaudit.storage.archive import Archive
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.loading.deployment_inputs import load_inputs
from shiftaudit.tasks.loading.loader import DeploymentLoader
from shiftaudit.tasks.loading.recorded_settings import read_recorded_settings
from shiftaudit.tasks.loading.snapshot_pinning import pin_snapshots

# How far disclosure control can move a figure, in its rounding steps: the noise and the rounding of each of two values.
PUBLISHED_STEPS = 3


def replay_audit(workspace: Workspace, audit_id: str) -> tuple[bool, str]:
    """Whether the audit comes out the same, and a sentence that says so or says which input differs."""
    record = Archive(workspace).find_audit(audit_id)
    if record.failure:
        raise InputError(f"Audit {audit_id} failed, so there is nothing to replay. {record.failure}")
    then, as_of = record.provenance, datetime.fromisoformat(record.as_of)
    loader = DeploymentLoader(workspace, record.deployment, read_recorded_settings(workspace, record), as_of)
    try:
        pinned = pin_snapshots(loader)
        if then.source_outcomes and (own := pin_at_commit(pinned["outcomes"], then.source_outcomes.commit)):
            pinned["source_outcomes"] = own
        acknowledged = tuple((one.column, one.group) for one in record.disparities if one.acknowledged)
        again, _ = load_inputs(loader, pinned).assess_deployment(
            AuditRunContext(as_of, feed_failures=tuple(record.feed_failures), acknowledged=acknowledged)
        )
    except (AuditError, InputError) as error:
        return False, _describe_failure(record, loader, error)
    current = loader.trail.provenance
    changed = {
        "data": any(origin.md5 != pinned[side].md5 for side, origin in then.snapshots.items()),
        "model": (then.model and then.model.digest) != (current.model and current.model.digest),
        "code": then.code != current.code,
    }
    differing = " and the ".join(name for name, differs in changed.items() if differs)
    mismatch = next(_find_mismatches(record, again, changed["code"]), None)
    if mismatch is None:
        although = f", although the {differing} has changed" if differing else ""
        return True, f"Audit {audit_id} matches its record{although}."
    cause = (
        f"The {differing} differs."
        if differing
        else "Data, model and code are the same, so the record may have been edited."
    )
    return False, f"Audit {audit_id} does not match its record, first in {mismatch}. {cause}"


def _describe_failure(record: AuditRecord, loader: DeploymentLoader, error: Exception) -> str:
    then = record.provenance
    lacking = next((side for side in then.snapshots if side not in loader.trail.loaded), None)
    if lacking is None:
        model_failed = loader.trail.model is None and then.model and then.model.uri
        return f"It cannot be recomputed: the {'model' if model_failed else 'code'} differs. {error}"
    for event in Archive(loader.workspace).read_events(record.deployment, Pruning):
        if then.snapshots[lacking].md5 in event.md5:
            return f"The data has expired: the {lacking} was pruned on {event.at[:10]}."
    return f"It cannot be recomputed: the data differs. {error}"


def _find_mismatches(record: Assessment, again: Assessment, has_other_code: bool) -> Iterator[str]:
    """Other code may have rounded and perturbed the same figures differently."""
    if record.verdict != again.verdict:
        yield "verdict"
    if set(record.causes) != set(again.causes):
        yield "causes"
    for name, metric in record.metrics.items():
        if (fresh := again.metrics.get(name)) is None:
            yield f"metrics.{name}"
            continue
        steps = PUBLISHED_STEPS * math.sqrt(len(metric.attributions)) if has_other_code else 0
        recorded = metric.model_dump(exclude={"precision", "tolerance"}, exclude_unset=True)
        yield from _find_differences(recorded, fresh.model_dump(), f"metrics.{name}", steps * (fresh.precision or 0))
    for side, counts in record.rows.items():
        if _round_counts(counts) != _round_counts(again.rows[side]):
            yield f"rows.{side}"


def _round_counts(counts: RowCounts) -> list[int | None]:
    return [rows and disclosure.publish_count(rows) for rows in (counts.labelled, counts.unlabelled, counts.immature)]


def _find_differences(recorded: object, again: object, path: str, slack: float) -> Iterator[str]:
    if isinstance(recorded, dict) and isinstance(again, dict):
        # A share that is less certain than the change is rounded more coarsely.
        quarter = ((recorded.get("high") or 0) - (recorded.get("low") or 0)) / 4
        for key, value in recorded.items():
            own = max(slack, quarter) if slack and key in ("low", "high") else slack
            yield from _find_differences(value, again.get(key), f"{path}.{key}", own)
    elif isinstance(recorded, float) and isinstance(again, float):
        if not math.isclose(recorded, again, rel_tol=1e-4, abs_tol=slack + 1e-9):
            yield path
    elif recorded != again:
        yield path
