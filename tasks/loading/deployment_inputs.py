"""A deployment's tables as the cohort of an audit, and the validation, scoring and assessment of that cohort."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from shiftaudit.audit.assessment import build_assessment
from shiftaudit.audit.fault_diagnosis import Rescore
from shiftaudit.audit.state import Challenger, build_state
from shiftaudit.audit.timeline.window_selection import select_window
from shiftaudit.audit.window import AuditRunContext, Timeline, Window
from shiftaudit.config.sections import Deployment, Model, Period
from shiftaudit.config.windows import parse_window, to_local_naive
from shiftaudit.data.known_rows import flag_known_rows
from shiftaudit.data.predictions import list_score_columns
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data.scoring import Scores, read_logged_scores
from shiftaudit.data.selection_rules import Rules
from shiftaudit.data.tables.table import Table
from shiftaudit.data.typed_cohort import TypedCohort, build_cohort
from shiftaudit.errors import AuditError, InputError
from shiftaudit.integrations import snapshots
from shiftaudit.integrations.mlflow import models
from shiftaudit.integrations.partitioned_snapshot import PartitionSelection
from shiftaudit.integrations.validation import suites
from shiftaudit.integrations.validation.expectations import generate_expectations
from shiftaudit.integrations.validation.runner import build_samples, validate_samples
from shiftaudit.monitoring.sequential_monitor import SequentialMonitor
from shiftaudit.records.audit import Assessment
from shiftaudit.records.provenance import BaselineChange, ModelOrigin
from shiftaudit.steps import Run
from shiftaudit.storage.archive import Archive
from shiftaudit.tasks.loading.challenger import load_challenger
from shiftaudit.tasks.loading.loader import DeploymentLoader
from shiftaudit.tasks.loading.model_inputs import add_model_inputs
from shiftaudit.tasks.loading.prediction_log import PredictionLog
from shiftaudit.tasks.loading.snapshot_pinning import pin_snapshots
from shiftaudit.tasks.loading.snapshot_reader import Selection


@dataclass(frozen=True)
class DeploymentInputs:
    """The tables of pinned snapshots.

    Attributes:
        deployment: The settings in effect, with any inputs that the model added.
        other_scores: Columns that hold other models' scores, and so are not inputs.
    """

    loader: DeploymentLoader
    deployment: Deployment
    pinned: dict[str, snapshots.Pinned]
    chosen: dict[str, Selection]
    tables: dict[str, Table]
    other_scores: Sequence[str]

    @cached_property
    def prepared(self) -> TypedCohort:
        return self._build_cohort(
            self.tables, self.chosen, self.deployment, self.deployment.target.period, self.loader.run
        )

    def validate_tables(self, used: list[Model], save: bool = False) -> None:
        """Run the deployment's suite. With `save`, store the expectations that are generated from this source."""
        loader = self.loader
        scores = [column for model in used if model.uri is None for column in list_score_columns(model.score)]
        source, target = build_samples(self.prepared, scores)
        generated = loader.run("expectations", generate_expectations, source, self.deployment.label, scores)
        suite = suites.merge_suite(loader.workspace, loader.name, generated, save)
        validation = loader.trail.validation = loader.run("validate", validate_samples, source, target, suite)
        if blocking := [finding.text for finding in validation.findings if finding.structural]:
            more = f" ({len(blocking) - 1} more in the report.)" if blocking[1:] else ""
            raise InputError(f"Validation failed. {blocking[0]}{more}")

    def score_cohort(self, prepared: TypedCohort, model: Model, step: str = "score") -> tuple[Scores, ModelOrigin]:
        """Return the scores of `model` for the rows of `prepared`, and what identifies the model."""
        if model.uri is None:
            origin = ModelOrigin(label=f"column {', '.join(list_score_columns(model.score))}", score=model.score)
        else:
            pinned, source = self.loader.pin_model(model.uri), [self.tables["source"], prepared.cohort.source.rows]
            models.reject_training_rows(pinned, self.pinned["source"].md5, source)
            origin = pinned.get_origin()
        return self._run_model(prepared, model, self.loader.run, step), origin

    def build_rescorer(self, model: Model, step: str = "corrected-score") -> Rescore | None:
        """Return a function that runs `model` on other rows, or None if only its logged scores are known."""
        return (
            partial(self.loader.run, step, models.score_with, self.loader.pin_model(model.uri)) if model.uri else None
        )

    def complete_occasion(self, occasion: AuditRunContext) -> AuditRunContext:
        """Return `occasion` with what the target's window and rows say of it."""
        deployment = self.deployment
        end = parse_window(deployment.target.window or "..", deployment.zone)[1]
        is_at_baseline = not len(self.tables["target"]) and _has_snapshot_baseline(self.loader)
        return replace(
            occasion, live=end >= to_local_naive(self.loader.as_of, deployment.zone), is_at_baseline=is_at_baseline
        )

    def build_timeline(self, scores: Scores, occasion: AuditRunContext) -> Timeline:
        """Monitor the log under the deployed model's `scores`, and select the window to audit."""
        loader, model = self.loader, self.deployment.model
        scored, occasion = ScoredCohort.from_scores(self.prepared, scores.values), self.complete_occasion(occasion)
        window = Window(scored, scores, occasion, loader.run, self.build_rescorer(model))
        load_period, pinned = partial(self._load_period, window), loader.pin_model(model.uri) if model.uri else None
        log = PredictionLog(
            window, self.deployment, self.pinned, loader.reader, load_period, pinned, loader.trail.notes
        )
        return select_window(window, log.load_window())

    def assess_deployment(self, occasion: AuditRunContext) -> tuple[Assessment, SequentialMonitor | None]:
        """Return the assessment of the deployed model, and the monitor's result if the rows are dated."""
        trail = self.loader.trail
        scores, trail.model = self.score_cohort(self.prepared, self.deployment.model)
        timeline = self.build_timeline(scores, occasion)
        assessment = build_assessment(build_state(timeline, self._load_challenger(timeline.window)))
        return assessment.model_copy(update={"warnings": assessment.warnings + trail.notes}), timeline.monitor

    def _build_cohort(
        self, tables: dict[str, Table], chosen: dict[str, Selection], settings: Deployment, period: Period, run: Run
    ) -> TypedCohort:
        periods, join = [settings.source.period, period], settings.outcomes
        prepared = build_cohort(
            tables,
            settings,
            self.loader.as_of,
            periods=periods,
            one_log=settings.one_log,
            other_scores=self.other_scores,
            run=run,
        )
        # Where only some partitions were read, some counts need the whole snapshots.
        samples = prepared.cohort.sides
        for name, sample in samples.items():
            outcomes = self.pinned.get(f"{name}_outcomes") or self.pinned.get("outcomes")
            if any(isinstance(chosen.get(role), PartitionSelection) for role in (name, "outcomes")):
                events = None
                if outcomes and join and join.events_only:
                    events = self.loader.reader.flag_logged_events(name, self.pinned[name], outcomes)
                samples[name] = sample.drop_window_counts(events)
        return replace(prepared, cohort=replace(prepared.cohort, source=samples["source"], target=samples["target"]))

    def _run_model(self, prepared: TypedCohort, model: Model, run: Run, step: str) -> Scores:
        if model.uri is None:
            return run(step, read_logged_scores, prepared.cohort.rows, model.score, model.points)
        return run(step, models.score_with, self.loader.pin_model(model.uri), prepared.build_scoring_task(model))

    def _load_period(self, window: Window, chosen: dict[str, Selection], period: Period, run: Run) -> Window:
        """Return `window` with the rows of another `period`, in columns of the same types."""
        columns, reader = window.scored.typed_cohort.columns, self.loader.reader
        settings = self.deployment.model_copy(update={"columns": columns.declarations})
        tables = {role: reader.read_table(role, selection) for role, selection in chosen.items()}
        reader.keep_only(self.tables)
        prepared = self._build_cohort(tables, chosen, settings, period, run)
        # With the types declared, nothing would say why a column was left out.
        notes = tuple(dict.fromkeys([*columns.notes, *prepared.columns.notes]))
        prepared = replace(prepared, columns=replace(prepared.columns, notes=notes))
        scores = self._run_model(prepared, settings.model, run, "score")
        log = replace(window, scored=ScoredCohort.from_scores(prepared, scores.values), scores=scores, run=run)
        log.scored.build_dataset(False)  # Raises now if the scores are on two scales.
        return log

    def _load_challenger(self, window: Window) -> Challenger | None:
        """A challenger's failure becomes a note, so that the deployed model is still audited."""
        if self.deployment.challenger is None:
            return None
        loader, notes = self.loader, self.loader.trail.notes
        try:
            challenger = load_challenger(
                self.deployment, self.pinned["target"], window.scored.typed_cohort, loader.run, loader.run_uncached
            )
        except (AuditError, InputError) as error:
            notes.append(f"The challenger was not tried. {error}")
            return None
        if challenger.scores.shape != window.scores.values.shape:
            notes.append("The challenger was not tried, since it scores other classes than the deployed model.")
            return None
        return challenger


