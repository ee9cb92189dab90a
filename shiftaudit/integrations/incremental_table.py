"""A deployment's target or outcomes, as a table that gets new versions."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from shiftaudit.config.file_format import FileFormat, normalize_header
from shiftaudit.config.sections import Deployment, Snapshot
from shiftaudit.data.tables.layout import Part
from shiftaudit.data.typed_cohort import build_roles
from shiftaudit.errors import AuditError, InputError
from shiftaudit.integrations import git, partition_writer, snapshots, versioning
from shiftaudit.integrations.partition_writer import Version
from shiftaudit.integrations.partitioned_snapshot import PartitionedSnapshot
from shiftaudit.records.number_format import join_names
from shiftaudit.storage.workspace import Workspace

MIN_PARTITIONED_ROWS = (
    10_000  # rows; a smaller export costs little each night, and whole it keeps its lines for messages
)


@dataclass(frozen=True)
class IncrementalTable:
    """`deployment` is the name of one that reads it, and `settings` are that one's."""

    workspace: Workspace
    deployment: str
    settings: Deployment
    snapshot: Snapshot

    @property
    def place(self) -> tuple[str, str]:
        return self.snapshot.repo, self.snapshot.path

    @property
    def is_outcomes(self) -> bool:
        return self.snapshot is self.settings.outcomes

    @property
    def lists_events(self) -> bool:
        return bool(self.is_outcomes and self.settings.outcomes and self.settings.outcomes.events_only)

    @property
    def time(self) -> str | None:
        """The column that it is stored by."""
        return self.settings.outcome_time if self.is_outcomes else self.settings.time

    @property
    def form(self) -> FileFormat:
        return self.settings.files.build_format(self.snapshot.files)

    @property
    def folder(self) -> Path:
        """The repository, if a commit there is what the deployment reads."""
        name, snapshot = self.deployment, self.snapshot
        if git.is_url(snapshot.repo):
            raise InputError(f"{name} reads from a git URL. Add the file with `dvc add` in a clone of it, and push.")
        directory = git.ensure_local_copy(self.workspace, snapshot.repo)
        if snapshot.rev not in ("HEAD", branch := git.run_git(directory, "branch", "--show-current")):
            raise InputError(
                f"{name} reads {snapshot.rev}, so it would not see a snapshot on {branch}. Set its `rev` to {branch}."
            )
        return directory

    def check_columns(self, before: Iterable[str], after: Iterable[str]) -> None:
        """Refuse new rows that lack a column which the table has had and the audit reads."""
        kept = set(map(normalize_header, after))
        lost = [name for name in before if normalize_header(name) not in kept]
        named = set(map(normalize_header, build_roles(self.settings).named))
        if needed := [name for name in lost if normalize_header(name) in named]:
            raise InputError(
                f"the new rows have no {join_names(needed[:5])}. Export that as before, or correct the settings."
            )
        if len(lost) > len(kept) / 2:
            raise InputError("the new rows lack many of the table's columns, so they may be of another table.")

    def prepare_repository(self) -> None:
        """A workspace needs nothing but its settings to begin with."""
        if self.snapshot.repo == ".":
            versioning.create_repository(self.workspace, self.workspace.root)

    def pin_newest(self) -> snapshots.Pinned | None:
        return _pin_if_tracked(self.workspace, self.snapshot)

    def count_rows(self) -> int:
        """Return the rows of the newest snapshot. One that cannot be read counts as empty, so it can be replaced."""
        with suppress(AuditError, InputError):
            if pinned := self.pin_newest():
                base = PartitionedSnapshot.from_pinned(pinned)
                return base.index.rows if base else int(snapshots.fetch_rows(pinned, self.form).rows.num_rows)
        return 0

    def pin_ledger(self) -> snapshots.Pinned | None:
        return _pin_if_tracked(self.workspace, locate_ledger(self.snapshot))

    def store_version(self, content: Path | Version | None, ledger: Version | None = None) -> str:
        """Commit the table, its ingestion ledger or both, and return the commit."""
        path = self.snapshot.path
        contents = {path: content, locate_ledger(self.snapshot).path: ledger}
        tables = {name: table for name, table in contents.items() if table is not None}
        message = f"Add a snapshot of {path}" if content else f"Record the files ingested into {path}"
        return versioning.add_snapshots(self.workspace, self.folder, tables, message, self.form)

    def store_export(self, file: Path, export: Part) -> str:
        """In parts, unless it was written at the snapshot's own path, where the next export will need a file."""
        is_in_place = file.resolve() == (self.folder / self.snapshot.path).resolve()
        base = partition_writer.load_newest_partitions(self.workspace, self.snapshot)
        is_wanted = base or (
            self.is_outcomes and partition_writer.load_newest_partitions(self.workspace, self.settings.target)
        )
        if is_in_place or not self.settings.time or not (is_wanted or export.rows.num_rows >= MIN_PARTITIONED_ROWS):
            return self.store_version(file)
        return self.store_version(partition_export(export, self.time, self.form, base) or file)


def locate_ledger(snapshot: Snapshot) -> Snapshot:
    """Return where the ingestion ledger of a table with a file feed is versioned."""
    return snapshot.model_copy(update={"path": f"{snapshot.path.rstrip('/')}.ledger"})


def _pin_if_tracked(workspace: Workspace, snapshot: Snapshot) -> snapshots.Pinned | None:
    with suppress(snapshots.UntrackedError):
        return snapshots.pin_snapshot(workspace, snapshot)
    return None


def partition_export(
    export: Part, time: str | None, form: FileFormat, base: PartitionedSnapshot | None = None
) -> Version | None:
    """None for an export with a fault, which is stored as it is, so that its audit can point at the line."""
    if len(set(map(normalize_header, export.rows.column_names))) == export.rows.num_columns:
        with suppress(InputError):
            return Version.from_export(export, time, form, base)
    return None
