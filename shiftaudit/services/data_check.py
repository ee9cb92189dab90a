"""The `check` command for a workspace's deployment."""

from __future__ import annotations

from dataclasses import replace

from shiftaudit.audit.data_check import check_data
from shiftaudit.config.request import Request, get_system_user
from shiftaudit.config.windows import get_current_time
from shiftaudit.integrations.partitioned_snapshot import PartitionedSnapshot
from shiftaudit.records.data_check import DataCheck
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.loading.deployment_inputs import load_inputs
from shiftaudit.tasks.loading.loader import DeploymentLoader


def check_deployment(workspace: Workspace, name: str, model: str | None) -> DataCheck:
    request = Request(get_current_time(), get_system_user(), model=model)
    deployment = request.apply_to(workspace.get_deployment(name))
    inputs = load_inputs(DeploymentLoader(workspace, name, deployment, request.as_of))
    prepared = inputs.prepared
    scores, _ = inputs.score_cohort(prepared, deployment.model)
    reading = check_data(inputs.tables, prepared.match_scores(scores.values), scores)
    is_parted = any(map(PartitionedSnapshot.from_pinned, inputs.pinned.values()))
    counted = ["The log is stored in parts, and these counts are of the whole weeks that an audit reads."] * is_parted
    return replace(reading, notes=[*counted, *inputs.loader.trail.notes, *reading.notes])
