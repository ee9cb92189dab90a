"""Whether longer stays or more frequent scoring explain a change in the stays' highest scores.

Both samples are thinned to the longer of their intervals between scores, and their stays are cut so that each quantile
of their lengths is the shorter sample's. The change that this removes is owed to exposure, and not to the model.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftaudit.data.alert_timing import TIME_TOLERANCE, measure_scoring_interval
from shiftaudit.stats.arrays import Floats, Ints

HIGH_SCORES = 0.8  # the quantile from which scores count as high, where there is no threshold
MATERIAL_CHANGE = 0.15  # of the source's share of stays with a high score
CLEAR_Z_SCORE = 3.0


@dataclass(frozen=True)
class ScoreSeries:
    """The rows of some of one sample's stays, sorted by `stay` and then by `hours` from its start."""

    stay: Ints
    hours: Floats
    scores: Floats

    @property
    def interval(self) -> float:
        return measure_scoring_interval(self.stay, self.hours)

    @property
    def lengths(self) -> pd.Series:
        return pd.Series(self.hours).groupby(self.stay).max()

    def compute_maxima(self, interval: float = 0.0, other_lengths: pd.Series | None = None) -> Floats:
        """Return each stay's highest score, among one for each `interval`, up to the same quantile of other lengths."""
        is_kept = np.ones(len(self.stay), dtype=bool)
        if interval > self.interval:
            periods = np.floor(self.hours / interval + TIME_TOLERANCE)
            is_kept = np.r_[True, (np.diff(periods) != 0) | (np.diff(self.stay) != 0)]
        if other_lengths is not None:
            ranks = self.lengths.rank(method="first", pct=True)
            limits = pd.Series(np.quantile(other_lengths, ranks), ranks.index)
            is_kept &= self.hours <= limits[self.stay].to_numpy() + TIME_TOLERANCE
        return np.asarray(pd.Series(self.scores).where(is_kept).groupby(self.stay).max())


def _measure_high_shares(maxima: Sequence[Floats], cut: float) -> tuple[float, float, bool]:
    """Return each sample's share of stays that reach `cut`, and whether they differ materially and clearly."""
    before, after = (float(np.mean(one >= cut)) for one in maxima)
    error = np.sqrt(before * (1 - before) / len(maxima[0]) + after * (1 - after) / len(maxima[1]))
    return before, after, abs(after - before) > max(MATERIAL_CHANGE * before, CLEAR_Z_SCORE * error)


def measure_exposure_share(
    others: Sequence[ScoreSeries], events: Sequence[ScoreSeries], threshold: float | None
) -> float | None:
    """Return the share of the change in stays with a high score that exposure explains, if the change is material.

    `others` and `events` are the source's and the target's stays without the outcome and with it. If fewer of the
    latter have a high score even at equal intervals, exposure is not the explanation, and the share is 0.
    """
    source, target = others
    maxima = source.compute_maxima(), target.compute_maxima()
    cut = float(np.nanquantile(maxima[0], HIGH_SCORES)) if threshold is None else threshold
    before, after, has_changed = _measure_high_shares(maxima, cut)
    if not has_changed:
        return None
    interval = max(source.interval, target.interval)
    if all(len(one.stay) for one in events):
        caught, now_caught, differs = _measure_high_shares([one.compute_maxima(interval) for one in events], cut)
        if differs and now_caught < caught:
            return 0.0
    equal_before, equal_after = (
        np.mean(own.compute_maxima(interval, other.lengths) >= cut)
        for own, other in ((source, target), (target, source))
    )
    return float(np.clip(1 - (equal_after - equal_before) / (after - before), 0, 1))
