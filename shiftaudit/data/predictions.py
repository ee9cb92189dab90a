"""Labels and scores, from their columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.proposals import infer_input_type
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import as_keys, as_numbers, is_single, match_values
from shiftaudit.errors import InputError
from shiftaudit.stats.arrays import Flags, Floats
from shiftaudit.stats.predictions import Kind, Predictions

Score = str | Sequence[str] | Mapping[Any, str]

MAX_CLASSES = 1000  # beyond which the label is an id or a number
RARE_LABEL = 0.01  # of the rows; a third value as rare as this is more likely a slip or a code for unknown
UNKNOWN_LABEL = r"u|unk|unknown|pending|missing|lost.*|not (known|available|recorded).*|9+|-\d+"
MANY_SCORES = 30  # from 1 to 100, past which they are percentages and not a short scale that may reach −1
NOT_SCORED = (-9999, -999, -99, -9, -2, -1, 9, 99, 999, 9999)
SUM_SLACK = 0.02  # for probabilities that were logged to two decimals


def list_score_columns(score: Score | None) -> list[str]:
    if isinstance(score, str):
        return [score] if score else []
    return list(score.values() if isinstance(score, Mapping) else score or [])


def read_scores(tables: Sequence[Table], score: Score, points: bool = False) -> Floats:
    """The scores of all the tables: `(rows,)`, or `(rows, classes)` from several columns."""
    columns = []
    for name in list_score_columns(score):
        sides = [table[name] for table in tables]
        scores = np.concatenate([_restore_decimals(as_numbers([cells])) for cells in sides])
        columns.append(scores if points else _without_codes(scores, sides))
    return columns[0] if isinstance(score, str) else np.column_stack(columns)


def _restore_decimals(scores: Floats) -> Floats:
    """Return float32 scores as their shortest decimals, or a score of 0.12 would not pass a threshold of 0.12."""
    if not is_single(scores):
        return scores
    return np.asarray(pa.array(scores.astype(np.float32)).cast(pa.string()).cast(pa.float64()))


def _without_codes(scores: Floats, sides: Sequence[RawColumn]) -> Floats:
    """Among probabilities or percentages, −1 or 999 says that a row has no score. Other stray values are refused."""
    inside, outside = (scores >= 0) & (scores <= 1), (scores < 0) | (scores > 1)
    is_percent = (scores >= 0) & (scores <= 100)
    if (scores < 0).any() and len(np.unique(scores[outside & is_percent])) > MANY_SCORES:
        are_codes = np.isin(scores[(scores < 0) | (scores > 100)], NOT_SCORED).all()
        return np.where(is_percent, scores, np.nan) if are_codes else scores
    if not outside.any() or not (scores[inside] % 1).any():
        return scores
    if np.isin(scores[outside], NOT_SCORED).all():
        return np.where(outside, np.nan, scores)
    # A scale that only reaches a little past 0 or 1 has no gap there.
    if outside.sum() < inside.sum() / 4 and not (outside & (scores > -0.5) & (scores < 1.5)).any():
        of_side = np.split(outside, np.cumsum([len(cells) for cells in sides]))
        cells, rows = next((cells, rows) for cells, rows in zip(sides, of_side, strict=False) if rows.any())
        raise InputError(
            f"{cells.description} holds probabilities, but not in {cells.locate_first(rows)}. "
            "Put them on one scale, list a code "
            "for no score under `files.missing` (--missing), or set `model.points`."
        )
    return scores


def check_threshold(scores: Floats, threshold: float | None, is_on_trial: bool = False) -> None:
    """Refuse a threshold that is plainly on another scale than the scores.

    One that `is_on_trial` can be any risk, since a validation has to be able to say that it is of no use.
    """
    scored = scores[np.isfinite(scores)]
    if threshold is None or scores.ndim > 1 or not len(scored):
        return
    if is_on_trial and 0 < threshold < 1 and scored.min() >= 0 and scored.max() <= 1:
        return
    passing = float(np.mean(scored >= threshold))
    for_probabilities = 0 < threshold < 1 and np.median(scored) > 1 and passing > 0.9 and (scored % 1).any()
    if passing in (0, 1) or for_probabilities:
        which = {0.0: "No score", 1.0: "Every score"}.get(passing, "Nearly every score")
        raise InputError(f"{which} passes the threshold of {threshold:g}. Give it on the scores' own scale.")


def read_label(cells: RawColumn, event: object = None, classes: Sequence[object] | None = None) -> Floats:
    """A label as numbers: 1 for the event and 0 otherwise, the index of its class, or as it is."""
    if event is None and classes is None:
        if is_text(cells):
            raise InputError(
                f"The label {cells.name!r} of the {cells.side} has values other than 0/1, true/false or yes/no. If the "
                "score predicts one of them, set `event` (--event) to it; otherwise give a score for each class."
            )
        return as_numbers([cells])
    present = cells.spellings.codes >= 0
    index = match_values(cells, list_event_values(event) if classes is None else classes)
    if classes is None:
        _check_other_values(cells, present & (index < 0), bool((index >= 0).any()))
        return np.where(present, index >= 0, np.nan)
    if (stray := present & (index < 0)).any():
        raise InputError(
            f"{cells.description} has a value that is none of the classes, first in {cells.locate_first(stray)}."
        )
    return np.where(present, index, np.nan)


def read_status(cells: RawColumn, event: object, competing_event: object) -> tuple[Flags, Flags]:
    """Return which rows of a time-to-event label are the event, and which a competing event."""
    is_event, is_competing = (
        match_values(cells, [] if values is None else list_event_values(values)) >= 0
        for values in (event, competing_event)
    )
    if event is None:
        is_event = (cells.numbers.values == 1) & ~is_competing
    (keys,) = as_keys(cells)
    is_other = (keys >= 0) & ~is_event & ~is_competing
    if (is_event & is_competing).any():
        raise InputError("`event` and `competing_event` share a value. List it under one of them.")
    if len(np.unique(keys[is_other])) > 1 or (event is None and (cells.numbers.values[is_other] != 0).any()):
        raise InputError(
            f"{cells.description} has values besides the event and one for censoring. Set `event` (--event) to the "
            "predicted one, and list those that rule it out under `competing_event` (--competing-event)."
        )
    return is_event, is_competing


def list_event_values(event: object) -> list[object]:
    """An event can be any of several codes."""
    return list(event) if isinstance(event, list | tuple | set) else [event]


def list_absent_events(cells: RawColumn, event: object) -> list[str]:
    """The event's values that no row has, which may be misspelt."""
    return [repr(value) for value in list_event_values(event) if not (match_values(cells, [value]) >= 0).any()]


