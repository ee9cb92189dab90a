"""How large a table may be."""

from shiftaudit.errors import InputError

MAX_BYTES = 4 * 2**30
MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 400_000_000


def check_size(rows: int = 0, columns: int = 0, size: int = 0) -> None:
    limits = {
        "rows": (rows, MAX_ROWS),
        "columns": (columns, MAX_COLUMNS),
        "cells": (rows * columns, MAX_CELLS),
        "bytes": (size, MAX_BYTES),
    }
    for unit, (count, limit) in limits.items():
        if count > limit:
            raise InputError(f"it has more than {limit:,} {unit}, which is the limit. Export a part of it.")
