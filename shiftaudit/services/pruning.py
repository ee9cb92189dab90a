"""Freeing old snapshots. What to spare is read from the records themselves, and whatever is in doubt stays."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from shiftaudit.config.sections import Deployment, Snapshot
from shiftaudit.config.windows import get_current_time
from shiftaudit.errors import AuditError, InputError, explain_failure
from shiftaudit.integrations import dvc_internals, git, snapshots, versioning
from shiftaudit.integrations.changes import lock_changes
from shiftaudit.integrations.incremental_table import locate_ledger
from shiftaudit.records.audit import AuditRecord
from shiftaudit.records.provenance import BaselineChange, Pruning
from shiftaudit.storage.archive import Archive, read_record
from shiftaudit.storage.atomic_files import write_atomically
from shiftaudit.storage.cache import StepCache
from shiftaudit.storage.workspace import Workspace, to_slug
from shiftaudit.tasks.loading.loader import DeploymentLoader
from shiftaudit.tasks.loading.snapshot_pinning import pin_snapshots

NEWEST_KEPT = 2  # versions of each path; `--source-from-target` needs the one before the newest


@dataclass(frozen=True)
class OldSnapshot:
    path: str
    time: datetime
    md5: str
    files: frozenset[Path]

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)


@dataclass
class PruningPlan:
    """`warnings` say why some deployments' snapshots all stay."""

    old: list[OldSnapshot] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def plan_pruning(workspace: Workspace, days: int) -> PruningPlan:
    """Versions in the workspace's own DVC caches that are this old, and that no setting, source or incident needs."""
    deployments, archive, found = workspace.get_deployments(), Archive(workspace), PruningPlan()
    own = {name: _list_own_snapshots(workspace, deployment) for name, deployment in deployments.items()}
    listed = {key: snapshot for of_one in own.values() for key, snapshot in of_one.items()}
    history = {key: snapshots.list_versions(workspace, snapshot) for key, snapshot in listed.items()}
    cut_off = get_current_time() - timedelta(days=days)
    needed = {md5 for past in history.values() for _, time, md5 in past if time >= cut_off}
    needed |= {md5 for past in history.values() for _, _, md5 in past[-NEWEST_KEPT:]}
    for directory in {directory for directory, _, _ in listed}:
        needed |= versioning.list_other_hashes(
            directory, {path for location, path, _ in listed if location == directory}
        )
    names = {directory: directory for directory in archive.list_deployments()} | {
        to_slug(name): name for name in deployments
    }
    for name in names.values():
        try:
            needed |= _list_recorded_hashes(archive, name)
            needed |= _list_source_hashes(workspace, name, deployments[name]) if own.get(name) else set()
        except (AuditError, InputError, OSError) as error:
            found.warnings.append(f"Every snapshot that {name} may need is kept. {explain_failure(error)}")
            needed |= {md5 for key in own.get(name, history) for _, _, md5 in history[key]}
    spared = {
        directory: set().union(*(dvc_internals.list_cached_objects(directory, md5) for md5 in needed))
        for directory, _, _ in listed
    }
    old = {}
    for (directory, path, _), past in history.items():
        for _, time, md5 in past:
            if files := dvc_internals.list_cached_objects(directory, md5) - spared[directory]:
                old[directory, md5] = OldSnapshot(path, time, md5, frozenset(files))
    found.old = sorted(old.values(), key=lambda snapshot: snapshot.time)
    return found


def _list_own_snapshots(workspace: Workspace, deployment: Deployment) -> dict[tuple[Path, str, str], Snapshot]:
    found: dict[tuple[Path, str, str], Snapshot] = {}
    for snapshot in deployment.snapshots.values():
        directory = (workspace.root / snapshot.repo).resolve()
        if not git.is_url(snapshot.repo) and directory.is_relative_to(workspace.root):
            found[directory, snapshot.path, snapshot.rev] = snapshot
            if (directory / f"{(ledger := locate_ledger(snapshot)).path}.dvc").exists() and snapshot.feed:
                found[directory, ledger.path, ledger.rev] = ledger
    return found


def _list_recorded_hashes(archive: Archive, name: str) -> set[str]:
    needed: set[str] = set()
    archive.read_events(name, Pruning)  # Raises now if it could not be added to later.
    for path in archive.list_audit_paths(name):
        audit = read_record(path, AuditRecord)
        used = {side: origin.md5 for side, origin in audit.provenance.snapshots.items()}
        if audit.incident:
            needed |= set(used.values())
        # A source inside the target's own snapshot is in the fullest version too, so the nightly ones can go.
        elif audit.routine and (audit.baseline or used.get("source") != used.get("target")):
            needed |= {md5 for side, md5 in used.items() if side in ("source", "source_outcomes")}
    return needed


def _list_source_hashes(workspace: Workspace, name: str, deployment: Deployment) -> set[str]:
    """The versions that tonight's audit would read the source from, and those that baselines were moved to."""
    versions = pin_snapshots(DeploymentLoader(workspace, name, deployment, get_current_time()))
    target = versions["target"]
    moved = [
        snapshots.pin_at_commit(target, event.commit) for event in Archive(workspace).read_events(name, BaselineChange)
    ]
    return {pinned.md5 for pinned in (*versions.values(), *moved) if pinned}


def prune_snapshots(workspace: Workspace, actor: str, days: int, agreed: list[OldSnapshot]) -> PruningPlan:
    """Delete those of the agreed snapshots that are still old and unneeded once no snapshot or audit is under way."""
    with workspace.lock_snapshots(exclusively=True), lock_changes(workspace):
        # The settings too may have changed while the question waited.
        done = plan_pruning(Workspace(workspace.root), days)
        done.old = [snapshot for snapshot in done.old if snapshot.md5 in {old.md5 for old in agreed}]
        archive, hashes = Archive(workspace), {snapshot.md5 for snapshot in done.old}
        for name in archive.list_deployments():
            if used := hashes & {
                origin.md5 for audit in archive.read_summaries(name) for origin in audit.snapshots.values()
            }:
                event = Pruning(at=get_current_time().isoformat(timespec="seconds"), by=actor, md5=sorted(used))
                write_atomically(*archive.with_event(name, event))
        # The steps' cache holds the same rows.
        StepCache(workspace.get_private_directory("cache")).evict_entries(0)
        # A directory's listing goes last, so that a second try still finds its files.
        for file in sorted({file for snapshot in done.old for file in snapshot.files}, key=lambda file: file.suffix):
            file.unlink(missing_ok=True)
    return done
