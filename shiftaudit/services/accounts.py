"""Adding, changing and removing local accounts and their API tokens."""

from __future__ import annotations

import re
from datetime import timedelta

from shiftaudit.config.params import validate_model
from shiftaudit.config.web import Grant
from shiftaudit.errors import ConflictError, InputError, suggest_name
from shiftaudit.records.accounts import Account
from shiftaudit.records.actions import Actor
from shiftaudit.storage.account_store import compute_account_id, open_accounts, serialize_account, with_credential
from shiftaudit.storage.action_log import lock_actions, log_action
from shiftaudit.storage.workspace import Workspace

INVITATION_LIFETIME = timedelta(days=3)


def list_accounts(workspace: Workspace) -> list[Account]:
    return sorted(open_accounts(workspace).iterate_documents(), key=lambda account: account.name.casefold())


def get_account(workspace: Workspace, name: str) -> Account:
    """Return the local account `name`."""
    if account := open_accounts(workspace).read_document(compute_account_id(name)):
        return account
    names = [account.name for account in list_accounts(workspace) if not account.is_external]
    advice = suggest_name(name, names) if names else "Add one with `shiftaudit user add`."
    raise InputError(f"There is no local account {name!r}. {advice}")


def build_grant(workspace: Workspace, role: str, deployments: list[str]) -> Grant:
    workspace.get_deployments(deployments)  # Raises for an unknown name.
    return validate_model(Grant, {"role": role, "deployments": deployments or None}, "")


def build_account(workspace: Workspace, name: str, grant: Grant) -> Account:
    """Return a new local account, without storing it."""
    name = " ".join(name.split())
    if not re.fullmatch(r"\w[\w .@+'-]{0,63}", name):
        raise InputError("An account's name has up to 64 letters, digits, spaces and the characters . @ + ' - _")
    if existing := open_accounts(workspace).read_document(compute_account_id(name)):
        raise ConflictError(f"The account {existing.name!r} exists. Change its role or reset its password instead.")
    return Account(id=compute_account_id(name), name=name, grants=[grant])


def add_account(workspace: Workspace, actor: Actor, name: str, grant: Grant) -> str:
    """Add an account with no password. Returns the secret of the one-time link that sets one."""
    with lock_actions(workspace):
        account, secret = with_credential(build_account(workspace, name, grant), "invitation", INVITATION_LIFETIME)
        save_account(workspace, actor, account, f"Added {account.name} as {account.describe_grants()}")
    return secret


def change_grant(workspace: Workspace, actor: Actor, name: str, grant: Grant) -> Account:
    with lock_actions(workspace):
        account = _get_other_account(workspace, actor, name).model_copy(update={"grants": [grant]})
        save_account(workspace, actor, account, f"Made {account.name} {account.describe_grants()}")
    return account


def reset_account(workspace: Workspace, actor: Actor, name: str) -> str:
    """Revoke the password, sessions and tokens. Returns the secret of the one-time link that sets a new password."""
    with lock_actions(workspace):
        cleared = _get_other_account(workspace, actor, name).model_copy(
            update={"password_hash": None, "credentials": []}
        )
        account, secret = with_credential(cleared, "invitation", INVITATION_LIFETIME)
        save_account(workspace, actor, account, f"Reset the password and the tokens of {account.name}")
    return secret


def remove_account(workspace: Workspace, actor: Actor, account_id: str) -> None:
    """Its sessions and tokens end at once. Its entries stay in the action log."""
    with lock_actions(workspace):
        if (account := open_accounts(workspace).read_document(account_id)) is None:
            raise ConflictError("That account has already been removed.")
        _reject_own_account(actor, account)
        log_action(
            workspace,
            actor,
            "user",
            [],
            f"Removed {account.name}",
            {open_accounts(workspace).get_path(account.id): None},
        )


def create_token(workspace: Workspace, actor: Actor, name: str) -> str:
    with lock_actions(workspace):
        account, secret = with_credential(get_account(workspace, name), "token", None)
        save_account(workspace, actor, account, f"Created the API token {account.tokens[-1].id} of {account.name}")
    return secret


def revoke_tokens(workspace: Workspace, actor: Actor, name: str, token_id: str | None) -> int:
    """Revoke the token `token_id` of the account `name`, or all its tokens. Returns their count."""
    with lock_actions(workspace):
        account = get_account(workspace, name)
        if not (revoked := [token for token in account.tokens if token_id in (None, token.id)]):
            raise InputError(f"{account.name} has no API token{f' {token_id!r}' if token_id else ''}.")
        kept = [credential for credential in account.credentials if credential not in revoked]
        text = f"Revoked the API token {', '.join(token.id for token in revoked)} of {account.name}"
        save_account(workspace, actor, account.model_copy(update={"credentials": kept}), text)
    return len(revoked)


def save_account(workspace: Workspace, actor: Actor, account: Account, text: str) -> None:
    log_action(workspace, actor, "user", [], text, serialize_account(workspace, account))


def _get_other_account(workspace: Workspace, actor: Actor, name: str) -> Account:
    _reject_own_account(actor, account := get_account(workspace, name))
    return account


def _reject_own_account(actor: Actor, account: Account) -> None:
    """This also keeps the last admin from being removed in the browser."""
    if actor.account_id == account.id:
        raise ConflictError("You cannot change or remove your own account. Ask another admin.")
