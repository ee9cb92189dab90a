"""Every line of a file is a row, is skipped for a reason, or is refused by its number."""

import csv
import gzip
import io
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftaudit import InputError
from shiftaudit.config.file_format import FileFormat
from shiftaudit.data.tables.files import read_table

AWKWARD = ["'t Hof", "St Olaves'", '5" tube', "a, b", "a; b", "a | b", "é ü", "0389", "NA", "x\ty", "two\nlines", "#1"]
HEADER = ["age", "ward", "risk", "note", "died"]
ROWS = [[str(40 + n % 50), "icu", f"0.{n:04}", "none", str(n % 2)] for n in range(3000)]


def read_content(content, name="a.csv", **form):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(Path(directory, name), FileFormat(**form))


def write_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def as_lists(table):
    return [list(table.frame.columns), *table.frame.fillna("").to_numpy().tolist()]


@st.composite
def draw_export(draw):
    """A random table, and one of the ways in which programs write it, with the lines that they add."""
    width = draw(st.integers(3, 8))
    header = [f"name {letter}" for letter in "abcdefgh"[:width]]
    number = st.floats(0, 999).map("{:.2f}".format) | st.integers(-5, 10**19).map(str)
    cell = st.sampled_from([*AWKWARD, ""]) | number | st.text("abcxyz '", min_size=2, max_size=6).map("q{}".format)
    rows = draw(st.lists(st.tuples(number, *[cell] * (width - 1)).map(list), min_size=3, max_size=40))
    dialect = {
        "delimiter": draw(st.sampled_from(",;\t|")),
        "quoting": draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    }
    padding = [""] * (width - 1) * draw(st.booleans())
    titles = draw(st.lists(st.sampled_from(["Mortality export", "Run on 2026-01-05", "St Mary's"]), max_size=2))
    extras = {"empty": [*padding], "repeated header": header, "dashes": ["-----"] * width}
    lines, skipped = [*([title, *padding] for title in titles), header], Counter(title=len(titles), header=1)
    for row in rows:
        for kind in draw(st.lists(st.sampled_from(list(extras)), max_size=1)) * (draw(st.integers(0, 4)) == 0):
            lines.append(extras[kind])
            skipped[kind] += 1
        lines.append(row)
        skipped["inside a quoted cell"] += "".join(row).count("\n")
    for footer in draw(st.lists(st.sampled_from(["(12 rows affected)", "(1 row)", "12 rows selected."]), max_size=1)):
        lines.append([footer, *padding])
        skipped["footer"] += 1
    text = write_csv(lines, **dialect).replace("\n", draw(st.sampled_from(["\n", "\r\n", "\r"])))
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    content = (text if draw(st.booleans()) else text.rstrip("\r\n")).encode(encoding)
    packed = draw(st.booleans())
    file = (gzip.compress(content), "a.csv.gz") if packed else (content, "a.csv")
    return [header, *rows], file, encoding.removesuffix("-sig"), +skipped, len(text.splitlines())


@pytest.mark.slow
@settings(max_examples=300)
@given(draw_export())
def test_a_random_table_in_a_random_dialect_reads_back_with_every_line_accounted_for(export):
    rows, file, encoding, skipped, lines = export
    table = read_content(*file, encoding=encoding)
    assert as_lists(table) == rows
    assert table.skipped == skipped
    assert len(table) + sum(table.skipped.values()) == lines


@settings(max_examples=60)
@given(
    st.integers(0, len(ROWS) - 1),
    st.sampled_from(["{},SECRET", "SECRET,1", "SECRET", '"SECRET{}', '1,"SECRET,1,1,1', '1,1,1,1,"SECRET']),
    st.booleans(),
)
def test_a_ragged_or_cut_row_is_refused_by_its_line_and_never_quoted(row, damage, titled):
    above = ["An export", ""] * titled + [",".join(HEADER), '1,icu,0.5,"two', 'lines",0', ""]
    lines = write_csv(ROWS).splitlines()
    lines[row] = damage.format(lines[row])
    with pytest.raises(InputError, match=f"line {len(above) + row + 1:,} ") as refusal:
        read_content("\n".join([*above, *lines]))
    assert "SECRET" not in str(refusal.value)


