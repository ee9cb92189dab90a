"""For each prefix of the causal order, features that span the expected loss given that prefix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from shiftaudit.attribution.code_summaries import with_code_summaries
from shiftaudit.attribution.projection import Projection
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats.arrays import (
    Floats,
    build_linear_splines,
    multiply_features,
    multiply_pairs,
    stack_features,
    to_float32,
)
from shiftaudit.stats.formula import to_logit
from shiftaudit.stats.graph import SCORE_NODES, Graph
from shiftaudit.stats.predictions import BINARY, MIN_SCORE, Predictions

KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)  # quantiles of the expected score
FEW_COLUMNS = 5  # up to which their squares and products are affordable
SUMMARY_PENALTY = 0.05  # next to none: the summaries carry the loss
COLUMN_PENALTY = 30.0  # in rows: a raw column only corrects what the summaries missed
BEND = 0.15  # scales the splines down, so that the ridge straightens them where rows are few
SHARPEST_CUT = 0.02  # in standard deviations of the score, where the inputs fix it


@dataclass(frozen=True)
class Basis:
    """`summaries`, whose first is the intercept, above `columns`, a view that all prefixes share."""

    summaries: Floats
    columns: Floats

    @property
    def penalty(self) -> Floats:
        column_penalty = max(COLUMN_PENALTY, len(self.columns))
        return np.r_[0, np.full(len(self.summaries) - 1, SUMMARY_PENALTY), np.full(len(self.columns), column_penalty)]


def build_signals(predictions: Predictions) -> Floats:
    """The one or two numbers, `(signals, rows)`, that a row's loss turns on. The first is the score's own scale."""
    if predictions.kind == "multiclass":
        of_label = [] if np.isnan(predictions.label).any() else [predictions.label_probability]
        return to_logit(np.vstack([*of_label, predictions.score.max(axis=1)]), MIN_SCORE)
    score = predictions.to_linear_scale(predictions.score)
    if np.isnan(predictions.label).any():
        return score[None]
    return np.vstack([score, predictions.label - (0 if predictions.kind in BINARY else score)])


def build_prefix_bases(
    samples: PooledSamples, graph: Graph, order: Sequence[str], predictions: Predictions, label: str | None
) -> list[Basis]:
    """The basis before each node of the order, starting with the intercept alone."""
    raw = build_signals(predictions)
    centre, scale = raw.mean(axis=1, keepdims=True), raw.std(axis=1, keepdims=True) + 1e-12
    standardized = (raw - centre) / scale
    features = with_code_summaries(samples, graph, label, standardized[-1 if predictions.kind == "multiclass" else 0])
    rows, parts = len(samples), [features[node] for node in order[:-1]]
    columns = stack_features([part.linear for part in parts], rows)
    widths = np.cumsum([len(part.measures) + len(part.indicators) for part in parts], dtype=int)
    # With the score as a player, the two samples' scores are different functions of the inputs.
    fitted_on = [samples.is_target == side for side in (0, 1)] if order[-1] in SCORE_NODES else [True]
    projections = [
        Projection.from_features(samples, parts, samples.subsample_mask & rows).project_signals(standardized)
        for rows in fitted_on
    ]
    scaled_threshold = None
    if predictions.threshold is not None and predictions.kind != "multiclass":
        scaled_threshold = (predictions.to_linear_scale(np.array(predictions.threshold)) - centre[0, 0]) / scale[0, 0]
    intercept: Floats = np.ones((1, rows), np.float32)
    bases = [Basis(intercept, columns[:0])]
    for index, (width, *projected) in enumerate(zip(widths, *projections, strict=True)):
        knows_label = predictions.kind in BINARY and graph.find_node(label) in order[: index + 1]
        summaries = [intercept]
        for expected in projected:
            summaries += _build_summaries(expected, standardized[0], scaled_threshold, predictions, knows_label)
        if width <= FEW_COLUMNS:
            summaries += [
                columns[:width],
                multiply_pairs(columns[:width]),
                *(part.measures**2 for part in parts[: index + 1]),
            ]
        bases.append(Basis(np.vstack(summaries, dtype=np.float32), columns[:width]))
    return bases


def _build_summaries(
    expected: Floats, score: Floats, scaled_threshold: float | None, predictions: Predictions, knows_label: bool
) -> list[Floats]:
    first = expected[0]
    curves = [first[None], BEND * build_linear_splines(first, KNOTS)]
    if scaled_threshold is not None:
        curves.append(ndtr((first - scaled_threshold) / max((score - first).std(), SHARPEST_CUT))[None])
    if knows_label:
        label = to_float32(predictions.label[None])
        return [*curves, label, multiply_features(np.vstack(curves), label)]
    if len(expected) == 1:
        return curves
    second = expected[1]
    if predictions.kind in BINARY:
        return [*curves, np.vstack([second, second * first])]
    return [
        *curves,
        np.vstack([second, second * first, second**2, first**2]),
        BEND * build_linear_splines(second, KNOTS),
    ]
