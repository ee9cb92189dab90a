"""A table as it was saved, and finding its columns by name."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from shiftaudit.config.file_format import PLAIN, FileFormat, normalize_header
from shiftaudit.data.tables.cells import LARGEST_EXACT, RawColumn
from shiftaudit.data.tables.layout import Part
from shiftaudit.errors import InputError

CLOSE = 0.55  # difflib's likeness, from which a header is offered for a mistyped name


@dataclass(frozen=True)
class Table:
    """`side` is what messages call it. `skipped` counts the file's lines that are not rows, by their kind.

    `is_short` says that the file has fewer rows than its own footer counts.
    """

    frame: pd.DataFrame
    side: str = field(default="table", compare=False)
    form: FileFormat = PLAIN
    skipped: dict[str, int] = field(default_factory=dict)
    is_short: bool = False

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: object) -> bool:
        return normalize_header(name) in self._positions

    def __getitem__(self, name: str) -> RawColumn:
        """The named column. Its header may differ in case or spacing where that leaves no doubt."""
        return RawColumn(self.frame.iloc[:, self._find_index(name)], name, self.side, self.form)

    def with_column(self, name: str, values: ArrayLike) -> Table:
        frame = self.frame.copy(deep=False)
        frame.isetitem(self._find_index(name), values)
        return replace(self, frame=frame)

    def _find_index(self, name: str) -> int:
        alike = self._positions.get(normalize_header(name), [])
        matches = [position for position in alike if str(self.frame.columns[position]) == name] or alike
        if not matches:
            raise InputError(self.describe_missing_column(name))
        if len(matches) > 1:
            raise InputError(f"The {self.side} has {len(matches)} columns named {name!r}. Rename all but one.")
        return matches[0]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(" ".join(str(header).split()) for header in self.frame.columns))

    def is_unique(self, name: str) -> bool:
        return len(self._positions.get(normalize_header(name), [])) == 1

    def select_rows(self, which: np.ndarray | slice) -> Table:
        """By flag or by position."""
        return replace(self, frame=self.frame.iloc[which])

    def describe_missing_column(self, name: str) -> str:
        # A header with a number or a date in it may be a patient's row, so none of it is quoted.
        is_header = not any(re.match(r"[-+<>.]?\d", header) for header in self.names)
        has_numbers = any(re.match(r"[-+<>.]?\d", str(cell)) for cell in self.frame.head(1).to_numpy().ravel())
        offered = {normalize_header(header): header for header in self.names} if is_header and has_numbers else {}
        close = get_close_matches(normalize_header(name), offered, n=1, cutoff=CLOSE)
        advice = f"Did you mean {offered[close[0]]!r}?" if close else "Check its header."
        return f"The {self.side} has no column {name!r}. {advice}"

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, header in enumerate(self.frame.columns):
            positions.setdefault(normalize_header(header), []).append(position)
        return positions


def as_frame(part: Part) -> pd.DataFrame:
    """The rows of one text file or sheet are indexed by their lines, for messages to point at."""
    rows = part.rows
    frame = pd.DataFrame(dict(enumerate(map(_to_series, rows.columns))), copy=False).set_axis(rows.column_names, axis=1)
    if part.lines is not None:
        frame.index = pd.Index(part.lines, name="line")
    return frame


def _to_series(column: pa.ChunkedArray) -> pd.Series:
    has_gaps = pa.types.is_integer(column.type) and 0 < column.null_count < len(column)
    if has_gaps and pc.max(pc.abs(column)).as_py() >= LARGEST_EXACT:
        # As floats, which is how pandas holds a gap, long ids would run together.
        column = column.cast(pa.large_string())
    return column.to_pandas(date_as_object=False)
