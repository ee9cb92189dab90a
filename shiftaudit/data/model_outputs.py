"""Which part of a model's answer is the score."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shiftaudit.data.predictions import SUM_SLACK, list_event_values
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.typed import match_values
from shiftaudit.errors import InputError, suggest_name
from shiftaudit.stats.arrays import Flags, Floats


def select_event_scores(
    model: Any, answer: pd.DataFrame, output: str | None, event: object, classes: Sequence[object] | None
) -> Floats:
    """`(rows,)` for the event, or `(rows, classes)` in the order of `classes`, the label's values when sorted."""
    own = list(getattr(model, "classes_", []))
    if len(own) == 2 and answer.shape[1] == 1 and hasattr(model, "decision_function"):
        answer = pd.concat([-answer, answer], axis=1)
    if len(own) == answer.shape[1]:
        answer = answer.set_axis(own, axis=1)
    elif output is None:
        answer = _without_extras(answer)
    # Columns that are only numbered say nothing of the label's values.
    is_named = output is not None or not isinstance(answer.columns, pd.RangeIndex) or bool(own)
    chosen = (
        match_values(
            RawColumn.from_values(answer.columns), list_event_values(output or (1 if event is None else event))
        )
        >= 0
    ) & is_named
    if output is not None and not chosen.any():
        raise InputError(f"The model has no output {output!r}. {suggest_name(output, answer.columns)}")
    if output is None and answer.shape[1] > 2:
        return _order_by_class(answer.to_numpy(dtype=float), list(answer.columns), event, classes)
    try:
        return np.asarray(answer.iloc[:, chosen.argmax() if chosen.any() else -1], dtype=float)
    except (TypeError, ValueError):
        raise InputError("The model does not return numbers. Log one that returns probabilities.") from None


def is_lifelines_model(model: object) -> bool:
    return type(model).__module__.startswith("lifelines.fitters")


def build_risk_function(model: Any, horizon_days: float | None) -> Callable[[pd.DataFrame], Floats]:
    """Return a scikit-survival or lifelines model's risk by `horizon_days`. It must have been fitted on days."""
    if not horizon_days:
        raise InputError("The model is a survival model, so its score needs `horizon_days` (--horizon-days).")

    def predict_risks(frame: pd.DataFrame) -> Floats:
        if is_lifelines_model(model):
            return np.asarray(1 - model.predict_survival_function(frame, times=[horizon_days]).iloc[0])
        curves = model.predict_survival_function(frame)
        if horizon_days > (last_time := curves[0].domain[1]):
            raise InputError(
                f"horizon_days={horizon_days:g} exceeds the model's last time, {last_time:g}. Is it in days?"
            )
        return 1 - np.array([curve(horizon_days) for curve in curves])

    return predict_risks


def _without_extras(answer: pd.DataFrame) -> pd.DataFrame:
    """A function of the user's may also return a hard label, a version or a bound."""
    numbers = answer.infer_objects().select_dtypes("number").astype(float)
    scores = numbers.loc[:, (numbers % 1 > 0).any()]
    for candidate in (answer, numbers, scores):
        are_chances = candidate is not answer and np.allclose(candidate.dropna().sum(axis=1), 1, atol=SUM_SLACK)
        if candidate.shape[1] == 1 or (candidate.shape[1] and are_chances):
            return candidate
    raise InputError(
        f"The model returns {answer.shape[1]} columns that are not the classes' probabilities. "
        f"Set `model.output` to the score's. {suggest_name('', answer.columns)}"
    )


def _order_by_class(scores: Floats, own: list[Any], event: object, classes: Sequence[object] | None) -> Floats:
    """A model that does not know the label's values by name was trained on their numbers in sorted order."""
    if classes is None:
        return scores
    positions = match_values(RawColumn.from_values(own), classes)
    if (positions >= 0).sum() == len(classes):
        scores = scores[:, np.argsort(np.where(positions < 0, len(classes), positions), kind="stable")]
    elif len(classes) != scores.shape[1]:
        raise InputError(f"The model has {scores.shape[1]} classes, which are not the label's {len(classes)} values.")
    return scores if event is None else scores[:, _flag_event_classes(classes, event)].sum(axis=1)


def _flag_event_classes(classes: Sequence[object], event: object) -> Flags:
    chosen = match_values(RawColumn.from_values(classes), list_event_values(event)) >= 0
    if not chosen.any():
        raise InputError("The `event` is none of the label's values, so no class of the model stands for it.")
    return chosen
