"""The type to propose for a column that has none declared, from its header and all the tables' values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftaudit.config.file_format import ColumnType
from shiftaudit.data.tables.cells import LARGEST_EXACT, SAMPLED, RawColumn
from shiftaudit.data.tables.names import parse_hints
from shiftaudit.data.tables.recurrence import MANY, Recurrence
from shiftaudit.data.tables.times import MONTHS
from shiftaudit.data.tables.typed import PADDED, Sides, as_keys
from shiftaudit.stats.arrays import Floats

MOSTLY = 0.9  # of the rows; the rest can be a warehouse's codes for unknown

_MONTH = f"(?:{'|'.join(MONTHS).lower()})[a-z]*"
DATE = (
    rf"\d{{4}}[-./]\d\d?[-./]\d\d?|\d\d?[-./] ?\d\d?[-./] ?(?:\d{{4}}|\d\d\b)|\d\d?[-./ ]*{_MONTH}[-./, ]*\d\d"
    rf"|{_MONTH}[-./, ]+(?:\d\d?,? )?\d\d|\d{{8}}[t ]\d|\d\d?:\d\d(?::\d\d|$| ?[ap]m)"
    r"|(?:19|20)\d\d ?(?:[-/] ?\d\d|-?[qw]\d\d?)$|q[1-4][- ]?(?:19|20)\d\d$"
)
CODE = r"[a-z]{1,3}-?\d[\w.]*|\d{3,}[a-z]"  # V45.81, I21.4, 0001U
ICD = r"(?:\d{3}|[ve]\d{2,3})\.?\d{0,2}|[a-z]\d\d\.?\w{0,4}"
ID_DIGITS = 6  # in a text, from which it reads as a serial number
CHANCE_REPEATS = 50  # numbers that span under n² over this would repeat if they were measured
SAME_WIDTH = 0.85  # of the numbers have as many digits, as ids do and amounts do not
LONG_ID = 7  # digits, which few measurements have
SHORT_ID = 5  # digits, which need more evidence


@dataclass(frozen=True)
class InferredColumnType:
    """`reason` is for users. `certain` says that the values alone rule out an input."""

    type: ColumnType
    reason: str = ""
    certain: bool = False


def infer_type(sides: Sides, lifelong: Floats | None = None, listed: bool = False) -> InferredColumnType:
    """`lifelong` is each row's age or the like. `listed` says that the user has named the column as an input."""
    said = parse_hints(sides[0].name)
    if any(cells.nested for cells in sides):
        return InferredColumnType("ignore", "holds lists", certain=True)
    if any(cells.values.dtype.kind in "mM" for cells in sides):
        return InferredColumnType("time", "holds times", certain=True)
    if "site" in said and not listed:
        return InferredColumnType("ignore", "names the site")
    if said & {"patient", "index"} or ("staff" in said and not listed):
        return InferredColumnType("id", "by its name")
    if "period" in said and not listed and _is_period(sides):
        return InferredColumnType("time", "by its name")
    # A spreadsheet may have saved the other sample's dates as its count of days.
    if any(map(_has_dates, sides)):
        return InferredColumnType("time", "holds dates", certain=True)
    if any(cells.numbers.unread.any() for cells in sides):
        return _infer_from_text(sides, lifelong)
    return _infer_from_numbers(sides, lifelong)


def infer_input_type(sides: Sides) -> ColumnType:
    """For a column whose cells are needed, whatever they stand for. Text among measurements is a fault in those."""
    if not any(cells.numbers.unread.any() for cells in sides):
        return "category" if _has_distinct_spellings(sides) else "number"
    read = [~np.isnan(cells.numbers.values) for cells in sides]
    unread = [cells.numbers.unread for cells in sides]
    if any(numbers.any() and not text.any() for numbers, text in zip(read, unread, strict=True)) and any(
        text.any() and not numbers.any() for numbers, text in zip(read, unread, strict=True)
    ):
        return "number"
    numbers = np.concatenate([cells.numbers.values for cells in sides])
    measured = np.concatenate(read).sum() > np.concatenate(unread).sum() and len(pd.unique(numbers)) > MANY
    words = pd.concat(
        [cells.spellings.texts.iloc[cells.spellings.codes[cells.numbers.unread][:SAMPLED]] for cells in sides]
    )
    return "number" if measured and words.str.fullmatch(CODE).mean() < 0.5 else "category"


