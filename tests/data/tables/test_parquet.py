from datetime import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from audits import audit_frames
from shiftaudit.config.file_format import FileFormat
from shiftaudit.data.tables.files import read_table
from shiftaudit.data.tables.times import parse_local_times
from shiftaudit.data.tables.typed import as_categories, as_keys, as_numbers
from shiftaudit.simulation.hospital import patients


@pytest.fixture
def saved(tmp_path):
    def save(*parts, names="abcd", form=FileFormat(), **options):  # noqa: B008
        for name, part in zip(names, parts, strict=False):
            (tmp_path / name).parent.mkdir(exist_ok=True)
            pq.write_table(pa.table(part), tmp_path / f"{name}.parquet", **options)
        (tmp_path / "_SUCCESS").touch()
        return read_table(tmp_path, form)

    return save


def test_parts_whose_columns_or_types_differ_lose_nothing(saved):
    table = saved(
        {"bun": [None], "dx": [389], "risk": pa.array([0.12], pa.float32())},
        {"BUN": [7], "dx": ["0389"], "risk": [0.5], "bed": ["a"]},
        {"bun": ["<0.5"], "dx": pa.array(["V45"]).dictionary_encode(), "risk": [1]},
    )
    np.testing.assert_array_equal(as_numbers([table["bun"]]), [np.nan, 7, 0.5])
    assert list(as_numbers([table["risk"]])) == [0.12, 0.5, 1]
    assert list(as_categories([table["dx"]])) == ["389", "0389", "v45"]
    assert list(table.frame["bed"].fillna("")) == ["", "a", ""]


def test_partitions_are_columns_as_they_were_typed(saved):
    table = saved(
        {"x": [1]}, {"x": [2]}, {"x": [3]}, names=["dx=0389/a", "dx=389/a", "dx=__HIVE_DEFAULT_PARTITION__/a"]
    )
    assert list(table.frame["dx"].fillna("")) == ["0389", "389", ""]


def test_int96_times_are_utc_and_reach_the_year_9999(saved):
    times = [datetime(2026, 1, 1, 23), datetime(9999, 12, 31)]
    table = saved({"at": times}, use_deprecated_int96_timestamps=True, store_schema=False)
    first, never = parse_local_times(table["at"], "Asia/Tokyo")
    assert (first, never.astype("datetime64[Y]")) == (np.datetime64("2026-01-02T08"), np.datetime64("9999"))


def test_numbers_do_not_depend_on_the_decimal_mark_of_text_files(saved):
    form = FileFormat(decimal=",", missing=("-1",))
    table = saved({"a": [Decimal("1.234"), Decimal("-1.000")], "b": [1.234, -1.0]}, form=form)
    np.testing.assert_array_equal([as_numbers([table[name]]) for name in "ab"], [[1.234, np.nan]] * 2)


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64(), pa.decimal128(38, 0)])
def test_large_ids_beside_a_null_stay_apart(saved, kind):
    table = saved({"id": pa.array([2**60, 2**60 + 1, None, 2**60], kind)})
    assert list(as_keys(table["id"])[0]) == [0, 1, -1, 0]


def test_list_columns_are_ignored_and_stop_nothing(saved):
    def with_lists(seed):
        rows = patients(500, seed)
        return saved(rows.assign(codes=[["a", "b"][: n % 3] for n in rows.index], at=[{"x": 1}] * 500)).frame

    record = audit_frames(with_lists(0), with_lists(1), graph=None)
    assert (record["columns"]["codes"], record["columns"]["at"]) == ("ignore", "ignore")
    assert record["metrics"] == audit_frames(patients(500, 0), patients(500, 1), graph=None)["metrics"]
