"""Chart review at a deployment: drawing a worklist, and versioning the labels that come back on it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from shiftaudit.audit.review_sampling import select_for_review
from shiftaudit.config.params import with_changes
from shiftaudit.config.sections import Deployment, Files, ReviewTable
from shiftaudit.config.windows import get_current_time, to_local_naive
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.files import read_table
from shiftaudit.data.tables.typed import as_categories
from shiftaudit.data.worklists import check_worklist_keys, describe_label_values, format_worklist, read_worklist
from shiftaudit.errors import InputError
from shiftaudit.integrations import snapshots, versioning
from shiftaudit.integrations.changes import lock_changes, save_settings
from shiftaudit.storage.atomic_files import open_atomically, write_atomically
from shiftaudit.storage.fingerprint import compute_fingerprint
from shiftaudit.storage.workspace import Workspace, to_slug
from shiftaudit.tasks.loading.deployment_inputs import load_inputs
from shiftaudit.tasks.loading.loader import DeploymentLoader

OWNER_ONLY = 0o600


@dataclass(frozen=True)
class Worklist:
    """`instructions` say what to enter in it."""

    path: Path
    row_count: int
    instructions: str


@dataclass(frozen=True)
class Submission:
    """`uncommitted` says why `params.yaml` was not committed."""

    labelled_count: int
    blank_count: int
    commit: str
    uncommitted: str | None


def draw_worklist(workspace: Workspace, name: str, budget: int, key: str | None, path: Path | None) -> Worklist:
    """Choose `budget` unlabelled stays of the deployment `name`, and write them to `path` or a private directory.

    Every stay's sampling probability is kept in the private state until the worklist comes back.
    """
    deployment, moment = workspace.get_deployment(name), get_current_time()
    if deployment.label is None:
        raise InputError(f"{name} has no `label`. Set it to the name of the outcome that reviewers are to judge.")
    key = _select_key(deployment, key)
    inputs = load_inputs(DeploymentLoader(workspace, name, deployment, moment))
    scored = ScoredCohort.from_scores(inputs.prepared, inputs.score_cohort(inputs.prepared, deployment.model)[0].values)
    target = scored.cohort.target
    stays, is_mature = target.select_stay_rows("first"), np.ones(target.stay_count, dtype=bool)
    if target.start is not None:
        cutoff = to_local_naive(moment, deployment.zone) - timedelta(days=deployment.horizon_days or 0)
        is_mature = target.start <= np.datetime64(cutoff)
    keys = _read_unique_keys(stays[key])
    # From the key alone, so that each stay keeps its draw from round to round.
    draws = (pd.util.hash_array(f"{deployment.seed} " + keys) + 0.5) / 2.0**64
    sample = select_for_review(scored, budget, draws, is_mature)
    if not sample.is_sampled.any():
        raise InputError(f"Every mature stay of {name} already has a label, so there is nothing to review.")
    design = pd.DataFrame({"key": keys, "probability": sample.probabilities, "is_sampled": sample.is_sampled})
    worklist_id = f"w{compute_fingerprint(design)[:8]}"
    shown = stays.select_rows(sample.is_sampled)
    columns = {column: shown[column] for column in (key, deployment.patient, deployment.time) if column}
    review_ids, text = format_worklist(worklist_id, columns, deployment.label)
    design.loc[sample.is_sampled, "review_id"] = review_ids
    path = path or workspace.get_private_directory("worklists") / f"{to_slug(name)}-{worklist_id}.csv"
    if path.exists() and path.read_bytes() != text.encode():
        raise InputError(f"{path} exists, and may hold a reviewer's work. Submit it, or give --out another file.")
    with open_atomically(_get_design_path(workspace, name, worklist_id), OWNER_ONLY) as file:
        design[design["probability"] > 0].assign(worklist=worklist_id, key_column=key).to_parquet(file, index=False)
    if path.resolve().is_relative_to(workspace.root) and not path.resolve().is_relative_to(
        workspace.get_private_directory()
    ):
        versioning.add_to_gitignore(path)
    write_atomically(path, text, OWNER_ONLY)
    return Worklist(path.resolve(), len(review_ids), describe_label_values(deployment.label, deployment.event))


def submit_worklist(workspace: Workspace, actor: str, name: str, path: Path, files: Files) -> Submission:
    """Version the labels in `path` as a round of review. A worklist that is submitted again replaces its round."""
    with lock_changes(workspace):
        workspace = Workspace(workspace.root)
        deployment = workspace.get_deployment(name)
        table = read_table(path, files.build_format(), "worklist")
        worklist_id, labels = read_worklist(table, str(deployment.label), deployment.event)
        if not (design_path := _get_design_path(workspace, name, worklist_id)).exists():
            raise InputError(f"{path} is no worklist that `shiftaudit review` drew for {name} in this workspace.")
        design = pd.read_parquet(design_path)
        if not labels.index.isin(design["review_id"]).all():
            raise InputError(f"{path} has a review_id that its worklist did not have. Restore that column.")
        design["label"], key = design["review_id"].map(labels).astype(float), design["key_column"].iloc[0]
        check_worklist_keys(table, key, design.dropna(subset="review_id").set_index("review_id")["key"])
        reviews = deployment.reviews or ReviewTable(path=f"data/{to_slug(name)}-reviews.parquet", key=key)
        rounds = _merge_round(workspace, deployment, design.drop(columns=["review_id", "key_column"]))
        settings = with_changes(
            workspace.params, name, {"reviews": {"path": reviews.path, "key": _select_key(deployment, key)}}
        )
        versioning.create_repository(workspace, repository := workspace.root / reviews.repo)
        message = f"Add the reviews of {name} on worklist {worklist_id}, by {actor}"
        commit = versioning.add_snapshots(workspace, repository, {reviews.path: rounds}, message)
        uncommitted = None if deployment.reviews else save_settings(workspace, {workspace.params: settings}, message)
    labelled_count = int(design["label"].notna().sum())
    return Submission(labelled_count, int(design["is_sampled"].sum()) - labelled_count, commit, uncommitted)


def _merge_round(workspace: Workspace, deployment: Deployment, design: pd.DataFrame) -> pd.DataFrame:
    if deployment.reviews is None:
        return design.assign(round=1)
    pinned = snapshots.pin_snapshot(workspace, deployment.reviews)
    stored = snapshots.pull_snapshot(pinned, deployment.files.build_format()).frame
    is_same = stored["worklist"] == design["worklist"].iloc[0]
    number = stored["round"][is_same].max() if is_same.any() else stored["round"].max() + 1
    # A part of a worklist may come back by itself, so a blank never erases a label.
    earlier_labels = design["key"].map(stored[is_same].set_index("key")["label"])
    merged = design.assign(round=number, label=design["label"].fillna(earlier_labels))
    return pd.concat([stored[~is_same], merged], ignore_index=True).sort_values("round", kind="stable")


def _select_key(deployment: Deployment, key: str | None) -> str:
    if deployment.reviews and key not in (None, deployment.reviews.key):
        raise InputError(f"Earlier reviews identify a chart by {deployment.reviews.key!r}, so --key cannot be {key!r}.")
    declared = (deployment.reviews and deployment.reviews.key, key, deployment.encounters and deployment.encounters.id)
    for column in (*declared, deployment.outcomes and deployment.outcomes.key):
        if isinstance(column, str):
            return column
    ids = [column for column, kind in deployment.columns.items() if kind == "id"]
    if len(ids) != 1:
        raise InputError("Give --key, the log's column that identifies a chart.")
    return ids[0]


def _read_unique_keys(cells: RawColumn) -> np.ndarray:
    keys = pd.Series(as_categories([cells]))
    if (is_invalid := (keys.isna() | keys.duplicated()).to_numpy()).any():
        raise InputError(
            f"{cells.description} is missing or repeats, first in {cells.locate_first(is_invalid)}. "
            "Give --key a column that identifies each stay."
        )
    return keys.to_numpy(dtype=object)


def _get_design_path(workspace: Workspace, name: str, worklist_id: str) -> Path:
    return workspace.get_private_directory("review-designs", to_slug(name)) / f"{worklist_id}.parquet"
