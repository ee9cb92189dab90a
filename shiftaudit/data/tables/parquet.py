"""A Parquet file as rows, in types that lose nothing."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import IO
from urllib.parse import unquote

import pyarrow as pa

from shiftaudit.data.tables.layout import Part
from shiftaudit.data.tables.limits import check_size

# Arrow cannot take or filter the rows of these types.
VIEW_TYPES = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def read_parquet(file: IO[bytes], relative: PurePath) -> Part:
    """Directories named `column=value` in the `relative` path are columns too."""
    from pyarrow.parquet import ParquetFile

    # Nanoseconds, the default, reach only to the year 2262, and open stays end in 9999.
    stored = ParquetFile(file, coerce_int96_timestamp_unit="us")
    check_size(stored.metadata.num_rows, len(stored.schema_arrow))
    in_utc = {column.path for column in stored.schema if column.physical_type == "INT96"}
    table = stored.read()
    columns = [
        _simplify_type(column, name in in_utc) for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    table = pa.table(columns, table.column_names)
    for name, value in _parse_partition(relative).items():
        if name not in table.column_names:
            table = table.append_column(name, pa.repeat(pa.scalar(value, pa.large_string()), table.num_rows))
    return Part.from_rows(table)


def _simplify_type(column: pa.ChunkedArray, in_utc: bool) -> pa.ChunkedArray:
    if column.type in VIEW_TYPES:
        return column.cast(VIEW_TYPES[column.type])
    return column.cast(pa.timestamp("us", "UTC")) if in_utc else without_decimals(column)


def without_decimals(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_decimal(column.type):
        return column
    # By way of text, since Arrow's direct cast is not always the nearest float.
    digits = column.cast(pa.large_string())
    if column.type.scale > 0:
        return digits.cast(pa.float64())
    with suppress(pa.ArrowInvalid):
        return digits.cast(pa.int64())
    return digits


def _parse_partition(relative: PurePath) -> Mapping[str, str | None]:
    directories = (directory.partition("=") for directory in relative.parent.parts)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, equals, value in directories
        if equals
    }
