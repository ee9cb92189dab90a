"""Columns into a few nodes, by how they depend on each other, go missing together and are named."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from shiftaudit.attribution.origins.finding import Origin, Shifts
from shiftaudit.drafting.families import extract_stem, find_family
from shiftaudit.stats.arrays import Floats

MAX_SEPARATE = 3  # origins that get a node each, so that their shares are their own
MIN_SCORE_EFFECT = (
    0.1  # standard deviations of the scores, or an eighth of those of the column where there are no scores
)
WEAK = 0.3  # the length of a column's correlations, under which they say little of where it belongs
OF_FAMILY, OF_TIER = 1.2, 1000.0  # against correlations of length 1
DISTINCT = 1.2  # Ward's distance, from which two groups stay apart if there is room


def group_columns(
    shifts: Shifts, tiers: Mapping[str, int], origins: Sequence[Origin], counts: range
) -> list[list[str]]:
    """Of the columns in `tiers`, each group with its most central column first. `counts` is how many there may be."""
    felt = sorted(origins, key=lambda origin: -(origin.effect or origin.size / 8))
    felt = [one for one in felt if one.change != "link" and (one.effect or one.size / 8) > MIN_SCORE_EFFECT]
    room = min(MAX_SEPARATE, max(counts[-1] - len(set(tiers.values())), 0))
    apart = [list(origin.columns) for origin in felt[:room]]
    varied = [name for name in tiers if shifts.columns[name].aspects] or list(tiers)
    groups = [
        *apart,
        *_cluster_columns(
            shifts,
            [name for name in varied if not any(name in group for group in apart)],
            tiers,
            range(counts.start - len(apart), counts.stop - len(apart)),
        ),
    ]
    # Constants join their tier's last group.
    for name in (name for name in tiers if name not in varied):
        if homes := [group for group in groups if tiers[group[0]] == tiers[name]]:
            homes[-1].append(name)
        else:
            groups.append([name])
    return groups


def _cluster_columns(shifts: Shifts, names: list[str], tiers: Mapping[str, int], counts: range) -> list[list[str]]:
    if len(names) <= max(counts[0], 1):
        return [[name] for name in names]
    from scipy.cluster.hierarchy import cut_tree, linkage  # Slow to load, and only a draft needs it.

    closeness = _measure_dependence(shifts, names)
    tree = linkage(_build_profiles(closeness, names, tiers), "ward")
    count = np.clip((tree[:, 2] > DISTINCT).sum() + 1, counts[0], counts[-1])
    codes = cut_tree(tree, max(count, len({tiers[name] for name in names})))[:, 0]
    members = [np.flatnonzero(codes == code) for code in np.unique(codes)]
    ranked = [own[np.argsort(-closeness[own][:, own].sum(axis=1), kind="stable")] for own in members]
    return [[names[index] for index in own] for own in ranked]


def _measure_dependence(shifts: Shifts, names: Sequence[str]) -> Floats:
    """The largest correlation between two columns' values, categories or gaps, beyond chance."""
    moments, known = shifts.moments, shifts.filter_names(set(names))
    closeness = np.zeros((len(names), len(names)))
    if known:
        positions, starts = (
            moments.get_aspect_indices(known),
            np.cumsum([0, *(moments.tested[name] for name in known[:-1])]),
        )
        of_features = np.abs(moments.compute_correlations(positions, positions))
        index = pd.Index(names).get_indexer(known)
        closeness[np.ix_(index, index)] = np.maximum.reduceat(np.maximum.reduceat(of_features, starts), starts, axis=1)
    np.fill_diagonal(closeness, 0)
    return np.where(closeness > 3 * np.sqrt(moments.balance / moments.rows), closeness, 0)


def _build_profiles(closeness: Floats, names: Sequence[str], tiers: Mapping[str, int]) -> Floats:
    """Columns that go with the same others lie close, and so do those that go with none."""
    profiles = closeness**2 + np.diag(closeness.max(axis=1) ** 2)
    profiles /= np.maximum(np.linalg.norm(profiles, axis=1, keepdims=True), WEAK**2)
    stems = Counter(map(extract_stem, names))
    kin = pd.Series(
        [find_family(name) or (extract_stem(name) if stems[extract_stem(name)] > 1 else None) for name in names]
    )
    families = pd.get_dummies(kin).to_numpy(dtype=float)
    return np.column_stack([profiles, OF_FAMILY * families, [OF_TIER * tiers[name] for name in names]])
