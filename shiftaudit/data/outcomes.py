"""What is known of each stay's outcome."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shiftaudit.incomplete_labels.follow_up import FollowUp
from shiftaudit.stats.arrays import Flags, Floats


@dataclass(frozen=True)
class Outcomes:
    """Each array is `(stays,)`.

    Attributes:
        labels: 1 for the event and 0 otherwise, the index of a class, or a number. NaN where it is not observed.
        is_mature: The stay is due to be judged, so a label that is not observed is hidden or missing, and not pending.
        delay_days: From the stay's start until its label was known, where the tables say that.
        recorded_dates: With a table of events only, the date on which the event was recorded, or else the stay's own.
            NaT where there is no event.
        follow_up: For a time to event. A stay that was censored has no label.
        label_probabilities: Where a sample was reviewed, each labelled stay's probability of that.
        proxy_labels: A cheap, imperfect label from 0 to 1, or NaN.
        is_treated: The stay got the care that the score prompts.
        sample_weights: How many patients each stay stands for.
    """

    labels: Floats
    is_mature: Flags
    delay_days: Floats | None
    recorded_dates: np.ndarray
    follow_up: FollowUp | None = None
    label_probabilities: Floats | None = None
    proxy_labels: Floats | None = None
    is_treated: Flags | None = None
    sample_weights: Floats | None = None

    def __getitem__(self, stays: Flags) -> Outcomes:
        return replace(self, **{name: values[stays] for name, values in vars(self).items() if values is not None})

    @property
    def is_observed(self) -> Flags:
        return ~np.isnan(self.labels)

    @property
    def is_estimable(self) -> Flags:
        """The stays whose label is observed, or is hidden by censoring or by sampling for review."""
        if self.follow_up:
            return self.is_mature & ~np.isnan(self.follow_up.days)
        return self.is_observed if self.label_probabilities is None else self.is_mature

    @property
    def untreated_labels(self) -> Floats:
        return self.labels if self.is_treated is None else np.where(self.is_treated, np.nan, self.labels)

    @property
    def has_hidden_labels(self) -> bool:
        return bool(np.isnan(self.untreated_labels[self.is_estimable]).any())

    @property
    def missing_share(self) -> float:
        """The share of mature stays whose label is neither observed nor estimable."""
        return float(np.mean(~self.is_estimable[self.is_mature])) if self.is_mature.any() else 0.0

    def mark_pending(self, stays: Flags) -> Outcomes:
        """Return the outcomes with the follow-up of `stays` incomplete."""
        is_mature = self.is_mature & ~stays
        return replace(self, is_mature=is_mature, labels=np.where(is_mature, self.labels, np.nan))
