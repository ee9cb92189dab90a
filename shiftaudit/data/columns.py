"""What each column is, and the inputs in those types. Every command and the library come through here."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from shiftaudit.config.file_format import INPUT_TYPES, ColumnType, check_column_types, normalize_header
from shiftaudit.data import patient_clusters, value_checks
from shiftaudit.data.copies import hash_distinct_rows, identify_patients_by_copy
from shiftaudit.data.patients import Patients, identify_patients_by_id, read_patient_ids
from shiftaudit.data.tables.names import is_lifelong, is_named_as_duration, is_named_as_follow_up
from shiftaudit.data.tables.proposals import InferredColumnType, infer_input_type, infer_type
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import Sides, as_type
from shiftaudit.errors import InputError
from shiftaudit.parallel import map_in_parallel
from shiftaudit.stats.arrays import Floats, Ints
from shiftaudit.stats.graph import Graph, GraphSpec, build_default_graph

MAX_CELLS = 100_000_000
MAX_UNCOPIED_COLUMNS = 90  # columns; a copy costs memory, but pandas warns of a frame in over 100 pieces
DECLARED = "declared"
THE_LABEL = "the label"
LEAK = "gives the outcome away"


@dataclass(frozen=True)
class Roles:
    """What the user has said of the columns. `others` have a job, such as `time`, that gives them a type."""

    declared: dict[str, ColumnType] = field(default_factory=dict)
    inputs: tuple[str, ...] | None = None
    label: str | None = None
    scores: tuple[str, ...] = ()
    patient: str | None = None
    subgroups: tuple[str, ...] = ()
    others: dict[str, InferredColumnType] = field(default_factory=dict)

    @property
    def named(self) -> list[str]:
        """The columns that have been given a part in the audit."""
        inputs = self.inputs or [name for name, kind in self.declared.items() if kind in INPUT_TYPES]
        return [*_list_role_types(self), *self.subgroups, *inputs]

    @classmethod
    def from_keywords(
        cls,
        graph: GraphSpec | None,
        label: str | None,
        scores: Iterable[str],
        patient: str | None,
        declared: Mapping[str, ColumnType] | None,
    ) -> Roles:
        """From the library's keywords."""
        check_column_types(declared)
        inputs = None if graph is None else tuple(name for name in Graph.from_spec(graph).all_columns if name != label)
        return cls(dict(declared or {}), inputs, label, tuple(scores), patient)


@dataclass(frozen=True)
class Columns:
    """`table` holds the inputs and subgroups, as floats or categoricals, one sample after another."""

    types: dict[str, InferredColumnType]
    inputs: tuple[str, ...]
    table: pd.DataFrame
    patients: Ints | None
    notes: tuple[str, ...]

    @property
    def declarations(self) -> dict[str, ColumnType]:
        return {name: found.type for name, found in self.types.items()}

    def build_graph(self, spec: GraphSpec | None, label: str | None) -> Graph:
        """The graph of the columns that can be inputs; by default, all of them in one node."""
        graph = Graph.from_spec(spec or build_default_graph(self.inputs, label))
        if label is not None and graph.find_node(label) is None:
            raise InputError(f"The label {label!r} is in no node. Add a node such as outcome: {{columns: [{label}]}}.")
        return graph.without_columns(set(graph.all_columns) - {*self.inputs, label})


