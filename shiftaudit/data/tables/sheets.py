"""A workbook's sheet as rows of text cells."""

from __future__ import annotations

from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from shiftaudit.config.file_format import FileFormat
from shiftaudit.data.tables.layout import HEAD_LINES, Layout, Part
from shiftaudit.data.tables.limits import check_size
from shiftaudit.errors import InputError, suggest_name


def read_sheet(file: IO[bytes], form: FileFormat) -> Part:
    with pd.ExcelFile(file, engine="calamine") as book:
        if form.sheet is not None and form.sheet not in book.sheet_names:
            raise InputError(f"it has no sheet {form.sheet!r}. {suggest_name(form.sheet, book.sheet_names)}")
        sheets = pd.read_excel(book, [form.sheet] if form.sheet else None, header=None, dtype=object, na_filter=False)
    filled = [cells for cells in sheets.values() if not cells.empty]
    if len(filled) > 1:
        raise InputError("it has several sheets. Set `files.sheet` (--sheet) to the one with the rows.")
    if not filled:
        raise InputError("it is empty.")
    check_size(*filled[0].shape)

    def spelled(cell: object) -> str:
        return str(cell).replace(".", form.decimal or ".") if isinstance(cell, float) else str(cell)

    texts = filled[0].fillna("").map(spelled).astype(object)
    layout = Layout.from_lines(texts.head(HEAD_LINES).to_numpy().tolist())
    below = texts.iloc[len(layout.titles) + 1 :]
    cells = {
        str(name): pa.array(column, pa.large_string(), mask=(column == "").to_numpy()) for name, column in below.items()
    }
    return layout.select_rows(pa.table(cells), np.asarray(below.index) + 1)
