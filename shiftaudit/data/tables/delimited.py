"""Delimited text as rows of text cells. Every line is a row, is skipped for a reason, or stops the reading."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import IO, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from shiftaudit.data.tables.layout import HEAD_LINES, Layout, Line, Part, is_words
from shiftaudit.data.tables.limits import check_size
from shiftaudit.errors import InputError
from shiftaudit.stats.arrays import Ints

DELIMITERS = "\t;|,"
BLOCK = 2**22  # characters read, and bytes parsed, at a time; no row may be longer
# A quoted cell is short here, so that two stray quotes cannot swallow rows.
_CELL = rb'(?:"(?:[^"]|""){0,80}+"|[^"\n\t;|,]*+)'
WRAPPED_HEADER = re.compile(rb"(?:%b[\t;|,])++%b\n" % (_CELL, _CELL))

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


def read_delimited(opened: Opener, encoding: str) -> Part:
    content = _unwrap_header(_as_utf8(opened, encoding))
    head = content[:BLOCK].decode(errors="ignore").split("\n", HEAD_LINES)[:HEAD_LINES]
    delimiter = max(DELIMITERS, key=lambda mark: _score_delimiter(_split_lines(head, mark)))
    layout = Layout.from_lines(_split_lines(head, delimiter))
    above = len(layout.titles) + 1
    start = sum(len(line.encode()) + 1 for line in head[:above])
    cells, others = _parse_records(content, start, delimiter, layout)
    records = np.delete(np.arange(cells.num_rows + len(others)), [number - 1 for number in others])
    further = np.zeros(cells.num_rows, dtype=int)
    if (unexplained := _count_line_feeds(content, start) - cells.num_rows - len(others)) != 0:
        further = sum((pc.count_substring(column, "\n").fill_null(0).to_numpy() for column in cells.columns), further)
    lines = above + 1 + records + np.cumsum(further) - further
    if unexplained != further.sum():
        _reject_quote(lines[-1])
    _reject_swallowed_rows(cells, further, lines, delimiter)
    part = layout.select_rows(cells, lines, list(others.values()))
    return replace(part, skipped=part.skipped + Counter({"inside a quoted cell": unexplained}))


def _count_line_feeds(content: bytes, start: int) -> int:
    """Unlike `bytes.count`, it lets other threads run."""
    octets = np.frombuffer(content, np.uint8)
    return sum(
        int(np.count_nonzero(octets[index : index + BLOCK] == ord("\n"))) for index in range(start, len(octets), BLOCK)
    )


def _read_blocks(opened: Opener, encoding: str) -> Iterator[str]:
    with opened() as file:
        text = io.TextIOWrapper(file, encoding)
        while block := text.read(BLOCK) + text.readline(BLOCK):
            yield block


def _as_utf8(opened: Opener, encoding: str) -> bytes:
    """The text, with a line feed ending every line. It is measured first, so that one past a limit costs no memory."""
    rows = columns = size = 0
    for block in _read_blocks(opened, encoding):
        rows += block.count("\n")
        columns = columns or 1 + max(map(block.partition("\n")[0].count, DELIMITERS))
        size += len(block)
        check_size(rows - 1, columns, size)
        _reject_garbled(block, encoding)
    content = b"".join(block.encode() for block in _read_blocks(opened, encoding)).removeprefix(codecs.BOM_UTF8)
    return content if content.endswith(b"\n") else content + b"\n"


def _unwrap_header(content: bytes) -> bytes:
    """With a header whose quoted cells have line breaks, as Excel's wrapped ones do, on one line.

    Blank lines take the place of the breaks, so that rows keep their line numbers.
    """
    header = WRAPPED_HEADER.match(content)
    if header is None or not (breaks := header[0].count(b"\n") - 1):
        return content
    return header[0][:-1].replace(b"\n", b" ") + b"\n" * (breaks + 1) + content[header.end() :]


def _reject_garbled(text: str, encoding: str) -> None:
    """Most encodings accept UTF-8 without complaint, and its garbled categories would read as a shift."""
    if text.isascii() or codecs.lookup(encoding).name.startswith("utf"):
        return
    stored = text.encode(encoding)
    if stored.decode(errors="replace").encode() == stored:
        raise UnicodeError


def _split_lines(lines: list[str], delimiter: str) -> list[Line]:
    """Each line by itself, so that a stray quote in one reaches no other."""
    return [next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), []) for line in lines]


def _score_delimiter(head: list[Line]) -> tuple[bool, int]:
    """How well a delimiter fits: whether a line of words has the usual width, and how many cells have it."""
    widths = Counter(len(line) for line in head if len(line) > 1)
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    return count > 1 and any(len(line) == width and is_words(line) for line in head), width * count


def _parse_records(content: bytes, start: int, delimiter: str, layout: Layout) -> tuple[pa.Table, dict[int, Line]]:
    """The records from `start` on that have the header's width, and each other one by its number."""
    names = [str(position) for position in range(len(layout.header))]
    check_size(columns=len(names))
    others: dict[int, Line] = {}
    ragged = []

    def handle_invalid_row(row: arrow_csv.InvalidRow) -> str:
        if "\n" not in row.text and layout.classify_line(line := _split_lines([row.text], delimiter)[0]):
            others[row.number] = line
            return "skip"
        ragged.append(row)
        return "error"

    if start >= len(content):
        return pa.table(dict.fromkeys(names, pa.array([], pa.large_string()))), others
    try:
        cells = arrow_csv.read_csv(
            pa.py_buffer(content)[start:],
            # Records are numbered only when one thread reads them.
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=BLOCK),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        _reject_line(content, start, delimiter, ragged[0] if ragged else None)
    return cells, others


