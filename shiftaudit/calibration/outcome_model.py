"""The baseline outcome model: P(outcome given score and inputs) in the source. Drift is a change against it.

It is the calibration curve plus a ridge regression on the inputs along which the source shows the scores to be wrong.
The regression is linear in its coefficients, so each input's residuals sum to about zero in the source. Monitoring can
therefore test any direction against it with a known variance, however many inputs there are.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shiftaudit.calibration.curve import CalibrationCurve
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.residuals import scan
from shiftaudit.residuals.candidate_features import BinnedFeature, StandardizedTerms, bin_columns
from shiftaudit.residuals.contrasts import Residuals
from shiftaudit.residuals.null_model import FLAW_SIGN, score_source_flaws
from shiftaudit.residuals.responses import Response
from shiftaudit.residuals.search import MAX_COLUMNS
from shiftaudit.stats.arrays import Floats, to_float32
from shiftaudit.stats.formula import Rule, Term
from shiftaudit.stats.glm import Fit

MAX_FITTED_ROWS = 20_000
MAX_TERMS = 120
MAX_INTERACTIONS = 4
INTERACTION_Z = 5.5  # which the best of a million rules seldom reaches by chance
MISSPECIFIED_GAIN = 0.015  # of the cross-validated deviance; lesser flaws are covered by the tests' own priors
CLEAR_GAIN = 20.0  # in deviance


@dataclass(frozen=True)
class OutcomeModel:
    """What the inputs add to the calibration curve. With no `terms`, the curve alone is the model.

    Attributes:
        intercept, slope: Of the curve's margin, which is added to it.
        weights: One for each of `terms`, in the term's own units.
        is_misspecified: The inputs predict far better than the scores, so no subgroup is presumed to be calibrated.
    """

    intercept: float = 0.0
    slope: float = 0.0
    terms: tuple[Term, ...] = ()
    weights: tuple[float, ...] = ()
    is_misspecified: bool = False

    @property
    def interactions(self) -> list[Term]:
        return [term for term in self.terms if isinstance(term, Rule) and len(term.conditions) > 1]

    @property
    def columns(self) -> set[str]:
        return {column for term in self.terms for column in term.columns}

    def predict(self, curve: CalibrationCurve, table: pd.DataFrame) -> Floats:
        """Return the expected outcome of each of the curve's rows, on the link scale."""
        added = sum(weight * term.compute_values(table) for term, weight in zip(self.terms, self.weights, strict=True))
        return np.asarray(self.intercept + (1 + self.slope) * curve.linear_predictor + added)


def fit_outcome_model(samples: PooledSamples, curve: CalibrationCurve) -> OutcomeModel:
    """Fit on the source's rows of `samples`, which holds inputs only. Terms are kept if they predict held-out rows."""
    source = replace(samples.select_sample(0), source_count=0)
    rows = source.draw_subsample(MAX_FITTED_ROWS)
    response = replace(curve.response, offset=curve.linear_predictor)[samples.sides[0]][rows]
    source = source.select_rows(rows)
    base = np.vstack([np.ones(len(source)), response.offset - response.offset.mean()])
    fit = response.fit(base)
    binned_features, terms = _screen_columns(bin_columns(source), source, response, fit)
    blocks = [2] * len(terms)
    for _ in range(MAX_INTERACTIONS + 1):
        standard = StandardizedTerms.from_terms(terms, source.table)
        design = np.vstack([to_float32(base), standard.values])
        fit = response.fit_shrunk(design, np.array([0, 1, *blocks]), source.inverse_design_effect) if terms else fit
        if (rule := _find_interaction(binned_features, source, response, fit)) is None or rule in terms:
            break
        terms, blocks = [*terms, rule], [*blocks, max(blocks, default=1) + 1]
    terms = terms[: len(design) - len(base)]
    curve_deviance = response.compute_deviance(response.offset)
    gain = curve_deviance - response.compute_deviance(fit.predict_left_out(design))
    if not terms or gain <= 0:
        return OutcomeModel()
    weights, slope = fit.coefficients[len(base) :] / standard.scales, float(fit.coefficients[1])
    intercept = float(fit.coefficients[0] - slope * response.offset.mean() - weights @ standard.centres)
    is_misspecified = gain > max(CLEAR_GAIN / source.inverse_design_effect, MISSPECIFIED_GAIN * curve_deviance)
    return OutcomeModel(intercept, slope, tuple(terms), tuple(weights.tolist()), bool(is_misspecified))


def _screen_columns(
    binned_features: list[BinnedFeature], source: PooledSamples, response: Response, fit: Fit
) -> tuple[list[BinnedFeature], list[Term]]:
    """Return the columns to search for interactions, and the terms of those whose residuals show a flaw."""
    residuals = Residuals.from_fit(replace(source, source_count=len(source)), response, fit)
    scores = [
        np.abs(score_source_flaws(binned_feature, residuals)[1]) * np.sqrt(source.inverse_design_effect)
        for binned_feature in binned_features
    ]
    ranked = sorted(zip(binned_features, scores, strict=True), key=lambda pair: -pair[1].max(initial=0))
    flawed = [
        (term, score)
        for binned_feature, own in ranked
        if own.max(initial=0) > FLAW_SIGN
        for term, score in zip(binned_feature.terms, own, strict=True)
    ]
    strongest = sorted(flawed, key=lambda pair: -pair[1])[:MAX_TERMS]
    return [binned_feature for binned_feature, _ in ranked[:MAX_COLUMNS]], [term for term, _ in strongest]


def _find_interaction(
    binned_features: list[BinnedFeature], source: PooledSamples, response: Response, fit: Fit
) -> Rule | None:
    """Return the rule of up to two conditions in which the residuals are largest, if that is beyond chance."""
    if not binned_features:
        return None
    residuals = Residuals.from_fit(source, response, fit)
    shortlist = scan.build_shortlist(binned_features, residuals, len(binned_features))
    members = shortlist.members[0]
    variance = max(members @ residuals.weights, members @ residuals.values**2)
    z_score = abs(members @ residuals.values) / np.sqrt(variance / source.inverse_design_effect + 1e-9)
    return shortlist.rules[0] if z_score > INTERACTION_Z else None


def fit_outcome_models(samples: PooledSamples, responses: list[Response]) -> list[OutcomeModel]:
    """Fit the baseline outcome model of each class in the source."""
    return [fit_outcome_model(samples, CalibrationCurve.fit(response, samples.source_count)) for response in responses]
