"""Dates and times as they are usually spelled."""

from __future__ import annotations

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.errors import InputError
from shiftaudit.stats.arrays import Flags
from shiftaudit.stats.patient_counts import SMALL_CELL

MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
MONTH_NAMED = rf"^(\d{{1,2}})-?({'|'.join(MONTHS)})-?(\d{{4}}|\d{{2}})(?:[: T](.*))?$"
YEAR_LAST = r"^(\d{1,2})[-./] ?(\d{1,2})[-./] ?(\d{4}|\d{2})(?:,? (.*))?$"
HAS_OFFSET = r":\d\d(?:[.,]\d+)? ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"
ZONE_ABBREVIATION = r":\d\d(?:[.,]\d+)?(?: [AP]M)? [A-Z]{2,5}$"
MIN_ISOLATING_GAP = np.timedelta64(14, "D")
NEIGHBOUR_COUNT = 100
HAS_YEAR = r"^\d{4}[-./]\d{1,2}[-./]\d|^\d{8}(?:$|[T ])|[A-Z]{3}.*\d{4}|\d-[A-Z]{3}-\d\d"


def parse_local_times(column: RawColumn, site_timezone: str | None) -> np.ndarray:
    """Wall-clock times in `site_timezone`. Cells without an offset are taken to be in it already.

    With None, cells with an offset are converted to UTC and the others are as written.
    """
    timezone = site_timezone or "UTC"
    if column.values.dtype.kind == "M":
        stored = column.values
        return convert_to_wall_clock(stored, timezone) if stored.dt.tz else stored.to_numpy(dtype="datetime64[us]")
    if (plain := _parse_iso_times(column, timezone)) is not None:
        return plain
    cells = column.spellings
    texts = cells.texts.str.upper().str.replace(r"^(\d+)[.,]0+$|\.$", r"\1", regex=True)
    texts = texts.str.replace(r"^(\d{8})(\d{4}|\d{6})$", r"\1T\2", regex=True)
    texts = _remove_zone_abbreviations(texts, site_timezone, column.description)
    texts = _move_year_first(_convert_month_names(texts), column.form.day_first, column.description)
    times = pd.to_datetime(texts.where(texts.str.contains(HAS_YEAR)), format="ISO8601", utc=True, errors="coerce")
    if (worded := times.isna() & texts.str.contains(HAS_YEAR)).any():
        spelled_out = pd.to_datetime(texts[worded], format="mixed", utc=True, errors="coerce")
        times = times.dt.as_unit("us").fillna(spelled_out.dt.as_unit("us"))
    if times.isna().any():
        place = column.locate_first(cells.expand_to_rows(times.isna().to_numpy(), False))
        raise InputError(
            f"{column.description} holds something that is not a date, first in {place}. Use 2026-01-31 14:30."
        )
    as_written = times.dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
    local = np.where(texts.str.contains(HAS_OFFSET), convert_to_wall_clock(times, timezone), as_written)
    return cells.expand_to_rows(local, np.datetime64("NaT"))


def _remove_zone_abbreviations(texts: pd.Series, timezone: str | None, where: str) -> pd.Series:
    """An abbreviation such as CST stands for several zones, so only those of the site's own zone are read."""
    has_abbreviation = texts.str.contains(ZONE_ABBREVIATION) & ~texts.str.contains(r" (?:AM|PM|UTC|GMT)$")
    if not has_abbreviation.any():
        return texts
    if timezone:
        known = {datetime(2026, month, 1, tzinfo=ZoneInfo(timezone)).tzname() for month in range(1, 13)}
        if unknown := set(texts[has_abbreviation].str.rsplit(n=1).str[-1]) - known:
            raise InputError(
                f"{where} has the time zone abbreviation {min(unknown)}, which is not one of timezone={timezone}. "
                "Set `timezone` (--timezone) to that zone, such as America/New_York, or export UTC offsets."
            )
    return texts.mask(has_abbreviation, texts.str.replace(r" [A-Z]+$", "", regex=True))


