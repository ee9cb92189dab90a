"""What a fitted model knows of its training frame: its columns in order, and the categories that it saw."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

Kind = Literal["number", "text", "flag", "time"]
Holds = Callable[[str, list[Any]], bool]  # whether an input's column mostly holds these values
Origins = list[str | None]  # for each column that reaches an estimator, the model's input that it still is

CONSTANT_COLUMN = "const"  # the column of ones that statsmodels' `add_constant` adds


@dataclass(frozen=True)
class Feature:
    """`known` are its values in training, and `categorical` says that it was a pandas categorical.

    `dtype` is one that a signature enforces. A feature that is not `required` can have gaps, or be absent.
    """

    name: str
    kind: Kind | None = None
    known: tuple[Any, ...] | None = None
    categorical: bool = False
    dtype: str | None = None
    required: bool | None = None


def get_feature_names(model: Any) -> list[str] | None:
    """None for a model that was trained on arrays."""
    names = getattr(model, "feature_names_in_", None)
    if names is None and hasattr(getattr(model, "model", None), "exog_names"):
        return _get_statsmodels_names(model.model)
    if names is None:
        names = model.feature_name() if hasattr(model, "feature_name") else getattr(model, "feature_names", None)
    return (
        None
        if names is None or list(names) == [f"Column_{index}" for index in range(len(names))]
        else list(map(str, names))
    )


def _get_statsmodels_names(specification: Any) -> list[str] | None:
    """A model with a formula takes the columns that it mentions. One fitted on arrays calls its columns x1, x2, …"""
    if formula := getattr(specification, "formula", None):
        terms, columns = str(formula).partition("~")[2], map(str, specification.data.frame.columns)
        return [name for name in columns if re.search(rf"(?<![\w.]){re.escape(name)}(?![\w(])", terms)]
    names = list(map(str, specification.exog_names))
    is_anonymous = all(re.fullmatch(rf"x\d+|{CONSTANT_COLUMN}", name) for name in names)
    return None if is_anonymous and type(getattr(specification, "data", None)).__name__ == "ModelData" else names


def describe_features(model: Any, named: Sequence[Feature], holds: Holds) -> list[Feature]:
    """The model's features, in its order, with what its encoders and trees hold of each."""
    tracer = _Tracer({feature.name: feature for feature in named}, holds)
    tracer.trace_step(model, list(tracer.found))
    return list(tracer.found.values())


def list_libraries(model: Any) -> set[str]:
    """The top-level modules that the model and its parts come from."""
    own = {type(model).__module__.partition(".")[0]}
    return own.union(*map(list_libraries, _list_estimators(model)))


@dataclass(frozen=True)
class _Tracer:
    """Each method notes what a step knows of the inputs that reach it unchanged, and gives those that leave it so."""

    found: dict[str, Feature]
    holds: Holds

    def trace_step(self, step: Any, origins: Origins) -> Origins:
        library, kind = type(step).__module__.partition(".")[0], type(step).__name__
        if step is None or step == "passthrough" or (kind == "FunctionTransformer" and step.func is None):
            return origins
        if hasattr(step, "steps"):
            for _, part in step.steps:
                origins = self.trace_step(part, origins) if any(origins) else []
            return origins
        if hasattr(step, "transformers_"):
            return self._trace_column_transformer(step, origins)
        if kind == "SimpleImputer":
            return self._trace_imputer(step, origins)
        if library == "xgboost":
            self._record_categories(origins, _read_xgboost_categories(step), categorical=True)
        elif library == "lightgbm":
            self._record_categories(origins, _read_lightgbm_categories(step, origins, self.holds), categorical=True)
        elif hasattr(step, "categories_"):
            self._record_categories(origins, dict(enumerate(step.categories_)))
        elif library == "sklearn" and (parts := list(filter(_is_fitted, _list_estimators(step)))):
            for part in (part for part in parts if getattr(part, "n_features_in_", len(origins)) == len(origins)):
                self.trace_step(part, origins)
        elif library == "sklearn" and hasattr(step, "n_features_in_") and kind != "FunctionTransformer":
            self._record_categories(origins, {})
        return []

    def _record_categories(self, origins: Origins, categories: dict[int, Any], categorical: bool = False) -> None:
        """The step takes these categories in some positions, and numbers in the others."""
        for index, name in enumerate(origins):
            if name and index in categories:
                known = tuple(dict.fromkeys([*categories[index], *(self.found[name].known or ())]))
                self.found[name] = replace(
                    self.found[name], known=known, categorical=categorical or self.found[name].categorical
                )
            elif name:
                self.found[name] = replace(self.found[name], kind=self.found[name].kind or "number")

    def _trace_column_transformer(self, step: Any, origins: Origins) -> Origins:
        positions = pd.Series(range(len(origins)), getattr(step, "feature_names_in_", None))
        leaving: Origins = [None] * max(span.stop for span in step.output_indices_.values())
        for name, part, chosen in step.transformers_:
            first = chosen.start if isinstance(chosen, slice) else next(iter(np.ravel(chosen)), None)
            picked = np.ravel(positions.loc[chosen] if isinstance(first, str) else positions.iloc[chosen])
            unchanged = self.trace_step(part, [origins[index] for index in picked]) if len(picked) else []
            span = step.output_indices_[name]
            if len(unchanged) == span.stop - span.start:
                leaving[span] = unchanged
        return leaving

    def _trace_imputer(self, step: Any, origins: Origins) -> Origins:
        if isinstance(step.missing_values, str):
            for name in filter(None, origins):
                self.found[name] = replace(self.found[name], known=(step.missing_values,))
        return [name for name, fill in zip(origins, step.statistics_, strict=False) if not pd.isna(fill)]


def _list_estimators(model: Any) -> list[Any]:
    """The estimators inside one, such as a search's best or a calibrator's base."""
    return [part for part in _flatten_values(list(getattr(model, "__dict__", {}).values())) if _is_estimator(part)]


def _flatten_values(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        yield from _flatten_values(value) if isinstance(value, list | tuple) else [value]


def _is_estimator(value: Any) -> bool:
    return not isinstance(value, type) and any(hasattr(type(value), name) for name in ("fit", "predict_proba"))


def _is_fitted(part: Any) -> bool:
    """A search or an ensemble keeps its unfitted template beside the fitted copies."""
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        if hasattr(part, "fit"):
            check_is_fitted(part)
    except (NotFittedError, AttributeError):
        return False
    return True


def _read_xgboost_categories(model: Any) -> dict[int, Any]:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if "c" not in (booster.feature_types or ()):
        return {}
    stored = booster.get_categories(export_to_arrow=True).to_arrow()
    return {index: values.to_pylist() for index, (_, values) in enumerate(stored) if values is not None}


def _read_lightgbm_categories(model: Any, origins: Origins, holds: Holds) -> dict[int, Any]:
    """LightGBM lists the pandas categoricals' values in order, but not which columns they belong to."""
    booster = getattr(model, "booster_", model)
    listed = list(booster.pandas_categorical or [])
    marked = re.search(r"\[categorical_feature: (.*)\]", booster.model_to_string(num_iteration=1))
    positions = sorted(map(int, re.findall(r"\d+", marked[1]))) if marked else []
    if len(positions) == len(listed):
        return dict(zip(positions, listed, strict=True))
    # Ordered categoricals are not marked, and marked columns of plain numbers are not listed.
    found = {}
    for index, name in enumerate(origins):
        if listed and name and holds(name, listed[0]):
            found[index] = listed.pop(0)
    return found
