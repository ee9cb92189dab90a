"""Resolving a deployment's snapshots to the versions that an audit reads."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import partial

from shiftaudit.config.windows import parse_window, to_local
from shiftaudit.data.selection import count_source
from shiftaudit.data.selection_rules import Rules
from shiftaudit.integrations import snapshots
from shiftaudit.storage.archive import Archive
from shiftaudit.storage.fingerprint import compute_fingerprint
from shiftaudit.tasks.loading.loader import DeploymentLoader
from shiftaudit.tasks.loading.source_version import Search


def pin_snapshots(loader: DeploymentLoader, rewind: frozenset[str] = frozenset()) -> dict[str, snapshots.Pinned]:
    """Return each snapshot's version by its role. The roles in `rewind` are taken as they were at the audit's time."""
    deployment, pinned = loader.deployment, loader.trail.pinned
    for role, snapshot in deployment.snapshots.items():
        as_of = loader.as_of if role in rewind else None
        pinned[role] = loader.run_uncached(f"pin-{role}", snapshots.pin_snapshot, loader.workspace, snapshot, as_of)
    labels = pinned.get("outcomes") or pinned["target"]
    if (
        rewind
        and deployment.label
        and not (deployment.label_time or deployment.has_follow_up)
        and labels.committed > loader.as_of
    ):
        loader.trail.notes.append(
            "No snapshot is as old as the audit's time, so later labels may be in it. Set `label_time`."
        )
    if deployment.source.last_days:
        return dict(pinned)
    if deployment.source.window or deployment.one_log:
        pinned |= _pin_complete_source(loader, "source", "source", lambda log: _count_source(loader, log, None))
    if deployment.outcomes:
        pinned |= _pin_complete_source(
            loader, "outcomes", "source_outcomes", partial(_count_source, loader, pinned["source"])
        )
    return dict(pinned)


def _pin_complete_source(
    loader: DeploymentLoader, newest_role: str, role: str, count_rows: Callable[[snapshots.Pinned], tuple[int, ...]]
) -> dict[str, snapshots.Pinned]:
    """Return an earlier version for `role`, if the one pinned for `newest_role` has lost some of the source's rows."""
    deployment, source, newest = loader.deployment, loader.deployment.source, loader.trail.pinned[newest_role]
    audits = [
        audit for audit in Archive(loader.workspace).read_summaries(loader.name) if audit.source_window == source.window
    ]
    origins = (audit.snapshots.get(role) or audit.snapshots.get(newest_role) for audit in audits)
    end = parse_window(source.window or "..", deployment.zone)[1]
    search = Search(
        loader.workspace,
        key=compute_fingerprint(
            [role, newest.snapshot.path, source, Rules.from_settings(deployment), deployment.files]
        ),
        end=to_local(end, deployment.zone) if end.year < datetime.max.year else None,
        used=[origin.commit for origin in origins if origin],
    )
    if (complete := search.find_most_complete(newest, count_rows)) is newest:
        return {}
    loader.trail.notes.append(
        f"The newest {complete.snapshot.path} has lost some of the source's rows, so the source is read from "
        f"its snapshot of {complete.committed:%Y-%m-%d}, without later corrections."
    )
    return {role: complete}


def _count_source(
    loader: DeploymentLoader, log: snapshots.Pinned, outcomes: snapshots.Pinned | None
) -> tuple[int, ...]:
    reader, period = loader.reader, loader.deployment.source.period
    source = reader.select_log(log, period)
    table = reader.read_table("outcomes", reader.select_outcomes(outcomes, {"source": source})) if outcomes else None
    row_count, labelled_count = count_source(
        reader.read_table("source", source), table, period, Rules.from_settings(loader.deployment)
    )
    return (labelled_count,) if outcomes else (row_count, labelled_count)
