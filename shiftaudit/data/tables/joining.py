"""The parts of a table as one, whatever columns and types each part has."""

from __future__ import annotations

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from shiftaudit.config.file_format import PLAIN, FileFormat, normalize_header
from shiftaudit.errors import InputError


def concatenate_parts(parts: list[pa.Table], form: FileFormat) -> pa.Table:
    """Every column of any part, missing in the parts that lack it."""
    if len(parts) == 1 or _has_one_schema(parts):
        return pa.concat_tables(parts)
    names: dict[str, str] = {}
    columns: dict[str, list[pa.ChunkedArray]] = {}
    gaps = [pa.chunked_array([pa.nulls(part.num_rows)]) for part in parts]
    for index, part in enumerate(parts):
        if len(set(map(normalize_header, part.column_names))) < part.num_columns:
            raise InputError("one of its files has two columns of one name. Rename one.")
        for name, column in zip(part.column_names, part.columns, strict=True):
            name = names.setdefault(normalize_header(name), name)
            pieces = columns.setdefault(name, gaps.copy())
            if column.null_count < len(column):
                pieces[index] = column
    return pa.table({name: _cast_to_common_type(pieces, form) for name, pieces in columns.items()})


def _has_one_schema(parts: list[pa.Table]) -> bool:
    names = parts[0].column_names
    return len(set(map(normalize_header, names))) == len(names) and all(
        part.schema == parts[0].schema for part in parts
    )


def _cast_to_common_type(pieces: list[pa.ChunkedArray], form: FileFormat) -> pa.ChunkedArray:
    """A type that holds all the pieces, or else text, which is then typed as a text file's is."""
    if pa.float32() in (kinds := {piece.type for piece in pieces}) and pa.float64() in kinds:
        pieces = list(map(_convert_to_float64, pieces))
    with suppress(pa.ArrowException):
        return pa.concat_tables([pa.table([piece], ["cells"]) for piece in pieces], promote_options="permissive")[0]
    return pa.chunked_array([chunk for piece in pieces for chunk in _as_text(piece, form).chunks], pa.large_string())


def widen_floats(rows: pa.Table) -> pa.Table:
    return pa.table(list(map(_convert_to_float64, rows.columns)), rows.column_names)


def _convert_to_float64(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert float32 to float64 through text, so that 0.1 stays 0.1."""
    return _as_text(column, PLAIN).cast(pa.float64()) if column.type == pa.float32() else column


def _as_text(piece: pa.ChunkedArray, form: FileFormat) -> pa.ChunkedArray:
    text = piece.cast(pa.large_string())
    return pc.replace_substring(text, ".", form.decimal or ".") if pa.types.is_floating(piece.type) else text
