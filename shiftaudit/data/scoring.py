"""Scores from a fitted model, equal to those that it gives when it is called on the user's own frame."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shiftaudit.config.file_format import normalize_header
from shiftaudit.data.agreement import SAME_MODEL, Agreement, measure_agreement
from shiftaudit.data.features import CONSTANT_COLUMN, Feature, describe_features, get_feature_names
from shiftaudit.data.model_inputs import build_model_input
from shiftaudit.data.model_outputs import build_risk_function, select_event_scores
from shiftaudit.data.predictions import NOT_SCORED, Score, list_score_columns, read_scores
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import match_values
from shiftaudit.errors import InputError
from shiftaudit.stats.arrays import Floats

PROBED_ROWS = 200
SURVIVAL_METHOD = "predict_survival_function"
METHODS = (SURVIVAL_METHOD, "predict_proba", "inplace_predict", "decision_function", "predict")


@dataclass(frozen=True)
class Scores:
    """`values` are `(rows,)`, or `(rows, classes)` in the order of the label's classes."""

    values: Floats
    notes: tuple[str, ...] = ()
    agreement: Agreement | None = None

    @property
    def remarks(self) -> list[str]:
        return [*self.notes, *([str(self.agreement)] if self.agreement else [])]


@dataclass(frozen=True)
class ScoringTask:
    """What a model is to score. `inputs` serve if it names none, and `ordered` says that the user gave their order.

    `classes` are the label's values in sorted order, and `logged` the scores to check the model's against. `output`
    names the model's column or class that is the score. A survival model's score is its risk by `horizon_days`.
    """

    tables: list[Table]
    inputs: Sequence[str] = ()
    ordered: bool = False
    event: object = None
    classes: list[str] | None = None
    logged: Score | None = None
    output: str | None = None
    horizon_days: float | None = None


