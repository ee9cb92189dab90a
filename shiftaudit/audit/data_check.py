"""Reporting how the tables were read, and what in them looks wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from shiftaudit.data import value_checks
from shiftaudit.data.predictions import list_absent_events, list_event_values, list_score_columns
from shiftaudit.data.scoring import Scores
from shiftaudit.data.tables.names import is_named_as_post_outcome
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import as_keys
from shiftaudit.data.typed_cohort import TypedCohort
from shiftaudit.messages import data_check as messages
from shiftaudit.records.data_check import ColumnCheck, DataCheck, FileCheck
from shiftaudit.stats.estimates import Estimate


def check_data(tables: Mapping[str, Table], prepared: TypedCohort, scores: Scores | None) -> DataCheck:
    columns = prepared.columns
    notes, of_model = prepared.notes, None
    if scores is not None:
        by_side = _estimate_discrimination(prepared, scores)
        of_model = by_side.get("source")
        notes += [*scores.remarks, *_check_direction(by_side, prepared.settings.model.uri is not None)]
        if prepared.settings.model.uri is None and (codes := value_checks.find_sentinels(scores.values.ravel())):
            notes.append(messages.describe_sentinels(list_score_columns(prepared.settings.model.score)[0], codes))
    notes += [*_check_label_values(prepared), *_check_leaks(prepared, of_model), *_check_sentinels(prepared)]
    return DataCheck(
        [FileCheck(table.side, len(table), table.skipped) for table in tables.values()],
        {name: ColumnCheck(c.type, c.reason, name in columns.inputs) for name, c in columns.types.items()},
        notes,
    )


def _estimate_discrimination(prepared: TypedCohort, scores: Scores) -> dict[str, Estimate]:
    if scores.values.ndim > 1:
        return {}
    cohort = prepared.cohort
    of_side = np.split(cohort.reduce_scores(scores.values, prepared.keep), [cohort.source.stay_count])
    found = {
        name: value_checks.estimate_auroc(values, side.outcomes.labels)
        for (name, side), values in zip(cohort.sides.items(), of_side, strict=True)
    }
    return {name: auroc for name, auroc in found.items() if auroc}


def _check_direction(by_side: dict[str, Estimate], from_model: bool) -> Iterator[str]:
    if aurocs := {name: auroc.value for name, auroc in by_side.items() if auroc.high < 0.5}:
        yield messages.describe_reversed_score(aurocs, from_model)


def _check_label_values(prepared: TypedCohort) -> Iterator[str]:
    settings, source = prepared.settings, prepared.cohort.source.rows
    if settings.label and settings.label in source and settings.event is not None:
        values = as_keys(source[settings.label])[0].max() + 1
        if values > 2 and not settings.has_follow_up:
            yield messages.describe_label_values(settings.label, values, list_event_values(settings.event))
        if absent := list_absent_events(source[settings.label], settings.event):
            yield messages.describe_absent_events(absent)


def _check_leaks(prepared: TypedCohort, of_model: Estimate | None) -> Iterator[str]:
    columns, labels = prepared.columns, prepared.cohort.source.outcomes.labels
    leaking = [
        name for name in columns.inputs if value_checks.is_leak(columns.table[name][: len(labels)], labels, of_model)
    ]
    yield from map(messages.describe_leak, leaking)
    later = [name for name in columns.inputs if name not in leaking and is_named_as_post_outcome(name)]
    if later and prepared.settings.label:
        yield messages.describe_post_outcome_names(later)


def _check_sentinels(prepared: TypedCohort) -> Iterator[str]:
    columns, sources = prepared.columns, prepared.cohort.source.stay_count
    for name, column in columns.table.select_dtypes(float).items():
        sides = [column.to_numpy(), *np.split(column.to_numpy(), [sources])]
        if codes := sorted({code for side in sides for code in value_checks.find_sentinels(side)}):
            yield messages.describe_sentinels(str(name), codes)
