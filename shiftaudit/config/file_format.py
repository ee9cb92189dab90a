"""What a file cannot say about itself."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from shiftaudit.errors import InputError, suggest_name

Decimal = Literal[".", ","]
ColumnType = Literal["number", "category", "id", "time", "ignore"]

INPUT_TYPES: tuple[ColumnType, ...] = ("number", "category")


def normalize_header(name: object) -> str:
    """A column's name without regard to case or spacing."""
    return " ".join(str(name).replace("\ufeff", "").split()).casefold()


MISSING = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "?", "-", "--", "–", "—", "."}


@dataclass(frozen=True)
class FileFormat:
    encoding: str = "utf-8"
    decimal: Decimal | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()
    sheet: str | None = None

    def list_missing_values(self, column: str) -> list[str]:
        """The listed spellings that apply to the column: bare ones, and those written `column=spelling`."""
        parts = (spelling.rpartition("=") for spelling in self.missing)
        return [spelling for name, _, spelling in parts if normalize_header(name) in ("", normalize_header(column))]


PLAIN = FileFormat()


def check_column_types(declared: object) -> object:
    """Return `declared`, which maps columns to their types, unless one of those is unknown."""
    for name, kind in declared.items() if isinstance(declared, Mapping) else ():
        if kind not in get_args(ColumnType):
            raise InputError(f"Unknown type {kind!r} for {name!r}. {suggest_name(str(kind), get_args(ColumnType))}")
    return declared