def is_text(label: RawColumn) -> bool:
    return infer_input_type([label]) == "category"


def _check_other_values(cells: RawColumn, others: np.ndarray, has_event: bool) -> None:
    """Several values can mean no event, as `NO` and `>30` do beside `<30`, but none may be an unknown outcome."""
    (keys,) = as_keys(cells)
    if len(np.unique(keys[others])) <= 1:
        return
    if not has_event:
        raise InputError(
            f"{cells.description} never has the `event` value. Check its spelling, or repeat --event for several."
        )
    sounds_unknown = cells.spellings.expand_to_rows(
        cells.spellings.texts.str.fullmatch(UNKNOWN_LABEL).to_numpy(), False
    )
    is_rare = np.bincount(keys + 1)[keys + 1] < RARE_LABEL * len(keys)
    if (doubtful := others & (sounds_unknown | is_rare)).any():
        raise InputError(
            f"{cells.description} has a third value that may not mean 'no event', first in "
            f"{cells.locate_first(doubtful)}. "
            f"Correct it, or if it means unknown, list {cells.name}=VALUE under `files.missing` (--missing)."
        )


def reject_new_labels(source: RawColumn, target: RawColumn) -> None:
    """A label that has gained a value would count it as no event, though it may be a new word for the event."""
    before, after = as_keys(source, target)
    if len(np.unique(after[after >= 0])) > 2 and (new := (after >= 0) & ~np.isin(after, before)).any():
        raise InputError(
            f"{target.description} has a value that the source lacks, first in "
            f"{target.locate_first(new)}. Code them alike."
        )


def list_classes(sides: Sequence[RawColumn]) -> list[str] | None:
    """The label's values in the order that scikit-learn gives classes, unless they are too many to be classes."""
    if max(cells.values.nunique() for cells in sides) > MAX_CLASSES:
        return None
    keys = np.concatenate(as_keys(*sides))
    written = pd.concat([cells.values.astype(object) for cells in sides]).iloc[np.unique(keys, return_index=True)[1]]
    found = RawColumn.from_values(written.iloc[int((keys < 0).any()) :])
    names = found.values.str.strip().to_numpy(dtype=object)
    return list(np.sort(names) if is_text(found) else names[np.argsort(found.numbers.values)])


def match_classes(score: Score | None, sides: Sequence[RawColumn]) -> list[Any] | None:
    """The class of each of several score columns: as mapped, or else the label's values in sorted order."""
    if score is None or isinstance(score, str):
        return None
    classes = list(score) if isinstance(score, Mapping) else list_classes(sides) or []
    if len(classes) != len(score):
        raise InputError(f"There are {len(score)} scores for {len(classes)} classes. Map each class to its column.")
    return classes


def read_predictions(
    label: Floats, score: Floats, sources: int, threshold: float | None, name: str | None, points: bool = False
) -> Predictions:
    """Determine what kind of model this is. `name` is the label's; `points` rules probabilities out."""
    if score.ndim == 2:
        if not np.allclose(score.sum(axis=1), 1, atol=SUM_SLACK) or score.min(initial=0) < 0:
            raise InputError("The classes' scores are not probabilities that add up to 1 in each row.")
        return Predictions(label, score, "multiclass")
    values = set(np.unique(label[~np.isnan(label)]))
    unit = [not points and bool(((side >= 0) & (side <= 1)).all()) for side in (score[:sources], score[sources:])]
    kind: Kind = "probability" if all(unit) else "points"
    if values - {0, 1}:
        kind = "regression"
    if kind == "regression" and all(unit) and len(values) <= 10 and all(value % 1 == 0 for value in values):
        raise InputError(
            f"The scores look like probabilities, but the label {name!r} has values other than 0 and 1. "
            "If it has two, set `event` (--event) to the predicted one; list unknown codes in `files.missing`."
        )
    if kind == "points" and any(unit) and (score[slice(sources) if unit[0] else slice(sources, None)] % 1).any():
        inside, outside = ("source", "target") if unit[0] else ("target", "source")
        raise InputError(f"Scores lie between 0 and 1 in the {inside} but not in the {outside}. Put them on one scale.")
    return Predictions(label, score, kind, threshold)
