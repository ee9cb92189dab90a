"""The settings under which a recorded audit ran."""

from __future__ import annotations

from shiftaudit.config.params import validate_model
from shiftaudit.config.sections import Deployment
from shiftaudit.errors import without_secrets
from shiftaudit.records.audit import AuditRecord
from shiftaudit.storage.workspace import Workspace


def read_recorded_settings(workspace: Workspace, record: AuditRecord) -> Deployment:
    """The recorded settings at the recorded commits and model version. Credentials come from today's settings."""
    settings, provenance = record.model_dump()["settings"], record.provenance
    snapshots = [one for deployment in workspace.get_deployments().values() for one in deployment.snapshots.values()]
    repos = {without_secrets(snapshot.repo): snapshot.repo for snapshot in snapshots}
    for side in provenance.snapshots.keys() & settings.keys():
        repo = settings[side]["repo"]
        settings[side] |= {"rev": provenance.snapshots[side].commit, "repo": repos.get(repo, repo)}
    settings["model"]["uri"] = provenance.model and provenance.model.uri
    return validate_model(
        Deployment, settings | {"root_causes": "never", "challenger": None}, f"The settings of audit {record.id}"
    )
