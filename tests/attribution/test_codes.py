"""Columns with many codes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from reference import WEIGHTED
from shiftaudit import attribute
from shiftaudit.simulation.coded import coded_world, icd9_codes, integer_codes
from shiftaudit.stats.codes import CodeHeterogeneity

SICKER = {"case": {"sicker": 0.7}}
WORLDS = {
    "25 in a row": coded_world(range(1, 26), 11),
    "25 integers": coded_world(integer_codes(25), 12),
    "300 that the model lacks": coded_world([f"C{n}" for n in range(300)], 13, known=0),
    "2,000 of ICD-9": coded_world(icd9_codes(2000), 14),
}


def attribute_change(world, source, target):
    return attribute(source, target, graph=world.graph, label="y", score="risk")


@pytest.mark.parametrize("name", WORLDS)
@pytest.mark.slow
def test_a_change_in_the_mix_of_codes_goes_to_the_codes(name):
    world = WORLDS[name]
    true = world.true_shares(SICKER, WEIGHTED["brier"], rows=200_000)
    frames = [
        attribute_change(world, world.sample(3000, 2 * n), world.sample(3000, 2 * n + 1, SICKER)).to_frame()
        for n in range(6)
    ]
    assert {node for frame in frames for node in frame.query("cause").index} == {"case"}
    for node in ("case", "outcome"):
        error = np.mean([frame["attribution"][node] for frame in frames]) - true[node]
        assert abs(error) < np.mean([frame["high"][node] - frame["low"][node] for frame in frames]) / 3


def test_changes_in_outcome_and_score_are_still_found_beside_many_codes():
    world = WORLDS["2,000 of ICD-9"]
    source, target = world.sample(4000, 0), world.sample(4000, 1, SICKER)
    assert set(
        attribute_change(world, source, world.sample(4000, 1, SICKER | {"outcome": {"excess": 0.7}})).causes
    ) == {
        "case",
        "outcome",
    }
    assert attribute_change(world, source, target.assign(risk=expit(logit(target["risk"]) + 1))).nodes["score"].shifted


@pytest.mark.parametrize(("share", "rows_each"), [(0.5, 1), (0.05, 1), (0.5, 5)])
def test_the_test_of_the_codes_mix_keeps_its_level(share, rows_each):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(1000):
        codes, side = (np.repeat(x, rows_each) for x in (rng.zipf(1.3, 1500) % 400, rng.random(1500) < share))
        people, information = np.repeat(range(1500), rows_each), np.full(len(side), share * (1 - share))
        p_values.append(CodeHeterogeneity.from_residuals(codes, side - side.mean(), information, people).p_value)
    assert np.mean(np.array(p_values) < 0.01) < 0.02
    assert np.mean(np.array(p_values) < 0.2) > 0.08


def test_a_measurement_that_people_round_is_no_column_of_codes():
    rng = np.random.default_rng(0)

    def side(rounding):
        pressure = rng.normal(150, 25, 3000)
        written = np.where(rng.random(3000) < rounding, pressure.round(-1), pressure.round())
        risk = 1 / (1 + np.exp(2 - (pressure - 150) / 40))
        return pd.DataFrame({"pressure": written, "risk": risk, "died": rng.random(3000) < risk})

    whole = side(0.6), side(0.95)
    halved = [table.assign(pressure=table["pressure"] / 2) for table in whole]  # Fractions cannot be codes.
    found, expected = (
        attribute(*tables, label="died", score="risk", metric="brier").to_frame().loc["inputs", "effective_target"]
        for tables in (whole, halved)
    )
    assert found == pytest.approx(expected, rel=0.1)
