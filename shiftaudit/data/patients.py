"""Which rows are one patient's, so that they do not count as independent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shiftaudit.data.tables.names import can_name_patients, parse_hints
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import as_categories
from shiftaudit.stats.arrays import Flags, Ints
from shiftaudit.stats.patient_counts import SMALL_CELL


@dataclass(frozen=True)
class Patients:
    """`hashes` has one for each row, or is None if every row stands alone. `lacks_id` is None if no row has an id."""

    hashes: Ints | None = None
    note: str | None = None
    lacks_id: Flags | None = None


def read_patient_ids(tables: Sequence[Table], column: str) -> Patients:
    """A row without an id counts as a patient of its own."""
    ids = as_categories([table[column] for table in tables])
    hashes = np.append(pd.util.hash_array(ids.categories.to_numpy(dtype=object), categorize=False), np.uint64(0))[
        ids.codes
    ]
    return Patients(np.where(ids.codes < 0, np.arange(len(ids), dtype=np.uint64), hashes), lacks_id=ids.codes < 0)


def identify_patients_by_id(tables: Sequence[Table], ids: Sequence[str]) -> Patients | None:
    """From the id that repeats the most within a table, if any does. Those named as patients' come first."""
    repeats, possible = {}, list(filter(can_name_patients, ids))
    for name in [name for name in possible if parse_hints(name) & {"patient", "serial"}] or possible:
        counts = [(table[name].values.count(), table[name].values.nunique()) for table in tables]
        if any(rows > people for rows, people in counts) and counts[0][1] > SMALL_CELL:
            repeats[name] = max(rows / max(people, 1) for rows, people in counts)
    if not repeats:
        return None
    name = max(repeats, key=repeats.__getitem__)
    note = (
        f"Values of {name!r} repeat heavily, so long stays count for more. Intervals allow for it. "
        "Set `encounters` to judge each stay once."
    )
    return replace(read_patient_ids(tables, name), note=note if repeats[name] > 2 else None)
