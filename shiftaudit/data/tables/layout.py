"""Which lines of an export are rows, and what each of the others is."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shiftaudit.config.file_format import MISSING, normalize_header
from shiftaudit.errors import InputError
from shiftaudit.stats.arrays import Ints

HEAD_LINES = 200  # in which the header is looked for
RULE = r"[-=+|: ]*"
FOOTER = (
    r"\(\d[\d,.]* \D+\)"  # (2000 rows affected), in any language
    r"|\d[\d,.]* (rows?|records?|row\(s\)|record\(s\))( (affected|selected|returned|fetched|in set)\b.*)?"
    r"|(completion time|elapsed|time|warning): .*|sql>.*|\x1a"
)
NUMBER = re.compile(r"\s*[-+<>]?[\d.,]*\d(e[-+]?\d+)?%?\s*", re.I)

Line = Sequence[str]


@dataclass(frozen=True)
class Part:
    """One file's rows. `lines` has each row's line, and `skipped` counts all the other lines by their kind."""

    rows: pa.Table
    lines: Ints | None
    skipped: Counter[str]
    is_short: bool = False

    @classmethod
    def from_rows(cls, rows: pa.Table) -> Part:
        return cls(rows, None, Counter())


@dataclass(frozen=True)
class Layout:
    """The header, and the lines above it."""

    header: Line
    titles: list[Line]

    @classmethod
    def from_lines(cls, head: Sequence[Line]) -> Layout:
        """The header is the first line that fills most of the table's width, unless a fuller line of words follows."""
        written = [
            index
            for index, line in enumerate(head)
            if not re.fullmatch(f"{RULE}|sql>.*", "".join(line).strip().lower())
        ]
        if not written:
            raise InputError("it is empty.")
        usual = np.median([len(_list_filled_cells(head[index])) for index in written])
        has_numbers = not is_words(head[written[len(written) // 2]])
        for index, following in pairwise(written):
            line, below = _list_filled_cells(head[index]), _list_filled_cells(head[following])
            outdone = has_numbers and len(below) > len(line) and is_words(below)
            if len(line) > usual / 2 and not outdone:
                return cls(head[index], list(head[:index]))
        return cls(head[written[-1]], list(head[: written[-1]]))

    @property
    def names(self) -> list[str]:
        return [
            " ".join(cell.replace("\ufeff", "").split()) or f"Unnamed: {index}"
            for index, cell in enumerate(self.header)
        ]

    def classify_line(self, line: Line) -> str | None:
        """What a line below the header is, unless it is a row."""
        filled = _list_filled_cells(line)
        if not filled:
            return "empty"
        if filled == _list_filled_cells(self.header):
            return "repeated header"
        if filled in map(_list_filled_cells, self.titles):
            return "title"
        if "--" in "".join(filled) and re.fullmatch(RULE, "".join(filled)):
            return "dashes"
        return "footer" if re.fullmatch(FOOTER, ",".join(filled)) else None

    def select_rows(self, cells: pa.Table, lines: Ints, others: Sequence[Line] = ()) -> Part:
        """`cells` are the lines below the header that have its width, and `others` those that do not."""
        others = list(others)
        kept = np.ones(cells.num_rows, dtype=bool)
        suspects = self._find_suspect_rows(cells)
        looked_at = cells.take(suspects) if len(suspects) else cells[:0]
        found = zip(*(column.fill_null("").to_pylist() for column in looked_at.columns), strict=True)
        for row, line in zip(suspects, found, strict=True):
            if self.classify_line(line):
                others.append(line)
                kept[row] = False
            elif sorted(_list_filled_cells(line)) == sorted(_list_filled_cells(self.header)):
                raise InputError(f"line {lines[row]:,} repeats the header in another order. Export the parts alike.")
        rows = cells if kept.all() else cells.filter(kept)
        _reject_missing_header(self.header, rows)
        skipped = Counter("title" if _list_filled_cells(line) else "empty" for line in self.titles) + Counter(header=1)
        skipped.update(str(self.classify_line(line)) for line in others)
        counted = [int(count[1]) for line in others if (count := re.match(r"\(?(\d+) ", "".join(line).strip()))]
        return Part(rows.rename_columns(self.names), lines[kept], skipped, min(counted, default=0) > rows.num_rows)

    def _find_suspect_rows(self, cells: pa.Table) -> Ints:
        """The rows in which no cell looks like data, so that few are left to be looked at one by one."""
        known = pa.array({cell.strip("\ufeff \t").lower() for line in (self.header, *self.titles) for cell in line})
        suspects = np.arange(cells.num_rows)
        for column in cells.columns:
            if not len(suspects):
                break
            texts = pc.utf8_lower(pc.utf8_trim(column.take(suspects).fill_null(""), "\ufeff \t\xa0"))
            odd = pc.or_(
                pc.is_in(texts, known.cast(texts.type)), pc.match_substring_regex(texts, f"^({RULE}|{FOOTER})$")
            )
            suspects = suspects[odd.to_numpy()]
        return suspects


def is_words(line: Line) -> bool:
    return not any(map(NUMBER.fullmatch, line))


def _list_filled_cells(line: Line) -> list[str]:
    return [key for key in map(normalize_header, line) if key]


def _reject_missing_header(header: Line, rows: pa.Table) -> None:
    """A first row that is a patient's must not pass for names, which are printed and recorded."""
    of_numbers = []
    for name, column in zip(header, rows.slice(0, HEAD_LINES).columns, strict=True):
        cells = column.drop_null().to_pylist()
        is_missing = normalize_header(name) in MISSING or name in cells and is_words([name])
        if not is_missing and sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells) / 2:
            of_numbers.append(name)
    if of_numbers and all(map(NUMBER.fullmatch, of_numbers)):
        raise InputError("its first row holds values, not the columns' names. Export it with a header.")
