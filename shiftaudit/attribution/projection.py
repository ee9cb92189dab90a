"""Ridge regressions on ever longer runs of nodes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats.arrays import Flags, Floats, Ints, split_into_chunks, stack_features, to_float32
from shiftaudit.stats.features import Features

TERMS_A_ROW = 8  # a block's penalty is a row for this many terms, so that wide nodes shrink more


@dataclass(frozen=True)
class Projection:
    """On each longer run of the parts, from one Cholesky factor of the `design` of some `rows`.

    `ends` count each run's features, with the intercept.
    """

    parts: list[Features]
    rows: Ints
    design: Floats
    whitening: Floats
    ends: Ints

    @classmethod
    def from_features(cls, samples: PooledSamples, parts: list[Features], fitted_on: Flags) -> Projection:
        rows = np.flatnonzero(fitted_on)
        blocks = [part[rows].flexible for part in parts]
        design = np.vstack([np.ones(len(rows)), *blocks])
        penalties = (np.full(len(block), max(1, len(block) / TERMS_A_ROW)) for block in blocks)
        penalty = np.concatenate([[1e-6], *penalties]) / samples.inverse_design_effect
        whitening = np.tril(np.linalg.inv(np.linalg.cholesky(design @ design.T + np.diag(penalty))))
        return cls(parts, rows, design, whitening, 1 + np.cumsum([len(block) for block in blocks], dtype=int))

    def project_signals(self, signals: Floats) -> Floats:
        """From `(signals, rows)` to `(prefixes, signals, rows)`, for every row."""
        width, count = len(self.design), signals.shape[1]
        loadings = signals[:, self.rows] @ self.design.T @ self.whitening.T
        slopes = to_float32(
            np.array([loadings[:, :end] @ self.whitening[:end] for end in self.ends]).reshape(-1, width)
        )
        kinds = [kind for part in self.parts for kind in (part.measures, part.indicators, part.curves)]
        projected = np.empty((len(slopes), count), np.float32)
        for chunk in split_into_chunks(count, width):
            features = stack_features([kind[:, chunk] for kind in kinds], chunk.stop - chunk.start)
            projected[:, chunk] = slopes[:, :1] + slopes[:, 1:] @ features
        return projected.reshape(len(self.parts), len(signals), count)