def find_isolated_times(times: np.ndarray) -> Flags:
    """Flag up to SMALL earliest and latest `times` that a long gap separates from the rest, as a mistyped year does.

    The gap must exceed MIN_ISOLATING_GAP, and three times the longest gap among the neighbouring times.
    """
    ordered, is_isolated = np.sort(times[~np.isnat(times)]), np.zeros(len(times), dtype=bool)
    if len(ordered) <= 4 * SMALL_CELL:
        return is_isolated
    for inwards in (ordered, ordered[::-1]):
        gaps = np.abs(np.diff(inwards[: min(NEIGHBOUR_COUNT, len(inwards) - SMALL_CELL)]))
        if len(long_gaps := np.flatnonzero(gaps[:SMALL_CELL] > max(MIN_ISOLATING_GAP, 3 * gaps[SMALL_CELL:].max()))):
            is_isolated |= np.isin(times, inwards[: long_gaps[-1] + 1])
    return is_isolated


def _parse_iso_times(column: RawColumn, timezone: str) -> np.ndarray | None:
    """The quick way, for a column of nothing but ISO 8601, all with an offset or all without."""
    if column.form.list_missing_values(column.name):
        return None
    if (local := column.cast_text(pa.timestamp("us"))) is not None:
        return local
    in_utc = column.cast_text(pa.timestamp("us", "UTC"))
    return None if in_utc is None else convert_to_wall_clock(pd.Series(in_utc).dt.tz_localize("UTC"), timezone)


def is_day_first(column: RawColumn) -> bool | None:
    """How `parse_local_times` reads 01/02/2026 in this column. None if it has no date of that form that tells."""
    if column.values.dtype.kind == "M" or _parse_iso_times(column, "UTC") is not None:
        return None
    first, second = _extract_leading_numbers(column.spellings.texts)
    return None if (first == second).all() else _is_day_first(first, second, column.form.day_first, column.description)


def _extract_leading_numbers(texts: pd.Series) -> tuple[pd.Series, pd.Series]:
    dates = texts[texts.str.match(YEAR_LAST)].str.slice(0, len("01. 02")).drop_duplicates()
    parts = dates.str.extract(r"^(\d{1,2})[-./] ?(\d{1,2})").astype(int)
    return parts[0], parts[1]


def _is_day_first(first: pd.Series, second: pd.Series, setting: bool | None, where: str) -> bool:
    if setting is not None:
        return setting
    if (first > 12).any() == (second > 12).any() and (first != second).any():
        raise InputError(f"{where} could have the day or the month first. Set `files.day_first` (--day-first).")
    return bool((first > 12).any())


def convert_to_wall_clock(times: pd.Series, timezone: str) -> np.ndarray:
    # Warehouses write 0001-01-01 and 9999-12-31 for "never", and an offset would take those off the calendar.
    times = times.dt.as_unit("us").clip(pd.Timestamp("0001-01-03", tz="UTC"), pd.Timestamp("9999-12-29", tz="UTC"))
    return np.asarray(times.dt.tz_convert(timezone).dt.tz_localize(None), dtype="datetime64[us]")


def _convert_month_names(texts: pd.Series) -> pd.Series:
    """SAS's 01SEP2026:13:45:00 and Oracle's 01-SEP-26 01.45.00 PM, with the year first."""
    parts = texts[texts.str.match(MONTH_NAMED)].str.extract(MONTH_NAMED)
    if parts.empty:
        return texts
    month = parts[1].map({name: f"{number:02}" for number, name in enumerate(MONTHS, start=1)})
    clock = parts[3].str.replace(r"^(\d\d?)\.(\d\d)\.", r"\1:\2:", regex=True)
    return _build_iso_dates(texts, parts[2], month, parts[0], clock)


def _build_iso_dates(
    texts: pd.Series, year: pd.Series, month: pd.Series, day: pd.Series, clock: pd.Series
) -> pd.Series:
    year = year.where(year.str.len() == 4, "20" + year)
    dates = year + "-" + month.astype(str).str.zfill(2) + "-" + day.astype(str).str.zfill(2)
    return (dates + " " + clock.fillna("00:00")).reindex(texts.index).fillna(texts)


def _move_year_first(texts: pd.Series, day_first: bool | None, where: str) -> pd.Series:
    parts = texts[texts.str.match(YEAR_LAST)].str.extract(YEAR_LAST)
    if parts.empty:
        return texts
    first, second = parts[0].astype(int), parts[1].astype(int)
    day, month = (first, second) if _is_day_first(first, second, day_first, where) else (second, first)
    if (month > 12).any():
        raise InputError(f"{where} has a month above 12. Check `files.day_first`.")
    return _build_iso_dates(texts, parts[2], month, day, parts[3])