def infer_schema(tables: Sequence[Table], labels: Floats | None, roles: Roles) -> Columns:
    """Settle each column's type, and read the inputs and subgroups as theirs. `labels` are all the tables'."""
    for name in roles.declared:
        if roles.inputs is None and roles.declared[name] in INPUT_TYPES and name not in tables[0]:
            raise InputError(f"{tables[0].describe_missing_column(name)} It is listed under `columns`.")
    if (cells := sum(map(len, tables)) * len(roles.inputs or tables[0].names)) > MAX_CELLS:
        raise InputError(f"The inputs hold {cells:,} cells; the limit is {MAX_CELLS:,}. Audit fewer rows or columns.")
    reader = _Reader(tables, None if labels is None else labels[: len(tables[0])], roles)
    names, rows = _list_columns(tables[0], roles), sum(map(len, tables))
    read = {name: one for name, one in zip(names, map_in_parallel(reader.read_column, names, rows), strict=True) if one}
    types, inputs = {name: one.type for name, one in read.items()}, [name for name in read if read[name].is_input]
    if not inputs and roles.inputs is None and not any(roles.scores):
        raise InputError("The source has no column that could be an input. Name them in `inputs` or in a graph.")
    typed = {name: one.values for name, one in read.items() if one.values is not None}
    table = pd.DataFrame(typed, index=pd.RangeIndex(rows), copy=len(typed) > MAX_UNCOPIED_COLUMNS)
    patients = _identify_patients(tables, roles, types, table[inputs], labels)
    notes, hashes = [*(one.note for one in read.values()), patients.note], patients.hashes
    lacks_id = np.ones(rows, dtype=bool) if patients.lacks_id is None else patients.lacks_id
    if (clusters := patient_clusters.find_patient_clusters(table, labels, lacks_id)) is not None:
        own = hash_distinct_rows(table) if hashes is None else hashes
        notes, hashes = [*notes, patient_clusters.NOTE], np.where(clusters > 0, clusters, own)
    return Columns(types, tuple(inputs), table, hashes, tuple(filter(None, notes)))


@dataclass(frozen=True)
class _Column:
    """It has `values` if it is an input or a subgroup."""

    type: InferredColumnType
    values: Floats | pd.Categorical | None = None
    is_input: bool = False
    note: str | None = None


class _Reader:
    """Reads one column at a time, so that each is parsed once and only its typed form is kept."""

    def __init__(self, tables: Sequence[Table], labels: Floats | None, roles: Roles) -> None:
        self.tables, self.labels, self.roles = tables, labels, roles
        self.declared = {normalize_header(name): kind for name, kind in roles.declared.items()}
        self.jobs = {normalize_header(name): job for name, job in _list_role_types(roles).items()}
        self.subgroups = set(map(normalize_header, roles.subgroups))
        self.listed = set(roles.inputs or ())
        ages = [name for name in tables[0].names if is_lifelong(name) and tables[0].is_unique(name)]
        self.lifelong = tables[0][ages[0]].numbers.values if ages else None
        self.of_model = None
        if labels is not None and roles.inputs is None and len(roles.scores) == 1 and roles.scores[0] in tables[0]:
            self.of_model = value_checks.estimate_auroc(tables[0][roles.scores[0]].numbers.values, labels)

    def read_column(self, name: str) -> _Column | None:
        key, listed = normalize_header(name), name in self.listed
        by_default = self.roles.inputs is None and key not in self.jobs
        if not (
            listed or by_default or key in self.subgroups or all(t.is_unique(name) for t in self.tables if name in t)
        ):
            return None
        sides = [table[name] for table in self.tables if name in table or table is self.tables[0]]
        found = self._infer_type(name, sides, listed)
        is_input = found.type in INPUT_TYPES and (listed or by_default)
        note = _describe_exclusion(name, found) if listed and not is_input and found.reason != DECLARED else None
        if key in self.subgroups and found.type == "id":
            raise InputError(f"Column {name!r} is an id, so it cannot be among the `subgroups`.")
        if not is_input and key not in self.subgroups:
            return _Column(found, note=note)
        for table in (table for table in self.tables if name not in table):
            raise InputError(table.describe_missing_column(name))
        kind = found.type if found.type in INPUT_TYPES else infer_input_type(sides)
        typed = as_type(sides, kind, f" If they are codes, declare it under `columns` (--column {name}=category).")
        if is_input and found.reason != DECLARED and self._is_follow_up(name, typed):
            note = (
                f"Column {name!r} looks like follow-up time. If it is, set `duration` (--duration) and `horizon_days`: "
                "as an input it leaks the outcome, and patients who left early count as free of the event."
            )
        if by_default and is_input and found.reason != DECLARED and self._is_leak(typed):
            leak = f"Column {name!r} {LEAK}. As a leak it is no input, unless `columns` declares it one."
            note = f"{leak} {note}" if note else leak
            return _Column(InferredColumnType("ignore", LEAK), typed, note=note)
        if is_input:
            _reject_recoded(name, typed, self.tables)
        return _Column(found, typed, is_input, note)

    def _infer_type(self, name: str, sides: Sides, listed: bool) -> InferredColumnType:
        key = normalize_header(name)
        if key in self.jobs and not listed:
            job = self.jobs[key]
            return InferredColumnType(infer_input_type(sides), THE_LABEL) if job.reason == THE_LABEL else job
        if key in self.declared:
            return InferredColumnType(self.declared[key], DECLARED)
        found = infer_type(sides, None if is_lifelong(name) else self.lifelong, listed)
        # Only between tables do ids and dates pass for a shift.
        if listed and len(self.tables) == 1 and found.type not in INPUT_TYPES:
            return InferredColumnType(infer_input_type(sides))
        return found

    def _is_follow_up(self, name: str, typed: Floats | pd.Categorical) -> bool:
        if self.labels is None or isinstance(typed, pd.Categorical):
            return False
        return is_named_as_follow_up(name) or (
            is_named_as_duration(name) and value_checks.is_shorter_for_events(typed[: len(self.labels)], self.labels)
        )

    def _is_leak(self, typed: Floats | pd.Categorical) -> bool:
        labels = self.labels
        return labels is not None and value_checks.is_leak(pd.Series(typed[: len(labels)]), labels, self.of_model)


