"""Any kind of model as one or more outcomes, each with its score as an offset on the link scale."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shiftaudit.stats.arrays import ALL_ROWS, Flags, Floats, Ints, build_linear_splines, select_optional, select_rows
from shiftaudit.stats.features import KNOTS
from shiftaudit.stats.formula import MIN_PROBABILITY, to_logit
from shiftaudit.stats.glm import MIN_PENALTY, Fit, compute_deviance, fit_glm, fit_shrunk
from shiftaudit.stats.patient_counts import SMALL_CELL
from shiftaudit.stats.predictions import Predictions
from shiftaudit.stats.rounding import round_significant

MAX_CLASSES = 6  # the commonest; each costs a search of its own
BEND_PENALTY = 10.0  # a slope changes by about a third at a knot
MAX_FLOOR = 0.01


@dataclass(frozen=True)
class Response:
    """`offset` is the score as log odds or, for a number, in standard deviations of the source's errors.

    Unless the scores are probabilities, it is `zero + unit × score`, with a stay's maximum as log odds.
    `column` is the class's index among the scores.
    `floor` is the probability that the target's scores of 0 stand for. `weights` are the rows' likelihood
    weights, and with them a binary `outcome` may be a pseudo-outcome.
    """

    outcome: Floats
    offset: Floats
    is_binary: bool
    unit: float | None = None
    zero: float = 0.0
    column: int = 0
    floor: float = MIN_PROBABILITY
    weights: Floats | None = None

    def __getitem__(self, rows: slice | Flags) -> Response:
        outcome, offset = select_rows(self.outcome, rows), select_rows(self.offset, rows)
        return replace(self, outcome=outcome, offset=offset, weights=select_optional(self.weights, rows))

    def fit(self, design: Floats, penalty: Floats | float = MIN_PENALTY, start: Floats | None = None) -> Fit:
        return fit_glm(design, self.outcome, self.offset, self.is_binary, penalty, start, self.weights)

    def fit_shrunk(self, design: Floats, blocks: Ints, row_weight: float) -> Fit:
        """Fit with a penalty for each block. `blocks` numbers that of each of the `(features, rows)` of `design`."""
        return fit_shrunk(partial(self.fit, design), blocks, row_weight)

    def compute_deviance(self, linear_predictor: Floats) -> float:
        return compute_deviance(self.outcome, linear_predictor, self.is_binary, self.weights)

    def estimate_intercept(self) -> float:
        """Return calibration-in-the-large: how far the outcomes lie above the scores, on the link scale."""
        return float(self.fit(np.ones((1, len(self.offset)))).coefficients[0])

    def build_spline_design(self, among: slice = ALL_ROWS) -> tuple[Floats, Floats]:
        """The features and penalties of a calibration curve: a level, a slope and its bends, placed on some rows."""
        centred = self.offset - self.offset[among].mean()
        bends = build_linear_splines(centred, KNOTS, among)
        penalty = np.r_[MIN_PENALTY, MIN_PENALTY, np.full(len(bends), BEND_PENALTY)]
        return np.vstack([np.ones(len(centred)), centred, bends]), penalty


def build_responses(predictions: Predictions, sources: int) -> list[Response]:
    """The first `sources` rows are the source's. Several classes are taken one against the rest."""
    return [replace(one, weights=predictions.likelihood_weights) for one in _build_unweighted(predictions, sources)]


def _build_unweighted(predictions: Predictions, sources: int) -> list[Response]:
    label, score = predictions.label, predictions.score
    if predictions.kind == "probability":
        return [_build_probability_response(label, score, sources)]
    if predictions.kind == "regression":
        unit = 1 / (float(np.std((label - score)[:sources])) or float(np.std(label - score)) or 1)
        return [Response(unit * label, unit * score, False, unit)]
    if predictions.kind == "points":
        return [_build_points_response(predictions, sources)]
    counts = np.bincount(label[:sources].astype(int), minlength=score.shape[1])
    common = [index for index in np.argsort(-counts, kind="stable")[:MAX_CLASSES] if counts[index] > SMALL_CELL]
    return [
        _build_probability_response(1.0 * (label == index), score[:, index], sources, int(index))
        for index in sorted(common)
    ]


def _build_probability_response(label: Floats, scores: Floats, sources: int, column: int = 0) -> Response:
    samples = np.split(scores, [sources])
    floors = list(map(_find_floor, samples))
    link = np.concatenate(list(map(to_logit, samples, floors)))
    return Response(label, link, True, column=column, floor=floors[1])


def _find_floor(scores: Floats) -> float:
    """Rounded scores and a forest's votes are 0 or 1 for any risk within half their resolution of that."""
    distances = np.minimum(scores, 1 - scores)
    if not (distances == 0).any():
        return MIN_PROBABILITY
    return round_significant(float(np.clip(distances[distances > 0].min(initial=1) / 2, MIN_PROBABILITY, MAX_FLOOR)), 1)


def _build_points_response(predictions: Predictions, sources: int) -> Response:
    """Points say what they did in the source."""
    label, points = predictions.label, predictions.to_linear_scale(predictions.score)
    spread = float(points[:sources].std()) or 1
    design = np.vstack([np.ones(len(points)), (points - points[:sources].mean()) / spread])
    source = Response(label, np.zeros(len(label)), True, weights=predictions.likelihood_weights)[:sources]
    fitted = source.fit(design[:, :sources]).coefficients
    link, unit = fitted @ design, float(fitted[1]) / spread
    return Response(label, link, True, unit, float(link[0] - unit * points[0]))
