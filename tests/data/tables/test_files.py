"""Every usual way of saving a table reads as the same typed columns."""

import gzip
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from shiftaudit import InputError
from shiftaudit.config.file_format import FileFormat
from shiftaudit.data.tables import limits
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.files import read_table
from shiftaudit.data.tables.times import parse_local_times
from shiftaudit.data.tables.typed import as_categories, as_numbers
from shiftaudit.simulation.hospital import patients

TABLE = patients(150, 0).round(6).replace("asian", "asiático, sur")
TEXT = TABLE.to_csv(index=False)


def build_text_writer(content, encoding="utf-8"):
    return lambda path: path.write_bytes(content.encode(encoding))


def write_directory(path):
    path.mkdir()
    TABLE[:70].to_parquet(path / "part-0.parquet")
    TABLE[70:].to_parquet(path / "part-1.parquet")


def to_upper_headers(table):
    table = table.assign(ethnicity=" " + table["ethnicity"].str.upper(), died=table["died"].map({0: "No", 1: "YES"}))
    return table.rename(columns=lambda name: f" {name.upper()} ")


SAVED = {
    "a.parquet": TABLE.to_parquet,
    "folder": write_directory,
    "a.xlsx": lambda path: TABLE.to_excel(path, index=False),
    "lower.xlsx": lambda path: TABLE.to_excel(path, index=False, startrow=3, startcol=1),
    "a [1].csv": build_text_writer(TEXT),
    "a.tsv": build_text_writer(TABLE.to_csv(index=False, sep="\t")),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(TEXT.encode())),
    "a.csv.zip": lambda path: TABLE.to_csv(path, index=False),
    "a.tsv.bz2": lambda path: TABLE.to_csv(path, index=False, sep="\t"),
    "semicolons.csv": build_text_writer(TABLE.to_csv(index=False, sep=";", decimal=",")),
    "windows.csv": build_text_writer(TEXT.replace("\n", "\r\n"), "utf-8-sig"),
    "title.csv": build_text_writer("Mortality export\n\n" + TEXT),
    "padded title.csv": build_text_writer(f"Mortality export{',' * 17}\n{',' * 17}\n{TEXT}{',' * 17}\n"),
    "empty rows.csv": build_text_writer(TEXT.replace("\n", "\n\n", 9).replace("\n", "\n  \n", 3) + "\n\n"),
    "shouted.csv": build_text_writer(to_upper_headers(TABLE).to_csv(index=False)),
    **{
        f"missing {n}.csv": build_text_writer(TABLE.to_csv(index=False, na_rep=m))
        for n, m in enumerate(["NA", "NULL", "?", "n/a", "None"])
    },
}


def convert_columns(table):
    return pd.DataFrame({name: (as_categories if name == "ethnicity" else as_numbers)([table[name]]) for name in TABLE})


def build_column(values, **form):
    return RawColumn(pd.Series(values), "x", "source", FileFormat(**form))


@pytest.mark.parametrize("name", SAVED)
def test_each_form_reads_the_same(name, tmp_path):
    SAVED[name](tmp_path / name)
    read = convert_columns(read_table(tmp_path / name))
    pd.testing.assert_frame_equal(read.drop(columns="ethnicity"), TABLE.drop(columns="ethnicity").astype(float))
    assert read["ethnicity"].tolist() == TABLE["ethnicity"].tolist()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_settled_by_the_setting(encoding, tmp_path):
    build_text_writer(TEXT, encoding)(path := tmp_path / "a.csv")
    with pytest.raises(InputError, match="a.csv is not utf-8 text. Set `files.encoding`"):
        read_table(path)
    assert "asiático, sur" in set(read_table(path, FileFormat(encoding)).frame["ethnicity"])


@pytest.mark.parametrize(
    "damage", [lambda line: line + ",SECRET", lambda line: "SECRET,1", lambda line: '"SECRET' + line]
)
@pytest.mark.parametrize("row", [1, 75, 150])
def test_a_ragged_row_is_refused_without_being_quoted(damage, row, tmp_path):
    lines = TEXT.splitlines()
    lines[row] = damage(lines[row])
    build_text_writer("\n".join(lines))(tmp_path / "a.csv")
    with pytest.raises(InputError) as refusal:
        convert_columns(read_table(tmp_path / "a.csv"))
    assert "SECRET" not in str(refusal.value)


