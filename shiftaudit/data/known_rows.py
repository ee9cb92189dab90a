"""Which rows of a later snapshot an earlier one already had, where there is no time to tell by."""

from __future__ import annotations

import numpy as np

from shiftaudit.data.selection import list_stable_columns
from shiftaudit.data.selection_rules import Rules
from shiftaudit.data.shared_rows import find_shared_rows, measure_duplicate_share
from shiftaudit.data.tables.table import Table
from shiftaudit.stats.arrays import Flags

REPEATS = 0.002  # of a table's rows, up to which some columns are taken to tell its rows apart


def flag_known_rows(earlier: Table, later: Table, rules: Rules) -> Flags | None:
    """None if the rows are too alike to be known again.

    Either half of the columns is enough, so that a row is still known after a column was corrected or rounded.
    """
    names = sorted(list_stable_columns(earlier, later, rules))
    halves = [half for half in (names[::2], names[1::2]) if half and measure_duplicate_share(earlier, half) <= REPEATS]
    if not halves and measure_duplicate_share(earlier, names) > REPEATS:
        return None
    known = np.zeros(len(later), dtype=bool)
    for columns in halves or [names]:
        known[find_shared_rows(earlier, later, columns)] = True
    return known