def _sample_cells(sides: Sides) -> pd.Series:
    """Cells from all over each table, as lower-case text."""
    spread = [(cells.spellings.texts, cells.spellings.codes[:: len(cells) // SAMPLED + 1]) for cells in sides]
    return pd.concat([texts.iloc[codes[codes >= 0]] for texts, codes in spread])


def _has_dates(cells: RawColumn) -> bool:
    """By some of the cells, since nearly every row can have a time of its own."""
    if cells.plain_numbers is not None:
        return False
    some = cells.take_rows(slice(None, None, len(cells) // SAMPLED + 1))
    return bool(_sample_cells([some]).str.match(DATE).mean() > MOSTLY and some.numbers.unread.any())


def _matches_prefix(cells: RawColumn, pattern: str) -> bool:
    if cells.stored_as_numbers:
        return False
    return bool(cells.sample.str.match(rf"\s*({pattern})").any())


def _is_period(sides: Sides) -> bool:
    """Months and years are words, or integers from 1. Flags and counts start at 0."""
    numbers = np.concatenate([cells.numbers.values for cells in sides])
    return not ((numbers == 0) | (numbers % 1 > 0)).any()


def _infer_from_text(sides: Sides, lifelong: Floats | None) -> InferredColumnType:
    said, texts = parse_hints(sides[0].name), _sample_cells(sides)
    is_icd = texts.str.fullmatch(ICD).mean() > MOSTLY and texts.str[0].nunique() > 2
    values = Recurrence(as_keys(*sides), lifelong)
    if is_icd or ("code" in said and not values.never_repeat):
        return InferredColumnType("category", "codes")
    if infer_input_type(sides) == "number":
        return InferredColumnType("number")
    if values.mostly_single:
        return InferredColumnType("id", "a value for nearly every row", certain=True)
    is_long = texts.str.count(r"\d").median() >= ID_DIGITS
    if _is_named_as_id(sides, values) or (
        values.many and (values.turn_over or values.follow_people or (is_long and values.flat))
    ):
        return InferredColumnType("id", "recurs as patients do")
    return InferredColumnType("category")


def _is_named_as_id(sides: Sides, values: Recurrence) -> bool:
    said = parse_hints(sides[0].name)
    return ("serial" in said and values.many) or (
        "key" in said and (values.apart or (values.very_many and values.flat))
    )


def _infer_from_numbers(sides: Sides, lifelong: Floats | None) -> InferredColumnType:
    said = parse_hints(sides[0].name)
    numbers = np.concatenate([cells.numbers.values for cells in sides])
    present = numbers[np.isfinite(numbers)]
    if not len(present):
        return InferredColumnType("number", "empty")
    if "birth year" in said:
        return InferredColumnType("number")
    is_code = "code" in said or ("key" in said and "date" not in said)
    if not is_code and "serial" not in said and (dated := _as_date(sides, present)):
        return dated
    if _has_distinct_spellings(sides):
        return InferredColumnType("category", "codes")
    if (present != np.floor(present)).any():
        return InferredColumnType("category", "codes") if "code" in said else InferredColumnType("number")
    if present.min() >= 0 and present.max() <= 1:
        # Yes and no can be joined by a third answer in a later export.
        return InferredColumnType(
            "category" if any(_matches_prefix(cells, r"[YyNn]|[TtFf]\s*$") for cells in sides) else "number"
        )
    exact = np.abs(present).max() < LARGEST_EXACT
    ends = np.cumsum([len(cells) for cells in sides])[:-1]
    numbered, distinct = pd.factorize(numbers)
    codes = np.split(numbered, ends) if exact else as_keys(*sides)
    return _infer_from_integers(sides, present, np.sort(distinct[np.isfinite(distinct)]), Recurrence(codes, lifelong))


def _infer_from_integers(sides: Sides, numbers: Floats, distinct: Floats, values: Recurrence) -> InferredColumnType:
    said = parse_hints(sides[0].name)
    span = distinct[-1] - distinct[0] + 1
    # Whole numbers as dense as these repeat by chance, unless they were handed out one by one.
    if values.never_repeat and span < values.largest_side**2 / CHANCE_REPEATS:
        return InferredColumnType("id", "a value for every row", certain=True)
    if "code" in said:
        return InferredColumnType("category", "codes")
    is_numbered = "numbered" in said and values.very_many and values.flat and np.median(numbers) >= 10 ** (SHORT_ID - 1)
    if _is_named_as_id(sides, values) or is_numbered or ("key" in said and values.mostly_single):
        return InferredColumnType("id", "by its name")
    numbers = numbers[:: len(numbers) // (10 * SAMPLED) + 1]
    digits = np.floor(np.log10(np.maximum(np.abs(numbers), 1))) + 1
    is_rounded = np.mean(numbers / 5 == np.floor(numbers / 5)) > 0.5
    width = np.median(digits) if np.mean(digits == np.median(digits)) > SAME_WIDTH and not is_rounded else 0
    consecutive = len(distinct) > span / 2
    if values.many and (
        (width >= LONG_ID and (values.flat or values.mostly_single))
        or (width >= SHORT_ID and (values.turn_over or values.follow_people))
        or (consecutive and values.turn_over and values.follow_people)
    ):
        return InferredColumnType("id", "recurs as patients do")
    if "key" in said or (not consecutive and _has_zeros(sides)):
        return InferredColumnType("category", "codes")
    # A measurement that takes one value again and again also takes the values next to it.
    steps = np.diff(distinct).astype(np.int64)
    isolated = len(steps) and np.median(steps) > 1 and (np.gcd.reduce(steps) == 1 or len(steps) == 1)
    if (
        isolated
        and not is_rounded
        and "amount" not in said
        and values.recur
        and (len(distinct) >= 8 or distinct[0] >= 1000)
    ):
        return InferredColumnType("category", "codes")
    return InferredColumnType("number")


def _has_zeros(sides: Sides) -> bool:
    return all(_matches_prefix(cells, PADDED) for cells in sides)


def _has_distinct_spellings(sides: Sides) -> bool:
    """Whether cells that are one number as numbers are plainly not the same, as 0389 and 389 or <30 and >30."""
    for cells in sides:
        if not _matches_prefix(cells, rf"{PADDED}|[<>≤≥]"):
            continue
        spelled = (
            pd.DataFrame({"number": cells.numbers.values, "code": cells.spellings.codes}).dropna().drop_duplicates()
        )
        starts = cells.spellings.texts.str.extract(r"^(0(?=\d)|[<≤]|[>≥])?", expand=False).fillna("").to_numpy()
        kinds = spelled.assign(code=starts[spelled["code"]]).drop_duplicates()
        clashes = kinds[kinds.duplicated("number", keep=False)]
        if (clashes["code"] == "0").any() or (len(clashes) and spelled["number"].nunique() <= 5):
            return True
    return False


def _as_date(sides: Sides, numbers: Floats) -> InferredColumnType | None:
    def mostly(flags: np.ndarray) -> bool:
        return bool(flags.mean() > MOSTLY)

    def between(low: float, high: float) -> np.ndarray:
        return (numbers >= low) & (numbers <= high)

    if not mostly(numbers >= 1980):
        return None
    if any(mostly(between(1e9 * unit, 2.5e9 * unit)) for unit in (1, 1e3, 1e6, 1e9)) and len(pd.unique(numbers)) > MANY:
        return InferredColumnType("time", "seconds since 1960 or 1970", certain=True)
    for unit in (1, 100, 1e4, 1e6, 1e8):  # 202601, 20260131, and those with a time of day
        month = numbers // unit % 100
        if mostly(between(1900_01 * unit, 2100_01 * unit) & (month >= 1) & (month <= 12) & (numbers % 1 == 0)):
            return InferredColumnType("time", "dates as digits")
    if mostly(between(1980, 2100) & (numbers % 1 == 0)):
        return InferredColumnType("time", "years")
    if mostly(between(10_000, 80_000)):  # days since SAS's 1960, Excel's 1900 or Epic's 1840
        first, last = (cells.numbers.values for cells in (sides[0], sides[-1]))
        both = np.isfinite(first).any() and np.isfinite(last).any()
        follows = both and np.nanquantile(first, 0.9) < np.nanquantile(last, 0.1)
        if "date" in parse_hints(sides[0].name) or (follows and np.ptp(np.quantile(numbers, [0.05, 0.95])) < 10 * 365):
            return InferredColumnType("time", "days since a starting date")
    return None
