"""The listed subgroups' disparities, as they stand in a record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from shiftaudit.data import binning
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.typed import match_values
from shiftaudit.errors import InputError
from shiftaudit.fairness.disparities import Disparity, GroupedSample, Grouping, find_disparities
from shiftaudit.records import disclosure
from shiftaudit.records.fairness import DisparityChange, DisparityResult
from shiftaudit.records.grouping import group_column
from shiftaudit.records.number_format import join_names
from shiftaudit.records.parts import Figure
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.patient_counts import SMALL_CELL, count_patients, has_small_cell

Key = tuple[str, str, str]  # a column, a group and a metric


def build_groupings(samples: PooledSamples, listed: pd.DataFrame, references: Mapping[str, str]) -> list[Grouping]:
    """Return the groups of each `listed` column that have enough patients. None are merged."""
    groupings = []
    for name, column in listed.items():
        limit = binning.LISTED_LEVELS if binning.is_named(column) else binning.LISTED_BANDS
        codes, titles = group_column(column, samples, limit)
        sizes = count_patients(codes, len(titles), samples.patients)
        names = {code: title for code, title in enumerate(titles) if sizes[code] > SMALL_CELL}
        if len(names) > 1:
            in_source = np.bincount(codes[samples.sides[0]], minlength=len(titles))
            # The last code is for a missing value, which describes nobody.
            largest = max(names, key=lambda code: (code < len(titles) - 1, in_source[code]))
            reference = _find_reference(str(name), names, references[str(name)]) if name in references else largest
            groupings.append(Grouping(str(name), codes, names, reference))
    return groupings


def _find_reference(column: str, names: dict[int, str], reference: str) -> int:
    is_match = match_values(RawColumn.from_values(list(names.values())), [reference]) >= 0
    if not is_match.any():
        raise InputError(
            f"`reference_groups` gives {reference!r} for {column!r}, whose groups are "
            f"{join_names(list(map(repr, names.values())))}."
        )
    return list(names)[int(is_match.argmax())]


def publish_disparities(sample: GroupedSample, found: Sequence[Disparity]) -> dict[Key, DisparityResult]:
    """The ratio is that of the published values, so that it tells nothing more than they do."""
    values = {
        (grouping.column, name, metric.name): value
        for grouping in sample.groupings
        for metric in sample.list_metrics()
        for name, value in _publish_values(sample, grouping, metric).items()
    }
    results = {}
    for one in found:
        own, other = values.get(one.key), values.get((one.column, one.reference, one.metric))
        value, reference = own and own.value, other and other.value
        ratio = low = high = None
        if own and other and value is not None and reference:
            ratio, low, high = disclosure.publish_ratio(own, other, (one.ratio, one.low, one.high))
        figures = {"value": value, "reference_value": reference, "ratio": ratio, "low": low, "high": high}
        fields = {
            name: getattr(one, name) for name in ("column", "group", "reference", "metric", "flagged", "explained")
        }
        results[one.key] = DisparityResult.model_validate(fields | figures)
    return results


def _publish_values(sample: GroupedSample, grouping: Grouping, metric: Metric) -> dict[str, Figure]:
    dataset, values = sample.select_dataset(metric), {}
    withheld = disclosure.find_withheld_groups(dataset, metric, grouping.codes)
    for code, name in grouping.names.items():
        rows = grouping.codes == code
        has_few_events = has_small_cell(dataset.predictions.is_event[rows], dataset.samples.get_patients(rows))
        if rows.any() and code not in withheld and not (metric.needs_label and has_few_events):
            values[name] = disclosure.publish_level(dataset.estimate_metric(metric, rows), metric)
    return values


def publish_table(sample: GroupedSample) -> dict[Key, DisparityResult]:
    return publish_disparities(sample, find_disparities(sample))


def list_disparity_changes(deployed: Mapping[Key, DisparityResult], sample: GroupedSample) -> list[DisparityChange]:
    """Return each disparity that is flagged in the `deployed` table, or under the other model of `sample`."""
    other, changes = publish_table(sample), []
    for key, before in deployed.items():
        after = other.get(key)
        if before.flagged or (after and after.flagged):
            changes.append(
                DisparityChange(
                    column=before.column,
                    group=before.group,
                    reference=before.reference,
                    metric=before.metric,
                    deployed=before.ratio,
                    other=Figure(value=after.ratio, low=after.low, high=after.high) if after else None,
                    was_flagged=before.flagged,
                    is_flagged=bool(after and after.flagged),
                )
            )
    return changes


def with_outputs(sample: GroupedSample, scores: np.ndarray, alerts: np.ndarray) -> GroupedSample:
    """Return the same patients and groups under another model's `scores` and `alerts`."""
    predictions = replace(sample.dataset.predictions, score=scores)
    return GroupedSample(replace(sample.dataset, predictions=predictions), sample.groupings, alerts)
