"""Columns that move as one, as the signs of one unrecorded cause do, and columns that the data cannot tell apart."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from shiftaudit.attribution.origins.moments import Moments
from shiftaudit.attribution.origins.search import Step

SEED_CORRELATION, MIN_CORRELATION = 0.2, 0.08  # correlations, of the pair that starts a block and of any two in it
PAIR_CORRELATION = 0.5  # for a block of two, since any two shifts fit one cause
MAX_DISAGREEMENT = 2.5  # times, by which two pairs may disagree on how far their cause moved
MIN_BLOCK_Z = 2.3  # z, by which a column moved on past what the block predicts; one that only follows it would not
MIN_SINGLE_Z = 3.0  # the same beside a single origin, which most followers are
RIVAL_MARGIN = 6.0  # in signal
COLLINEAR = 0.9  # correlation, from which two columns are as good as one


def find_rivals(step: Step, followers: Sequence[str], bar: float) -> list[str]:
    """The followers that would explain the origin as well as it explains them."""

    def measure_residual_signal(name: str, given: str) -> float:
        return step.moments.adjust_for([given], [name]).measure_signal(name).net

    found = [name for name in followers if name in step.moments.indices]
    return [
        name
        for name in found
        if measure_residual_signal(step.name, name) < min(bar, measure_residual_signal(name, step.name) + RIVAL_MARGIN)
    ]


def are_alike(moments: Moments, first: str, second: str) -> bool:
    lead = np.array([_find_lead_feature(moments, first)])
    return bool(np.abs(moments.compute_correlations(lead, moments.indices[second])).max() > COLLINEAR)


def _find_lead_feature(moments: Moments, name: str) -> int:
    """The position of the feature in which the column moved most."""
    return int(moments.indices[name][np.abs(moments.compute_z_scores(name)).argmax()])


def group_into_blocks(moments: Moments, origins: Sequence[str], followers: Sequence[str]) -> list[list[str]]:
    """Every origin is in one. Under one cause, any two columns' shifts multiply to their correlation times one size."""
    names = [*origins, *followers]
    leads = np.array([_find_lead_feature(moments, name) for name in names], dtype=int)
    shifts = moments.difference[leads] / np.sqrt(moments.covariance.diagonal()[leads])
    along = moments.compute_correlations(leads, leads) * np.sign(np.outer(shifts, shifts))
    sizes = np.abs(np.outer(shifts, shifts)) / np.maximum(along, 1e-9)
    free, blocks = list(range(len(origins))), list[list[str]]()
    for seed in sorted(combinations(free, 2), key=lambda pair: -along[pair]):
        if along[seed] < SEED_CORRELATION or not set(seed) <= set(free):
            continue
        block = list(seed)
        for index in (*free, *range(len(origins), len(names))):
            if (
                index in block
                or any(names[index] in other for other in blocks)
                or along[index, block].min() < MIN_CORRELATION
            ):
                continue
            if abs(np.log(np.median(sizes[index, block]) / sizes[seed])) > np.log(MAX_DISAGREEMENT):
                continue
            if index in free or _has_excess_shift(moments, names[index], [*origins, *(names[one] for one in block)]):
                block.append(index)
        if len(block) > 2 or along[seed] > PAIR_CORRELATION:
            free = [index for index in free if index not in block]
            blocks.append([names[index] for index in block])
    for index in free:
        # Two assays that were both changed would otherwise pass for one and its follower.
        close = [one for one in range(len(origins), len(names)) if along[index, one] > PAIR_CORRELATION]
        mates = [names[one] for one in close if not any(names[one] in block for block in blocks)]
        blocks.append(
            [names[index], *(name for name in mates if _has_excess_shift(moments, name, origins, MIN_SINGLE_Z))]
        )
    return blocks


def _has_excess_shift(moments: Moments, name: str, known: Sequence[str], bar: float = MIN_BLOCK_Z) -> bool:
    own, left = moments.compute_z_scores(name), moments.adjust_for(list(dict.fromkeys(known)), [name])
    lead = np.abs(own).argmax()
    return bool(left.compute_z_scores(name)[lead] * np.sign(own[lead]) > bar * np.sqrt(left.inflation))
