"""The estimation steps of an audit, in order. Each step's parameters are all that it depends on."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from shiftaudit.attribution.game import Game
from shiftaudit.attribution.origins.tracing import ShiftLocalization, localize_shifts
from shiftaudit.attribution.solve import Solution, attribute_metrics, build_shapley_game, fit_mechanisms, solve_game
from shiftaudit.audit.fault_diagnosis import confirm_faults, find_respellings
from shiftaudit.audit.label_free_metrics import merge_solutions
from shiftaudit.audit.publishing.column_shifts import publish_column_shifts
from shiftaudit.audit.publishing.metric_results import Measured, measure_metrics
from shiftaudit.audit.publishing.performance import publish_performance
from shiftaudit.audit.verdict import Judgement, judge_metric
from shiftaudit.audit.window import Timeline, Window
from shiftaudit.calibration.diagnostics import CalibrationDiagnostics, compute_diagnostics
from shiftaudit.calibration.expected_performance import split_changes
from shiftaudit.calibration.outcome_model import OutcomeModel, fit_outcome_models
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.metric_selection import select_metrics, select_reported_metrics, select_subgroup_metrics
from shiftaudit.data_quality.input_correction import InputCorrection
from shiftaudit.data_quality.leakage_checks import SuspectInput, find_leaking_numbers, find_suspect_inputs
from shiftaudit.model_updates.candidates import Candidate, Name
from shiftaudit.model_updates.evaluation import fit_remedies
from shiftaudit.parallel import run_concurrently
from shiftaudit.records.causes import Movement
from shiftaudit.records.sections import Performance
from shiftaudit.residuals.responses import build_responses
from shiftaudit.stats.graph import SCORE, SCORE_NODES
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.predictions import BINARY
from shiftaudit.steps import prefix_steps
from shiftaudit.subgroups.discovery import SubgroupDiscovery, discover_subgroups

LATEST_SHARE = 1 / 3  # of a dated target, on which updates that were fitted on the earlier rows are tried
SUSPECT_LEVEL = 0.001  # the p-value of a subgroup, under which its columns are checked for a leak


@dataclass(frozen=True)
class MetricEstimates:
    """The dataset's metrics, measured and judged. `obstacles` say why other metrics could not be."""

    dataset: EvaluationDataset
    metrics: list[Metric]
    obstacles: list[str]
    measured: dict[str, Measured]
    diagnostics: CalibrationDiagnostics
    judgements: list[Judgement]


@dataclass(frozen=True)
class CauseEstimates:
    """`harmful` are the nodes that worsened a metric, the largest first, and `helpful` those that only improved one.

    `movements` say how the columns moved in each of those, and in each node without overlap.
    """

    solution: Solution
    localization: ShiftLocalization
    harmful: list[str]
    helpful: list[str]
    movements: dict[str, list[Movement]]


@dataclass(frozen=True)
class HarmEstimates:
    """Without labels there are no outcome models, subgroups or suspect inputs.

    `fitted_updates` is None unless they were fitted ahead of the verdict.
    """

    correction: InputCorrection
    performance: Performance
    outcome_models: list[OutcomeModel] = field(default_factory=list)
    subgroups: SubgroupDiscovery = field(default_factory=lambda: SubgroupDiscovery([], []))
    suspect_inputs: list[SuspectInput] = field(default_factory=list)
    fitted_updates: dict[Name, Candidate] | None = None


@dataclass(frozen=True)
class Estimates(HarmEstimates, CauseEstimates, MetricEstimates):
    """All that the analyses share."""


def compute_estimates(timeline: Timeline, daily_inputs: set[str], use_threads: bool) -> Estimates | None:
    """Return None if the window has too few rows for a dataset.

    With `use_threads`, independent steps on a large table run concurrently. Prefect's tasks need the flow's thread.
    """
    window = timeline.window
    if (dataset := window.dataset) is None:
        return None
    row_count = len(dataset.samples) if use_threads else 0
    metrics, game = run_concurrently(
        partial(judge_metrics, window, dataset, timeline.level), partial(build_game, window, dataset), row_count
    )
    causes, harm = run_concurrently(
        partial(estimate_causes, window, metrics, game, row_count),
        partial(estimate_harm, window, metrics, daily_inputs, use_threads),
        row_count,
    )
    return Estimates(**vars(metrics), **vars(causes), **vars(harm))