def _describe_exclusion(name: str, found: InferredColumnType) -> str:
    if found.certain:
        what = "looks like an id or a timestamp" if found.type != "ignore" else "is no number or category"
        raise InputError(f"Column {name!r} {what} ({found.reason}). Take it out of the graph.")
    return (
        f"Column {name!r} looks like {'an id' if found.type == 'id' else 'a time'}, so it was left out of the "
        "graph. If it is a number or a category, declare that under `columns`."
    )


def _list_role_types(roles: Roles) -> dict[str, InferredColumnType]:
    jobs = roles.others | dict.fromkeys(roles.scores, InferredColumnType("number", "the score"))
    if roles.patient:
        jobs[roles.patient] = InferredColumnType("id", "the patient")
    if roles.label:
        jobs[roles.label] = InferredColumnType("number", THE_LABEL)
    return jobs


def _list_columns(table: Table, roles: Roles) -> list[str]:
    """In the table's order, and as the user spells them."""
    named: dict[str, list[str]] = {}
    for name in dict.fromkeys([*(roles.inputs or ()), *roles.subgroups]):
        named.setdefault(normalize_header(name), []).append(name)
    found = [name for header in table.names for name in named.get(normalize_header(header), [header])]
    return list(dict.fromkeys([*found, *(name for names in named.values() for name in names)]))


def _reject_recoded(name: str, typed: Floats | pd.Categorical, tables: Sequence[Table]) -> None:
    if isinstance(typed, pd.Categorical) and len(tables) > 1:
        before, after = (set(pd.unique(codes)) - {-1} for codes in np.split(typed.codes, [len(tables[0])]))
        if min(len(before), len(after)) > 1 and not before & after:
            raise InputError(
                f"Column {name!r} has no category in common between the source and the target. "
                f"Code them alike, or declare it `ignore` under `columns` (--column {name}=ignore)."
            )


def _identify_patients(
    tables: Sequence[Table],
    roles: Roles,
    types: dict[str, InferredColumnType],
    inputs: pd.DataFrame,
    labels: Floats | None,
) -> Patients:
    if roles.patient:
        return read_patient_ids(tables, roles.patient)
    ids = [name for name, found in types.items() if found.type == "id" and all(name in table for table in tables)]
    if found := identify_patients_by_id(tables, ids):
        return found
    given = [name for name in roles.scores if name not in inputs and all(name in table for table in tables)]
    scores = {name: np.concatenate([table[name].numbers.values for table in tables]) for name in given}
    return identify_patients_by_copy(inputs.assign(**scores), labels, len(tables[0]), given)
