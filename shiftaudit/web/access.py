"""Who is asking, and whether they may: the dependencies that guard the routes."""

from __future__ import annotations

import secrets
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from shiftaudit.config.web import Role
from shiftaudit.records.accounts import Account
from shiftaudit.storage.account_store import find_account
from shiftaudit.storage.workspace import Workspace, to_slug
from shiftaudit.web.state import get_state

SAFE_METHODS = ("GET", "HEAD")


class SignInRequiredError(Exception):
    """The request has no current session."""


@dataclass
class Caller:
    """An authenticated request."""

    request: Request
    account: Account

    @cached_property
    def workspace(self) -> Workspace:
        return get_state(self.request).load_workspace()

    @property
    def is_limited(self) -> bool:
        return not self.account.has_role("viewer")

    def require_role(self, role: Role, name: str | None = None) -> None:
        """Raise 403 without `role` at the deployment `name` or, if that is None, at all of them."""
        if not self.account.has_role(role, name):
            scope = " at this deployment" if name else "" if role == "admin" else " at every deployment"
            raise HTTPException(403, f"This needs the role {role}{scope}. Ask an admin.")

    def require_deployment(self, role: Role, name: str) -> None:
        """The role is checked first, so that a limited account cannot learn which names exist."""
        self.require_role(role, name)
        if name not in self.workspace.settings.deployments:
            raise HTTPException(404, "There is no such deployment in the settings.")

    def resolve_slug(self, slug: str) -> str:
        """Return the name of the deployment whose directory is `slug`. A retired one may be known by that alone."""
        granted = [name for grant in self.account.grants for name in grant.deployments or ()]
        return next((name for name in (*self.workspace.settings.deployments, *granted) if to_slug(name) == slug), slug)


def find_session_account(request: Request) -> Account | None:
    return find_account(Workspace(get_state(request).root), "session", request.session.get("secret", ""))


def authenticate_session(request: Request) -> Caller:
    if (account := find_session_account(request)) is None:
        raise SignInRequiredError
    return Caller(request, account)


def get_csrf_token(request: Request) -> str:
    if "csrf" not in request.session:
        request.session["csrf"] = secrets.token_urlsafe(32)
    return str(request.session["csrf"])


def get_public_origin(request: Request) -> str:
    """Return `web.url` or else the loopback origin of `request`, for links that leave the application."""
    return get_state(request).settings.url or f"http://{request.headers['host']}"


def is_same_origin(request: Request) -> bool:
    return request.headers.get("origin", "") in (get_state(request).settings.url, f"http://{request.headers['host']}")


async def read_form(request: Request) -> dict[str, str]:
    """Return a submitted form's fields. Raises 403 unless it came from one of this application's pages."""
    async with request.form(max_files=0) as form:
        fields = {key: str(value) for key, value in form.items()}
    has_token = secrets.compare_digest(fields.pop("csrf", "").encode(), get_csrf_token(request).encode())
    if not has_token or ("origin" in request.headers and not is_same_origin(request)):
        raise HTTPException(403, "This form has expired, or came from another site. Go back, reload and try again.")
    return fields


SignedIn = Annotated[Caller, Depends(authenticate_session)]
FormFields = Annotated[dict[str, str], Depends(read_form)]
