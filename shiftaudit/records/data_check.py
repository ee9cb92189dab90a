"""What `check` understood of a deployment's tables."""

from __future__ import annotations

from dataclasses import dataclass

from shiftaudit.config.file_format import ColumnType


@dataclass(frozen=True)
class FileCheck:
    """The file's lines are its rows and the lines `skipped`, which are counted by their kind."""

    name: str
    rows: int
    skipped: dict[str, int]


@dataclass(frozen=True)
class ColumnCheck:
    type: ColumnType
    reason: str
    is_input: bool


@dataclass(frozen=True)
class DataCheck:
    files: list[FileCheck]
    columns: dict[str, ColumnCheck]
    notes: list[str]