def _reject_line(content: bytes, start: int, delimiter: str, ragged: arrow_csv.InvalidRow | None) -> NoReturn:
    if ragged:
        position = content.find(b"\n" + ragged.text.encode() + b"\n", start - 1)
        position = position if position >= 0 else content.find(b"\n" + ragged.text.encode(), start - 1)
    elif unclosed := re.search(rf'[\n{delimiter}]"([^"\n]|"")*+\n'.encode(), content):
        position = unclosed.start()
    else:
        raise InputError(f"it has a line of more than {BLOCK:,} bytes, which is the limit.")
    line = content.count(b"\n", 0, position + 1) + 1
    if not ragged or "\n" in ragged.text:
        _reject_quote(line)
    cells = "1 cell" if ragged.actual_columns == 1 else f"{ragged.actual_columns:,} cells"
    mark = "a tab" if delimiter.isspace() else repr(delimiter)
    advice = (
        f"Check that the export is whole and that its parts have the same columns, and quote cells that hold {mark}."
    )
    if position < start and ragged.actual_columns == ragged.expected_columns + 1:
        advice += " If every row starts with R's row name, or ends in an empty cell, give that a header too."
    raise InputError(f"line {line:,} has {cells}, but the header has {ragged.expected_columns:,}. {advice}")


def _reject_quote(line: int) -> NoReturn:
    raise InputError(f'line {line:,} opens a quote (") that runs on past the end of its row. Close or double it.')


def _reject_swallowed_rows(cells: pa.Table, further: Ints, lines: Ints, delimiter: str) -> None:
    """Two stray quotes in one column make a valid cell of all the rows between them."""
    rows = np.flatnonzero(further)
    for column in cells.take(rows).columns if len(rows) else ():
        # In prose, a space follows the comma.
        inside = pc.count_substring(column, delimiter), pc.count_substring(column, f"{delimiter} ")
        marks = pc.subtract(*inside).fill_null(0).to_numpy()
        if (swallowed := marks >= np.maximum(further[rows] / 2, 1) * (cells.num_columns - 1)).any():
            _reject_quote(lines[rows[swallowed][0]])
