"""The numerical shortcuts and the threads, against the plain way of doing the same."""

import threading

import numpy as np
import pytest

from shiftaudit import parallel
from shiftaudit.stats.arrays import find_nth_smallest, sum_softplus
from shiftaudit.stats.codes import fit_code_effects
from shiftaudit.stats.patient_counts import count_patients


@pytest.mark.parametrize("size", [21, 4096, 4097, 100_000])
@pytest.mark.parametrize("zeros", [0, 0.5, 0.9999])
def test_the_nth_least_is_that_of_the_sorted_values(size, zeros):
    rng = np.random.default_rng(size)
    values = rng.normal(size=size) * (rng.random(size) >= zeros)
    for order in (values, np.sort(values), np.abs(values)):
        assert [find_nth_smallest(order, n) for n in (0, 3, 10)] == list(np.sort(order)[[0, 3, 10]])


def test_softplus_holds_for_huge_margins():
    linear_predictor = np.r_[np.random.default_rng(0).normal(0, 3, 1000), -800, 800]
    assert sum_softplus(linear_predictor) == pytest.approx(np.logaddexp(0, linear_predictor).sum(), rel=1e-12)


@pytest.mark.parametrize("size", [2, 3, 700])
@pytest.mark.parametrize("hashed", [False, True])
def test_a_patient_counts_once_for_each_of_their_codes(size, hashed):
    rng = np.random.default_rng(size)
    ids = rng.integers(2**64, size=300, dtype=np.uint64) if hashed else np.arange(300)
    patients, codes = rng.choice(ids, 2000), rng.integers(size, size=2000)
    expected = [len(set(patients[codes == code])) for code in range(size)]
    assert list(count_patients(codes == 1 if size == 2 else codes, size, patients)) == expected
    assert list(count_patients(codes[:0], size, patients[:0])) == [0] * size


def test_the_effects_of_codes_are_those_of_a_ridge_regression_on_their_indicators():
    rng = np.random.default_rng(0)
    codes, weights = rng.integers(0, [[50], [70], [45]], (3, 3000)), rng.uniform(0.1, 0.3, 3000)
    values, penalties = rng.normal(size=(2, 3000)) + np.sin(codes[:2]), np.array([5.0, 8.0, 6.0])
    design = np.hstack([np.eye(own.max() + 1)[own] for own in codes])
    ridge = np.diag(np.repeat(penalties, codes.max(axis=1) + 1))
    expected = np.linalg.solve(design.T * weights @ design + ridge, design.T * weights @ values.T).T
    np.testing.assert_allclose(np.hstack(fit_code_effects(codes, values, weights, penalties)), expected, atol=2e-3)


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(parallel, "get_thread_limit", lambda: 2)
    return parallel.map_in_threads


def test_nested_work_keeps_its_order_on_no_more_threads_than_cores(two_cores):
    both, used = threading.Barrier(2, timeout=30), set()

    def product(row, column):
        used.add(threading.get_ident())
        return row * column

    def products(row):
        both.wait()
        return two_cores(lambda column: product(row, column), range(5))

    assert two_cores(products, (2, 3)) == [[0, 2, 4, 6, 8], [0, 3, 6, 9, 12]]
    assert len(used) == 2


def test_the_first_items_error_is_raised_whichever_came_first(two_cores):
    later_has_failed = threading.Event()

    def fail(item):
        if item == "first":
            later_has_failed.wait(30)
        later_has_failed.set()
        raise ValueError(item)

    with pytest.raises(ValueError, match="first"):
        two_cores(fail, ["first", "second"])
