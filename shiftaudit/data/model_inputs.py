"""A snapshot's cells in the types that a model was trained on, untouched by the audit's own cleaning."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shiftaudit.config.file_format import MISSING
from shiftaudit.data.features import Feature, Kind
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.times import parse_local_times
from shiftaudit.data.tables.typed import PADDED, Sides, as_numbers, match_values
from shiftaudit.errors import InputError

# What pandas reads as missing, and so what a model never saw unless its frame came from elsewhere.
READ_AS_MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "None")


def build_model_input(feature: Feature, sides: Sides) -> list[pd.Series]:
    """The column of each table."""
    sides = [_keep_raw_values(cells) for cells in sides]
    if feature.known is not None and (feature.categorical or len(feature.known) > 1 or feature.kind == "text"):
        columns = [_as_known(cells, feature.known, feature.categorical) for cells in sides]
    else:
        kind = _infer_kind(feature, sides)
        columns = [_as_kind(cells, kind, feature) for cells in sides]
    return [
        _cast_column(column.reset_index(drop=True), feature, cells)
        for column, cells in zip(columns, sides, strict=True)
    ]


def _keep_raw_values(cells: RawColumn) -> RawColumn:
    """The model was trained on −999 if the file has it. Only listed words, which it cannot take, become missing."""
    listed = RawColumn.from_values(cells.form.list_missing_values(cells.name))
    words = tuple(listed.values[listed.numbers.unread])
    return replace(cells, form=replace(cells.form, missing=words))


def _is_text(cells: RawColumn) -> bool:
    return pd.api.types.infer_dtype(cells.values) == "string"


def _infer_kind(feature: Feature, sides: Sides) -> Kind | None:
    """What the model says if that can be so, and otherwise what pandas would make of the column."""
    if feature.kind in ("text", "time", "flag") or feature.dtype:
        return feature.kind
    written = [cells for cells in sides if _is_text(cells)]
    if not written:
        return None
    if any(cells.numbers.unread.any() for cells in written):
        return "text"
    if feature.kind == "number":
        return "number"
    texts = pd.concat([cells.values.dropna().drop_duplicates() for cells in written]).str.strip().str.lower()
    if len(texts) and texts.isin(["true", "false"]).all():
        return "flag"
    are_words = texts.str.match(rf"{PADDED}|(yes|no|y|n|t|f)$").any() or (texts.str.match("[<>]").all() and len(texts))
    return "text" if are_words else "number"


def _as_kind(cells: RawColumn, kind: Kind | None, feature: Feature) -> pd.Series:
    if kind == "text":
        return _as_text(cells, feature.required)
    if kind == "time":
        return pd.Series(parse_local_times(cells, None))
    if kind is None or (kind == "number" and cells.stored_as_numbers):
        return cells.values
    as_numbers([cells])
    numbers = pd.Series(cells.numbers.values)
    if kind == "flag" and numbers.dropna().isin([0, 1]).all():
        return numbers.map({0: False, 1: True})
    is_whole = (numbers % 1 == 0).all() and not cells.values.astype(str).str.contains(".", regex=False).any()
    return numbers.astype(np.int64) if is_whole else numbers


def _as_text(cells: RawColumn, required: bool | None) -> pd.Series:
    if cells.stored_as_numbers and cells.values.dtype.kind != "b":
        return cells.values.astype(str).str.removesuffix(".0")
    text = cells.values.astype(str)
    # A column that shows its gaps as empty cells, or had none in training, means something by NA.
    shows_gaps = required or text.isna().any() or cells.values.index.name != "line"
    return text if shows_gaps else text.mask(text.isin(READ_AS_MISSING))


def get_missing_value(known: tuple[Any, ...]) -> Any:
    """Return the one of a feature's training values that stood for a missing one, or else NaN."""
    return next(
        (value for value in known if value is None or (isinstance(value, str) and value in ("", "nan"))), np.nan
    )


def _as_known(cells: RawColumn, known: tuple[Any, ...], categorical: bool) -> pd.Series:
    """Each cell as the training value that it spells. Other cells stay as they are, for the model to call unknown."""
    codes, distinct = pd.factorize(cells.values)
    found = RawColumn(pd.Series(distinct), cells.name, cells.side, cells.form)
    present = [value for value in known if not pd.isna(value)]
    as_text = any(isinstance(value, str) for value in present)
    gap = get_missing_value(known)
    if as_text and pd.api.types.infer_dtype(np.asarray(distinct, dtype=object)) == "string":
        exact = {str(value): value for value in present}
        numbers = [value for value in present if re.fullmatch(r"-?\d+(\.\d+)?", str(value))]
        if len(numbers) >= len(present) - 1 and not found.numbers.unread.any():
            # The column was read as numbers and then made text, so 01 became '1', or '1.0' beside a gap.
            respelled = zip(distinct, match_values(found, numbers), strict=True)
            exact = {text: numbers[index] for text, index in respelled if index >= 0} | exact
        values = [exact.get(text, gap if text.strip().lower() in {*MISSING, "none"} else text) for text in distinct]
    else:
        others = list(map(str, distinct)) if as_text else found.numbers.values
        values = [
            present[index] if index >= 0 else other
            for index, other in zip(match_values(found, present), others, strict=True)
        ]
    column = pd.Series(np.array([*values, gap], dtype=object)[codes], dtype=object)
    if categorical:
        return pd.Series(pd.Categorical.from_codes(pd.Index(present).get_indexer(column), present))
    return column if as_text else column.infer_objects()


def _cast_column(column: pd.Series, feature: Feature, cells: RawColumn) -> pd.Series:
    """To the type that MLflow will insist on, where that changes no value."""
    if feature.dtype is None or feature.dtype.startswith("float"):
        return column.astype(feature.dtype or column.dtype)
    gaps = column.isna().to_numpy()
    values = column.astype(float).fillna(0).to_numpy()
    changed = values.astype(feature.dtype) != values
    refused = changed | (gaps & bool(feature.required and feature.kind != "flag"))
    if refused.any():
        expected = "true or false" if feature.kind == "flag" else "a whole number"
        raise InputError(
            f"The model's signature wants {expected} in {feature.name!r}, but {cells.locate_first(refused)} "
            f"of the {cells.side} has none. Correct the export, or log the model with a signature that allows it."
        )
    return column.astype(object if feature.kind == "flag" else float) if gaps.any() else column.astype(feature.dtype)