def judge_metrics(window: Window, dataset: EvaluationDataset, level: float) -> MetricEstimates:
    """Measure each metric in both samples, and test its change at an equal share of the significance `level`."""
    settings = window.settings
    chosen = {metric: dataset.find_obstacle(metric) for metric in select_metrics(settings, dataset)}
    metrics = [metric for metric, obstacle in chosen.items() if obstacle is None]
    shown = list(dict.fromkeys([*select_reported_metrics(dataset), *metrics]))
    measured = window.run("measure", measure_metrics, dataset, shown)
    diagnostics = window.run("foresee", compute_diagnostics, dataset, metrics, window.limits.level_tolerance)
    if every_row := window.label_free_dataset:
        label_free = [metric for metric in shown if not metric.needs_label]
        measured = measured | window.run("label-free-measure", measure_metrics, every_row, label_free)
        diagnostics = replace(diagnostics, splits=diagnostics.splits | split_changes(every_row, label_free))
    changes = [measured[metric.name].exact for metric in metrics]
    # A default metric of alerts is undefined when none fired, which the alert rate itself shows.
    obstacles = [text for metric, text in chosen.items() if text and (settings.metrics or not metric.needs_threshold)]
    level /= max(len(metrics), 1)
    judgements = [
        judge_metric(metric, change, diagnostics.splits[metric.name], dataset.get_sizes(metric), window.limits, level)
        for metric, change in zip(metrics, changes, strict=True)
    ]
    return MetricEstimates(dataset, metrics, obstacles, measured, diagnostics, judgements)


def build_game(window: Window, dataset: EvaluationDataset) -> Game:
    """Fit each node's density ratio, and set up the Shapley game among the nodes that shifted."""
    settings, run = window.settings, window.run
    mechanisms = fit_mechanisms(dataset, settings.seed, run)
    logged = settings.model.uri is None
    return build_shapley_game(
        dataset, mechanisms, order=settings.order, fixed=settings.fixed, seed=settings.seed, logged=logged, run=run
    )


def estimate_causes(window: Window, judged: MetricEstimates, game: Game, row_count: int) -> CauseEstimates:
    """Attribute each metric's change to the nodes, and locate the columns at which the shifts start."""
    solution, localization = run_concurrently(
        partial(_attribute_changes, window, judged, game),
        lambda: window.run("origins", localize_shifts, judged.dataset, game),
        row_count,
    )
    harm: dict[str, float] = {}
    for result, judgement in zip(solution.attributions, judged.judgements, strict=True):
        for name in result.causes:
            harm[name] = max(harm.get(name, 0), abs(result.nodes[name].share.value) / (judgement.tolerance or 1))
    causes = {name for result in solution.attributions for name, node in result.nodes.items() if node.cause}
    movements = _describe_movements(window, judged.dataset, game, localization, causes | set(harm))
    return CauseEstimates(
        solution, localization, sorted(harm, key=lambda name: -harm[name]), sorted(causes - set(harm)), movements
    )


def _attribute_changes(window: Window, judged: MetricEstimates, game: Game) -> Solution:
    changes = [judged.measured[metric.name].exact for metric in judged.metrics]
    label_free = [metric for metric in judged.metrics if not metric.needs_label]
    every_row, settings = window.label_free_dataset if label_free else None, window.settings
    solution = solve_game(judged.dataset, game, judged.metrics, None if every_row else changes, False, window.run)
    if not every_row:
        return solution
    logged, run = SCORE in game.mechanisms, prefix_steps(window.run, "label-free")
    fixed = [node for node in settings.fixed if node in every_row.graph.nodes or node in SCORE_NODES]
    own = attribute_metrics(
        every_row, label_free, order=settings.order, fixed=fixed, seed=settings.seed, logged=logged, run=run
    )
    return merge_solutions(solution, own)


