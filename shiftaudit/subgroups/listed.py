"""The subgroups that the user lists. They are few, so each is tested with more power than a search has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from shiftaudit.data import binning
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.residuals import contrasts
from shiftaudit.residuals.null_model import NullModel
from shiftaudit.residuals.search import MAX_ROUNDS, SubgroupEffect, can_be_named
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.estimates import get_critical_value
from shiftaudit.stats.formula import Condition, Rule

AS_CLEAR = 0.5  # standard errors; a group and its complement tie, and either may be the one that moved


def build_listed_rules(samples: PooledSamples, names: Sequence[str]) -> Iterator[Rule]:
    """The rows of the report's table of subgroups, before any are merged."""
    for name in names:
        column = samples.table[name]
        yield Rule((Condition(name, "is missing"),))
        if binning.is_named(column):
            levels = binning.find_common_levels(column, samples, binning.LISTED_LEVELS)[1]
            yield from (Rule((Condition(name, "=", level),)) for level in levels)
        elif edges := binning.compute_band_edges(column, samples, binning.LISTED_BANDS)[1]:
            yield Rule((Condition(name, "<", edges[0]),))
            yield from (Rule((Condition(name, "≥", low), Condition(name, "<", high))) for low, high in pairwise(edges))
            yield Rule((Condition(name, "≥", edges[-1]),))


def evaluate_listed_subgroups(null: NullModel, rules: list[Rule], high: Floats, level: float) -> list[SubgroupEffect]:
    """Each group's level against the others', and within it the patients with `high` scores against the rest."""
    members = np.array([rule.select_rows(null.samples.table) for rule in rules], np.float32)
    kept = np.flatnonzero(can_be_named(members, null.samples))
    if not len(kept):
        return []
    rules, members, high = [rules[index] for index in kept], members[kept], high.astype(np.float32)
    null, tests = null.add_interaction(null.slope), 2 * len(kept)
    by_score = null.add_interaction(high).residuals
    of_ranking = contrasts.contrast_groups(by_score, members * high, members * (1 - high))
    found = [
        _build_effect(rules[index], of_ranking, index, tests, True)
        for index in np.flatnonzero(tests * of_ranking.p_values <= level)
    ]
    # One group's departure makes the others stand out, so each is allowed for before the next is tested.
    for _ in range(MAX_ROUNDS):
        tested = contrasts.contrast_groups(null.residuals, members)
        clarity = np.abs(tested.scores)
        if tests * tested.p_values.min() > level:
            break
        clearest = np.flatnonzero((clarity > clarity.max() - AS_CLEAR) & (tests * tested.p_values <= level))
        found += [_build_effect(rules[index], tested, index, tests, False) for index in clearest]
        null = null.add_interaction(members[clarity.argmax()])
    return found


def _build_effect(
    rule: Rule, tested: contrasts.Contrasts, index: np.intp, tests: int, is_of_ranking: bool
) -> SubgroupEffect:
    return SubgroupEffect(
        rule=rule,
        effect=float(tested.effects[index]),
        error=float(tested.errors[index]),
        p_value=float(tests * tested.p_values[index]),
        critical=get_critical_value(0.05 / tests),
        is_of_ranking=is_of_ranking,
    )
