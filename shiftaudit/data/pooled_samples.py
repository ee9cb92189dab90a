"""The source's and the target's rows in one table, with the patient clusters that make rows dependent."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from shiftaudit.parallel import unlocked_cached_property
from shiftaudit.stats.arrays import (
    ALL_ROWS,
    Flags,
    Floats,
    Ints,
    compute_inner_products,
    count_duplicates,
    select_optional,
)
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.features import MAX_CURVED_COLUMNS, Features, encode_features
from shiftaudit.stats.graph import Graph
from shiftaudit.stats.perturbation import CellKeys

FITTED_ROWS = 12_000  # of each sample, and more once a sample has five times as many
FITTED_GROWTH = 0.6  # the subsample then grows with this power of a sample's size
MIN_SUBSAMPLING_RATIO = 1.25  # times the size of the subsample
FITTED_EVENTS = 300  # of the rarest flag
WEIGHT_QUANTILE = 0.99  # of the sample weights, from which a row is always in the subsample


@dataclass(frozen=True)
class PooledSamples:
    """Typed columns, with the source's `source_count` rows first. `patients` holds a hash of each row's patient id.

    `inherited_keys` are the cell keys of the table that this one is a subset of. `weights` are the rows' sample
    weights, with a mean of about 1 in each sample.
    """

    table: pd.DataFrame
    source_count: int
    patients: Ints | None = None
    inherited_keys: CellKeys | None = field(default=None, repr=False)
    weights: Floats | None = None
    _whole: PooledSamples | None = field(default=None, repr=False, compare=False)
    _uniform_draws: Floats | None = field(default=None, repr=False, compare=False)
    _encoded: dict[tuple[str, ...], Features] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def sides(self) -> tuple[slice, slice]:
        return slice(0, self.source_count), slice(self.source_count, len(self))

    @property
    def sizes(self) -> tuple[int, int]:
        return self.source_count, len(self) - self.source_count

    def get_patients(self, side: slice | np.ndarray) -> Ints | None:
        return None if self.patients is None else self.patients[side]

    @unlocked_cached_property
    def duplicate_codes(self) -> Ints:
        """A code that identical rows of one sample share."""
        return pd.factorize(self._contents)[0]

    @unlocked_cached_property
    def _contents(self) -> np.ndarray:
        hashes = pd.util.hash_pandas_object(self.table[sorted(self.table)], index=False).to_numpy()
        return pd.util.hash_array(hashes + self.is_target.astype(np.uint64))

    @unlocked_cached_property
    def cell_keys(self) -> CellKeys:
        return self.inherited_keys or CellKeys.from_rows(self._contents, self.source_count, self.patients)

    @cached_property
    def is_target(self) -> Floats:
        return (np.arange(len(self)) >= self.source_count).astype(float)

    @cached_property
    def inverse_design_effect(self) -> float:
        """The weight of a row if each patient's rows were copies of each other (Kish's effective size over the row
        count).
        """
        return 1.0 if self.patient_codes is None else len(self) / float((np.bincount(self.patient_codes) ** 2).sum())

    @cached_property
    def patient_codes(self) -> Ints | None:
        return None if self.patients is None else pd.factorize(self.patients)[0]

    @property
    def patient_count(self) -> int:
        return len(self) if self.patient_codes is None else int(self.patient_codes.max(initial=-1)) + 1

    def select_rows(self, rows: np.ndarray, inherits_keys: bool = True) -> PooledSamples:
        keys = self.cell_keys.select_rows(rows) if inherits_keys else None
        table, sources = self.table[rows].reset_index(drop=True), int(rows[: self.source_count].sum())
        return PooledSamples(table, sources, self.get_patients(rows), keys, select_optional(self.weights, rows))

    def select_sample(self, index: int) -> PooledSamples:
        """Return the source's rows for `index` 0 and the target's for 1, without a copy."""
        rows = self.sides[index]
        table, sources = self.table[rows].reset_index(drop=True), 0 if index else self.source_count
        return PooledSamples(
            table,
            sources,
            self.get_patients(rows),
            self.cell_keys.select_rows(rows),
            select_optional(self.weights, rows),
            _uniform_draws=self._get_draws(rows),
        )

    def with_table(self, table: pd.DataFrame) -> PooledSamples:
        """Other columns of the same rows."""
        return PooledSamples(
            table,
            self.source_count,
            self.patients,
            self.cell_keys,
            self.weights,
            _uniform_draws=self._get_draws(ALL_ROWS),
        )

    def _get_draws(self, rows: slice) -> Floats | None:
        """Return the draws of `rows` if the table is large, since they are then slow to compute again."""
        return self.uniform_draws[rows] if max(self.sizes) > MIN_SUBSAMPLING_RATIO * FITTED_ROWS else None

    @cached_property
    def subsample_mask(self) -> Flags:
        """The rows that ratio models are fitted on. Their error counts only times another, so a part is enough.

        With `weights`, rows are drawn in proportion to them, so that the subsample needs none.
        """
        limit = FITTED_ROWS * max(1, max(self.sizes) / (5 * FITTED_ROWS)) ** FITTED_GROWTH
        if max(self.sizes) > limit:
            # A rare outcome needs more, or a change in it would go unseen.
            numbers = (column.to_numpy() for _, column in self.table.items() if column.dtype.kind == "f")
            shares = [np.mean(flag == 1) for flag in numbers if flag.min() == 0 and flag.max() == 1]
            rarest = min((min(share, 1 - share) for share in shares if 0 < share < 1), default=1)
            limit = max(limit, min(FITTED_EVENTS / rarest, 10 * FITTED_ROWS))
        if self.weights is None:
            return self.draw_subsample(int(limit))
        divisors = [
            max(float(np.quantile(weights, WEIGHT_QUANTILE)), float(weights.sum() / limit)) if len(weights) else 1
            for weights in np.split(self.weights, [self.source_count])
        ]
        return np.asarray(self.uniform_draws < self.weights / np.repeat(divisors, self.sizes))

    @cached_property
    def subsample(self) -> PooledSamples:
        """The rows of `subsample_mask`, with the same features as they have here."""
        if self.subsample_mask.all():
            return self
        return replace(self.select_rows(self.subsample_mask), weights=None, _whole=self)

    @property
    def representative_rows(self) -> PooledSamples:
        """Rows that need no weights to describe the patients: all of them, or with `weights` the subsample."""
        return self if self.weights is None else self.subsample

    def encode_nodes(self, graph: Graph, *nodes: str) -> Features:
        for node in nodes:
            if (columns := graph.columns[node]) not in self._encoded:
                whole = self._whole
                self._encoded[columns] = (
                    whole.encode_nodes(graph, node)[whole.subsample_mask] if whole else self._encode_columns(columns)
                )
        parts = [self._encoded[graph.columns[node]] for node in nodes]
        return parts[0] if len(parts) == 1 else Features.concatenate_parts(parts, len(self))

    def clear_features(self) -> None:
        """Free the encoded features of large samples. `subsample` keeps its own."""
        if self.subsample is not self:
            self._encoded.clear()

    def encode_column(self, name: str) -> Features:
        """One column's own features."""
        if (name,) not in self._encoded:
            self._encoded[name,] = encode_features(self.table, [name], self.source_count, self.inverse_design_effect)
        return self._encoded[name,]

    def _encode_columns(self, columns: tuple[str, ...]) -> Features:
        """Small samples also cache each column's features, which the search for origins reuses."""
        if len(columns) <= MAX_CURVED_COLUMNS and self.subsample is self:
            return Features.concatenate_parts(map(self.encode_column, columns), len(self))
        return encode_features(self.table, columns, self.source_count, self.inverse_design_effect)

    def build_estimate(self, value: float, influence: Floats, other_variance: float = 0.0) -> Estimate:
        """Return `value` with an interval from `influence`, `(rows,)`, summed within patients."""
        by_patient = influence if self.patient_codes is None else np.bincount(self.patient_codes, influence)
        estimate, keys = (
            Estimate.from_influences(value, np.asarray(by_patient, dtype=float), other_variance),
            self.cell_keys,
        )
        cell_key = sum(key for key, rows in zip(keys.by_sample, self.sides, strict=True) if influence[rows].any())
        return replace(estimate, cell_key=cell_key, noise=float(np.einsum("i,i", influence, keys.multipliers)))

    def compute_covariance(self, influences: Floats, rows: Ints | slice = ALL_ROWS) -> Floats:
        """The covariance of sums over the rows of `(quantities, rows)`, taking only patients as independent."""
        if self.patient_codes is not None:
            codes = self.patient_codes[rows]
            influences = np.array([np.bincount(codes, row) for row in influences])
        return compute_inner_products(influences, influences)

    def assign_folds(self, count: int, seed: int) -> Ints:
        """A fold for each row, from its patient or its content, so that the order of the rows has no effect."""
        hashes = self.patients
        if hashes is None:
            # Identical rows are common among discrete columns, and must not all be held out together.
            hashes = self._contents
            if count_duplicates(hashes):
                hashes = hashes + pd.Series(self.duplicate_codes).groupby(self.duplicate_codes).cumcount().to_numpy(
                    dtype=np.uint64
                )
        salt = np.random.default_rng(seed).integers(2**63, dtype=np.uint64)
        return (pd.util.hash_array(hashes.astype(np.uint64) ^ salt) % np.uint64(count)).astype(np.int64)

    def draw_subsample(self, limit: int) -> Flags:
        """Return a mask of about `limit` rows of each sample, or of all rows where there are hardly more."""
        if max(self.sizes) <= MIN_SUBSAMPLING_RATIO * limit:
            return np.ones(len(self), dtype=bool)
        return np.asarray(self.uniform_draws < limit / np.repeat(self.sizes, self.sizes))

    @unlocked_cached_property
    def uniform_draws(self) -> Floats:
        """A deterministic draw from 0 to 1 for each row, by which every subsample is taken."""
        return self.assign_folds(2**32, seed=2**31) / 2**32 if self._uniform_draws is None else self._uniform_draws
