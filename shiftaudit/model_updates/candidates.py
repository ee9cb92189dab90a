"""The remedies that are fitted to outcomes, each on all the rows and again without each fold of the target."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd

from shiftaudit.calibration.outcome_model import OutcomeModel
from shiftaudit.data.evaluation_dataset import MIN_ROWS
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.model_updates.fitting import UpdatePlan, fit_formula
from shiftaudit.model_updates.thresholds import compute_threshold_risk
from shiftaudit.parallel import map_in_parallel
from shiftaudit.residuals.candidate_features import BinnedFeature
from shiftaudit.residuals.null_model import NullModel, score_source_flaws
from shiftaudit.residuals.responses import Response, build_responses
from shiftaudit.residuals.search import Search
from shiftaudit.stats.arrays import Flags, Floats, Ints
from shiftaudit.stats.formula import Formula, Term, apply_formulas, to_logit, to_probability
from shiftaudit.stats.predictions import BINARY, Predictions
from shiftaudit.stats.rounding import round_significant

Name = Literal["none", "feed", "threshold", "intercept", "slope", "correction", "refit"]
NAMES: tuple[Name, ...] = get_args(Name)

FOLDS = 5
FITTED_ROWS = 25_000  # rows per sample
CLEAR_FLAW = 4.0  # a z score in the source
SEARCH_LEVEL = 0.03  # a false term would be fitted at its lucky size


@dataclass(frozen=True)
class Update:
    """`formulas` are by the column of the scores. A `threshold` takes the place of the deployed one."""

    formulas: dict[int, Formula] = field(default_factory=dict)
    threshold: float | None = None

    @property
    def reads_inputs(self) -> bool:
        return any(formula.terms for formula in self.formulas.values())

    def compute_outputs(self, deployed: Predictions, table: pd.DataFrame) -> tuple[Floats, Floats]:
        """The scores, and which rows have an alert."""
        changed = replace(deployed, score=apply_formulas(self.formulas, deployed.score, table))
        if deployed.threshold is None:
            return changed.score, np.zeros(len(table))
        return changed.score, (changed if self.threshold is None else replace(changed, threshold=self.threshold)).alert


@dataclass(frozen=True)
class Candidate:
    """`update` is fitted on every row. `by_fold` are fitted without the target's rows of each of its `folds`.

    `forward` has an update that is fitted without the target's newest rows, and marks those rows.
    """

    update: Update
    by_fold: list[Update]
    folds: Ints
    forward: tuple[Update, Flags] | None

    def predict_held_out(self, deployed: Predictions, table: pd.DataFrame) -> tuple[Floats, Floats]:
        scores, alerts = np.empty(deployed.score.shape), np.empty(len(table))
        for fold, update in enumerate(self.by_fold):
            rows = self.folds == fold
            scores[rows], alerts[rows] = update.compute_outputs(deployed[rows], table[rows])
        return scores, alerts


def fit_candidates(
    samples: PooledSamples, predictions: Predictions, models: list[OutcomeModel], is_latest: Flags | None, seed: int
) -> dict[Name, Candidate]:
    """What has departed is searched for anew in each fit, so that held-out patients have no say in it.

    `models` are the baseline outcome models, one for each class.
    """
    if predictions.is_yes_no:
        return {}
    responses = build_responses(predictions, samples.source_count)
    # Updated probabilities are calibrated, so their threshold is the risk that the deployed one stands for.
    threshold = predictions.threshold
    if predictions.kind == "probability" and threshold is not None:
        threshold = compute_threshold_risk(predictions, samples.source_count)

    def fit(rows: Flags) -> dict[Name, Update]:
        return _fit_updates(
            samples.select_rows(rows), predictions, [response[rows] for response in responses], models, threshold
        )

    sample, is_target = samples.draw_subsample(FITTED_ROWS), samples.is_target == 1
    if (twice := samples.draw_subsample(2 * FITTED_ROWS)).sum(where=is_target) < samples.sizes[1]:
        # Most patients played no part in the fit, and a second sample can stand in for it on those who did.
        folds: Ints = sample.astype(np.int64)
        whole, second = map_in_parallel(fit, (sample, np.where(is_target, twice & ~sample, sample)), len(samples))
        parts = [whole, second]
    else:
        folds = samples.assign_folds(FOLDS, seed)
        without = (sample & ~(is_target & (folds == fold)) for fold in range(FOLDS))
        whole, *parts = map_in_parallel(fit, (sample, *without), len(samples))
    forward = {}
    if is_latest is not None and is_latest.sum() >= MIN_ROWS:
        is_earlier = np.r_[np.ones(samples.source_count, dtype=bool), ~is_latest]
        forward = {name: (update, is_latest) for name, update in fit(sample & is_earlier).items()}
    found = {
        name: Candidate(update, [part[name] for part in parts], folds[is_target], forward.get(name))
        for name, update in whole.items()
    }
    return {name: one for name, one in found.items() if name not in ("correction", "refit") or one.update.reads_inputs}


def _fit_updates(
    samples: PooledSamples,
    predictions: Predictions,
    responses: list[Response],
    models: list[OutcomeModel],
    threshold: float | None,
) -> dict[Name, Update]:
    formulas: dict[Name, dict[int, Formula]] = {}
    for response, model in zip(responses, models, strict=True):
        interactions = [term for term in model.interactions if set(term.columns) <= set(samples.table)]
        search = Search.from_response(samples, response, interactions)
        new = [effect_test.term for effect_test in search.find_effects(SEARCH_LEVEL / len(responses))]
        flaws = _find_worst_flaw(search.binned_features, samples, response)
        plans: dict[Name, UpdatePlan] = {
            "intercept": UpdatePlan(),
            "slope": UpdatePlan(has_slope=True),
            "correction": UpdatePlan.build_correction(flaws, new),
            "refit": UpdatePlan.build_refit(search.binned_features, [*flaws, *interactions], new),
        }
        if predictions.is_stay_ranking:
            # A formula for a stay's highest score and first inputs says nothing of how to change each of its scores.
            plans = {name: plans[name] for name in ("intercept", "slope")}
        for name, plan in plans.items():
            formulas.setdefault(name, {})[response.column] = fit_formula(plan, samples, response)
    new_threshold = None if threshold == predictions.threshold else threshold
    updates = {name: Update(of_classes, new_threshold) for name, of_classes in formulas.items()}
    if predictions.kind in BINARY and threshold is not None:
        recalibration = formulas["slope"][0]
        if predictions.is_stay_maximum:
            recalibration = replace(recalibration, on_log_odds=True)
        moved = _map_threshold(recalibration, threshold)
        is_whole = predictions.kind == "points" and not (predictions.score % 1).any()
        updates["threshold"] = Update(threshold=float(np.ceil(moved)) if is_whole else moved)
    if predictions.kind == "points":
        # Points have no level to get right, so these would only be the new threshold by another name.
        del updates["intercept"], updates["slope"]
    return updates


def _find_worst_flaw(binned_features: list[BinnedFeature], samples: PooledSamples, response: Response) -> list[Term]:
    """The terms of the one column along which the source shows the model most clearly wrong, if any."""
    residuals = NullModel.from_response(samples, response).residuals
    scores = [
        np.abs(score_source_flaws(binned_feature, residuals)[1]).max(initial=0) for binned_feature in binned_features
    ]
    return binned_features[int(np.argmax(scores))].terms if max(scores, default=0) > CLEAR_FLAW else []


def _map_threshold(recalibration: Formula, threshold: float) -> float:
    """The deployed score that now stands for the risk that the threshold was meant for."""
    if recalibration.slope <= 0:
        return threshold
    if not recalibration.on_log_odds:
        return round_significant((threshold - recalibration.intercept) / recalibration.slope, 3)
    margin = (to_logit(np.array(threshold)) - recalibration.intercept) / recalibration.slope
    return round_significant(float(to_probability(margin)), 2)
