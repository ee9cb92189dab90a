"""The library's audits of two tables: `explain` for all of one, and the other functions for a part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

from shiftaudit.api.draft import Draft
from shiftaudit.api.explanation import Explanation
from shiftaudit.api.inputs import Rows, Score, read_inputs
from shiftaudit.api.monitoring_result import Monitoring
from shiftaudit.api.remedy_result import DeployedModel, Remedy
from shiftaudit.audit.analyses.remedies import evaluate_updates, publish_ranking
from shiftaudit.audit.assessment import run_analyses
from shiftaudit.audit.drafts import draft_from_tables
from shiftaudit.audit.estimation import judge_metrics, search_subgroups
from shiftaudit.audit.state import build_state
from shiftaudit.audit.table_audit import assess_tables, build_window
from shiftaudit.audit.timeline.window_selection import monitor_log, select_window
from shiftaudit.audit.window import Timeline, Window
from shiftaudit.data.column_schema import ColumnSchema
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.metric_selection import select_metrics, select_subgroup_metrics
from shiftaudit.errors import InputError
from shiftaudit.stats.graph import GraphSpec
from shiftaudit.stats.metrics import RowLoss
from shiftaudit.steps import limit_blas_threads
from shiftaudit.subgroups.result import Group, GroupSearch


def explain(
    source: Rows,
    target: Rows,
    *,
    score: Score | None = None,
    model: object = None,
    label: str | None = None,
    graph: GraphSpec | str | PathLike[str] | None = None,
    metrics: Sequence[str | RowLoss] | None = None,
    **settings: object,
) -> Explanation:
    """Audit a target against a source, each a frame or a file, as `shiftaudit explain` does.

    Give `score`, the column of the model's scores, or `model`, a fitted estimator or a function of a frame.
    `metrics` are names, or functions of the arrays of labels and scores that give a loss for each row.
    `settings` are those of `params.yaml`, such as `event`, `threshold`, `patient`, `subgroups`, `columns` and `seed`.
    """
    files = read_inputs(source, target, score, model, {"label": label, "graph": graph, "metrics": metrics, **settings})
    return Explanation.from_assessment(assess_tables(files))


def find_groups(
    source: Rows,
    target: Rows,
    *,
    label: str,
    score: Score | None = None,
    model: object = None,
    graph: GraphSpec | str | PathLike[str] | None = None,
    **settings: object,
) -> GroupSearch:
    """Find the groups whose outcomes departed from their scores since the source, by more than everyone's did.

    A group is a rule of one or two conditions on the inputs and the `subgroups`. The keywords are `explain`'s.

    Example:
        >>> from shiftaudit.simulation import hospital
        >>> source, target = hospital.patients(8000, seed=1), hospital.patients(8000, seed=2, young_women=1.4)
        >>> find_groups(source, target, graph=hospital.GRAPH, label="died", score="risk").groups[0].rule
        'age < 54 and female = 1'
    """
    window = build_window(read_inputs(source, target, score, model, {"label": label, "graph": graph, **settings}))
    dataset = _require_labels(window)
    _, survey = search_subgroups(window, judge_metrics(window, dataset, Timeline(window).level))
    metrics, retyping = (
        select_subgroup_metrics(dataset, select_metrics(window.settings, dataset)),
        _build_schema(window),
    )
    new, old = (
        [Group.from_result(found, dataset, metrics, retyping) for found in part] for part in (survey.new, survey.old)
    )
    return GroupSearch(new, old)


def monitor(
    source: Rows,
    log: Rows,
    *,
    time: str,
    label: str,
    score: Score | None = None,
    model: object = None,
    graph: GraphSpec | str | PathLike[str] | None = None,
    **settings: object,
) -> Monitoring:
    """Watch a log's labelled rows day by day for harm, and date its onset. The keywords are `explain`'s.

    `time` is the column of each score's time, which the source need not have.

    Example:
        >>> from shiftaudit.simulation import wards, years
        >>> source, log = years.Year(100, wards.odds(2.5), onset=59, days=90).tables(seed=1)
        >>> watched = monitor(source, log, time="scored_at", label="died", score="risk")
        >>> str(watched.onset), str(watched.alarm)
        ('2025-03-01', '2025-03-03')
    """
    window = build_window(
        read_inputs(source, log, score, model, {"time": time, "label": label, "graph": graph, **settings})
    )
    if obstacle := window.scored.find_label_obstacle(sides=1):
        raise InputError(obstacle)
    return Monitoring.from_monitor(monitor_log(window), window.scored.cohort.classes)


def remedy(
    source: Rows,
    target: Rows,
    *,
    label: str,
    score: Score | None = None,
    model: object = None,
    graph: GraphSpec | str | PathLike[str] | None = None,
    **settings: object,
) -> Remedy:
    """Try each remedy on the target's held-out patients, and recommend one or none. The keywords are `explain`'s.

    Example:
        >>> from shiftaudit.simulation import hospital
        >>> source, target = hospital.patients(8000, seed=1), hospital.patients(4000, seed=2, excess=0.8)
        >>> remedy(source, target, graph=hospital.GRAPH, label="died", score="risk").best
        'intercept'
    """
    read = read_inputs(source, target, score, model, {"label": label, "graph": graph, **settings})
    timeline = select_window(build_window(read))
    _require_labels(timeline.window)
    with limit_blas_threads():
        audit = build_state(timeline, use_threads=True)
    assert audit.estimates is not None
    findings, own = run_analyses(audit).findings, audit.settings.model
    trial, metrics = (
        evaluate_updates(audit, findings),
        select_subgroup_metrics(audit.estimates.dataset, audit.estimates.metrics),
    )
    deployed = DeployedModel(
        own, read.scorer, replace(read.typed_cohort.build_scoring_task(own), tables=[]), _build_schema(audit.window)
    )
    return Remedy(trial, publish_ranking(audit, trial, findings), audit.estimates.correction, deployed, metrics)


def draft_graph(
    source: Rows,
    target: Rows,
    *,
    label: str | None = None,
    score: Score | None = None,
    model: object = None,
    tiers: Sequence[Sequence[str]] = (),
    **settings: object,
) -> Draft:
    """Group the columns into a few nodes, in the order that needs the fewest shifts. It is a draft to review.

    `tiers` lists groups of columns in the order that you know. Those not named come where "..." stands, or else after
    them, and the label last. The other keywords are `explain`'s, and the scores can be left out.

    Example:
        >>> from shiftaudit.simulation import hospital
        >>> source, target = hospital.patients(4000, seed=1), hospital.patients(4000, seed=2, mean_age=72)
        >>> draft_graph(source, target, label="died", score="risk")["age"]["columns"]
        ['age']
    """
    if settings.get("graph"):
        raise InputError("`draft_graph` makes the graph. Say what you know of the order with `tiers`.")
    score = "" if score is None and model is None else score
    return Draft(
        draft_from_tables(read_inputs(source, target, score, model, {"label": label, "graph": None, **settings}), tiers)
    )


def _require_labels(window: Window) -> EvaluationDataset:
    if not window.labelled or window.dataset is None:
        raise InputError(window.obstacle or "Give `label`, the outcome's column.")
    return window.dataset


def _build_schema(window: Window) -> ColumnSchema:
    return ColumnSchema.from_table(window.scored.typed_cohort.columns.table, window.settings.files.build_format())
