"""Typed comparison of keys and cells."""

import pandas as pd
import pyarrow as pa
import pytest

from shiftaudit.config.file_format import PLAIN
from shiftaudit.errors import InputError
from shiftaudit.integrations.ingestion.row_identity import RowIdentity


def hash_keys(cells, column="id"):
    identity = RowIdentity((column,), None, frozenset({"scored_at"}), "America/New_York", PLAIN)
    return identity.hash_keys(pa.table({column: cells})).tolist()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([0, 7, 100_000], ["0.0", " 007", "1e+05"]),
        ([7], ["7", "A7"]),
        ([2**53 + 1], ["9007199254740993"]),
        ([True, False], ["TRUE", "0"]),
        (["ab 1"], ["AB  1 "]),
        ([pd.Timestamp("2026-03-01 10:00")], ["2026-03-01T10:00:00.000"]),
    ],
)
def test_a_key_is_the_same_however_it_is_formatted(first, second):
    assert hash_keys(first) == hash_keys(second)[: len(first)]


@pytest.mark.parametrize(
    "keys",
    [[2**53, 2**53 + 1], ["9007199254740992", "9007199254740993"], ["12e3", "12000"], ["N", "F"], ["<5", "5"]],
)
def test_different_keys_stay_different(keys):
    assert len(set(hash_keys(keys))) == 2


def test_a_declared_time_is_compared_as_an_instant():
    spellings = ["2026-03-13 10:00", "03/13/2026 10:00 AM", "2026-03-13T14:00:00Z", "13MAR2026:10:00:00"]
    assert len({hash_keys([spelling], "scored_at")[0] for spelling in spellings}) == 1
    assert len(set(hash_keys(["2026-11-01T01:30:00-04:00", "2026-11-01T01:30:00-05:00"], "scored_at"))) == 2


@pytest.mark.parametrize(("keys", "cause"), [(["1.23457E+11"], "scientific notation"), (["1", "NA"], "have no id")])
def test_an_unusable_key_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        hash_keys(keys)