def test_two_stray_quotes_do_not_swallow_the_rows_between_them():
    lines = write_csv([HEADER, *ROWS]).splitlines()
    lines[10], lines[900] = lines[10].replace("icu", '"t Hof'), lines[900].replace("icu", 'St Olaves"')
    with pytest.raises(InputError, match="line 11 opens a quote"):
        read_content("\n".join(lines))


@pytest.mark.parametrize("first", [1, 3, 1000])
def test_an_appended_export_of_another_shape_is_refused(first):
    start = write_csv([HEADER, *ROWS[:first]])
    with pytest.raises(InputError, match=f"line {first + 2:,} has 6 cells"):
        read_content(start + write_csv([[*HEADER, "bed"], *([*row, "1"] for row in ROWS)]))
    with pytest.raises(InputError, match=f"line {first + 2:,} repeats the header in another order"):
        read_content(start + write_csv(row[::-1] for row in [HEADER, *ROWS]))


@pytest.mark.parametrize(
    "text",
    [
        " age | ward \n-----+------\n 40 | icu\n 41 | ward\n(2 rows)\n\n",
        "+-----+------+\n| age | ward |\n+-----+------+\n| 40 | icu |\n| 41 | ward |\n2 rows in set (0.0 sec)",
        "age,ward\n---,----\n40,icu\n41,ward\n\n(2 rows affected)\n\nCompletion time: 2026-01-05T10:00:00\n",
        "SQL> select age, ward from t;\n\nage,ward\n40,icu\n\nage,ward\n41,ward\n\n2 rows selected.\nSQL> spool off",
        "\ufeffage,ward\n40,icu\n\ufeffage,ward\n41,ward\n\x1a",
    ],
    ids=["psql", "mysql", "sqlcmd", "sqlplus", "joined on Windows"],
)
def test_what_sql_clients_write(text):
    table = read_content(text)
    assert (list(table["age"].numbers.values), list(table["ward"].spellings.texts)) == ([40, 41], ["icu", "ward"])


def test_a_file_without_a_header_is_refused_without_its_first_row():
    with pytest.raises(InputError, match="Export it with a header") as refusal:
        read_content(write_csv([["Zqward", *row] for row in ROWS]))
    assert "Zqward" not in str(refusal.value)
    assert "zqward" not in read_content("Zqward,yes\nSmith,no\n").describe_missing_column("ward").lower()


def test_utf8_is_not_garbled_by_another_encoding():
    with pytest.raises(InputError, match="is not cp1252 text"):
        read_content("age,ward\n40,Réa\n", encoding="cp1252")


def build_zip(**files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def test_a_zip_of_several_files():
    parts = {
        "_late.csv": write_csv([HEADER, *ROWS[:700]]),
        "b/c.tsv": write_csv((r[::-1] for r in [HEADER, *ROWS[700:]]), delimiter="\t"),
    }
    assert as_lists(read_content(build_zip(**parts, **{"__MACOSX/._a.csv": "\0"}), "a.zip")) == [HEADER, *ROWS]
    with pytest.raises(InputError, match="files have different columns"):
        read_content(build_zip(**parts, **{"codes.csv": "code,meaning\n1,urgent"}), "a.zip")


def test_a_footer_that_counts_more_rows_than_there_are():
    assert [read_content(write_csv([HEADER, *ROWS[:400]]) + f"({n} rows affected)").is_short for n in (400, 600)] == [
        False,
        True,
    ]


def test_a_header_with_wrapped_cells(tmp_path):
    (tmp_path / "wrapped.csv").write_bytes(b'age,"BP\r\n(mean)",died\r\n61,88,0\r\n72,79,1\r\n')
    table = read_table(tmp_path / "wrapped.csv", FileFormat())
    assert (table.names, table["BP (mean)"].numbers.values.tolist()) == (["age", "BP (mean)", "died"], [88, 79])
