"""The section on disparities between groups."""

from __future__ import annotations

from shiftaudit.records.parts import Figure, Part


class DisparityResult(Part):
    """One metric of one group, over the reference group's. Its figures are None where they are withheld."""

    column: str
    group: str
    reference: str
    metric: str
    value: float | None
    reference_value: float | None
    ratio: float | None
    low: float | None
    high: float | None
    flagged: bool
    """The ratio is clearly outside 0.8 to 1.25, allowing for every comparison."""
    explained: bool
    """It is an alert rate outside that range, which the groups' different risks account for."""
    source_ratio: float | None = None
    widened: bool = False
    """It is flagged, and clearly further out than in the source."""
    acknowledged: bool = False


class DisparityChange(Part):
    """A disparity that is flagged under the deployed model or under another, on the same patients."""

    column: str
    group: str
    reference: str
    metric: str
    deployed: float | None
    other: Figure | None
    was_flagged: bool
    is_flagged: bool


class Fairness(Part):
    disparities: list[DisparityResult] = []
    """In the target, for each column of the `subgroups`."""
