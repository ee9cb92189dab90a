import numpy as np
import pytest
from sklearn import metrics as sk

from reference import WEIGHTED
from shiftaudit.stats.metrics import METRICS
from shiftaudit.stats.predictions import Predictions


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    score = rng.beta(2, 4, 300).round(2)
    return Predictions((rng.random(300) < score).astype(float), score, "probability", 0.3), rng.dirichlet(np.ones(300))


@pytest.mark.parametrize("name", [name for name, metric in METRICS.items() if not metric.needs_course])
def test_weighted_value_and_influence_match_scikit_learn(name, rows):
    predictions, weights = rows

    def reference(weights):
        return WEIGHTED[name](predictions.label, predictions.score, weights)

    slack = 1000 if name == "calibration_slope" else 1  # Our fit has a slight ridge penalty.
    value, influence = METRICS[name].evaluator(predictions)(weights[None])
    assert value[0] == pytest.approx(reference(weights), rel=1e-6 * slack)
    for row in range(0, 300, 37):
        nudged = weights + 1e-6 * (np.eye(300)[row] - weights)
        slope = (reference(nudged) - reference(weights)) / 1e-6
        assert influence[0, row] - influence[0] @ weights == pytest.approx(slope, abs=1e-3 * min(slack, 10))


def test_multiclass_values_match_scikit_learn():
    rng = np.random.default_rng(0)
    label, score = rng.integers(3, size=200), rng.dirichlet(np.ones(3), 200)
    expected = {
        "brier": sk.brier_score_loss(label, score),
        "log_loss": sk.log_loss(label, score),
        "accuracy": sk.accuracy_score(label, score.argmax(axis=1)),
    }
    predictions = Predictions(label.astype(float), score, "multiclass")
    assert {name: METRICS[name].evaluate(predictions)[0] for name in expected} == pytest.approx(expected)
