"""What a logged score is."""

import numpy as np
import pytest

from audits import audit_frames, match_published
from reference import WEIGHTED
from shiftaudit import InputError, attribute
from shiftaudit.simulation.hospital import patients

TABLES = patients(2000, 0), patients(2000, 1, excess=0.7)


@pytest.mark.parametrize("code", [-1, -999, 99])
@pytest.mark.parametrize("sides", [(0, 1), (1,)])
def test_a_code_among_probabilities_is_no_score(code, sides):
    tables = [
        t.assign(risk=t["risk"].where((t.index % 10 > 0) | (index not in sides), code))
        for index, t in enumerate(TABLES)
    ]
    record, scored = audit_frames(*tables), TABLES[1][TABLES[1].index % 10 > 0]
    assert record["metrics"]["brier"]["target"] == match_published(
        WEIGHTED["brier"](scored["died"], scored["risk"]), record["metrics"]["brier"]
    )
    assert record["rows"]["target"]["excluded"] == {"no score": 200}


def test_minus_one_among_percentages_is_no_score():
    record = audit_frames(
        *(table.assign(risk=(100 * table["risk"]).round().where(table.index % 10 > 0, -1)) for table in TABLES)
    )
    assert (record["rows"]["target"]["excluded"], "-1 is read as no score" in record["warnings"][0]) == (
        {"no score": 200},
        True,
    )


def test_a_few_percentages_among_probabilities_are_refused():
    with pytest.raises(InputError, match="'risk' of the source holds probabilities, but not in data row 6"):
        audit_frames(*(table.assign(risk=table["risk"].where(table.index % 50 != 5, 37.5)) for table in TABLES))


@pytest.mark.parametrize(("scale", "threshold"), [(100, 0.2), (100, 0.9), (1, 20), (1, 0), (10, 50)])
def test_a_threshold_on_another_scale_is_refused(scale, threshold):
    tables = [table.assign(risk=scale * table["risk"]) for table in TABLES]
    with pytest.raises(InputError, match="passes the threshold"):
        audit_frames(*tables, threshold=threshold)
    with pytest.raises(InputError, match="passes the threshold"):
        attribute(*tables, label="died", score="risk", threshold=threshold, metric="alert_rate")


@pytest.mark.parametrize("kinds", [["float32"], ["float32", "float64"], ["float32", "float64", str]])
def test_single_precision_scores_alert_as_they_were_written(kinds):
    source, target = (table.assign(risk=table["risk"].round(2)) for table in TABLES)
    stored = target
    for kind in kinds:
        stored = stored.astype({"risk": kind})
    record = audit_frames(source, stored, threshold=0.12, metrics="alert_rate")
    assert record["metrics"]["alert_rate"]["target"] == match_published(
        np.mean(target["risk"] >= 0.12), record["metrics"]["alert_rate"]
    )


def test_inputs_in_single_precision_on_one_side_are_no_shift():
    source, target = (patients(4000, seed)[["temperature", "potassium", "risk", "died"]] for seed in (0, 1))
    single = target.astype({"temperature": "float32", "potassium": "float32"})
    found = [attribute(source, rows, label="died", score="risk").nodes["inputs"].p_value for rows in (target, single)]
    assert found[1] == pytest.approx(found[0], rel=0.01)
