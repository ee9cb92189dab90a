"""Access to one deployment's snapshots and models, and the trail of what an audit has used of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from pydantic import JsonValue

from shiftaudit.config.sections import Deployment
from shiftaudit.config.windows import to_local_naive
from shiftaudit.errors import without_secrets
from shiftaudit.integrations import snapshots
from shiftaudit.integrations.mlflow import models
from shiftaudit.records.provenance import ModelOrigin, Provenance, Validation
from shiftaudit.steps import Run, run_directly
from shiftaudit.storage.code_version import get_code_version
from shiftaudit.storage.fingerprint import get_library_versions
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.loading.snapshot_reader import SnapshotReader


@dataclass
class AuditTrail:
    """What a run has used so far. It is filled in as steps succeed, so that a failed audit's record has it too.

    Attributes:
        deployment: The settings in effect, with any inputs that the model added.
        pinned: The version of each snapshot, by its role.
        loaded: The roles whose tables were read.
    """

    deployment: Deployment
    pinned: dict[str, snapshots.Pinned] = field(default_factory=dict)
    loaded: set[str] = field(default_factory=set)
    model: ModelOrigin | None = None
    validation: Validation | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def settings(self) -> dict[str, JsonValue]:
        """Without their secrets."""
        settings = self.deployment.model_dump(mode="json")
        for part, key in (*((role, "repo") for role in self.deployment.snapshots), ("model", "uri")):
            if settings[part][key]:
                settings[part][key] = without_secrets(settings[part][key])
        return settings | {"challenger": settings["challenger"] and without_secrets(settings["challenger"])}

    @property
    def provenance(self) -> Provenance:
        origins = {side: pinned.get_origin() for side, pinned in self.pinned.items()}
        known = {"code": get_code_version(), "libraries": get_library_versions(), **origins}
        return Provenance.model_validate(known | ({"model": self.model} if self.model else {}))


@dataclass(frozen=True)
class DeploymentLoader:
    """A deployment as of a time. `run` calls the steps that can be cached, and `run_uncached` those that cannot."""

    workspace: Workspace
    name: str
    deployment: Deployment
    as_of: datetime
    run: Run = run_directly
    run_uncached: Run = run_directly
    _models: dict[str, models.PinnedModel] = field(default_factory=dict, init=False)

    @cached_property
    def trail(self) -> AuditTrail:
        return AuditTrail(self.deployment)

    @cached_property
    def reader(self) -> SnapshotReader:
        return SnapshotReader(
            self.deployment, to_local_naive(self.as_of, self.deployment.zone), self.run, self.run_uncached
        )

    def pin_model(self, uri: str) -> models.PinnedModel:
        """Resolve `uri` to a version. Each URI is resolved once, so an alias cannot move during a run."""
        if uri not in self._models:
            self._models[uri] = self.run_uncached("pin-model", models.pin_model, self.workspace, uri)
        return self._models[uri]
