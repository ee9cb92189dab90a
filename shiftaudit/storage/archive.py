"""A workspace's records: written once, whole, and never changed."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from shiftaudit.config.windows import get_current_time
from shiftaudit.errors import AuditError, InputError
from shiftaudit.records.audit import AuditRecord
from shiftaudit.records.comparison import ComparisonRecord
from shiftaudit.records.first_validation import FirstValidationRecord
from shiftaudit.records.provenance import FORMAT, BaselineChange, Decision, Pruning, Registration
from shiftaudit.records.summary import Summary
from shiftaudit.storage.atomic_files import read_state, to_json, write_atomically
from shiftaudit.storage.workspace import Workspace, to_slug

Record = TypeVar("Record", AuditRecord, ComparisonRecord, FirstValidationRecord)
Event = TypeVar("Event", BaselineChange, Decision, Pruning, Registration)

SUMMARY_VERSION = 9  # of `Summary` and `Digest`, which are cached
VALIDATION_PREFIX = "validation-"  # of a validation's id. Those of audits and comparisons start with a digit
LOGS = {
    BaselineChange: "baselines.json",
    Decision: "decisions.json",
    Pruning: "pruned.json",
    Registration: "remedies.json",
}


class Summaries(BaseModel):
    by_stamp: dict[str, Summary] = {}


def generate_id() -> str:
    return f"{get_current_time():%Y%m%dT%H%M%S%f}"[:-3] + f"Z-{secrets.token_hex(2)}"


def read_record(path: Path, kind: type[Record]) -> Record:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise AuditError(f"{path} was written by a later shiftaudit. Upgrade to read it.")
        return kind.model_validate(content)
    except (ValueError, KeyError, TypeError, FileNotFoundError):
        raise AuditError(
            f"{path} is damaged. Restore it from a backup or from its MLflow run, or move its folder away."
        ) from None


@dataclass(frozen=True)
class Archive:
    workspace: Workspace

    def get_directory(self, deployment: str) -> Path:
        return self.workspace.reports / to_slug(deployment)

    def publish_record(self, deployment: str, audit_id: str, files: Mapping[str, str]) -> Path:
        """Make all the `files` appear at once, and add the record to the outbox for MLflow."""
        final = self.get_directory(deployment) / audit_id
        partial = self.workspace.reports / f".partial-{secrets.token_hex(6)}"
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.mkdir()
            for name, text in files.items():
                with (partial / name).open("w", encoding="utf-8") as file:
                    file.write(text)
                    file.flush()
                    os.fsync(file.fileno())
            with self.workspace.get_lock("outbox"):
                (self.workspace.get_private_directory("outbox") / f"{audit_id}@{final.parent.name}").touch()
                if not final.exists():
                    partial.rename(final)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return final

    def defer_record(self, record: AuditRecord) -> None:
        """Keep a record that could not be published. It counts among the audits, and the next audit publishes it."""
        write_atomically(self._get_deferred_directory(record.deployment) / f"{record.id}.json", record.to_json())
        self.get_digest_path(record.deployment).unlink(missing_ok=True)

    def list_deferred(self, deployment: str) -> list[Path]:
        return sorted(self._get_deferred_directory(deployment).glob("*.json"))

    def _get_deferred_directory(self, deployment: str) -> Path:
        return self.workspace.get_private_directory() / "deferred" / to_slug(deployment)

    def list_unlogged(self) -> dict[Path, Path]:
        """Return each outbox entry of a record that is not yet in MLflow, with the record's directory."""
        with self.workspace.get_lock("outbox"):
            marks = sorted(self.workspace.get_private_directory("outbox").iterdir())
        return {mark: self.workspace.reports.joinpath(*reversed(mark.name.split("@"))) for mark in marks}

    def list_deployments(self) -> list[str]:
        """The directories of all deployments with records, in the settings or no longer. Each serves as a name."""
        return sorted(directory.name for directory in self.workspace.reports.glob("[!.]*/"))

    def find_audit(self, audit_id: str) -> AuditRecord:
        for directory in self.workspace.reports.glob("*/"):
            if to_slug(audit_id) == audit_id and (path := directory / audit_id / "audit.json").is_file():
                return read_record(path, AuditRecord)
        raise InputError(
            f"There is no audit {audit_id!r} in {self.workspace.reports}. `shiftaudit history` lists them."
        )

    def list_record_ids(self, deployment: str) -> list[str]:
        """The ids of its audits and comparisons."""
        directory = self.get_directory(deployment)
        names = os.listdir(directory) if directory.is_dir() else []
        return sorted(name for name in names if name[0].isdigit() and "." not in name)

    def list_audit_paths(self, deployment: str) -> list[Path]:
        """Where each audit's record should be."""
        directories = self.get_directory(deployment).glob("[0-9]*/")
        return [directory / "audit.json" for directory in directories if not (directory / "comparison.json").exists()]

    def read_comparisons(self, deployment: str, damaged: list[str]) -> list[ComparisonRecord]:
        return self._read_records(deployment, "[0-9]*/comparison.json", ComparisonRecord, damaged)

    def read_validations(self, deployment: str, damaged: list[str]) -> list[FirstValidationRecord]:
        return self._read_records(deployment, "*/first_validation.json", FirstValidationRecord, damaged)

    def _read_records(self, deployment: str, pattern: str, kind: type[Record], damaged: list[str]) -> list[Record]:
        found = []
        for path in sorted(self.get_directory(deployment).glob(pattern)):
            try:
                found.append(read_record(path, kind))
            except AuditError as error:
                damaged.append(str(error))
        return found

    def read_summaries(self, deployment: str, damaged: list[str] | None = None) -> list[Summary]:
        """Every audit that can be read, oldest first. Why the others cannot is added to `damaged`."""
        cache = self.workspace.get_private_directory("summaries") / f"{to_slug(deployment)}.json"
        known, found = read_state(cache, Summaries, Summaries()).by_stamp, {}
        for path in (*self.list_deferred(deployment), *self.list_audit_paths(deployment)):
            status = path.stat() if path.exists() else path.parent.stat()
            stamp = f"{SUMMARY_VERSION} {path.parent.name} {status.st_mtime_ns} {status.st_size}"
            try:
                found[stamp] = known.get(stamp) or Summary.from_record(read_record(path, AuditRecord))
            except AuditError as error:
                (damaged if damaged is not None else []).append(str(error))
        if found.keys() != known.keys():
            write_atomically(cache, Summaries(by_stamp=found).model_dump_json())
            self.get_digest_path(deployment).unlink(missing_ok=True)
        return sorted({audit.id: audit for audit in found.values()}.values(), key=lambda audit: (audit.time, audit.id))

    def get_digest_path(self, deployment: str) -> Path:
        return self.workspace.get_private_directory("recent") / f"{to_slug(deployment)}.json"

    def compute_stamp(self, deployment: str) -> str:
        """Changes when a record or a log's entry comes or goes."""
        logs = [self.get_directory(deployment) / name for name in LOGS.values()]
        state = [
            SUMMARY_VERSION,
            self.list_record_ids(deployment),
            sorted(path.name for path in self.get_directory(deployment).glob(f"{VALIDATION_PREFIX}*")),
            [log.exists() and log.stat().st_mtime_ns for log in logs],
        ]
        return hashlib.sha256(json.dumps(state).encode()).hexdigest()

    def compute_record_stamp(self, deployment: str, first_id: str) -> str:
        """Changes when the file of record `first_id`, or of a later one, is modified or removed."""
        paths = [
            self.get_directory(deployment) / name / "audit.json"
            for name in self.list_record_ids(deployment)
            if name >= first_id
        ]
        return repr([path.exists() and (path.stat().st_mtime_ns, path.stat().st_size) for path in paths])

    def read_events(self, deployment: str, kind: type[Event]) -> list[Event]:
        """The deployment's log of one kind."""
        path = self.get_directory(deployment) / LOGS[kind]
        try:
            return [kind.model_validate(event) for event in json.loads(path.read_bytes())] if path.exists() else []
        except (ValueError, TypeError):
            raise AuditError(f"{path} is damaged. Restore it from a backup, or move it away.") from None

    def try_read_events(self, deployment: str, kind: type[Event], damaged: list[str]) -> list[Event]:
        """For readers that can do without them."""
        try:
            return self.read_events(deployment, kind)
        except AuditError as error:
            damaged.append(str(error))
            return []

    def with_event(self, deployment: str, event: Event) -> tuple[Path, str]:
        """The log's file, and its text with the event added."""
        events: list[BaseModel] = [*self.read_events(deployment, type(event)), event]
        return self.get_directory(deployment) / LOGS[type(event)], to_json([event.model_dump() for event in events])
