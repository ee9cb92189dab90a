"""Holes in a table of events, against backlogs and real changes in the rate."""

import numpy as np
import pytest

from shiftaudit.monitoring.outages import Events, find_outages

DAYS, DAILY, SEEDS = 150, 30, range(20)
HOLE, BACK = 80, 91  # 91 is a day of the weekly batch


def simulate_outages(seed, period, rise, is_filled):
    rng = np.random.default_rng(seed)
    began = np.repeat(np.arange(DAYS), rng.poisson(DAILY * np.where(np.arange(DAYS) < 50, 1, rise)))
    recorded_dates = period * np.ceil((began + rng.poisson(3, len(began))) / period).astype(int)
    delays = np.bincount(recorded_dates - began) / len(began)
    is_late = (recorded_dates >= HOLE) & (recorded_dates < BACK)
    is_kept = (is_filled | ~is_late) & (recorded_dates < DAYS)
    events = Events(began[is_kept], np.where(is_late, BACK, recorded_dates)[is_kept], np.full(DAYS, DAILY), delays)
    return [(outage.first, outage.end) for outage in find_outages(events, usual_gap=period - 1)]


@pytest.mark.parametrize("rise", [0.5, 1, 2])
@pytest.mark.parametrize(("period", "first"), [(1, HOLE), (7, 78)])
def test_a_hole_is_an_outage_until_it_is_filled_whatever_the_rate(period, first, rise):
    assert [simulate_outages(seed, period, rise, is_filled=False) for seed in SEEDS] == [[(first, BACK)]] * len(SEEDS)
    assert not any(simulate_outages(seed, period, rise, is_filled=True) for seed in SEEDS)
