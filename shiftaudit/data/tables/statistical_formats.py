"""Stata, SAS and JSON Lines files, each read by pandas."""

from __future__ import annotations

from typing import IO

import pandas as pd
import pyarrow as pa

from shiftaudit.data.tables.layout import Part
from shiftaudit.data.tables.limits import check_size


def read_with_pandas(file: IO[bytes], format_name: str, encoding: str) -> Part:
    """`format_name` is `stata`, `sas7bdat`, `xport` or `jsonl`. Stata's value labels replace its codes."""
    if format_name == "stata":
        frame = pd.read_stata(file)
    elif format_name == "jsonl":
        options = {"convert_dates": False, "convert_axes": False, "precise_float": True, "dtype_backend": "pyarrow"}
        frame = pd.read_json(file, lines=True, dtype=False, encoding=encoding, **options)
    else:
        frame = pd.read_sas(file, format=format_name, encoding=encoding)
    check_size(*frame.shape)
    return Part.from_rows(
        pa.table([_convert_column(column) for _, column in frame.items()], list(map(str, frame.columns)))
    )


def _convert_column(column: pd.Series) -> pa.Array:
    """A column of mixed types, such as codes of which only some have a value label, becomes text."""
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array(column.astype(str), from_pandas=True)
