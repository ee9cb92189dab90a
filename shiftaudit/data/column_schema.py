"""Another table's columns in the types that an audit gave its own."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftaudit.config.file_format import FileFormat
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import as_keys, as_numbers
from shiftaudit.errors import InputError

UNSEEN = ""  # a category that the audit never met; no real one is empty


@dataclass(frozen=True)
class ColumnSchema:
    """`categories` has the levels of each column that is one."""

    categories: dict[str, list[str]]
    form: FileFormat

    @classmethod
    def from_table(cls, typed: pd.DataFrame, form: FileFormat) -> ColumnSchema:
        return cls(
            {str(name): list(cells.cat.categories) for name, cells in typed.select_dtypes("category").items()}, form
        )

    def build_table(self, frame: pd.DataFrame) -> Table:
        if not isinstance(frame, pd.DataFrame):
            raise InputError("Give the rows as a pandas DataFrame.")
        return Table(frame, "table", self.form)

    def convert_columns(self, frame: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
        table = self.build_table(frame)
        return pd.DataFrame(
            {name: self._convert_column(table[name]) for name in columns}, index=pd.RangeIndex(len(table))
        )

    def _convert_column(self, cells: RawColumn) -> np.ndarray | pd.Categorical:
        if (levels := self.categories.get(cells.name)) is None:
            return as_numbers([cells])
        own, known = as_keys(cells, RawColumn.from_values(levels))
        positions = np.full(max(own.max(initial=0), known.max(initial=0)) + 2, len(levels))
        positions[known], positions[-1] = np.arange(len(levels)), -1
        return pd.Categorical.from_codes(positions[own], [*levels, UNSEEN])
