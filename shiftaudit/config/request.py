"""What one run asks of a deployment beyond its settings."""

from __future__ import annotations

import getpass
import os
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from shiftaudit.config.params import validate_model
from shiftaudit.config.sections import Deployment, Model
from shiftaudit.config.windows import get_current_time, to_local
from shiftaudit.errors import InputError, without_secrets

PREVIOUS = "@previous"  # after a revision: the snapshot before the one that it holds
CLOCK_SLACK = timedelta(minutes=1)  # between two machines' clocks

Trigger = Literal["manual", "schedule", "backfill"]


def get_system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


@dataclass(frozen=True)
class Request:
    """`rewind` reads the target and the outcomes as they were committed at `as_of`."""

    as_of: datetime
    by: str
    trigger: Trigger = "manual"
    rewind: bool = False
    incident: str | None = None
    reason: str | None = None
    model: str | None = None
    source_rev: str | None = None
    target_rev: str | None = None
    source_window: str | None = None
    target_window: str | None = None
    source_from_target: bool = False
    requests_remedies: bool = False

    @property
    def differs(self) -> list[str]:
        """What it takes in place of the settings', in words."""
        chosen = {
            "the target at {}": self.trigger != "backfill" and self.target_rev,
            "the target of {}": self.target_window,
            "the source at {}": self.source_rev,
            "the source of {}": self.source_window,
            "the source from the target's own past": self.source_from_target,
            "the model {}": self.model and without_secrets(self.model),
        }
        return [words.format(value) for words, value in chosen.items() if value]

    @property
    def routine(self) -> bool:
        """Whether this audits the deployment as its settings describe it, so that it belongs in the trend."""
        return not self.differs

    @property
    def current(self) -> bool:
        """Whether it speaks of the deployment's state now."""
        return self.routine and not self.rewind

    def apply_to(self, deployment: Deployment) -> Deployment:
        if self.trigger == "manual" and to_local(self.as_of, deployment.zone) > get_current_time() + CLOCK_SLACK:
            raise InputError(f"--as-of {self.as_of:%Y-%m-%d %H:%M} is in the future. Give a time that has passed.")
        settings = deployment.model_dump()
        source, target = settings["source"], settings["target"]
        if self.source_from_target or (self.source_window and deployment.one_log):
            source |= {key: target[key] for key in ("repo", "path", "rev", "files")}
            source |= {"where": target["where"], "window": None, "last_days": None} if self.source_from_target else {}
        if self.source_from_target and not self.source_window:
            source["rev"] = (self.target_rev or target["rev"]) + PREVIOUS
        for rows, rev, window in (
            (source, self.source_rev, self.source_window),
            (target, self.target_rev, self.target_window),
        ):
            rows |= {"rev": rev} if rev else {}
            rows |= {"window": window, "last_days": None, "exclude": []} if window else {}
        if self.model:
            settings["model"] = choose_model(deployment.model, self.model).model_dump()
        return validate_model(Deployment, settings, "")


def choose_model(deployed: Model, reference: str) -> Model:
    """`reference` is an MLflow URI or a saved model's path, or else a score column."""
    if ":/" in reference or reference.startswith(("/", "./", "../")):
        return deployed.model_copy(update={"uri": reference})
    return deployed.model_copy(update={"uri": None, "score": reference})
