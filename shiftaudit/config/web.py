"""The web application's settings, and the roles that it grants."""

from __future__ import annotations

import re
from typing import Literal, get_args

from pydantic import Field, field_validator

from shiftaudit.config.fields import Section
from shiftaudit.errors import InputError

Role = Literal["viewer", "owner", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)  # each has the rights of those before it
LOOPBACK_ORIGIN = r"http://(127\.0\.0\.1|localhost)(:\d+)?"


class Grant(Section):
    role: Role
    """`viewer` reads, `owner` also acts on findings, and `admin` also manages accounts and the consoles."""
    deployments: list[str] | None = Field(default=None, min_length=1)
    """The deployments that a viewer or an owner is limited to. By default, all."""

    def model_post_init(self, _: object) -> None:
        if self.role == "admin" and self.deployments is not None:
            raise InputError("An admin cannot be limited to deployments. Give the role owner, or no deployments.")


class SingleSignOn(Section):
    issuer: str
    """The OpenID Connect provider's issuer URL."""
    client_id: str
    """As registered there. The client's secret goes in the variable `SHIFTAUDIT_OIDC_SECRET`."""
    groups: dict[str, Grant] = Field(min_length=1)
    """What each of the provider's groups grants. A person in none of them cannot sign in."""
    groups_claim: str = "groups"
    """The ID token's claim that lists a person's groups."""
    scopes: list[str] = ["openid", "profile", "email"]
    """The scopes to request. Some providers send groups only under a scope of their own."""

    @field_validator("issuer")
    @classmethod
    def _check_issuer(cls, issuer: str) -> str:
        if not re.fullmatch(rf"https://\S+|{LOOPBACK_ORIGIN}(/\S*)?", issuer):
            raise InputError("The issuer must be an https:// URL, unless it is on loopback.")
        return issuer


class Web(Section):
    url: str | None = None
    """The address at which people reach the application through a proxy, such as `https://audits.example.org`."""
    session_hours: float = Field(default=8, gt=0, le=24 * 30)
    """How long a sign-in lasts."""
    second_approval: bool = True
    """Whether a change of model or baseline from the browser waits for a second owner, where there is one."""
    sso: SingleSignOn | None = None
    """Single sign-on, beside the local accounts."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        origin = url and url.lower().removesuffix("/")
        if origin is not None and not re.fullmatch(rf"https://[a-z0-9.-]+(:\d+)?|{LOOPBACK_ORIGIN}", origin):
            raise InputError("Give https://HOST or https://HOST:PORT, with no path. Passwords must not travel by HTTP.")
        return origin and re.sub(r"^(https://.*):443$", r"\1", origin)
