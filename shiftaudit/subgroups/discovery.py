"""The groups that are hurt since the source, and those that the model always served badly."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import log
from typing import Literal

import numpy as np
import pandas as pd

from shiftaudit.calibration.outcome_model import OutcomeModel
from shiftaudit.data.evaluation_dataset import MIN_ROWS, EvaluationDataset
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.residuals.responses import Response, build_responses
from shiftaudit.residuals.search import Search, SubgroupEffect, can_be_named
from shiftaudit.stats.arrays import Flags, Floats
from shiftaudit.stats.glm import compute_moments
from shiftaudit.subgroups.listed import build_listed_rules, evaluate_listed_subgroups
from shiftaudit.subgroups.mechanisms import find_mechanism

History = Literal["new", "worsened", "old"]

SEARCH_LEVEL, LISTED_LEVEL = 0.035, 0.01  # the probability of reporting a group where there is none
MAX_NEW, MAX_OLD = 4, 2
OWN_PART = 0.25  # of a departure; where two halves move apart each has made a half, give or take chance
SAME_GROUP = 0.7  # the overlap over the union from which two rules are one finding


@dataclass(frozen=True)
class SubgroupResult:
    """`size` is the departure in tolerances. `is_alone` says that the other patients' outcomes held.

    `members` marks the dataset's rows, and `column` is the class among the scores. For a numeric outcome, `unit` is the
    response's. `is_short_of_scores` says that the outcomes moved towards the scores, and have not reached them,
    or that the scores predict no risk.
    """

    effect: SubgroupEffect
    members: Flags
    size: float
    history: History
    is_listed: bool = False
    is_alone: bool = False
    column: int = 0
    unit: float | None = None
    mechanism: str | None = None
    is_short_of_scores: bool = False


@dataclass(frozen=True)
class SubgroupDiscovery:
    """Each is in order of strength."""

    new: list[SubgroupResult]
    old: list[SubgroupResult]


def discover_subgroups(
    dataset: EvaluationDataset,
    listed: pd.DataFrame,
    models: list[OutcomeModel],
    is_calibrated: bool,
    tolerance: float,
    seed: int,
    logged: bool,
) -> SubgroupDiscovery:
    """Search for groups whose outcomes departed from the baseline outcome `models`, one for each class.

    `is_calibrated` says that the target is, overall. `tolerance` is the odds ratio that is material.
    """
    samples, responses = dataset.with_listed(listed), build_responses(dataset.predictions, dataset.samples.source_count)
    new, old = list[SubgroupResult](), list[SubgroupResult]()
    for response, model in zip(responses, models, strict=True):
        looked = _ResponseSearch(dataset, samples, response, model, is_calibrated, log(tolerance), 1 / len(responses))
        new += looked.find_new(list(listed))
        old += looked.find_old()
    new, old = _deduplicate_subgroups(new)[:MAX_NEW], _deduplicate_subgroups(old)
    by_column = {response.column: response for response in responses}
    behind = [find_mechanism(dataset, by_column[one.column], one.effect, one.members, seed, logged) for one in new]
    old = [flaw for flaw in old if all(_compute_jaccard(flaw, group) < SAME_GROUP for group in new)]
    return SubgroupDiscovery(
        [replace(one, mechanism=node) for one, node in zip(new, behind, strict=True)], old[:MAX_OLD]
    )


@dataclass(frozen=True)
class _ResponseSearch:
    """One response of the dataset. `share` is its share of the false findings."""

    dataset: EvaluationDataset
    samples: PooledSamples
    response: Response
    model: OutcomeModel
    is_calibrated: bool
    tolerance: float
    share: float

    def find_new(self, listed: list[str]) -> Iterator[SubgroupResult]:
        search = Search.from_response(self.samples, self.response, self.model.interactions, self.model.is_misspecified)
        found = [self._assess_effect(effect_test) for effect_test in search.find_effects(SEARCH_LEVEL * self.share)]
        if listed:
            rules, high = list(build_listed_rules(self.samples, listed)), self._high[search.rows]
            effect_tests = evaluate_listed_subgroups(search.null, rules, high, LISTED_LEVEL * self.share)
            found += [replace(self._assess_effect(effect_test), is_listed=True) for effect_test in effect_tests]
        return (group for group in found if group.size >= 1 / 2)

    def find_old(self) -> Iterator[SubgroupResult]:
        """Material in the source, and still there in the target."""
        alone = replace(self.samples.select_sample(0), source_count=0)
        for effect_test in Search.from_response(alone, self.response[self.samples.sides[0]]).find_effects(
            SEARCH_LEVEL * self.share
        ):
            members = effect_test.rule.select_rows(self.samples.table)
            is_clear = abs(effect_test.effect) > effect_test.critical * effect_test.error
            if is_clear and can_be_named(members[None], self.samples)[0]:
                before, after = np.sign(effect_test.effect) * self._estimate_intercepts(members)
                size = _compute_own_effect(abs(effect_test.estimate.value), min(before, after)) / self.tolerance
                if size >= 1:
                    yield SubgroupResult(
                        effect_test, members, size, "old", column=self.response.column, unit=self._unit
                    )

    def _assess_effect(self, effect_test: SubgroupEffect) -> SubgroupResult:
        """A move towards the scores counts too, unless it leaves both the group and the whole target calibrated."""
        effect_test = replace(effect_test, p_value=effect_test.p_value / self.share)
        members, effect = effect_test.rule.select_rows(self.samples.table), effect_test.estimate.value
        before, after = np.sign(effect) * self._estimate_intercepts(members)
        is_improvement = self.is_calibrated and after > -self.tolerance
        start = max(before, 0) if is_improvement else before
        size = -effect if effect_test.is_of_ranking else _compute_own_effect(abs(effect), after - start)
        others = abs(np.subtract(*self._estimate_intercepts(~members)))
        return SubgroupResult(
            effect=effect_test,
            members=members,
            size=size / self.tolerance,
            history="worsened" if before >= self.tolerance and not effect_test.is_of_ranking else "new",
            is_alone=bool(others < max(self.tolerance / 2, abs(effect) / 3)),
            column=self.response.column,
            unit=self._unit,
            is_short_of_scores=self.dataset.predictions.kind == "points"
            or bool(after < self.tolerance / 2 and before < 0),
        )

    def _estimate_intercepts(self, members: Flags) -> Floats:
        """How far the outcomes of these rows lie above their scores, on each sample."""
        sides = (members & (self.samples.is_target == side) for side in (0, 1))
        return np.array([self.response[rows].estimate_intercept() if rows.sum() >= MIN_ROWS else 0.0 for rows in sides])

    @property
    def _unit(self) -> float | None:
        return None if self.response.is_binary else self.response.unit

    @property
    def _high(self) -> Floats:
        """The rows with an alert or, with no threshold, the top scores that hold half of the expected outcomes."""
        predictions, link = self.dataset.predictions, self.response.offset
        if predictions.threshold is not None:
            return predictions.alert
        ordered = np.sort(link)
        expected = np.cumsum(compute_moments(ordered, True)[0] if self.response.is_binary else np.ones(len(link)))
        return 1.0 * (link >= ordered[np.searchsorted(expected, expected[-1] / 2)])


def _compute_own_effect(effect: float, own: float) -> float:
    """The departure, as far as the group made it. One that only stands out because the others moved has none."""
    return min(effect, 2 * own) if own >= OWN_PART * effect else 0.0


def _deduplicate_subgroups(groups: list[SubgroupResult]) -> list[SubgroupResult]:
    """The clearest first. Of two that are much the same patients, the clearer stays, or a listed one."""
    kept: list[SubgroupResult] = []
    for group in sorted(groups, key=lambda group: group.effect.p_value):
        twin = next((index for index, other in enumerate(kept) if _compute_jaccard(group, other) >= SAME_GROUP), None)
        if twin is None:
            kept.append(group)
        elif group.is_listed and not kept[twin].is_listed and group.size >= min(kept[twin].size, 1):
            kept[twin] = replace(group, effect=replace(group.effect, p_value=kept[twin].effect.p_value))
    return kept


def _compute_jaccard(one: SubgroupResult, other: SubgroupResult) -> float:
    return float((one.members & other.members).sum() / (one.members | other.members).sum())
