"""The pseudo-outcomes of a scored cohort. Every analysis takes these in the place of labels that are hidden."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shiftaudit.data.evaluation_dataset import build_samples
from shiftaudit.data.outcomes import Outcomes
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.data.typed_cohort import TypedCohort
from shiftaudit.incomplete_labels.augmentation import (
    augment_labels,
    compute_variance_gaps,
    find_positivity_limit,
    predict_risks,
    predict_untreated_probabilities,
)
from shiftaudit.incomplete_labels.censoring import adjust_for_censoring
from shiftaudit.incomplete_labels.nuisance import Covariates
from shiftaudit.parallel import unlocked_cached_property
from shiftaudit.stats.arrays import Flags, Floats, to_float32


@dataclass(frozen=True)
class PseudoOutcomes:
    """Each array is `(stays,)` for one sample, and NaN where a stay is not evaluable.

    Attributes:
        values: Unbiased for the label under complete follow-up, review of every stay, and no treatment.
        as_treated: The same under the treatment that was given.
        variance_gaps: See `compute_variance_gaps`.
    """

    values: Floats
    as_treated: Floats
    variance_gaps: Floats


@dataclass(frozen=True)
class LabelEstimator:
    """`inputs` has both samples' stays, and `scores` are the deployed model's, on which care and follow-up can depend.

    The source's estimates do not depend on the target.
    """

    inputs: PooledSamples
    outcomes: tuple[Outcomes, Outcomes]
    scores: Floats
    threshold: float | None

    @classmethod
    def from_cohort(cls, typed: TypedCohort, scores: Floats) -> LabelEstimator:
        source, target = typed.cohort.source, typed.cohort.target
        inputs = build_samples(typed.columns, source.stay_count)
        return cls(inputs, (source.outcomes, target.outcomes), scores, typed.settings.threshold)

    @unlocked_cached_property
    def is_estimable(self) -> Flags:
        return np.concatenate([outcomes.is_estimable for outcomes in self.outcomes]) & np.isfinite(self.scores)

    @unlocked_cached_property
    def positivity_limit(self) -> float | None:
        """The score from which either sample has hardly any untreated patients."""
        return min((limit for limit in map(self._find_limit, (0, 1)) if limit is not None), default=None)

    @property
    def is_evaluable(self) -> Flags:
        limit = np.inf if self.positivity_limit is None else self.positivity_limit
        return self.is_estimable & (self.scores < limit)

    @unlocked_cached_property
    def source(self) -> PseudoOutcomes:
        return self._estimate_sample(0, np.empty(0))

    @unlocked_cached_property
    def target(self) -> PseudoOutcomes:
        return self._estimate_sample(1, self.source.values)

    def predict_unreviewed_risks(self, stays: Flags) -> Floats:
        """Return the risk of the target's `stays`, from their scores, inputs and proxy and the source's labels."""
        labels = np.r_[self.source.as_treated, np.full(len(stays), np.nan)]
        rows = np.r_[~np.isnan(self.source.as_treated), stays]
        is_own = self.inputs.is_target[rows] == 1
        return predict_risks(labels[rows], self._build_covariates(rows), self._encode_proxy(rows), is_own)

    def _find_limit(self, index: int) -> float | None:
        side, is_treated = self.inputs.sides[index], self.outcomes[index].is_treated
        if is_treated is None:
            return None
        rows = self.is_estimable[side]
        return find_positivity_limit(self.scores[side][rows], is_treated[rows], self.threshold)

    def _estimate_sample(self, index: int, source_values: Floats) -> PseudoOutcomes:
        """Adjust for censoring or for review, and then for treatment. `source_values` help the target's models."""
        outcomes, side, limit = self.outcomes[index], self.inputs.sides[index], self._find_limit(index)
        kept = self.is_estimable[side] & (self.scores[side] < (np.inf if limit is None else limit))
        if not outcomes.has_hidden_labels or not (kept & outcomes.is_observed).any():
            labels = np.where(kept, outcomes.labels, np.nan)
            return PseudoOutcomes(labels, labels, np.zeros(len(labels)))
        outcomes, lent = outcomes[kept], source_values[~np.isnan(source_values)]
        rows = np.zeros(len(self.scores), dtype=bool)
        rows[: len(source_values)], rows[side] = ~np.isnan(source_values), kept
        covariates, is_own = self._build_covariates(rows), np.arange(rows.sum()) >= len(lent)
        is_treated = np.zeros(kept.sum(), dtype=bool) if outcomes.is_treated is None else outcomes.is_treated
        treatment = to_float32(np.r_[np.zeros(len(lent)), is_treated][None])
        as_treated = outcomes.labels
        gaps: Floats = np.zeros(len(is_treated))
        if outcomes.follow_up:
            as_treated = adjust_for_censoring(outcomes.follow_up, covariates[is_own], [treatment[:, is_own]])
        if outcomes.label_probabilities is not None:
            risks = predict_risks(np.r_[lent, as_treated], covariates, [*self._encode_proxy(rows), treatment], is_own)
            reviewed = as_treated, outcomes.label_probabilities, risks
            as_treated, gaps = augment_labels(*reviewed), compute_variance_gaps(*reviewed)
        values = as_treated
        if is_treated.any():
            labels = np.where(is_treated, np.nan, as_treated)
            probabilities = predict_untreated_probabilities(is_treated, covariates[is_own])
            untreated = labels, probabilities, predict_risks(np.r_[lent, labels], covariates, [], is_own)
            values, gaps = augment_labels(*untreated), gaps + compute_variance_gaps(*untreated)
        return PseudoOutcomes(*(_expand_rows(one, kept) for one in (values, as_treated, gaps)))

    def _build_covariates(self, rows: Flags) -> Covariates:
        table = self.inputs.table[rows]
        return Covariates.from_table(table, self.scores[rows], self.threshold, self.inputs.uniform_draws[rows])

    def _encode_proxy(self, rows: Flags) -> list[Floats]:
        """Return a block with the proxy label, and one that marks where it is missing."""
        if all(outcomes.proxy_labels is None for outcomes in self.outcomes):
            return []
        proxy = np.concatenate(
            [
                np.full(len(one.labels), np.nan) if one.proxy_labels is None else one.proxy_labels
                for one in self.outcomes
            ]
        )[None, rows]
        return [to_float32(np.nan_to_num(proxy)), to_float32(1.0 * np.isnan(proxy))]


def _expand_rows(values: Floats, rows: Flags) -> Floats:
    expanded = np.full(len(rows), np.nan)
    expanded[rows] = values
    return expanded
