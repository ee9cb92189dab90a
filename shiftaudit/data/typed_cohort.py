"""From tables and settings to the rows, columns and graph of one audit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pandas as pd

from shiftaudit.config.file_format import normalize_header
from shiftaudit.config.sections import Analysis, Model, Period
from shiftaudit.data.cohort import Cohort
from shiftaudit.data.columns import Columns, Roles, infer_schema
from shiftaudit.data.evaluation_dataset import SCORE_INPUT
from shiftaudit.data.predictions import check_threshold, list_score_columns
from shiftaudit.data.score_scale import YES_THRESHOLD, is_yes_no
from shiftaudit.data.scoring import ScoringTask
from shiftaudit.data.selection import choose_cohort
from shiftaudit.data.tables.names import is_named_as_sample_weight
from shiftaudit.data.tables.proposals import InferredColumnType
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import as_keys
from shiftaudit.errors import InputError
from shiftaudit.stats.arrays import Flags, Floats
from shiftaudit.stats.graph import Graph, build_default_graph
from shiftaudit.steps import Run, run_directly

MATCHED = 0.9  # of the events; the rest can be of stays that were never scored
CASE_MIX = "case mix"  # the node of the scores and the subgroups, in a table that has no other inputs
OUTCOME_ROLES = ("duration", "sample_weight", "label_probability", "proxy_label", "treatment")


@dataclass(frozen=True)
class TypedCohort:
    """`columns` has one row for each stay, at the point that `keep` says. With `is_validation` there is no target."""

    settings: Analysis
    cohort: Cohort
    columns: Columns
    graph: Graph
    keep: str
    is_validation: bool = False

    @property
    def notes(self) -> list[str]:
        join, matched, notes = self.settings.outcomes, self.cohort.target.matched, list(self.cohort.notes)
        if join and join.events_only and matched is not None and matched.sum() < MATCHED * len(matched):
            notes.append(f"Under {MATCHED:.0%} of the events match a stay in the log. Check `outcomes.key`.")
        weights = [name for table in self.cohort.rows for name in table.names if is_named_as_sample_weight(name)]
        if weights and not self.settings.sample_weight:
            notes.append(
                f"Column {weights[0]!r} looks like a sampling weight. If it is, set `sample_weight` (--sample-weight), "
                "or the sampling will read as drift."
            )
        return [*notes, *self.columns.notes]

    def build_scoring_task(self, model: Model) -> ScoringTask:
        inputs = set(map(normalize_header, self.columns.inputs))
        in_file_order = [name for name in self.cohort.source.rows.names if normalize_header(name) in inputs]
        return ScoringTask(
            tables=self.cohort.rows,
            inputs=model.inputs or in_file_order,
            ordered=bool(model.inputs),
            event=self.settings.event,
            classes=self.cohort.classes,
            logged=model.score,
            output=model.output,
            horizon_days=self.settings.horizon_days,
        )

    def select_first_scores(self, run: Run) -> TypedCohort:
        """With each stay as it was when first scored."""
        if self.keep != "last":
            return replace(self, keep="first")
        roles = replace(build_roles(self.settings), declared=self.columns.declarations, inputs=self.columns.inputs)
        return replace(
            self, columns=run("types", infer_schema, self.cohort.select_stay_rows("first"), None, roles), keep="first"
        )

    def select_stays(self, kept: Flags, reason: str) -> TypedCohort:
        """With some of the target's stays."""
        stays, columns = np.r_[np.ones(self.cohort.source.stay_count, dtype=bool), kept], self.columns
        patients = None if columns.patients is None else columns.patients[stays]
        return replace(
            self,
            cohort=replace(self.cohort, target=self.cohort.target.select_stays(kept, reason)),
            columns=replace(columns, table=columns.table[stays].reset_index(drop=True), patients=patients),
        )

    def match_scores(self, scores: Floats) -> TypedCohort:
        """With the labels as the classes' numbers if the scores are for several classes.

        For a model that gives only yes or no, a yes is an alert.
        """
        if self.settings.threshold is None and is_yes_no(scores):
            return replace(self, settings=self.settings.model_copy(update={"threshold": YES_THRESHOLD}))
        check_threshold(self.cohort.reduce_scores(scores, self.keep), self.settings.threshold, self.is_validation)
        return replace(self, cohort=self.cohort.encode_classes()) if np.ndim(scores) == 2 else self


