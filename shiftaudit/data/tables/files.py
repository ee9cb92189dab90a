"""Files, archives and directories as tables. Only the last step needs pandas, which can be loading meanwhile."""

from __future__ import annotations

import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import IO, TYPE_CHECKING, cast

import pyarrow as pa
from fsspec.compression import compr
from fsspec.utils import infer_compression

from shiftaudit.config.file_format import PLAIN, FileFormat, normalize_header
from shiftaudit.data.tables.delimited import Opener, read_delimited
from shiftaudit.data.tables.joining import concatenate_parts
from shiftaudit.data.tables.layout import Part
from shiftaudit.data.tables.limits import check_size
from shiftaudit.data.tables.parquet import read_parquet
from shiftaudit.errors import EncodingError, InputError

if TYPE_CHECKING:
    import pandas as pd

    from shiftaudit.data.tables.cells import RawColumn
    from shiftaudit.data.tables.table import Table

PARQUET = (".parquet", ".pq", ".parq")
EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
PANDAS_FORMATS = {".dta": "stata", ".sas7bdat": "sas7bdat", ".xpt": "xport", ".jsonl": "jsonl", ".ndjson": "jsonl"}
UNSUPPORTED_FORMATS = (
    ".sav",
    ".zsav",
    ".rds",
    ".rda",
    ".rdata",
    ".feather",
    ".arrow",
    ".orc",
    ".avro",
    ".pkl",
    ".json",
)
# What Spark, Delta, macOS and our own snapshots in parts have beside the data.
NOT_DATA = r"\..*|__MACOSX|_(SUCCESS|(common_|spark_)?metadata|started_.*|committed_.*|temporary|delta_log|parts\.json)"


def read_table(path: Path, form: FileFormat = PLAIN, side: str = "table", name: str | None = None) -> Table:
    """A file, or a zip or directory of one table's parts. `name` is what messages call it."""
    name = name or str(path)
    rows = read_rows(path, form, side, name)
    with _translate_errors(name, form, side):
        return as_table(rows, form, f"{side} ({name})")


def read_rows(path: Path, form: FileFormat = PLAIN, side: str = "table", name: str | None = None) -> Part:
    name = name or str(path)
    if not path.exists():
        raise InputError(f"{name}: no such file. Check the path.")
    with _translate_errors(name, form, side):
        parts = _read_parts(path, form)
        if len(parts) == 1:
            return parts[0]
        skipped = sum((part.skipped for part in parts), Counter[str]())
        return Part(
            concatenate_parts([part.rows for part in parts], form), None, skipped, any(part.is_short for part in parts)
        )


def as_table(part: Part, form: FileFormat, called: str) -> Table:
    from shiftaudit.data.tables.table import Table, as_frame

    return Table(as_frame(part), called, form, dict(part.skipped), part.is_short)


def read_column(rows: pa.Table, name: str | None, form: FileFormat) -> RawColumn | None:
    """One column alone, if it is there."""
    alike = [
        index
        for index, header in enumerate(rows.column_names)
        if name and normalize_header(header) == normalize_header(name)
    ]
    return as_table(Part.from_rows(rows.select(alike)), form, "table")[str(name)] if alike else None


@contextmanager
def _translate_errors(name: str, form: FileFormat, side: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (UnicodeError, LookupError):
        option = f"--encoding {side}:NAME" if side in ("source", "target") else "--encoding"
        raise EncodingError(
            f"{name} is not {form.encoding} text. Set `files.encoding` for that file alone ({option}), "
            "for example to utf-8, cp1252 or utf-16."
        ) from None
    except OSError as error:
        raise InputError(f"{name} could not be read: {error.strerror or 'it is damaged'}.") from None
    except Exception as error:
        # The readers' own messages quote the lines that they stumble on.
        raise InputError(
            f"{name} could not be read as a table ({type(error).__name__}). "
            "Check that it is whole, and that its name ends as its format does."
        ) from None


def get_extension(path: Path) -> str:
    """The end of a name that says how to read it, such as `.csv.gz`."""
    if path.is_dir():
        return PARQUET[0]
    return "".join(path.suffixes[-2:] if infer_compression(path.name.lower()) else path.suffixes[-1:]).lower()


def get_format_suffix(name: PurePath) -> str:
    """Return `.csv` for both `a.csv` and `a.CSV.gz`."""
    return (name.with_suffix("") if infer_compression(name.name.lower()) else name).suffix.lower()


def write_table(table: pd.DataFrame, path: Path, form: FileFormat = PLAIN) -> None:
    if path.suffix.lower() in PARQUET:
        table.to_parquet(path, index=False)
    elif (suffix := get_format_suffix(path)) in (*EXCEL, *PANDAS_FORMATS):
        raise InputError(f"Snapshots of {path.name} are {suffix} files. Give this one in the same format.")
    else:
        table.to_csv(path, index=False, encoding=form.encoding, decimal=form.decimal or ".")


def _read_parts(path: Path, form: FileFormat) -> list[Part]:
    if path.is_dir():
        files = [file for file in sorted(path.rglob("*")) if file.is_file() and _is_data(file.relative_to(path))]
        parts = _check_total_size(
            _read_member(cast(Opener, partial(file.open, "rb")), file.relative_to(path), form) for file in files
        )
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [file for file in archive.infolist() if not file.is_dir() and _is_data(PurePath(file.filename))]
            check_size(size=sum(member.file_size for member in members))
            parts = _check_total_size(
                _read_member(partial(archive.open, file), PurePath(file.filename), form) for file in members
            )
    else:
        check_size(size=0 if path.suffix.lower() in PARQUET else path.stat().st_size)
        return [_read_part(lambda: path.open("rb"), PurePath(path.name), form)]
    if len({frozenset(map(normalize_header, part.rows.column_names)) for part in parts if part.lines is not None}) > 1:
        raise InputError(f"its {len(parts)} files have different columns. Give only the files of one table.")
    return parts


def _is_data(file: PurePath) -> bool:
    return not any(re.fullmatch(NOT_DATA, name) for name in file.parts)


def _check_total_size(parts: Iterator[Part]) -> list[Part]:
    kept, rows = [], 0
    for part in parts:
        kept.append(part)
        check_size(rows := rows + part.rows.num_rows, part.rows.num_columns)
    if not kept:
        raise InputError("it is empty.")
    return kept


def _read_member(opened: Opener, name: PurePath, form: FileFormat) -> Part:
    try:
        return _read_part(opened, name, form)
    except InputError as error:
        raise InputError(f"among its files, in {name.name}: {error}") from None


def _read_part(opened: Opener, name: PurePath, form: FileFormat) -> Part:
    with opened() as file:
        if name.suffix.lower() in EXCEL:
            from shiftaudit.data.tables.sheets import read_sheet

            return read_sheet(file, form)
        # Hive and Impala give their parts no ending.
        if name.suffix.lower() in PARQUET or file.read(4) == b"PAR1":
            return read_parquet(file, name)

    @contextmanager
    def open_decompressed() -> Iterator[IO[bytes]]:
        with opened() as raw, compr[infer_compression(name.name.lower())](raw, mode="rb") as file:
            yield file

    if (suffix := get_format_suffix(name)) in UNSUPPORTED_FORMATS:
        raise InputError(
            f"its format, {suffix}, is not supported. Save it as CSV, Parquet, Excel, Stata, SAS or .jsonl."
        )
    if format_name := PANDAS_FORMATS.get(suffix):
        from shiftaudit.data.tables.statistical_formats import read_with_pandas

        with open_decompressed() as file:
            return read_with_pandas(file, format_name, form.encoding)
    return read_delimited(open_decompressed, form.encoding)
