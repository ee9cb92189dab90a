"""When events come within the horizon, given the score, as in the source."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftaudit.incomplete_labels.follow_up import FollowUp, Status
from shiftaudit.incomplete_labels.hazards import Periods, fit_hazard_model
from shiftaudit.stats.arrays import Floats, to_float32


@dataclass(frozen=True)
class EventTiming:
    """Each array of shares is `(edges, rows)`, and rises from 0 at the score.

    Attributes:
        edges: Days from the score.
        event_shares: The share of a row's risk that has passed by each edge.
        competing_shares: The probability of a competing event by each edge, given no event by the horizon.
    """

    edges: Floats
    event_shares: Floats
    competing_shares: Floats

    @classmethod
    def fit(cls, source: FollowUp, source_links: Floats, uniform_draws: Floats, links: Floats) -> EventTiming:
        """Fit on the `source`, and predict for other rows. `links` are scores on the link scale."""
        periods, centre, scale = Periods.from_follow_up(source), source_links.mean(), source_links.std() or 1
        fitted, predicted = ([to_float32((one - centre) / scale)[None]] for one in (source_links, links))
        of_event, of_competing = (
            fit_hazard_model(periods, status, fitted, uniform_draws).predict(predicted)
            for status in (Status.EVENT, Status.COMPETING_EVENT)
        )
        start = np.ones((1, len(links)), np.float32)
        event_free = np.vstack([start, np.maximum(1 - of_event - of_competing, 0).cumprod(axis=0)[:-1]])
        events, competing = (
            np.vstack([0 * start, (event_free * one).cumsum(axis=0)]) for one in (of_event, of_competing)
        )
        return cls(periods.edges, events / np.maximum(events[-1], 1e-12), competing / np.maximum(1 - events[-1], 1e-6))

    def __getitem__(self, rows: slice) -> EventTiming:
        return EventTiming(self.edges, self.event_shares[:, rows], self.competing_shares[:, rows])

    def score_event_times(self, follow_up: FollowUp) -> Floats:
        """Return how early each row's event came, with mean 0 and variance 1 among the events, or NaN if it had none.

        It is the score of θ where the share of the risk that has passed is F ** exp(−θ).
        """
        is_event = follow_up.status == Status.EVENT
        ranks = pd.Series(self.interpolate_shares(slice(None), follow_up.days)[0]).where(is_event).rank().to_numpy()
        earliness = -np.log(ranks / (is_event.sum() + 1))
        return np.asarray(earliness - earliness[is_event].mean())

    def interpolate_shares(self, rows: slice, days: Floats) -> tuple[Floats, Floats]:
        """Return the event shares and the competing shares of `rows`, each at its own number of `days`."""
        period = np.clip(np.searchsorted(self.edges, days) - 1, 0, len(self.edges) - 2)
        fraction, row = (days - self.edges[period]) / np.diff(self.edges)[period], np.arange(len(days))
        events, competing = (
            (1 - fraction) * shares[:, rows][period, row] + fraction * shares[:, rows][period + 1, row]
            for shares in (self.event_shares, self.competing_shares)
        )
        return events, competing
