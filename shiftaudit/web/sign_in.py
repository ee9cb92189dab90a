"""Signing in and out, and the one-time links that set a first password."""

from __future__ import annotations

import re

from fastapi import APIRouter, HTTPException, Request, Response

from shiftaudit.errors import InputError
from shiftaudit.records.accounts import Account
from shiftaudit.services import authentication
from shiftaudit.storage.account_store import compute_account_id, find_account
from shiftaudit.storage.workspace import Workspace
from shiftaudit.web.access import FormFields, SignedIn
from shiftaudit.web.rendering import INDEX_PATH, redirect_to, render_form, render_page
from shiftaudit.web.state import get_state

router = APIRouter()


def open_session(request: Request, account: Account, destination: str) -> Response:
    """`destination` comes from the client, and is followed only if it is a path of this application."""
    state = get_state(request)
    secret = authentication.start_session(Workspace(state.root), account, state.settings.session_hours)
    request.session.clear()
    request.session["secret"] = secret
    return redirect_to(destination if re.fullmatch(r"/\w[\w./-]*", destination, re.ASCII) else INDEX_PATH)


def check_password(request: Request, name: str, password: str) -> Account:
    """Raises 429 while earlier failures delay the attempt, and an `InputError` for a wrong password."""
    state, key = get_state(request), (compute_account_id(name), request.client.host if request.client else "")
    if seconds := state.throttle.start_attempt(*key):
        raise HTTPException(429, f"Too many attempts failed. Try again in {seconds} s.", {"Retry-After": str(seconds)})
    if (account := authentication.verify_password(Workspace(state.root), name, password)) is None:
        raise InputError("The name or the password is wrong.")
    state.throttle.record_success(*key)
    return account


def get_new_password(fields: dict[str, str]) -> str:
    if fields.get("new_password") != fields.get("repeated_password"):
        raise InputError("The two passwords differ. Type both again.")
    return fields.get("new_password", "")


@router.get("/sign-in")
def show_sign_in(request: Request, next: str = "") -> Response:
    return render_page(request, "sign_in", destination=next, has_sso=bool(get_state(request).settings.sso))


@router.post("/sign-in")
def sign_in(request: Request, fields: FormFields, next: str = "") -> Response:
    try:
        return open_session(request, check_password(request, fields.get("name", ""), fields.get("password", "")), next)
    except InputError as error:
        has_sso = bool(get_state(request).settings.sso)
        return render_page(request, "sign_in", 401, error=error, fields=fields, destination=next, has_sso=has_sso)


@router.post("/sign-out")
def sign_out(caller: SignedIn, _: FormFields) -> Response:
    authentication.end_session(Workspace(get_state(caller.request).root), caller.request.session["secret"])
    caller.request.session.clear()
    return redirect_to("/sign-in")


def _find_invited_account(request: Request, secret: str) -> Account | None:
    """Return None for the link that makes the first admin. Raises 404 for a link that is not valid."""
    workspace = Workspace(get_state(request).root)
    account = find_account(workspace, "invitation", secret)
    if account is None and not authentication.is_setup_secret(workspace, secret):
        raise HTTPException(404, authentication.INVALID_LINK)
    return account


@router.get("/welcome/{secret}")
def show_welcome(request: Request, secret: str) -> Response:
    return render_page(request, "welcome", invited=_find_invited_account(request, secret))


@router.post("/welcome/{secret}")
def set_first_password(request: Request, secret: str, fields: FormFields) -> Response:
    workspace, invited = Workspace(get_state(request).root), _find_invited_account(request, secret)
    try:
        password = get_new_password(fields)
        if invited:
            account = authentication.set_password(workspace, invited, password)
        else:
            account = authentication.create_first_admin(workspace, secret, fields.get("name", ""), password)
        return open_session(request, account, INDEX_PATH)
    except InputError as error:
        return render_form(request, "welcome", error, invited=invited, fields=fields)