def load_inputs(
    loader: DeploymentLoader, pinned: dict[str, snapshots.Pinned] | None = None, other_scores: Sequence[str] = ()
) -> DeploymentInputs:
    """Pull the `pinned` snapshots, by default the newest."""
    deployment, reader, trail = loader.deployment, loader.reader, loader.trail
    pinned = pinned or pin_snapshots(loader)
    chosen, tables = reader.select_partitions(pinned, deployment.target.period), {}
    for role, selection in chosen.items():
        tables[role] = reader.read_table(role, selection)
        trail.loaded.add(role)
    reader.keep_only(tables)
    if _has_snapshot_baseline(loader):
        tables["target"] = _drop_baseline_rows(tables, pinned, deployment)
    if deployment.model.uri and (deployment.inputs or deployment.graph):
        with suppress(AuditError):  # Scoring reports the cause, where the model is needed.
            columns = loader.run("model-inputs", models.list_inputs, loader.pin_model(deployment.model.uri))
            trail.deployment, notes = add_model_inputs(deployment, columns, tables["source"])
            trail.notes += notes
    return DeploymentInputs(loader, trail.deployment, pinned, chosen, tables, other_scores)


def _has_snapshot_baseline(loader: DeploymentLoader) -> bool:
    deployment = loader.deployment
    if deployment.time or not deployment.one_log:
        return False
    changes = Archive(loader.workspace).try_read_events(loader.name, BaselineChange, [])
    return any(change.commit == deployment.source.rev for change in changes)


def _drop_baseline_rows(tables: dict[str, Table], pinned: dict[str, snapshots.Pinned], deployment: Deployment) -> Table:
    """Return the target without the source's rows, which a cumulative export still has."""
    target = tables["target"]
    if pinned["source"].md5 == pinned["target"].md5:
        return target.select_rows(slice(0))
    is_known = flag_known_rows(tables["source"], target, Rules.from_settings(deployment))
    return target if is_known is None else target.select_rows(~is_known)