@pytest.mark.parametrize(
    ("texts", "decimal", "expected"),
    [
        (["1,5", "1.234,5", "<0,5"], None, [1.5, 1234.5, 0.5]),
        (["1,234.5", "> 89", "1e3", "−2"], None, [1234.5, 89, 1000, -2]),
        (["1,234", "15"], ".", [1234, 15]),
        (["1,234", "15"], ",", [1.234, 15]),
        (["12%", "1 200", "inf"], None, [0.12, 1200, np.nan]),
    ],
)
def test_numbers_as_they_are_typed(texts, decimal, expected):
    column = as_numbers([build_column(texts, decimal=decimal)])
    assert column.tolist() == pytest.approx(expected, nan_ok=True)


def test_commas_that_could_be_either_mark_are_not_guessed():
    with pytest.raises(InputError, match="Column 'x' of the source .* Set `files.decimal`"):
        as_numbers([build_column(["1,234", "15"])])


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M",
     "%d.%m.%y %H:%M", "%d %b %Y %H:%M", "%B %d, %Y %H:%M", "%d-%b-%Y %H:%M", "%Y%m%d", "%Y-%m-%dT%H:%M+01:00",
     "%d%b%Y:%H:%M:%S", "%d%b%y:%H:%M:%S.000", "%d%b%Y", "%d-%b-%y %I.%M.%S.000000 %p", "%Y%m%d%H%M%S"],
)  # fmt: skip
def test_dates_as_they_are_spelled(spelling):
    times = pd.Series([datetime(2026, 2, 1, 14, 30), datetime(2026, 1, 25, 9, 5), None])
    expected = times if "%M" in spelling else times.dt.normalize()
    np.testing.assert_array_equal(
        parse_local_times(build_column(times.dt.strftime(spelling)), "Europe/Berlin"), expected
    )


def test_day_or_month_first_is_not_guessed():
    dates = ["01/02/2026", "03/02/2026"]
    with pytest.raises(
        InputError, match="'x' of the source could have the day or the month first. Set `files.day_first`"
    ):
        parse_local_times(build_column(dates), "UTC")
    assert parse_local_times(build_column(dates, day_first=True), "UTC")[1] == np.datetime64("2026-02-03")


@pytest.mark.parametrize("cell", ["14:30", "46023", "soon", "2026-02-30"])
def test_what_is_not_a_date_is_refused(cell):
    with pytest.raises(InputError, match="not a date, first in data row 2"):
        parse_local_times(build_column(["2026-01-01", cell]), "UTC")


@pytest.mark.parametrize(("limit", "value"), [("MAX_ROWS", 100), ("MAX_COLUMNS", 10), ("MAX_CELLS", 1000)])
@pytest.mark.parametrize("name", ["a.parquet", "a.csv.gz"])
def test_a_file_past_a_limit_is_refused(limit, value, name, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    SAVED[name](tmp_path / name)
    with pytest.raises(InputError, match=f"more than {value:,} "):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "form", "expected"),
    [
        ("x;y\n1.5;9\n-999;1", FileFormat(missing=("-999",)), [1.5, 9, np.nan, 1]),
        ("x;y\n9;9\n;9\n1;1", FileFormat(missing=("X=9",)), [np.nan, 9, np.nan, 9, 1, 1]),
        ("x;y\n1.234;1\n850;2", FileFormat(decimal=","), [1234, 1, 850, 2]),
    ],
)
def test_the_settings_for_codes_and_marks_hold_in_columns_that_look_numeric(content, form, expected, tmp_path):
    build_text_writer(content)(tmp_path / "a.csv")
    read = read_table(tmp_path / "a.csv", form)
    assert np.column_stack([as_numbers([read[name]]) for name in "xy"]).ravel().tolist() == pytest.approx(
        expected, nan_ok=True
    )
