"""The one or two files that a command is given. They can be read while pandas is still loading."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from shiftaudit.config.sections import Analysis, Files
from shiftaudit.data.tables.files import read_table
from shiftaudit.parallel import map_in_parallel

if TYPE_CHECKING:
    from shiftaudit.data.tables.table import Table

BYTES_A_ROW = 100  # about, in a text file


@dataclass(frozen=True)
class File:
    """`files` are the settings for reading this one alone."""

    path: Path
    files: Files | None = None


def read_files(files: Mapping[str, File], settings: Analysis) -> dict[str, Table]:
    """`files` has the source, and any target and outcomes. A source that stands alone is called the table."""

    def read_sample(side: str) -> Table:
        called = "table" if side == "source" and "target" not in files else side
        return read_table(files[side].path, settings.files.build_format(files[side].files), called)

    source = files["source"].path
    rows = source.stat().st_size // BYTES_A_ROW if source.exists() else 0
    return dict(zip(files, map_in_parallel(read_sample, files, rows), strict=True))
