"""What departures are tested against: a fit in which only everyone's level has changed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.residuals import contrasts
from shiftaudit.residuals.candidate_features import BinnedFeature, StandardizedTerms
from shiftaudit.residuals.contrasts import Residuals
from shiftaudit.residuals.responses import Response
from shiftaudit.stats.arrays import Floats, to_float32
from shiftaudit.stats.formula import Term
from shiftaudit.stats.glm import MIN_PENALTY, Fit

FLAW_SIGN = 2.5  # a z score in the source, from which a column is allowed its flaws
FLAW_PENALTY = 30.0  # an old flaw along one term is about 0.2 in log odds for a standard deviation


@dataclass(frozen=True)
class NullModel:
    """`design` is `(features, rows)`. It grows by whatever is found, so that the next search looks past that.

    It `is_rough` where the model has gross old flaws, so that no group can be presumed free of one.
    """

    samples: PooledSamples
    response: Response
    design: Floats
    penalty: Floats
    fit: Fit
    is_rough: bool = False

    @classmethod
    def from_response(cls, samples: PooledSamples, response: Response) -> NullModel:
        curve, penalty = response.build_spline_design()
        design, penalty = to_float32(np.vstack([curve, samples.is_target])), np.r_[penalty, MIN_PENALTY]
        return cls(samples, response, design, penalty, response.fit(design, penalty))

    def add_covariates(self, features: Floats, penalty: float) -> NullModel:
        design = np.vstack([self.design, to_float32(features)])
        penalties = np.r_[self.penalty, np.full(len(features), penalty)]
        fit = self.response.fit(design, penalties, np.pad(self.fit.coefficients, (0, len(features))))
        return replace(self, design=design, penalty=penalties, fit=fit)

    def add_interaction(self, direction: Floats) -> NullModel:
        return self.add_covariates(np.vstack([direction, direction * self.samples.is_target]), MIN_PENALTY)

    def with_known_flaws(self, flaws: list[Term], is_rough: bool) -> NullModel:
        """Allow for the baseline outcome model's interactions, which no single column's terms follow."""
        null = (
            self.add_covariates(StandardizedTerms.from_terms(flaws, self.samples.table).values, MIN_PENALTY)
            if flaws
            else self
        )
        return replace(null, is_rough=is_rough)

    def with_old_flaws(self, binned_features: list[BinnedFeature]) -> NullModel:
        """Flaws that the source shows, or a change of case mix within a group would pass for a departure."""
        if not self.samples.source_count:
            return self
        kept = []
        for binned_feature in binned_features:
            flaws, scores = score_source_flaws(binned_feature, self.residuals)
            if np.abs(scores).max(initial=0) > FLAW_SIGN:
                kept.append(
                    flaws[flaws[:, : self.samples.source_count].var(axis=1) > contrasts.NEW_GROUP * flaws.var(axis=1)]
                )
        return self.add_covariates(np.vstack(kept), FLAW_PENALTY) if kept else self

    @property
    def level(self) -> float:
        """The change for everyone: what the features that only the target has add to its log odds.

        With no source it is the departure itself.
        """
        if not self.samples.source_count:
            return self.response.estimate_intercept()
        of_target = ~self.design[:, : self.samples.source_count].any(axis=1)
        added = self.fit.coefficients[of_target] @ self.design[of_target, self.samples.source_count :]
        return float(np.average(added, weights=self.fit.weights[self.samples.source_count :]))

    @property
    def slope(self) -> Floats:
        link = self.response.offset
        return to_float32((link - link.mean()) / (link.std() or 1))

    @cached_property
    def residuals(self) -> Residuals:
        return replace(Residuals.from_fit(self.samples, self.response, self.fit), is_rough=self.is_rough)


def score_source_flaws(binned_feature: BinnedFeature, residuals: Residuals) -> tuple[Floats, Floats]:
    """The column's terms, standardised, and each one's z score as a flaw of the model in the source."""
    source = residuals.samples.sides[0]
    terms, weights = (
        StandardizedTerms.from_terms(binned_feature.terms, residuals.samples.table).values,
        to_float32(residuals.weights[source]),
    )
    centred = terms[:, source] - (terms[:, source] @ weights / weights.sum())[:, None]
    return terms, centred @ to_float32(residuals.values[source]) / np.sqrt(centred**2 @ weights + 1e-6)
