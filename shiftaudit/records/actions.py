"""Who did what: the entries of the action log."""

from __future__ import annotations

from typing import Literal

from shiftaudit.records.parts import Part

AuthenticationMethod = Literal["password", "sso", "token", "system", "prefect"]
METHOD_NAMES: dict[AuthenticationMethod, str] = {
    "password": "signed in",
    "sso": "single sign-on",
    "token": "API token",
    "system": "system account",
    "prefect": "shared login",
}


class Actor(Part):
    """`name` was verified by `method`. `claimed_name` was only typed, as with `--by`."""

    name: str
    method: AuthenticationMethod
    claimed_name: str | None = None
    account_id: str | None = None

    def __str__(self) -> str:
        verified = f"{self.name} ({METHOD_NAMES[self.method]})"
        return f"{verified} for “{self.claimed_name}” (unverified)" if self.claimed_name else verified


PREFECT_ACTOR = Actor(name="Prefect", method="prefect")


class Action(Part):
    """`deployments` is empty where the action concerns the whole workspace."""

    id: str
    at: str
    actor: Actor
    kind: str
    deployments: list[str]
    text: str