def build_cohort(
    tables: Mapping[str, Table],
    settings: Analysis,
    as_of: datetime,
    *,
    periods: Sequence[Period] = (Period(), Period()),
    one_log: bool = False,
    other_scores: Sequence[str] = (),
    run: Run = run_directly,
) -> TypedCohort:
    """`tables` are the source, the target and any outcomes; `one_log` says that the first two share a path."""
    cohort = choose_cohort(dict(tables), list(periods), one_log, settings, as_of, run)
    if settings.encounters and settings.patient:
        _reject_shared_stays(cohort, settings.encounters.id, settings.patient)
    labels = cohort.labels if settings.label else None
    columns = run(
        "types", infer_schema, cohort.select_stay_rows(settings.keep), labels, build_roles(settings, other_scores)
    )
    if settings.graph or settings.inputs or set(columns.inputs) - set(settings.subgroups):
        graph = columns.build_graph(settings.graph_spec, settings.label)
    else:
        graph = Graph.from_spec(build_default_graph([*columns.inputs, SCORE_INPUT], settings.label, CASE_MIX))
    if settings.hides_labels:
        _check_hidden_labels(settings, cohort, graph)
    return TypedCohort(settings, cohort, columns, graph, settings.keep)


def _reject_shared_stays(cohort: Cohort, stay_id: str, patient_id: str) -> None:
    """A number that restarts for each patient would join the stays of many into one. Merged records give a few."""
    for sample in cohort.sides.values():
        patients = pd.Series(as_keys(sample.rows[patient_id])[0])
        is_shared = patients.where(patients >= 0).groupby(sample.stay).nunique() > 1
        if is_shared.to_numpy()[sample.stay].sum() > len(patients) / 2:
            raise InputError(
                f"Most values of {stay_id!r} occur under several values of {patient_id!r}. `encounters.id` must name "
                "one stay of one patient, so join the two into one column."
            )


def _check_hidden_labels(settings: Analysis, cohort: Cohort, graph: Graph) -> None:
    subject = "`duration`, `event_time`, `label_probability` and `treatment`"
    if cohort.labels_are_classes or not np.isin(cohort.labels[~np.isnan(cohort.labels)], (0, 1)).all():
        raise InputError(f"{subject} need a yes/no label, and {settings.label!r} has other values. Set `event`.")
    if not graph.is_leaf(settings.label):
        raise InputError(f"With {subject}, {settings.label!r} must be alone in a node that has no children.")
    for role in OUTCOME_ROLES:
        if role != "sample_weight" and (column := getattr(settings, role)) in graph.all_columns:
            raise InputError(f"Column {column!r} is the `{role}`, so it cannot be an input. Remove it from the graph.")


def build_roles(settings: Analysis, other_scores: Sequence[str] = ()) -> Roles:
    stays, join = settings.encounters, settings.outcomes
    times = [settings.time, settings.outcome_time, stays and stays.before, join and join.closed]
    ids = [stays and stays.id, join and join.key, settings.reviews and settings.reviews.key]
    others = dict.fromkeys(settings.where, InferredColumnType("ignore", "selects the rows"))
    others |= {name: InferredColumnType("time", "in the settings") for name in times if isinstance(name, str)}
    others |= {name: InferredColumnType("id", "in the settings") for name in ids if isinstance(name, str)}
    others |= {
        column: InferredColumnType("ignore", f"the {role}")
        for role in OUTCOME_ROLES
        if (column := getattr(settings, role))
    }
    scores = dict.fromkeys([*list_score_columns(settings.model.score), *other_scores])
    roles = Roles.from_keywords(settings.graph_spec, settings.label, scores, settings.patient, settings.columns)
    inputs = tuple(settings.inputs) if settings.inputs and roles.inputs is None else roles.inputs
    return replace(roles, inputs=inputs, subgroups=tuple(settings.subgroups), others=others)
