"""What a log with many scores a stay says of each stay, besides the one score that stands for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shiftaudit.stats.arrays import Floats


@dataclass(frozen=True)
class StayCourses:
    """Each array is `(stays,)`.

    Attributes:
        input_scores: The score of the row that the stay's inputs come from.
        score_counts: How often the stay was scored.
        hours: From its first score to its last, plus the usual interval between two scores.
        alert_counts: The alerts that fired, after silencing. None without a threshold.
        lead_hours: From the first alert within the lead window to the onset, or NaN. None without onsets.
        timeliness: For an event with an alert, 1 if that came within the lead window, and otherwise 0. For other stays
            the mean of those, which is what an alert would be worth. None without a lead window.
    """

    input_scores: Floats
    score_counts: Floats
    hours: Floats
    alert_counts: Floats | None = None
    lead_hours: Floats | None = None
    timeliness: Floats | None = None

    def map_arrays(self, function: Callable[[Floats], Floats]) -> StayCourses:
        return StayCourses(*(None if values is None else function(values) for values in vars(self).values()))  # type: ignore[arg-type]

    def __getitem__(self, stays: slice | np.ndarray) -> StayCourses:
        return self.map_arrays(lambda values: values[stays])
