"""A column cut into a few named groups, none of which is named after a few patients."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shiftaudit.data import binning
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.records import disclosure
from shiftaudit.records.parts import GroupShare
from shiftaudit.stats.arrays import Ints
from shiftaudit.stats.patient_counts import SMALL_CELL, count_patients, is_small

OTHER = "other"
UNKNOWN = "unknown"
MAX_DRAWN = 8  # groups in a distribution
MAX_ORDERED = 40  # categories that are ranges, such as ages in fives


def group_column(column: pd.Series, samples: PooledSamples, limit: int) -> tuple[Ints, list[str]]:
    """Each row's group, and the groups' names. Missing values are the last group."""
    if binning.is_named(column):
        codes, levels = binning.find_common_levels(column, samples, limit)
        return codes, [*map(_format_level, levels), OTHER, UNKNOWN]
    codes, edges = binning.compute_band_edges(column, samples, limit)
    names = [f"{low:g} to <{high:g}" for low, high in zip(edges, edges[1:], strict=False)]
    names = [f"<{edges[0]:g}", *names, f"≥{edges[-1]:g}"] if edges else ["any value"]
    return codes, [*names, UNKNOWN]


def _format_level(level: object) -> str:
    return f"{level:g}" if isinstance(level, float) else str(level)


def _order_ranges(column: pd.Series) -> tuple[Ints, list[str]] | None:
    """Categories that are ranges of a number, from the lowest up. Missing values are the last group."""
    codes, levels = pd.factorize(column, sort=True)
    names = pd.Series(list(map(_format_level, levels[: MAX_ORDERED + 1])), dtype=str)
    starts = pd.to_numeric(names.str.extract(r"^(?:under|over)?\W*(\d+(?:\.\d+)?)")[0])
    if len(names) > MAX_ORDERED or starts.isna().any() or names.str.isdigit().all():
        return None
    order = np.lexsort([~names.str.match("<|≤|under"), starts])
    return np.r_[np.argsort(order), len(order)][codes], [*names[order], UNKNOWN]


def publish_distribution(column: pd.Series, samples: PooledSamples) -> list[GroupShare]:
    """The share of each side in each group. A share is None where it is too few patients to show."""
    codes, names = group_column(column, samples, MAX_DRAWN)
    slices_and_keys = zip(samples.sides, samples.cell_keys.by_sample, strict=True)
    source, target = (
        disclosure.publish_shares(codes[rows], len(names), samples.get_patients(rows), key)
        for rows, key in slices_and_keys
    )
    cells = zip(names, source, target, strict=True)
    return [
        GroupShare(name=name, source=before, target=after) for name, before, after in cells if (before, after) != (0, 0)
    ]


def build_subgroups(dataset: EvaluationDataset, column: pd.Series) -> tuple[Ints, dict[int, str]]:
    """Each row's subgroup, and their names. Those with few patients or outcomes on a side are merged.

    Where the groups have an order, only neighbours are.
    """
    samples = dataset.samples
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    ranges = _order_ranges(column) if is_category else None
    codes, names = ranges or group_column(
        column, samples, binning.LISTED_LEVELS if binning.is_named(column) else binning.LISTED_BANDS
    )
    outcome = dataset.predictions.is_event
    merged = merge_small(
        codes, 2 * samples.is_target.astype(int) + outcome, samples.patients, bool(ranges) or not is_category
    )
    sizes = count_patients(codes, len(names), samples.patients)
    titles: dict[int, list[str]] = {}
    for code in np.flatnonzero(sizes):
        titles.setdefault(int(merged[code]), []).append(names[code] if sizes[code] > SMALL_CELL else OTHER)
    return merged[codes], {code: " + ".join(dict.fromkeys(parts)) for code, parts in titles.items()}


def merge_small(groups: Ints, cells: Ints, patients: Ints | None, neighbours_only: bool) -> Ints:
    """Merge groups until none has a small cell. Gives, for each group's code, the code that it now goes by."""
    size, kinds = int(groups.max()) + 1, int(cells.max()) + 1
    merged = np.arange(size)
    while True:
        counts = count_patients(merged[groups] * kinds + cells, size * kinds, patients).reshape(size, kinds)
        live = list(np.flatnonzero(counts.any(axis=1)))
        unsafe = [group for group in live if any(map(is_small, counts[group]))]
        if not unsafe or len(live) == 1:
            return merged
        group = min(unsafe, key=lambda code: counts[code].sum())
        index = live.index(group)
        partners = live[max(index - 1, 0) : index + 2] if neighbours_only else live
        partner = min((code for code in partners if code != group), key=lambda code: counts[code].sum())
        merged[np.isin(merged, [group, partner])] = min(group, partner)