def _describe_movements(
    window: Window, dataset: EvaluationDataset, game: Game, localization: ShiftLocalization, causes: set[str]
) -> dict[str, list[Movement]]:
    origins: dict[str, list[str]] = {}
    for part in (slice(1), slice(1, None)):  # Each origin gets a chart before a block gets a second.
        for origin in localization.origins:
            origins.setdefault(origin.node, []).extend(origin.columns[part])
    mechanisms = game.mechanisms
    nodes = [
        node
        for node in dataset.modelled_graph.nodes
        if node in {*causes, *origins} or mechanisms[node].overlap == "none"
    ]
    return window.run("movements", publish_column_shifts, dataset.samples, dataset.graph, mechanisms, nodes, origins)


def estimate_harm(window: Window, judged: MetricEstimates, daily_inputs: set[str], fits_ahead: bool) -> HarmEstimates:
    """Find faults in the inputs, and with labels the harmed subgroups.

    With `fits_ahead`, a metric at `act` has the updates fitted now, while other threads attribute its change.
    """
    dataset, listed = judged.dataset, window.scored.listed if window.labelled else pd.DataFrame()
    correction = find_input_faults(window, dataset, daily_inputs)
    described = window.run(
        "describe", publish_performance, dataset, select_subgroup_metrics(dataset, judged.metrics), listed
    )
    if not window.labelled:
        return HarmEstimates(correction, described)
    models, subgroups = search_subgroups(window, judged)
    harm = HarmEstimates(
        correction, described, models, subgroups, _find_suspects(dataset, listed, subgroups, correction)
    )
    if fits_ahead and any(judgement.verdict == "act" for judgement in judged.judgements):
        return replace(harm, fitted_updates=fit_updates(window, harm))
    return harm


def find_input_faults(window: Window, dataset: EvaluationDataset, daily_inputs: set[str]) -> InputCorrection:
    correction = window.run("faults", confirm_faults, dataset, select_metrics(window.settings, dataset))
    faults = [fault for fault in correction.faults if not (fault.kind == "stuck" and fault.column in daily_inputs)]
    return correction.with_faults([*find_respellings(window.scored, window.scores.values, window.rescore), *faults])


def search_subgroups(window: Window, judged: MetricEstimates) -> tuple[list[OutcomeModel], SubgroupDiscovery]:
    """Fit each class's baseline outcome model, and search for subgroups that departed from it. It needs labels."""
    dataset, listed, settings = judged.dataset, window.scored.listed, window.settings
    responses = build_responses(dataset.predictions, dataset.samples.source_count)
    models = window.run("outcome-model", fit_outcome_models, dataset.with_listed(listed), responses)
    is_calibrated = judged.diagnostics.validity.is_target_calibrated
    options = (is_calibrated, settings.group_tolerance, settings.seed, settings.model.uri is None)
    return models, window.run("groups", discover_subgroups, dataset, listed, models, *options)


def _find_suspects(
    dataset: EvaluationDataset, listed: pd.DataFrame, subgroups: SubgroupDiscovery, correction: InputCorrection
) -> list[SuspectInput]:
    """Return the columns that look like a leak or, in a clearly harmed subgroup, like a change of definition."""
    samples, predictions = dataset.with_listed(listed), dataset.predictions
    # Counts of events mean nothing where labels are weighted or hidden.
    events = predictions.is_event if predictions.kind in BINARY and predictions.likelihood_weights is None else None
    groups = [group for group in subgroups.new if group.size >= 1 and group.effect.p_value < SUSPECT_LEVEL]
    suspects = [one for group in groups for one in find_suspect_inputs(group.effect, group.members, samples, events)]
    if events is not None:
        suspects += find_leaking_numbers(samples.subsample, events[samples.subsample_mask])
    explained = {fault.column for fault in correction.faults}
    return list({one.column: one for one in reversed(suspects) if one.column not in explained}.values())


def fit_updates(window: Window, harm: HarmEstimates) -> dict[Name, Candidate]:
    """Fit the candidate updates, without the suspect inputs. It needs labels."""
    scored, is_latest = window.scored, None
    if scored.cohort.target.start is not None:
        days = window.days[scored.is_evaluable[scored.samples.sides[1]]]
        is_latest = days > np.sort(days)[int((1 - LATEST_SHARE) * len(days))]
    options = (
        harm.outcome_models,
        [suspect.column for suspect in harm.suspect_inputs],
        is_latest,
        window.settings.seed,
    )
    return window.run("fit-remedies", fit_remedies, window.dataset, window.scored.listed, *options)
