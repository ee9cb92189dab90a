"""A log's rows as binary events, and the covariance between the rows of one patient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shiftaudit.monitoring.events import EventKind
from shiftaudit.stats.arrays import Flags, Floats, Ints, sum_by_code

FIRST_HASH = 2**32  # A row without a patient's id has its own number in the place of a hash.


@dataclass(frozen=True)
class EventRows:
    """For one kind of event. `changes` counts the labels unlike their patient's last: as seen, and by chance."""

    events: EventKind
    column: int | None
    days: np.ndarray
    happened: Floats
    expected: Floats
    patients: Ints | None
    changes: tuple[float, float] = (0, 0)

    def __len__(self) -> int:
        return len(self.days)

    def select_rows(self, rows: Flags) -> EventRows:
        patients = None if self.patients is None else self.patients[rows]
        days, happened, expected = self.days[rows], self.happened[rows], self.expected[rows]
        return replace(self, days=days, happened=happened, expected=expected, patients=patients)

    @staticmethod
    def concatenate_spans(spans: Sequence[EventRows]) -> EventRows:
        patients = None
        if any(span.patients is not None for span in spans):
            ids = np.concatenate(
                [np.zeros(len(one), np.uint64) if one.patients is None else one.patients for one in spans]
            )
            patients = np.where(ids < FIRST_HASH, np.arange(len(ids), dtype=np.uint64), ids)
        return replace(
            spans[-1],
            days=np.concatenate([span.days for span in spans]),
            happened=np.concatenate([span.happened for span in spans]),
            expected=np.concatenate([span.expected for span in spans]),
            patients=patients,
        )


def compute_within_patient_covariance(
    counted: EventRows, earlier: Sequence[EventRows] = ()
) -> tuple[Floats, EventRows]:
    """Twice each row's covariance with its patient's earlier rows; and the rows, with their `changes`.

    The correlation is from how seldom a label has so far differed from the one before, which needs no events.
    """
    if counted.patients is None or not len(counted):
        return np.zeros(len(counted)), counted
    known = [span for span in earlier if span.patients is not None]
    rows = EventRows.concatenate_spans(
        [*(span.select_rows(pd.Series(span.patients).isin(counted.patients).to_numpy()) for span in known), counted]
    )
    own, probabilities = slice(len(rows) - len(counted), None), rows.expected
    variances = probabilities * (1 - probabilities)
    # One patient with many rows and an event is more of a surprise than a normal law would have it.
    spreads = np.sqrt((variances + np.maximum(variances, (rows.happened - probabilities) ** 2)) / 2)
    table = pd.DataFrame({"happened": rows.happened, "chance": probabilities, "spread": spreads})
    by_patient = table.iloc[np.argsort(rows.days, kind="stable")].groupby(pd.Series(rows.patients), sort=False)
    before = by_patient.shift().sort_index()
    by_chance = (probabilities + before["chance"] - 2 * probabilities * before["chance"]).fillna(0).to_numpy()[own]
    differed = (rows.happened - before["happened"]).abs().fillna(0).to_numpy()[own]
    day = np.unique(counted.days, return_inverse=True)[1]
    seen = sum(span.changes[0] for span in known) + sum_by_code(day, differed).cumsum()
    foreseen = sum(span.changes[1] for span in known) + sum_by_code(day, by_chance).cumsum()
    correlation = np.maximum(1 - seen / (foreseen + 1), 0)[day]
    so_far = by_patient["spread"].cumsum().sort_index().to_numpy() - spreads
    return 2 * correlation * (spreads * so_far)[own], replace(counted, changes=(differed.sum(), by_chance.sum()))
