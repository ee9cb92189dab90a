"""Passwords, sessions and single sign-on."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Mapping
from datetime import timedelta
from functools import cache
from pathlib import Path

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from shiftaudit.config.web import Grant, SingleSignOn
from shiftaudit.errors import ConflictError, InputError
from shiftaudit.records.accounts import Account
from shiftaudit.services.accounts import build_account, list_accounts, save_account
from shiftaudit.storage.account_store import (
    compute_account_id,
    find_account,
    hash_secret,
    open_accounts,
    serialize_account,
    with_credential,
)
from shiftaudit.storage.action_log import commit_files, lock_actions
from shiftaudit.storage.atomic_files import write_atomically
from shiftaudit.storage.workspace import Workspace

MIN_PASSWORD_LENGTH, MAX_PASSWORD_LENGTH = 12, 1000
INVALID_LINK = "This link has expired or has been used. Ask an admin for another."

_hasher = PasswordHasher()
_hashing_slots = threading.Semaphore(2)  # each Argon2 hash takes 64 MB


def verify_password(workspace: Workspace, name: str, password: str) -> Account | None:
    """An unknown `name` takes as long as a wrong password."""
    account = open_accounts(workspace).read_document(compute_account_id(name))
    try:
        with _hashing_slots:
            _hasher.verify(account and account.password_hash or _get_decoy_hash(), password)
    except VerificationError:
        return None
    return account


@cache
def _get_decoy_hash() -> str:
    return _hasher.hash(secrets.token_bytes())


def _hash_password(password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise InputError(f"A password has {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH:,} characters.")
    with _hashing_slots:
        return _hasher.hash(password)


def set_password(workspace: Workspace, account: Account, password: str) -> Account:
    """End the account's sessions and invitations too. Raises if it was reset or removed since it was read."""
    password_hash = _hash_password(password)
    with lock_actions(workspace):
        current = open_accounts(workspace).read_document(account.id)
        if current != account:
            raise ConflictError("The account has changed meanwhile. Try again.")
        account = account.model_copy(update={"password_hash": password_hash, "credentials": account.tokens})
        save_account(workspace, account.to_actor(), account, f"Set the password of {account.name}")
    return account


def start_session(workspace: Workspace, account: Account, hours: float) -> str:
    """Return a new session's secret. Raises if the account was reset or removed since it was authenticated."""
    with lock_actions(workspace):
        current = open_accounts(workspace).read_document(account.id)
        if current is None or current.password_hash != account.password_hash:
            raise ConflictError("The account has changed meanwhile. Sign in again.")
        current, secret = with_credential(current, "session", timedelta(hours=hours))
        commit_files(workspace, serialize_account(workspace, current))
    return secret


def end_session(workspace: Workspace, secret: str) -> None:
    with lock_actions(workspace):
        if account := find_account(workspace, "session", secret):
            kept = [credential for credential in account.credentials if credential.sha256 != hash_secret(secret)]
            commit_files(workspace, serialize_account(workspace, account.model_copy(update={"credentials": kept})))


def create_setup_secret(workspace: Workspace) -> str | None:
    """Return the secret of the link that makes the first admin, or None if an admin can sign in."""
    if _has_admin(workspace):
        _get_setup_path(workspace).unlink(missing_ok=True)
        return None
    secret = secrets.token_urlsafe(32)
    write_atomically(_get_setup_path(workspace), hash_secret(secret), 0o600)
    return secret


def is_setup_secret(workspace: Workspace, secret: str) -> bool:
    path = _get_setup_path(workspace)
    return path.exists() and secrets.compare_digest(path.read_text(), hash_secret(secret)) and not _has_admin(workspace)


def create_first_admin(workspace: Workspace, secret: str, name: str, password: str) -> Account:
    password_hash = _hash_password(password)
    with lock_actions(workspace):
        if not is_setup_secret(workspace, secret):
            raise ConflictError(INVALID_LINK)
        account = build_account(workspace, name, Grant(role="admin")).model_copy(
            update={"password_hash": password_hash}
        )
        save_account(workspace, account.to_actor(), account, f"Added {account.name} as the first admin")
        _get_setup_path(workspace).unlink()
    return account


def _get_setup_path(workspace: Workspace) -> Path:
    return workspace.get_private_directory() / "first-admin"


def _has_admin(workspace: Workspace) -> bool:
    return any(account.has_role("admin") and account.can_sign_in for account in list_accounts(workspace))


def sync_external_account(workspace: Workspace, sso: SingleSignOn, claims: Mapping[str, object]) -> Account:
    """Store the account that a verified ID token's `claims` describe. It has no grants if it is in no known group."""
    listed = claims.get(sso.groups_claim)
    groups = list(map(str, listed)) if isinstance(listed, list) else [listed]
    name = " ".join(str(claims.get("preferred_username") or claims.get("email") or claims["sub"]).split())[:200]
    grants = [grant for group, grant in sso.groups.items() if group in groups]
    account_id = compute_account_id(str(claims["sub"]), sso.issuer)
    with lock_actions(workspace):
        stored = open_accounts(workspace).read_document(account_id)
        credentials = stored.credentials if stored and grants else []
        account = Account(id=account_id, name=name, grants=grants, is_external=True, credentials=credentials)
        if account != stored and (stored or grants):
            save_account(
                workspace, account.to_actor(), account, f"Groups make {name} {account.describe_grants() or 'nothing'}"
            )
    return account
