"""`root_cause`: which variables drive a response, with credit to causes before their effects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from shiftaudit.attribution.basis import build_signals
from shiftaudit.config.file_format import PLAIN, ColumnType, FileFormat
from shiftaudit.data.columns import Roles, infer_schema
from shiftaudit.data.evaluation_dataset import build_samples, has_score
from shiftaudit.data.predictions import Score, match_classes, read_label, read_predictions, read_scores
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import as_numbers
from shiftaudit.errors import InputError
from shiftaudit.root_causes.result import Drivers
from shiftaudit.root_causes.variance import explain_variance
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.evaluators import compute_squared_errors
from shiftaudit.stats.graph import Graph, GraphSpec
from shiftaudit.stats.shapley import Order
from shiftaudit.steps import run_directly

MIN_ROWS = 50  # below which held-out errors are all noise


def root_cause(
    table: pd.DataFrame,
    *,
    response: str,
    graph: GraphSpec | None = None,
    tiers: Sequence[Sequence[str]] | None = None,
    order: Order = "root-first",
    additive: bool = True,
    score: Score | None = None,
    label: str | None = None,
    event: object = None,
    patient: str | None = None,
    columns: Mapping[str, ColumnType] | None = None,
    form: FileFormat = PLAIN,
    seed: int = 0,
) -> Drivers:
    """Split the variance of a response among the nodes, by asymmetric Shapley values (Kelen et al. 2023).

    Args:
        table: The rows. Those without a response are left out.
        response: A numeric column. With `score`, it can be "logit", or with `label` too, "loss": each row's
            squared error. The response's column and the label's node are not players.
        graph: Each node's `columns` and `parents`.
        tiers: Lists of nodes, causes first, in place of the graph's edges. Without a graph they list columns.
        order: "root-first", "proximate-first" or "symmetric".
        additive: Keep each model additive across nodes, so that no node is credited with an interaction.
        score: The column of a model's scores.
        label: The outcome's column.
        event: The label's value that the score predicts, when that is not 1, true or yes.
        patient: A column of ids, when a patient can have several rows.
        columns: Types in place of those proposed: "number", "category", "id", "time" or "ignore".
        form: How to read cells that are text.
        seed: Sets the folds and any sampled orders.

    Example:
        >>> from shiftaudit.simulation import hospital
        >>> stays = hospital.patients(2000, seed=0)
        >>> drivers = root_cause(stays, graph=hospital.GRAPH, response="logit", score="risk", label="died")
        >>> drivers.to_frame()["contribution"].idxmax()
        'age'
    """
    players = _order_graph(graph, tiers)
    players = players.without_columns([response, *players.columns.get(players.find_node(label) or "", ())])
    rows = Table(table, form=form)
    values = _read_response(rows, response, score, label, event)
    known = np.isfinite(values)
    if known.sum() < MIN_ROWS or not np.ptp(values[known]):
        raise InputError(f"The response {response!r} must vary, and be known in at least {MIN_ROWS} rows.")
    typed = infer_schema(
        [rows.select_rows(known)], None, Roles.from_keywords(players.to_spec(), None, [], patient, columns)
    )
    samples, players = build_samples(typed, int(known.sum())), typed.build_graph(players.to_spec(), None)
    drivers = run_directly("root-causes", explain_variance, samples, players, values[known], order, additive, seed)
    return replace(drivers, local_values=drivers.local_values.set_axis(table.index[known]))


def _order_graph(spec: GraphSpec | None, tiers: Sequence[Sequence[str]] | None) -> Graph:
    if tiers is None:
        if spec is None:
            raise InputError("Give `graph` or `tiers`, to say which variables come first.")
        return Graph.from_spec(spec)
    listed = [[tier] if isinstance(tier, str) else list(tier) for tier in tiers]
    names = [name for tier in listed for name in tier]
    columns = {name: (name,) for name in names} if spec is None else Graph.from_spec(spec).columns
    if sorted(names) != sorted(columns):
        raise InputError("`tiers` must list every node once.")
    above = zip(listed, [[], *listed], strict=False)
    return Graph.from_spec(
        {name: {"columns": columns[name], "parents": parents} for tier, parents in above for name in tier}
    )


def _read_response(table: Table, response: str, score: Score | None, label: str | None, event: object) -> Floats:
    if response not in ("loss", "logit") or score is None:
        return as_numbers([table[response]])
    scores, labels = read_scores([table], score), np.full(len(table), np.nan)
    usable = has_score(scores)
    if response == "loss":
        if label is None:
            raise InputError("The response 'loss' needs `label` as well as `score`.")
        labels = read_label(table[label], event, match_classes(score, [table[label]]))
        usable &= ~np.isnan(labels)
    predictions = read_predictions(labels[usable], scores[usable], 0, None, label) if usable.any() else None
    if predictions is None or predictions.kind == "points" or (response, predictions.kind) == ("logit", "multiclass"):
        raise InputError(f"The response {response!r} needs scores that are probabilities between 0 and 1.")
    values = np.full(len(table), np.nan)
    values[usable] = compute_squared_errors(predictions) if response == "loss" else build_signals(predictions)[0]
    return values
