"""A person's own password and API tokens, and the admins' page of accounts."""

from __future__ import annotations

from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response

from shiftaudit.config.web import Grant
from shiftaudit.errors import InputError
from shiftaudit.services import accounts
from shiftaudit.services.authentication import set_password
from shiftaudit.web.access import Caller, FormFields, SignedIn, authenticate_session, get_public_origin
from shiftaudit.web.rendering import redirect_to, render_form
from shiftaudit.web.sign_in import check_password, get_new_password, open_session

DEPLOYMENT_PREFIX = "deployment:"  # of the name of each deployment's checkbox

router = APIRouter()


def _render_account(request: Request, error: InputError | None = None, token: str | None = None) -> Response:
    return render_form(request, "account", error, account=authenticate_session(request).account, token=token)


@router.get("/account")
def show_account(caller: SignedIn) -> Response:
    return _render_account(caller.request)


@router.post("/account/{change}")
def change_account(caller: SignedIn, change: Literal["password", "token", "revoke"], fields: FormFields) -> Response:
    request, workspace, account = caller.request, caller.workspace, caller.account
    if account.is_external:  # A token would outlast the person's groups at the provider.
        raise HTTPException(403, "An account from single sign-on has no password or tokens here.")
    try:
        if change == "token":
            return _render_account(request, token=accounts.create_token(workspace, account.to_actor(), account.name))
        if change == "revoke":
            accounts.revoke_tokens(workspace, account.to_actor(), account.name, fields.get("token_id", ""))
            return redirect_to("/account")
        verified = check_password(request, account.name, fields.get("password", ""))
        return open_session(request, set_password(workspace, verified, get_new_password(fields)), "")
    except InputError as error:
        return _render_account(request, error)


def _render_users(caller: Caller, error: InputError | None = None, **content: object) -> Response:
    users, names = accounts.list_accounts(caller.workspace), list(caller.workspace.settings.deployments)
    shared = {"users": users, "names": names, "account": caller.account, "prefix": DEPLOYMENT_PREFIX, "link": None}
    return render_form(caller.request, "users", error, **shared | content)


def _parse_grant(caller: Caller, fields: dict[str, str]) -> Grant:
    names = [key.removeprefix(DEPLOYMENT_PREFIX) for key in fields if key.startswith(DEPLOYMENT_PREFIX)]
    if bool(names) == bool(fields.get("all")):
        raise InputError("Tick either “All deployments” or some deployments.")
    return accounts.build_grant(caller.workspace, fields.get("role", ""), names)


@router.get("/users")
def show_users(caller: SignedIn) -> Response:
    caller.require_role("admin")
    return _render_users(caller)


@router.post("/users/{change}")
def change_user(caller: SignedIn, change: Literal["add", "role", "reset", "remove"], fields: FormFields) -> Response:
    caller.require_role("admin")
    workspace, actor, name, secret = caller.workspace, caller.account.to_actor(), fields.get("name", ""), None
    try:
        match change:
            case "add":
                secret = accounts.add_account(workspace, actor, name, _parse_grant(caller, fields))
            case "reset":
                secret = accounts.reset_account(workspace, actor, name)
            case "role":
                accounts.change_grant(workspace, actor, name, _parse_grant(caller, fields))
            case "remove":
                accounts.remove_account(workspace, actor, fields.get("account_id", ""))
    except InputError as error:
        return _render_users(caller, error, fields=fields)
    if secret is None:
        return redirect_to("/users")
    origin = get_public_origin(caller.request)
    return _render_users(caller, link=f"{origin}/welcome/{secret}", invited=name)
