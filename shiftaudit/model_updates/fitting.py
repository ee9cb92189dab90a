"""Fitting an update of the scores. The source's rows tell what never changed, and the target's what did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.residuals.candidate_features import BinnedFeature, StandardizedTerms
from shiftaudit.residuals.responses import Response
from shiftaudit.stats.arrays import Floats, apply_weights, to_float32
from shiftaudit.stats.formula import Formula, Term
from shiftaudit.stats.glm import compute_moments
from shiftaudit.stats.perturbation import compute_noise_scale, draw_noise
from shiftaudit.stats.rounding import round_significant, round_step

STEP = 0.15  # of a coefficient's standard error, so that its rounding costs next to nothing


@dataclass(frozen=True)
class UpdatePlan:
    """The terms that are `shared` by both samples and those that `changed`, in blocks that shrink together."""

    has_slope: bool = False
    shared: Sequence[Sequence[Term]] = field(default_factory=list)
    changed: Sequence[Sequence[Term]] = field(default_factory=list)

    @classmethod
    def build_correction(cls, old: Sequence[Term], new: Sequence[Term]) -> UpdatePlan:
        return cls(True, [[term] for term in dict.fromkeys([*new, *old])], [[term] for term in new])

    @classmethod
    def build_refit(cls, binned_features: list[BinnedFeature], old: Sequence[Term], new: Sequence[Term]) -> UpdatePlan:
        named = cls.build_correction(old, new)
        straight = [
            term
            for binned_feature in binned_features
            for term in ([binned_feature.trend] if binned_feature.trend else binned_feature.shape)
        ]
        return cls(
            True,
            [*named.shared, *(binned_feature.terms for binned_feature in binned_features)],
            [*named.changed, straight],
        )


def fit_formula(plan: UpdatePlan, samples: PooledSamples, response: Response) -> Formula:
    """Each coefficient is the sum of a shared part and the target's own, each shrunk as far as the rows allow."""
    terms = list(dict.fromkeys(term for block in (*plan.shared, *plan.changed) for term in block))
    standard, link = StandardizedTerms.from_terms(terms, samples.table), response.offset
    spread = float(link.std()) or 1
    features = np.vstack([to_float32(np.vstack([np.ones(len(link)), (link - link.mean()) / spread])), standard.values])
    indices = {term: index for index, term in enumerate(terms, start=2)}
    own = [[0], [1]] if plan.has_slope else [[0]]
    shared, changed = (
        [*own, *([indices[term] for term in block] for block in part)] for part in (plan.shared, plan.changed)
    )
    of_shared, of_changed = ([index for block in part for index in block] for part in (shared, changed))
    design = np.vstack([features[of_shared], features[of_changed] * to_float32(samples.is_target)])
    blocks = np.repeat(np.arange(len(shared) + len(changed)), [len(block) for block in (*shared, *changed)])
    coefficients = np.zeros(len(features))
    np.add.at(
        coefficients,
        of_shared + of_changed,
        response.fit_shrunk(design, blocks, samples.inverse_design_effect).coefficients,
    )
    weights = coefficients[1:] / np.r_[spread, standard.scales]
    return _round_formula(weights, terms, coefficients @ features, samples, response)


def _round_formula(
    weights: Floats, terms: list[Term], added: Floats, samples: PooledSamples, response: Response
) -> Formula:
    """In the scores' own units and in round numbers. The intercept takes up what rounding the others moved."""
    target = samples.sides[1]
    link, added, unit = response.offset[target], added[target], response.unit or 1
    variances = apply_weights(compute_moments(link + added, response.is_binary)[1], response[target].weights)
    values = np.vstack([link, *(term.compute_values(samples.table[target]) for term in terms)])
    centred = values - (values @ variances / variances.sum())[:, None]
    errors = 1 / np.sqrt(np.maximum(centred**2 @ variances, 1e-12))
    round_coefficient = partial(_round_coefficient, samples.cell_keys.by_sample[1], float(variances.sum()))
    slope, *rest = (
        round_coefficient(weight / scale, error / scale)
        for weight, error, scale in zip(weights, errors, [1, *[unit] * len(terms)], strict=True)
    )
    kept = tuple((weight, term) for weight, term in zip(rest, terms, strict=True) if weight)
    without = Formula(response.unit is None, 0, round(1 + slope, 12), kept)
    scores = (link - response.zero) / unit
    lacking = scores + added / unit - without.slope * scores - without.sum_terms(samples.table[target])
    intercept = round_coefficient(float(np.average(lacking, weights=variances)), 1 / np.sqrt(variances.sum()) / unit)
    return Formula(without.on_log_odds, intercept, without.slope, kept, response.floor)


def _round_coefficient(cell_key: int, information: float, value: float, error: float) -> float:
    """A formula is published, so it gets cell-key noise. One patient moves it by `error` over √`information`."""
    step = round_step(STEP * abs(error))
    if step_count := round(value / step):
        value += draw_noise(cell_key, step_count) * compute_noise_scale(abs(error) / information**0.5, abs(error))
    return round_significant(step * round(value / step), 10)
