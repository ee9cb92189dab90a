"""The accounts of the web application, and what each may do."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from shiftaudit.config.web import ROLES, Grant, Role
from shiftaudit.records.actions import Actor
from shiftaudit.records.parts import Part

CredentialKind = Literal["session", "token", "invitation"]


class Credential(Part):
    """A random secret, of which only the SHA-256 is stored."""

    kind: CredentialKind
    sha256: str
    created: datetime
    expires: datetime | None = None

    @property
    def id(self) -> str:
        return self.sha256[:8]


class Account(Part):
    """An account that `is_external` comes from single sign-on, which sets its grants at each sign-in."""

    id: str
    name: str
    grants: list[Grant]
    is_external: bool = False
    password_hash: str | None = None
    credentials: list[Credential] = []

    def has_role(self, role: Role, deployment: str | None = None) -> bool:
        """Whether it has at least `role` at `deployment` or, if that is None, at every deployment."""
        return any(
            ROLES.index(grant.role) >= ROLES.index(role)
            and (grant.deployments is None or deployment in grant.deployments)
            for grant in self.grants
        )

    @property
    def can_sign_in(self) -> bool:
        return self.is_external or self.password_hash is not None

    @property
    def tokens(self) -> list[Credential]:
        return [credential for credential in self.credentials if credential.kind == "token"]

    def describe_grants(self) -> str:
        return "; ".join(
            grant.role + (f" of {', '.join(grant.deployments)}" if grant.deployments else "") for grant in self.grants
        )

    def to_actor(self, uses_token: bool = False) -> Actor:
        method: Literal["token", "sso", "password"] = (
            "token" if uses_token else "sso" if self.is_external else "password"
        )
        return Actor(name=self.name, method=method, account_id=self.id)
