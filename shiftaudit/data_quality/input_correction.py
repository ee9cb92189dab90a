"""An estimate of the scores that the model would give on corrected inputs, for when it cannot be run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from shiftaudit.data.binning import is_named
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.data_quality.input_faults import Fault
from shiftaudit.residuals.candidate_features import StandardizedTerms, bin_columns, build_linear_terms
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.formula import Condition, Formula, Rule, Term, to_logit, to_probability
from shiftaudit.stats.glm import fit_glm
from shiftaudit.stats.predictions import Predictions

FITTED_ROWS = 6_000  # rows per sample; the scores have no noise
MAX_OTHER_COLUMNS = 40  # columns, those that follow the scores the most
RIDGE = 0.01
MIN_SCORE_EFFECT = 0.1  # of the scores' spread: what a column must add to them, or its correction move them


@dataclass(frozen=True)
class Effect:
    """What one column adds to the scores, a formula for each class. `usual` is its mean in the source."""

    formulas: list[Formula]
    usual: Floats

    def sum_terms(self, table: pd.DataFrame) -> Floats:
        return np.column_stack([formula.sum_terms(table) for formula in self.formulas])

    def compute_corrections(self, fault: Fault, table: pd.DataFrame) -> Floats:
        """Return what correcting `fault` adds to each row's score, `(rows, classes)`."""
        cells = table[fault.column]
        if fault.is_reversible:
            return self.sum_terms(fault.restore_values(cells).to_frame()) - self.sum_terms(table)
        return np.where(fault.flag_rows(cells).to_numpy()[:, None], self.usual - self.sum_terms(table), 0)


@dataclass(frozen=True)
class InputCorrection:
    """`unconfirmed` are faults that affect the scores, but that outcomes can neither confirm nor refute."""

    faults: tuple[Fault, ...] = ()
    effects: dict[str, Effect] = field(default_factory=dict)
    unconfirmed: tuple[Fault, ...] = ()

    def correct_scores(self, scores: Floats, table: pd.DataFrame) -> Floats:
        if not self.faults:
            return scores
        moves = np.sum([self.effects[fault.column].compute_corrections(fault, table) for fault in self.faults], axis=0)
        if scores.ndim == 2:
            changed = to_probability(to_logit(scores) + moves)
            return np.asarray(changed / changed.sum(axis=1, keepdims=True))
        on_log_odds = self.effects[self.faults[0].column].formulas[0].on_log_odds
        return to_probability(to_logit(scores) + moves[:, 0]) if on_log_odds else scores + moves[:, 0]

    def with_faults(self, faults: Iterable[Fault]) -> InputCorrection:
        return replace(self, faults=tuple(faults))


def fit_correction(samples: PooledSamples, predictions: Predictions, faults: list[Fault]) -> InputCorrection:
    """Fit the scores as a sum over the inputs, and keep only those of `faults` that affect them."""
    rows = samples.draw_subsample(FITTED_ROWS)
    samples, scores = samples.select_rows(rows), predictions.score[rows]
    on_log_odds = predictions.kind in ("probability", "multiclass")
    links = np.atleast_2d((to_logit(scores) if on_log_odds else scores).T)
    own = list(dict.fromkeys(term for fault in faults for term in _build_fault_terms(fault, samples)))
    standard = StandardizedTerms.from_terms([*own, *_build_other_terms(samples, faults, links[0])], samples.table)
    fits = [fit_glm(standard.values, link, np.full(len(link), link.mean()), False, RIDGE) for link in links]
    weights = [list(zip((fit.coefficients / standard.scales).tolist(), own, strict=False)) for fit in fits]
    source, target = (samples.table[side] for side in samples.sides)
    effects, influential = {}, []
    for fault in faults:
        terms = [tuple(pair for pair in pairs if pair[1].columns == [fault.column]) for pairs in weights]
        effect = Effect([Formula(on_log_odds, terms=of_class) for of_class in terms], np.zeros(len(links)))
        effect = effects[fault.column] = replace(effect, usual=effect.sum_terms(source).mean(axis=0))
        size = np.sqrt(np.mean(effect.compute_corrections(fault, target) ** 2, axis=0))
        if fault.kind in ("stuck", "lost"):
            size = np.maximum(size, effect.sum_terms(source).std(axis=0))
        if (size >= MIN_SCORE_EFFECT * links[:, : samples.source_count].std(axis=1)).any():
            influential.append(fault)
    return InputCorrection(tuple(influential), effects)


def is_used_by_scores(samples: PooledSamples, predictions: Predictions, column: str) -> bool:
    """Whether losing `column` would move the scores materially."""
    return bool(fit_correction(samples, predictions, [Fault(column, "lost")]).faults)


def _build_fault_terms(fault: Fault, samples: PooledSamples) -> list[Term]:
    column = samples.table[fault.column]
    if is_named(column, 2):
        return [
            term
            for binned_feature in bin_columns(PooledSamples(column.to_frame(), samples.source_count))
            for term in binned_feature.terms
        ]
    marks = [Condition(fault.column, "is missing")]
    marks += [Condition(fault.column, "=", fault.seen)] if fault.kind == "stuck" else []
    spans = [column[side] for side in samples.sides]
    spans += [column] if fault.kind == "unit" or fault.is_stray else []
    spans += [column[fault.flag_rows(column)]] if fault.is_stray else []
    return [*(ramp for span in spans for ramp in build_linear_terms(span)), *(Rule((mark,)) for mark in marks)]


def _build_other_terms(samples: PooledSamples, faults: list[Fault], link: Floats) -> list[Term]:
    others = bin_columns(replace(samples, table=samples.table.drop(columns=[fault.column for fault in faults])))
    if len(others) > MAX_OTHER_COLUMNS:
        ties = [
            np.abs(StandardizedTerms.from_terms(binned_feature.terms, samples.table).values @ link).max(initial=0)
            for binned_feature in others
        ]
        others = [others[index] for index in np.argsort(ties)[-MAX_OTHER_COLUMNS:]]
    return [term for binned_feature in others for term in binned_feature.terms]
