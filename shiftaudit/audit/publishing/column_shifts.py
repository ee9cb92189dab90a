"""Inside a shifted node: which columns moved given the node's parents, and how."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from shiftaudit.attribution.ratios import Mechanism, compute_offset
from shiftaudit.attribution.terms import build_shift_terms
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.data_quality.input_faults import detect_unit_change
from shiftaudit.parallel import map_in_parallel
from shiftaudit.records import disclosure
from shiftaudit.records.causes import Movement
from shiftaudit.records.grouping import OTHER, UNKNOWN, publish_distribution
from shiftaudit.stats.features import encode_features
from shiftaudit.stats.graph import Graph

MAX_TESTED = 24  # columns of a node, those whose means moved the most
MAX_SHOWN = 9  # columns a node, which is three rows of charts
LEVEL = 0.01  # shared among a node's columns
MISSING_CHANGE = 0.1  # of the rows, from which it is remarked on


def publish_column_shifts(
    samples: PooledSamples,
    graph: Graph,
    mechanisms: dict[str, Mechanism],
    nodes: Collection[str],
    origins: Mapping[str, list[str]] | None = None,
) -> dict[str, list[Movement]]:
    """Describe each node's origins or, where none is known, the columns that moved in it."""
    moved = {
        node: (origins or {}).get(node) or _find_shifted_columns(samples, graph, mechanisms, node) for node in nodes
    }
    shown = list(dict.fromkeys(name for names in moved.values() for name in names[:MAX_SHOWN]))
    rows = samples.representative_rows
    described = map_in_parallel(lambda name: _publish_shift(rows, rows.table[name]), shown, len(rows))
    return {node: [described[shown.index(name)] for name in names[:MAX_SHOWN]] for node, names in moved.items()}


def _find_shifted_columns(
    samples: PooledSamples, graph: Graph, mechanisms: dict[str, Mechanism], node: str
) -> list[str]:
    """Given the node's parents, the clearest first."""
    if len(graph.columns[node]) == 1:
        return list(graph.columns[node])
    sample = samples.subsample
    parents = sample.encode_nodes(graph, *graph.parents[node])
    offset = compute_offset(samples, [mechanisms[name] for name in sorted(graph.find_ancestors()[node])])
    features = {
        name: encode_features(sample.table, [name], sample.source_count, sample.inverse_design_effect)
        for name in graph.columns[node]
    }
    distance = {
        column: np.abs(np.subtract(*(own.flexible[:, side].mean(axis=1) for side in sample.sides))).max(initial=0)
        for column, own in features.items()
    }
    ranked = sorted(distance, key=lambda column: -distance[column])[:MAX_TESTED]
    p_values = {name: build_shift_terms(sample, features[name], parents).test_shift(sample, offset) for name in ranked}
    return [column for column in ranked if p_values[column] < LEVEL / len(features)] or ranked[:1]


def _publish_shift(samples: PooledSamples, column: pd.Series) -> Movement:
    groups, missing = publish_distribution(column, samples), column.isna().to_numpy()
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    unseen = [group.name for group in groups if group.source == 0 and group.name not in (OTHER, UNKNOWN)]
    before, after = (missing[side].mean() for side in samples.sides)
    unit = None if categorical else detect_unit_change(str(column.name), samples)
    return Movement(
        column=str(column.name),
        distribution=groups,
        missing=disclosure.publish_sample_shares(missing, samples),
        missing_changed=bool(abs(after - before) > MISSING_CHANGE),
        new_categories=unseen if categorical else [],
        unit_factor=unit.factor if unit else None,
    )
