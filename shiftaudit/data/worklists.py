"""The file in which reviewers enter labels. It shows no score, and no cell of it is a spreadsheet formula."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from shiftaudit.data.predictions import list_event_values, read_label
from shiftaudit.data.tables.cells import RawColumn, normalize_text
from shiftaudit.data.tables.table import Table
from shiftaudit.errors import InputError

REVIEW_ID = "review_id"  # a spreadsheet may respell a chart's own key, as by dropping its leading zeros
FORMULA_START = r"^(?=\s*[=+\-@]|[\t\r])"


def format_worklist(worklist_id: str, columns: Mapping[str, RawColumn], label: str) -> tuple[np.ndarray, str]:
    """Return each row's review id, and the CSV text with `columns` and an empty `label`.

    Rows are sorted by the first column, since the log's own order could reveal the score.
    """
    rows = pd.DataFrame({name: cells.values.astype(str).to_numpy() for name, cells in columns.items()})
    ranks = rows.iloc[:, 0].rank(method="first").astype(int)
    rows.insert(0, REVIEW_ID, [f"{worklist_id}-{rank:05d}" for rank in ranks])
    listed = rows.sort_values(REVIEW_ID).assign(**{label: ""})
    cells = pd.DataFrame(np.vstack([listed.columns, listed.to_numpy(dtype=object)]), dtype=object)
    escaped = cells.replace(FORMULA_START, "'", regex=True)
    return rows[REVIEW_ID].to_numpy(), escaped.to_csv(header=False, index=False, lineterminator="\r\n")


def describe_label_values(label: str, event: object) -> str:
    if event is None:
        return f"In {label}, enter yes or no."
    values = " or ".join(map(str, list_event_values(event)))
    return f"In {label}, enter {values} for the event, and one other value for none."


def read_worklist(table: Table, label: str, event: object) -> tuple[str, pd.Series]:
    """Return the worklist's id, and the labels that are filled in, by review id."""
    ids, cells = _read_review_ids(table), table[label]
    labels = pd.Series(cells.numbers.values if event is None else read_label(cells, event), ids.to_numpy())
    if (is_invalid := (cells.spellings.codes >= 0) & ~labels.isin((0, 1)).to_numpy()).any():
        raise InputError(
            f"{cells.description} is neither yes nor no, first in {cells.locate_first(is_invalid)}. "
            "Leave a chart blank if it cannot be judged."
        )
    labels = labels.dropna()
    if labels.empty:
        raise InputError(f"{cells.description} is empty. {describe_label_values(label, event)}")
    worklist_ids = labels.index.to_series().str.extract(r"^(w[0-9a-f]{8})-\d+$")[0]
    if worklist_ids.isna().any() or worklist_ids.nunique() > 1:
        raise InputError(f"Column {REVIEW_ID!r} was changed, or mixes worklists. Submit each one as it was drawn.")
    if (labels.groupby(level=0).nunique() > 1).any():
        raise InputError(f"Some {REVIEW_ID} has two different labels. Keep one row for each.")
    return worklist_ids.iloc[0], labels.groupby(level=0).first()


def check_worklist_keys(table: Table, key: str, drawn_keys: pd.Series) -> None:
    """Refuse rows whose `key` is that of another review id, as after sorting only some of the columns.

    `drawn_keys` are by review id. A key that a spreadsheet has respelled matches none, and is let through.
    """
    if key not in table:
        return
    keys = normalize_text(table[key].values.astype(str).str.removeprefix("'"))
    is_misplaced = (keys.isin(drawn_keys) & (keys != _read_review_ids(table).map(drawn_keys))).to_numpy()
    if is_misplaced.any():
        location = table[key].locate_first(is_misplaced)
        raise InputError(
            f"In the worklist, {key!r} belongs to another {REVIEW_ID}, first in {location}. "
            "Sort whole rows, and not single columns."
        )


def _read_review_ids(table: Table) -> pd.Series:
    return table[REVIEW_ID].values.astype(str).str.strip().str.lower()
