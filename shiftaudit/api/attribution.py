"""`attribute`: two tables in, each mechanism's share of the change out."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Literal

import pandas as pd

from shiftaudit.api.inputs import read_inputs
from shiftaudit.attribution.origins.tracing import localize_shifts
from shiftaudit.attribution.result import Attribution
from shiftaudit.attribution.solve import attribute_metrics
from shiftaudit.config.file_format import ColumnType
from shiftaudit.data.outcome_columns import describe_short_follow_up
from shiftaudit.data.predictions import Score, list_score_columns, match_classes
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data.tables.table import Table
from shiftaudit.errors import InputError
from shiftaudit.stats.graph import GraphSpec
from shiftaudit.stats.metrics import RowLoss, find_metric
from shiftaudit.stats.shapley import Order
from shiftaudit.steps import run_directly


def attribute(
    source: pd.DataFrame,
    target: pd.DataFrame,
    *,
    graph: GraphSpec | None = None,
    label: str | None = None,
    score: Score | None = None,
    model: Any = None,
    metric: str | RowLoss = "brier",
    threshold: float | None = None,
    event: object = None,
    patient: str | None = None,
    columns: Mapping[str, ColumnType] | None = None,
    method: Literal["robust", "importance"] = "robust",
    order: Order = "symmetric",
    fixed: Collection[str] = (),
    classifier: Any = "xgboost",
    clip: float | None = None,
    seed: int = 0,
    **settings: object,
) -> Attribution:
    """Split the change in a metric from `source` to `target` among the mechanisms of a causal graph.

    Args:
        source: Reference rows that the model was not trained on; overfitting would read as drift.
        target: The rows to explain.
        graph: Each node's `columns` and `parents`. By default, `inputs` and `outcome` given `inputs`.
        label: The outcome's column. Rows where it is missing are pending, and are left out.
        score: The column of the model's scores. For several classes, a mapping from each class to its column.
        model: In place of `score`, a fitted scikit-learn, XGBoost or LightGBM model, or a function of a frame.
        metric: A metric's name, or a function of the arrays of labels and scores that gives a loss for each row.
        threshold: The score from which the model raises an alert.
        event: The label's value that the score predicts, when that is not 1, true or yes.
        patient: A column of ids, when a patient can have several rows.
        columns: Types in place of those proposed: "number", "category", "id", "time" or "ignore".
        method: "robust", or "importance" for the paper's estimator, which has no intervals.
        order: "symmetric", "root-first" or "proximate-first".
        fixed: Nodes held at the source. What they hold of the change is the result's `remainder`.
        classifier: For "importance": "xgboost", "logistic" or a scikit-learn classifier.
        clip: For "importance": keep each mechanism's ratio between 1/clip and clip.
        seed: Sets the folds and any sampled orders.
        settings: Others of `params.yaml`, such as `duration`, `horizon_days`, `sample_weight` and `treatment`.

    Raises:
        InputError: The tables, graph or options cannot be used; the message says why.

    Example:
        >>> from shiftaudit.simulation import hospital
        >>> source, target = hospital.patients(4000, seed=1), hospital.patients(4000, seed=2, mean_age=72)
        >>> attribute(source, target, graph=hospital.GRAPH, label="died", score="risk").causes
        ['age']
    """
    if (score is None) == (model is None):
        raise InputError("Give either `score`, a column of scores, or `model`.")
    if method not in ("robust", "importance"):
        raise InputError(f"Unknown method {method!r}. Choose 'robust' or 'importance'.")
    if method == "robust" and (clip is not None or classifier != "xgboost"):
        raise InputError("`clip` and `classifier` apply only to method='importance'.")
    measure, fixed = find_metric(metric), [fixed] if isinstance(fixed, str) else fixed
    if label is None and measure.needs_label:
        raise InputError(f"{measure.name} needs `label`. Without labels, use mean_score or alert_rate.")
    if event is not None and label is None and model is None:
        raise InputError("`event` applies only with a `label` or a `model`.")
    for side, frame in (("source", source), ("target", target)):
        if not isinstance(frame, pd.DataFrame) or frame.empty:
            raise InputError(f"The {side} must be a pandas DataFrame with some rows.")
    keywords: dict[str, object] = {
        "label": label,
        "graph": graph,
        "threshold": threshold,
        "patient": patient,
        "columns": columns,
        "metrics": [] if measure.needs_threshold else [metric],
    }
    keywords["event"] = _get_predicted_class(model) if event is None else event
    inputs = read_inputs(source, target, _map_classes(score, label, source, target), model, keywords | settings)
    assert inputs.scores is not None
    scored = ScoredCohort.from_scores(inputs.typed_cohort, inputs.scores.values)
    dataset = scored.build_dataset(label is not None and (measure.needs_label or not scored.has_unlabelled_rows))
    if method == "importance" and dataset.predictions.likelihood_weights is not None:
        raise InputError("method='importance' needs complete labels and equal weights. Use 'robust'.")
    if measure.needs_label and (cause := describe_short_follow_up(scored.cohort.target.outcomes.follow_up, "target")):
        raise InputError(cause)
    measure.check_applicable(dataset.predictions)
    if obstacle := dataset.find_obstacle(measure):
        raise InputError(obstacle)
    game = None
    if method == "importance":
        from shiftaudit.attribution.importance import attribute_by_importance

        result = attribute_by_importance(
            dataset, measure, classifier=classifier, clip=clip, order=order, fixed=fixed, seed=seed
        )
    else:
        solution = attribute_metrics(dataset, [measure], order=order, fixed=fixed, seed=seed, logged=model is None)
        game, (result,) = solution.game, solution.attributions
    localization = run_directly("origins", localize_shifts, dataset, game)
    notes = [
        *localization.sensitivity.list_warnings([name for name, node in result.nodes.items() if node.cause]),
        *inputs.typed_cohort.notes,
    ]
    if left_out := len(scored.samples) - len(dataset.samples):
        notes.append(f"{left_out:,} rows lack a score or a label, and were left out.")
    return replace(
        result,
        warnings=(*result.warnings, *notes),
        columns=inputs.typed_cohort.columns.declarations,
        origin_details=tuple(localization.origins),
    )


def _get_predicted_class(model: Any) -> object:
    """A classifier of two classes predicts its second."""
    classes = list(getattr(model, "classes_", []))
    return classes[1] if len(classes) == 2 else None


def _map_classes(
    score: Score | None, label: str | None, source: pd.DataFrame, target: pd.DataFrame
) -> str | dict[str, str] | None:
    """Return several score columns by their class. A list is in the order of the label's sorted values."""
    if score is None or isinstance(score, str):
        return score
    tables = [Table(source, "source"), Table(target, "target")]
    labelled = [table[label] for table in tables if label is not None and label in table]
    classes = match_classes(score, labelled) if labelled else None
    return dict(zip(map(str, classes or range(len(score))), list_score_columns(score), strict=True))
