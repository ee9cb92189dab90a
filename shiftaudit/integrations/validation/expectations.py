"""The expectations that we make from a deployment's columns and its source. They hold no patient's own value."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
from pydantic import BaseModel, ConfigDict, JsonValue

from shiftaudit.config.file_format import PLAIN, FileFormat
from shiftaudit.data.scored_cohort import MIN_JUDGED
from shiftaudit.records import disclosure
from shiftaudit.stats.arrays import Ints
from shiftaudit.stats.patient_counts import SMALL_CELL, count_patients

OUTLYING = 0.02  # of the rows may lie outside the source's range or categories
MISSING_MARGIN = 0.1  # of the rows; habits of testing move by less
MAX_PROFILED = 200  # columns; an embedding's would take minutes and say nothing
MAX_CATEGORIES = 200  # beyond which new codes turn up every night
STANDARD_ERRORS = 3  # of a share, allowed for chance on each sample


class Expectation(BaseModel):
    """As Great Expectations saves one. In `meta`, `says` words its failure, and `shiftaudit` marks it as ours."""

    model_config = ConfigDict(extra="allow")

    type: str
    kwargs: dict[str, JsonValue]
    meta: dict[str, JsonValue] = {}

    @classmethod
    def build_generated(cls, type: str, says: str, blocking: bool = False, **kwargs: JsonValue) -> Expectation:
        made = cls(type=type, kwargs=kwargs, meta={"says": says, "blocking": blocking})
        made.meta["shiftaudit"] = made._compute_digest()
        return made

    def _compute_digest(self) -> str:
        # Great Expectations saves 1 as 1.0.
        content = json.loads(json.dumps([self.type, self.kwargs, self.blocking]), parse_int=float)
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:8]

    @property
    def is_ours(self) -> bool:
        """One of ours that a user has edited is theirs."""
        return self.meta.get("shiftaudit") == self._compute_digest()

    @property
    def blocking(self) -> bool:
        return bool(self.meta.get("blocking"))

    @property
    def column(self) -> str | None:
        return str(self.kwargs["column"]) if "column" in self.kwargs else None


@dataclass(frozen=True)
class Side:
    """A side's audited rows: the `inputs`, label and scores typed, and its other columns as the file has them."""

    table: pd.DataFrame
    inputs: list[str]
    patients: Ints | None
    form: FileFormat = PLAIN
    timezone: str = "UTC"


def compute_sampling_margin(share: float, rows: int) -> float:
    """How far a share of this many rows may fall by chance."""
    return STANDARD_ERRORS * math.sqrt(share * (1 - share) / rows)


def generate_expectations(source: Side, label: str | None, scores: list[str]) -> list[Expectation]:
    """Make the expectations that the source sets for a target."""
    found = list(_generate_structural(source.table, label, scores))
    for name in source.inputs[:MAX_PROFILED] if len(source.table) else []:
        found += [
            *_generate_missingness(source.table[name]),
            *_generate_value_checks(source.table[name], source.patients),
        ]
    return found


def _generate_structural(source: pd.DataFrame, label: str | None, scores: list[str]) -> Iterator[Expectation]:
    yield Expectation.build_generated(
        "expect_table_row_count_to_be_between", f"The {{side}} has fewer than {MIN_JUDGED} rows.", min_value=MIN_JUDGED
    )
    binary = label is None or source[label].dropna().isin([0, 1]).all()
    if label and binary:
        says = f"The label {label!r} of the {{side}} has values other than 0 and 1. "
        says += f"If 9 is unknown, list {label}=9 in `files.missing`."
        yield Expectation.build_generated(
            "expect_column_values_to_be_in_set", says, True, column=label, value_set=[0, 1]
        )
    for name in scores:
        values = source[name].dropna()
        if (binary or len(scores) > 1) and values.between(0, 1).all() and (values % 1).any():
            says = (
                f"Scores in {name!r} lie between 0 and 1 in the source but not in the {{side}}. Put them on one scale."
            )
            yield Expectation.build_generated(
                "expect_column_values_to_be_between", says, True, column=name, min_value=0, max_value=1
            )


def _compute_mostly(share: float, margin: float, rows: int) -> float:
    """Rounded down to a twentieth or a hundredth, whichever a few patients cannot move."""
    steps = 100 if rows > 100 * SMALL_CELL else 20
    return math.floor(steps * (share - margin - compute_sampling_margin(share, rows))) / steps


def _generate_missingness(column: pd.Series) -> Iterator[Expectation]:
    present = column.notna().mean()
    for kind, share, word in (("not_be_null", present, "more"), ("be_null", 1 - present, "less")):
        if (mostly := _compute_mostly(share, MISSING_MARGIN, len(column))) > 0:
            says = f"{column.name} is missing {word} often than in the source."
            yield Expectation.build_generated(
                f"expect_column_values_to_{kind}", says, column=str(column.name), mostly=mostly
            )


def _generate_value_checks(column: pd.Series, patients: Ints | None) -> Iterator[Expectation]:
    name, present = str(column.name), column.notna().to_numpy()
    values = column[present]
    allowed: dict[str, JsonValue]
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, categories = values.cat.codes.to_numpy(), values.cat.categories
        common = categories[
            count_patients(codes, len(categories), None if patients is None else patients[present]) > SMALL_CELL
        ]
        if not 0 < len(common) <= MAX_CATEGORIES:
            return
        kind, says = "in_set", f"{name} has categories that are new, or rare in the source."
        allowed, inside = {"value_set": common.tolist()}, values.isin(common)
    else:
        own = values if patients is None else values.groupby(patients[present]).median()
        if (bounds := disclosure.publish_bounds(own.to_numpy())) is None:
            return
        kind, says = "between", f"{name} has values outside the source's range."
        allowed, inside = {"min_value": bounds[0], "max_value": bounds[1]}, values.between(*bounds)
    if (mostly := _compute_mostly(inside.mean(), OUTLYING, len(values))) > 0:
        yield Expectation.build_generated(
            f"expect_column_values_to_be_{kind}", says, False, column=name, mostly=mostly, **allowed
        )
