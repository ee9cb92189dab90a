"""Each row's label as it was known at the audit's time, from the log itself or from a table of outcomes."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from shiftaudit.data.predictions import list_event_values, read_label, read_status
from shiftaudit.data.selection_rules import Join, Rules
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.names import parse_hints
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.times import parse_local_times
from shiftaudit.data.tables.typed import as_keys, match_values
from shiftaudit.errors import InputError
from shiftaudit.stats.arrays import Flags, Floats, Ints
from shiftaudit.stats.patient_counts import SMALL_CELL

COMPETING = -1.0  # the label of a competing event, until follow-up has been read
MAX_EVENT_ORIGINS = 12
IMPOSSIBLE_RANGES = 10  # times the range of the central 98% of the source's labels, beyond either end of it
MAX_IMPOSSIBLE_SHARE = 0.005  # of the rows; more of them are a change to report


@dataclass(frozen=True)
class Labels:
    """`values` is NaN where pending. `cut_offs` is each row's `encounters.before`; `matched` rows have an outcome.

    `times` says when each label became known, where the tables say that. `event_attributes` has, for each row, the
    categories of its event in a table of only events. `outcome_rows` are the positions in the table of outcomes.
    """

    values: Floats
    cut_offs: np.ndarray | None = None
    matched: Flags | None = None
    times: np.ndarray | None = None
    event_attributes: pd.DataFrame | None = None
    outcome_rows: Floats | None = None


def read_known_labels(
    log: Table, outcomes: Table | None, settings: Rules, classes: list[str] | None, as_of: datetime
) -> Labels:
    """Pending throughout if the log has no column for the label."""
    before = settings.encounters.before if settings.encounters else None
    in_outcomes = bool(before and outcomes is not None and before in outcomes)
    cut_offs = parse_local_times(log[before], settings.zone) if before and not in_outcomes else None
    if settings.label is None or (outcomes is None and settings.label not in log):
        return Labels(np.full(len(log), np.nan), cut_offs)
    if outcomes is None or settings.outcomes is None:
        values = _read_values(log[settings.label], settings, classes)
        if not settings.label_time:
            return Labels(values, cut_offs)
        times = parse_local_times(log[settings.label_time], settings.zone)
        return Labels(np.where(times > np.datetime64(as_of), np.nan, values), cut_offs, times=times)
    join = settings.outcomes
    keys, listed = as_keys(log[join.key], outcomes[join.key])
    found = _read_known_outcomes(
        outcomes, listed, join, settings, classes, before if in_outcomes else None, as_of
    ).reindex(keys)
    values, matched = found["label"].to_numpy(), found["label"].notna().to_numpy()
    recorded = found["time"].to_numpy() if "time" in found else None
    if join.closed and join.events_only:
        closed = parse_local_times(log[join.closed], settings.zone)
        without_event = COMPETING if settings.follow_up_days else 0
        values = np.where(~matched & (closed <= np.datetime64(as_of)) & (keys >= 0), without_event, values)
        recorded = closed if recorded is None else np.where(matched, recorded, closed)
    attributes = _read_categories(outcomes).reindex(found["row"]).reset_index(drop=True) if join.events_only else None
    cut_offs = found["onset"].to_numpy() if in_outcomes else cut_offs
    return Labels(values, cut_offs, matched, recorded, attributes, found["row"].to_numpy(dtype=float))


def _read_values(cells: RawColumn, settings: Rules, classes: list[str] | None) -> Floats:
    if not settings.follow_up_days:
        return read_label(cells, settings.event, classes)
    is_event, is_competing = read_status(cells, settings.event, settings.competing_event)
    return np.select([is_event, is_competing, cells.spellings.codes >= 0], [1, COMPETING, 0], np.nan)


def _read_categories(events: Table) -> pd.DataFrame:
    """Return the columns that could say where an event came from, such as a laboratory or a billing code."""
    spellings = {name: events[name].spellings for name in events.names if events.is_unique(name)}
    columns = {
        name: pd.Categorical(cells.expand_to_rows(cells.texts.to_numpy(dtype=object), None))
        for name, cells in spellings.items()
        if len(cells.texts) <= MAX_EVENT_ORIGINS and not parse_hints(name) & {"date", "period"}
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(len(events)))


def find_impossible_labels(source: Floats, labels: Floats) -> Flags:
    """Flag the few numeric `labels` that lie so far from the `source`'s that one would decide a squared error."""
    if len(pd.unique(source)) <= 2 * SMALL_CELL:
        return np.zeros(len(labels), dtype=bool)
    low, high = np.nanquantile(source, [0.01, 0.99])
    margin = IMPOSSIBLE_RANGES * (high - low) or np.inf
    is_impossible = (labels < low - margin) | (labels > high + margin)
    return np.asarray(is_impossible & (is_impossible.sum() <= max(SMALL_CELL, MAX_IMPOSSIBLE_SHARE * len(labels))))


def find_denied_events(cells: RawColumn, event: str | list[str] | None) -> Flags:
    """Flag the rows of a table of events whose label, in `cells`, says no."""
    if event is None:
        return np.asarray(cells.numbers.values == 0)
    is_event = match_values(cells, list_event_values(event)) >= 0
    # A column that never has the event's value holds something else, such as its date.
    return np.asarray((cells.spellings.codes >= 0) & ~is_event & is_event.any())


def _read_known_outcomes(
    outcomes: Table,
    keys: Ints,
    join: Join,
    settings: Rules,
    classes: list[str] | None,
    onset: str | None,
    as_of: datetime,
) -> pd.DataFrame:
    """One row a key: its first event, or its label as last recorded."""
    known = pd.DataFrame({"key": keys, "row": np.arange(len(keys))})
    if join.events_only:
        label = str(settings.label)
        is_denied = label in outcomes and find_denied_events(outcomes[label], settings.event)
        known["label"] = np.where(is_denied, np.nan, 1.0)
        if settings.competing_event is not None:
            is_competing = match_values(outcomes[label], list_event_values(settings.competing_event)) >= 0
            known["label"] = known["label"].mask(is_competing, COMPETING)
    else:
        known["label"] = _read_values(outcomes[str(settings.label)], settings, classes)
    if onset:
        known["onset"] = parse_local_times(outcomes[onset], settings.zone)
    if dated := settings.label_time or onset:
        known["time"] = parse_local_times(outcomes[dated], settings.zone)
        order = "onset" if onset and join.events_only else "time"
        known = known[~(known["time"] > as_of)].sort_values(order, kind="stable")
    known = known[known["key"] >= 0].dropna(subset="label")
    if not settings.label_time and known.drop_duplicates(["key", "label"]).duplicated("key").any():
        raise InputError(
            f"The outcomes table gives some {join.key!r} two labels. Set `label_time` to use the later one."
        )
    return known.drop_duplicates("key", keep="first" if join.events_only else "last").set_index("key")
