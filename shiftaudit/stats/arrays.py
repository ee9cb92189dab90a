"""Array types and the few numerical helpers that the estimators share.

Features are stored one to a row, `(features, rows)`, so that a node's features are a contiguous slice.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

ALL_ROWS = slice(None)


def to_float32(values: Floats) -> Floats:
    return values.astype(np.float32, copy=False)


def select_rows(values: NDArray[Any], rows: slice | np.ndarray) -> NDArray[Any]:
    """`values[..., rows]`. Indexing is several times slower with scattered flags, and leaves features strided."""
    if isinstance(rows, slice):
        return values[..., rows]
    return values.compress(rows, axis=-1) if rows.dtype == bool else values.take(rows, axis=-1)


def select_optional(values: NDArray[Any] | None, rows: slice | np.ndarray) -> NDArray[Any] | None:
    """Return `select_rows(values, rows)`, or None if `values` is."""
    return None if values is None else select_rows(values, rows)


def apply_weights(values: Floats, weights: Floats | None) -> Floats:
    """Return `values`, `(..., rows)`, times each row's weight. No `weights` means that all are 1."""
    return values if weights is None else values * weights.astype(values.dtype, copy=False)


def split_into_chunks(count: int, width: int, cells: int = 2**18) -> list[slice]:
    """Slices of `count` items of `width` cells each, by default small enough to stay in the processor's cache."""
    size = max(cells // max(width, 1), 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def compute_inner_products(left: Floats, right: Floats) -> Floats:
    """`left @ right.T` in double precision, from short sums in the arguments' own."""
    parts = (left[:, chunk] @ right[:, chunk].T for chunk in split_into_chunks(left.shape[1], 1, 4096))
    return sum(parts, np.zeros((len(left), len(right))))


def stack_features(parts: list[Floats], rows: int) -> Floats:
    """The features of all the parts, of which there may be none. A part that is alone is not copied."""
    if len(parts) == 1 and parts[0].ndim == 2 and parts[0].dtype == np.float32:
        return parts[0]
    return np.vstack([np.empty((0, rows), np.float32), *parts])


def multiply_features(left: Floats, right: Floats) -> Floats:
    """Every feature of `left` times every feature of `right`."""
    return (left[:, None] * right[None]).reshape(-1, left.shape[1])


def multiply_pairs(features: Floats) -> Floats:
    """The product of each two different features."""
    first, second = np.triu_indices(len(features), 1)
    return features[first] * features[second]


def build_linear_splines(values: Floats, quantiles: tuple[float, ...], among: slice = ALL_ROWS) -> Floats:
    """Linear splines of one feature, with knots at the quantiles of some of its rows."""
    ordered = np.sort(values[among])
    knots = np.unique(get_quantiles(ordered, quantiles))
    past = values - knots[(knots > ordered[0]) & (knots < ordered[-1]), None]
    return np.maximum(past, 0, out=past)


def get_quantiles(ordered: Floats, quantiles: tuple[float, ...] | Floats) -> Floats:
    """Quantiles of sorted values that stay the same when every value is repeated."""
    return ordered[(np.asarray(quantiles) * len(ordered) - 1e-6).astype(int)]


def find_nth_smallest(values: Floats, n: int) -> float:
    """Return the `n`th smallest of `values`, counting from 0. A subsample bounds it, so few values are sorted."""
    bound = np.sort(values[:: len(values) // 4096 + 1])[n]
    below = np.sort(values[values < bound])
    return float(below[n] if len(below) > n else bound)


def count_duplicates(values: NDArray[Any]) -> int:
    """How many of the values equal an earlier one."""
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def sum_softplus(linear_predictor: Floats) -> float:
    """Σ log(1 + exp(margin)), which with Σ outcome × margin makes a log loss."""
    parts = np.abs(linear_predictor)
    positive = (parts.sum() + linear_predictor.sum()) / 2
    np.exp(np.negative(parts, out=parts), out=parts)
    return float(positive + np.log1p(parts, out=parts).sum())


def compress_outliers(values: Floats, bound: float = 4.0) -> Floats:
    """Leave standardised values alone up to the bound and grow logarithmically past it."""
    tamed = values.copy()
    far = np.abs(values) > bound
    tamed[far] = np.sign(values[far]) * (bound + np.log1p(np.abs(values[far]) - bound))
    return tamed


def invert_with_ridge(gram: Floats, penalty: float | Floats) -> Floats:
    """Return the inverse of `gram`, `(features, features)`, with `penalty` added to its diagonal."""
    return np.linalg.inv(gram + penalty * np.eye(len(gram)))


def sum_by_code(codes: Ints, values: Floats | Flags, size: int = 0) -> Floats:
    """The sum of the values for each code."""
    return np.asarray(np.bincount(codes, values, size), dtype=float)
