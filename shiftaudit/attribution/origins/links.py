"""Pairs of columns that go together otherwise than they did, though neither moved."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shiftaudit.attribution.origins.moments import RIDGE, Aspect, Column
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats.arrays import Flags, Floats, compute_inner_products, stack_features, to_float32
from shiftaudit.stats.estimates import get_critical_value

MAX_LINKS = 3
MAX_FEATURES = 600  # whose pairs are looked at
MIN_CHANGE = 0.1  # in correlation
RARE = 20  # patients of the smaller sample with a mark, under which its products are far from normal
HELD = 3.5  # z, under which a column's many other links may all be as they were
ALONE = 4.0  # times the other end's squared z scores, for the change to be one column's


@dataclass(frozen=True)
class Link:
    """The `correlations`, the source's and the target's, are between these `aspects` of the columns.

    It `starts_first` if the first column's other links changed too, and the second's did not.
    """

    columns: tuple[str, str]
    aspects: tuple[Aspect, Aspect]
    correlations: tuple[float, float]
    starts_first: bool


def find_changed_links(
    samples: PooledSamples, columns: dict[str, Column], own: Sequence[str], moved: Sequence[str], level: float
) -> Iterator[Link]:
    """With one end among the `own` columns. A change must show both as it is and given the columns that `moved`."""
    plain = list(_iterate_features(samples, {name: one for name, one in columns.items() if name not in moved}))[
        :MAX_FEATURES
    ]
    names, features = (
        np.array([name for name, _, _ in plain], dtype=str),
        stack_features([row[None] for *_, row in plain], len(samples)),
    )
    is_open = np.triu(names[:, None] != names) & (np.isin(names, own)[:, None] | np.isin(names, own))
    if not is_open.any():
        return
    bar, known = get_critical_value(level / is_open.sum()), list(moved)
    correlations, scores = _compare_correlations(samples, features)
    is_open &= (scores > bar) & (np.abs(correlations[1] - correlations[0]) > MIN_CHANGE)
    for _ in range(MAX_LINKS):
        if known and is_open.any():
            given = stack_features([columns[name].features for name in known], len(samples))
            is_open &= _compare_correlations(samples, _compute_residuals(samples, features, given))[1] > bar
        if (pair := _find_clearest_pair(samples, features, scores, is_open, bar)) is None:
            return
        is_third = ~np.isin(names, [*known, *names[list(pair)]])
        elsewhere = [np.sum(np.maximum(scores[names == names[index]][:, is_third] ** 2 - HELD**2, 0)) for index in pair]
        first, second = pair if elsewhere[0] >= elsewhere[1] else pair[::-1]
        link = Link(
            columns=(str(names[first]), str(names[second])),
            aspects=(plain[first][1], plain[second][1]),
            correlations=(float(correlations[0][pair]), float(correlations[1][pair])),
            starts_first=bool(max(elsewhere) > ALONE * max(min(elsewhere), HELD)),
        )
        yield link
        known += link.columns[: 1 if link.starts_first else 2]
        is_open &= np.outer(~np.isin(names, known), ~np.isin(names, known))


def _iterate_features(samples: PooledSamples, columns: dict[str, Column]) -> Iterator[tuple[str, Aspect, Floats]]:
    """A gap holds its side's mean, or a shift in the values would tie them to the gaps."""
    least = RARE / (min(samples.sizes) * samples.inverse_design_effect)
    for name, column in columns.items():
        for aspect, feature in zip(column.aspects, column.features, strict=False):
            if aspect == "level":
                is_known, feature = samples.table[name].notna().to_numpy(), feature.copy()
                for side in samples.sides:
                    feature[side] = is_known[side] * (
                        feature[side] - feature[side] @ is_known[side] / max(is_known[side].sum(), 1)
                    )
            if aspect == "level" or (aspect in ("missing", "mix") and np.mean(feature > 0) > least):
                yield name, aspect, feature


def _standardize_features(features: Floats) -> Floats:
    centred = features - features.mean(axis=1, keepdims=True)
    return np.asarray(centred / np.sqrt(np.mean(centred**2, axis=1, keepdims=True) + np.float32(RIDGE)))


def _compare_correlations(samples: PooledSamples, features: Floats) -> tuple[list[Floats], Floats]:
    """Each sample's correlations, and the z scores of their changes, by the larger variance of a product."""
    correlations, variances = [], []
    for scaled in (_standardize_features(features[:, side]) for side in samples.sides):
        correlations.append(compute_inner_products(scaled, scaled) / scaled.shape[1])
        variances.append(compute_inner_products(scaled**2, scaled**2) / scaled.shape[1] - correlations[-1] ** 2)
    variance = (
        (np.maximum(*variances) + RIDGE) * sum(1 / size for size in samples.sizes) / samples.inverse_design_effect
    )
    return correlations, np.abs(correlations[1] - correlations[0]) / np.sqrt(variance)


def _find_clearest_pair(
    samples: PooledSamples, features: Floats, scores: Floats, is_open: Flags, bar: float
) -> tuple[int, int] | None:
    """The first pair that holds up when whole patients are counted, since a few can fill a rare category."""
    for first, second in np.argwhere(is_open)[np.argsort(-scores[is_open], kind="stable")][: 10 * MAX_LINKS]:
        before, after = (_standardize_features(features[[first, second], side]).prod(axis=0) for side in samples.sides)
        influences = np.r_[(before.mean() - before) / len(before), (after - after.mean()) / len(after)]
        if abs(after.mean() - before.mean()) > bar * samples.build_estimate(0, influences).error:
            return int(first), int(second)
    return None


def _compute_residuals(samples: PooledSamples, features: Floats, given: Floats) -> Floats:
    """What the given features leave of the others, by a regression on each sample."""
    left = []
    for side in samples.sides:
        design = np.vstack([np.ones(len(samples), np.float32), given])[:, side]
        gram = compute_inner_products(design, design) + RIDGE * design.shape[1] * np.eye(len(design))
        left.append(
            features[:, side]
            - to_float32(np.linalg.solve(gram, compute_inner_products(design, features[:, side])).T) @ design
        )
    return np.hstack(left)
