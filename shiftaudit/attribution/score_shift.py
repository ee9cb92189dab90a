"""Whether the scores changed given the inputs: because the model or its pipeline did, or the course of the stays."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shiftaudit.attribution.basis import build_signals
from shiftaudit.attribution.classifiers import compute_log_loss
from shiftaudit.attribution.code_summaries import estimate_code_effects
from shiftaudit.attribution.ratios import Mechanism, assess_overlap, compute_offset, fit_smooth_stage
from shiftaudit.attribution.terms import build_shift_terms
from shiftaudit.data.evaluation_dataset import SCORE_INPUT, EvaluationDataset
from shiftaudit.stats.arrays import Floats, to_float32
from shiftaudit.stats.features import Features, standardize_values
from shiftaudit.stats.graph import COURSE, SCORE

# As a player the score takes a share of other nodes' effects, so it needs more evidence than they do.
SCORE_LEVEL = 1e-5
MIN_GAIN_PER_ROW = 0.003  # of the log loss; less is what the inputs' ratio models missed


def fit_score_mechanisms(
    dataset: EvaluationDataset, mechanisms: dict[str, Mechanism], logged: bool
) -> dict[str, Mechanism]:
    """Return the one of SCORE_NODES that clearly shifted given every other node, if any did.

    A `logged` score is tested on the row that the inputs come from. Only if that held is the rest of the stay tested.
    """
    predictions = dataset.predictions[dataset.samples.subsample_mask]
    courses, has_score_input = predictions.courses, SCORE_INPUT in dataset.graph.all_columns
    of_inputs = replace(predictions, score=courses.input_scores) if courses else predictions
    if logged and not has_score_input and (found := _fit_mechanism(dataset, mechanisms, build_signals(of_inputs)[:1])):
        return {SCORE: found}
    if courses is None:
        return {}
    signals = [np.log(courses.score_counts), np.log(courses.hours)]
    signals += [build_signals(predictions)[0]] if predictions.is_stay_maximum and not has_score_input else []
    signals += [np.log1p(np.nan_to_num(one)) for one in (courses.alert_counts, courses.lead_hours) if one is not None]
    found = _fit_mechanism(dataset, mechanisms, np.array(signals))
    return {COURSE: found} if found else {}


def _fit_mechanism(dataset: EvaluationDataset, mechanisms: dict[str, Mechanism], signals: Floats) -> Mechanism | None:
    """Fit the mechanism of `signals`, `(signals, subsampled rows)`, if it clearly shifted."""
    samples = dataset.samples.subsample
    if not (measures := [standardize_values(signal) for signal in signals if np.ptp(signal)]):
        return None
    parents = samples.encode_nodes(dataset.graph, *dataset.modelled_graph.nodes)
    if len(parents.codes):
        measures = [to_float32(one - estimate_code_effects(samples, [parents], one).sum(axis=0)) for one in measures]
    terms = build_shift_terms(samples, Features.from_parts(len(samples), measures=[np.array(measures)]), parents)
    offset = compute_offset(dataset.samples, list(mechanisms.values()))
    p_value = terms.test_shift(samples, offset)
    if p_value > SCORE_LEVEL:
        return None
    # A score is a function of the inputs, so it also picks up a little of whatever their ratio models missed.
    of_inputs = fit_smooth_stage(samples, [terms.of_parents], offset)[0]
    linear_predictor = fit_smooth_stage(samples, terms.nested, of_inputs)[0]
    if compute_log_loss(samples, of_inputs) - compute_log_loss(
        samples, linear_predictor
    ) < MIN_GAIN_PER_ROW * compute_log_loss(samples, of_inputs):
        return None
    # Weights never use the last node's ratio, so it is not computed for the rows outside the sample.
    return replace(
        assess_overlap(samples, linear_predictor - offset, p_value, True), log_ratio=np.zeros(len(dataset.samples))
    )