@dataclass(frozen=True)
class Scorer:
    """A fitted model or a function of a frame. `notes` are doubts that arose in loading it."""

    model: Any
    signature: tuple[Feature, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def named(self) -> list[Feature] | None:
        """The inputs that the model or its signature names."""
        signed = {_normalize_name(feature.name): feature for feature in self.signature}
        if (names := get_feature_names(self.model)) is None:
            return list(self.signature) or None
        return [replace(signed.get(_normalize_name(name), Feature(name)), name=name) for name in names]

    def find_columns(self, table: Table) -> list[str] | None:
        """The table's own names for the model's inputs."""
        headers = [find_header(table, feature.name) for feature in self.named or ()]
        return [header for header in headers if header in table] or None

    @property
    def method(self) -> str | None:
        """The one that gives the scores, unless the model is itself a function."""
        return next((name for name in METHODS if hasattr(self.model, name)), None)

    def list_features(self, task: ScoringTask) -> list[Feature]:
        tables = task.tables

        def has_values(name: str, values: list[Any]) -> bool:
            cells = tables[0][find_header(tables[0], name)]
            positions = match_values(cells, values)[cells.values.notna()]
            return bool(np.mean(positions >= 0) > 0.9) and len(set(positions)) > len(values) / 2

        return describe_features(self.model, self.named or [Feature(name) for name in task.inputs], has_values)

    def build_frames(self, task: ScoringTask) -> list[pd.DataFrame]:
        """Each table as the model is given it."""
        return self._build_feature_frames(self.list_features(task), task.tables)

    def _build_feature_frames(self, features: list[Feature], tables: list[Table]) -> list[pd.DataFrame]:
        frames: list[dict[str, pd.Series]] = [{} for _ in tables]
        for feature in features:
            if feature.name == CONSTANT_COLUMN and not any(feature.name in table for table in tables):
                for frame, table in zip(frames, tables, strict=True):
                    frame[feature.name] = pd.Series(np.ones(len(table)))
                continue
            has = [
                index
                for index, table in enumerate(tables)
                if feature.required is not False or find_header(table, feature.name) in table
            ]
            sides = [tables[index][find_header(tables[index], feature.name)] for index in has]
            for index, column in zip(has, build_model_input(feature, sides), strict=True):
                frames[index][feature.name] = column
        return list(map(pd.DataFrame, frames))

    def score(self, task: ScoringTask) -> Scores:
        """Call the model on each table."""
        if self.method == SURVIVAL_METHOD:
            names = tuple(self.named or ())
            return replace(self, model=build_risk_function(self.model, task.horizon_days), signature=names).score(task)
        features = self.list_features(task)
        frames = self._build_feature_frames(features, task.tables)
        answers = [self.call_model(frame) for frame, table in zip(frames, task.tables, strict=True) if len(table)]
        scores = select_event_scores(self.model, pd.concat(answers), task.output, task.event, task.classes)
        checked = _compare_with_logged(scores, task)
        is_confirmed = checked is not None and checked.source > SAME_MODEL
        if self.named is None and not (task.ordered or is_confirmed) and self._is_order_dependent(frames[0]):
            raise InputError(
                "The model has no feature names, so the order of its inputs is unknown"
                f"{', and the order of the file does not give the logged scores' if checked else ''}. "
                "List its columns in training order as `model.inputs` (--inputs), or give a function that selects them."
            )
        return Scores(scores, (*self.notes, *_describe_unseen_values(features, frames[0])), checked)

    def _is_order_dependent(self, frame: pd.DataFrame) -> bool:
        """Whether the model reads `frame` by position. A function that selects columns by name does not."""
        sample, names = frame.head(PROBED_ROWS), list(frame.columns)
        with suppress(InputError):
            return not self.call_model(sample[[*names[1:], *names[:1]]]).equals(self.call_model(sample))
        with suppress(InputError):  # Either the order gave a column the wrong type, or the model checks names.
            self.call_model(sample.rename(columns="unnamed {}".format))
            return True
        return False

    def call_model(self, frame: pd.DataFrame) -> pd.DataFrame:
        method = getattr(self.model, self.method) if self.method else self.model
        try:
            answer = method(frame)
            answer = pd.DataFrame(answer if isinstance(answer, pd.DataFrame | dict | list) else np.asarray(answer))
        except InputError:
            raise
        except Exception as error:
            # The model's own message can quote a patient's values.
            raise InputError(
                f"The model could not score the rows ({type(error).__name__}). Check that they have its columns, "
                "types and categories, that it accepts missing values, and that it returns numbers."
            ) from error
        if len(answer) != len(frame):
            raise InputError("The model did not return one score for each row.")
        return answer


def _describe_unseen_values(features: list[Feature], frame: pd.DataFrame) -> Iterator[str]:
    for feature in features:
        column = frame.get(feature.name)
        if column is not None and len(feature.known or ()) > 1 and not column.isin(feature.known).any():
            yield f"The model knows none of the source's values of {feature.name!r}. Code them as in its training."


def _normalize_name(name: str) -> str:
    """LightGBM writes `heart rate` as `heart_rate`."""
    return normalize_header(name).replace(" ", "_")


def find_header(table: Table, name: str) -> str:
    return (
        name
        if name in table
        else next((own for own in table.names if _normalize_name(own) == _normalize_name(name)), name)
    )


def read_logged_scores(tables: Sequence[Table], score: Score, points: bool) -> Scores:
    """Read the scores from their columns."""
    scores, notes = read_scores(tables, score, points), []
    for name, read in zip(list_score_columns(score), np.atleast_2d(scores.T), strict=True):
        if np.isnan(read).any():
            written = np.concatenate([table[name].numbers.values for table in tables])
            codes = np.intersect1d(NOT_SCORED, written[np.isnan(read)])
            notes += [f"In {name!r}, {code:g} is read as no score, and those rows are left out." for code in codes]
    return Scores(scores, tuple(notes))


def _compare_with_logged(scores: Floats, task: ScoringTask) -> Agreement | None:
    names = list_score_columns(task.logged)
    if not task.logged or not all(name in table for name in names for table in task.tables):
        return None
    return measure_agreement(scores, read_scores(task.tables, task.logged), len(task.tables[0]), ", ".join(names))
