"""A deployment's challenger: its scores, and which patients came after it."""

from __future__ import annotations

from datetime import datetime

import numpy as np

from shiftaudit.audit.state import Challenger
from shiftaudit.config.sections import Deployment, Model
from shiftaudit.data.known_rows import flag_known_rows
from shiftaudit.data.selection_rules import Rules
from shiftaudit.data.tables.typed import as_keys
from shiftaudit.data.typed_cohort import TypedCohort
from shiftaudit.errors import AuditError, without_secrets
from shiftaudit.integrations import snapshots
from shiftaudit.integrations.mlflow import models
from shiftaudit.records.provenance import Fitted
from shiftaudit.stats.arrays import Flags
from shiftaudit.steps import Run


def load_challenger(
    deployment: Deployment, target: snapshots.Pinned, prepared: TypedCohort, run: Run, run_uncached: Run
) -> Challenger:
    pinned = run_uncached("challenger-pin-model", models.pin_model, target.workspace, deployment.challenger)
    task = prepared.build_scoring_task(
        Model(uri=pinned.uri, points=deployment.model.points, inputs=deployment.model.inputs)
    )
    scores = run("challenger-score", models.score_with, pinned, task)
    later = find_unseen_stays(pinned.fitted, deployment, target, prepared, run)
    return Challenger(without_secrets(pinned.uri), scores.values, later, pinned.threshold)


def find_unseen_stays(
    fitted: Fitted | None, deployment: Deployment, target: snapshots.Pinned, prepared: TypedCohort, run: Run
) -> Flags:
    """By their time or, without one, by being in a later snapshot and not in the one that it was fitted on."""
    side = prepared.cohort.target
    later = np.ones(side.stay_count, dtype=bool)
    if fitted is None:
        return later
    if fitted.through and side.start is not None:
        return np.asarray(side.start > np.datetime64(fitted.through))
    if fitted.path != target.snapshot.path:
        return later
    if fitted.md5 == target.md5 or target.committed < datetime.fromisoformat(fitted.committed):
        return ~later
    if (then := snapshots.pin_at_commit(target, fitted.commit)) is None:
        raise AuditError("The snapshot that it was fitted on is gone, so later patients cannot be told from those.")
    earlier = run(
        "challenger-pull", snapshots.pull_snapshot, then, deployment.files.build_format(target.snapshot.files)
    )
    rows = side.select_stay_rows("first")
    known = flag_known_rows(earlier, rows, Rules.from_settings(deployment))
    if deployment.patient:
        before, after = as_keys(earlier[deployment.patient], rows[deployment.patient])
        return ~(np.isin(after, before) & (after >= 0)) & (later if known is None else ~known)
    if known is None:
        raise AuditError("The rows are too alike to tell later patients from earlier ones. Set `time` or `patient`.")
    return ~known
