"""Accounts on disk, and the secrets that stand for them: sessions, API tokens and invitations."""

from __future__ import annotations

import hashlib
import secrets
import unicodedata
from datetime import timedelta
from pathlib import Path

from shiftaudit.config.windows import get_current_time
from shiftaudit.records.accounts import Account, Credential, CredentialKind
from shiftaudit.storage.documents import DocumentStore
from shiftaudit.storage.workspace import Workspace


def open_accounts(workspace: Workspace) -> DocumentStore[Account]:
    return DocumentStore(workspace.get_private_directory("accounts"), Account)


def serialize_account(workspace: Workspace, account: Account) -> dict[Path, str]:
    return open_accounts(workspace).serialize_document(account.id, account)


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def normalize_name(name: str) -> str:
    """Names that differ only in case, spacing or Unicode form are one name."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def compute_account_id(name: str, issuer: str | None = None) -> str:
    """With an `issuer`, `name` is the provider's subject, which is case-sensitive."""
    return hash_secret(f"sso {issuer} {name}" if issuer else f"local {normalize_name(name)}")[:16]


def with_credential(account: Account, kind: CredentialKind, lifetime: timedelta | None) -> tuple[Account, str]:
    """Return the account with a new credential and without expired ones, and the new secret."""
    secret, now = f"{account.id}_{secrets.token_urlsafe(32)}", get_current_time()
    added = Credential(kind=kind, sha256=hash_secret(secret), created=now, expires=now + lifetime if lifetime else None)
    return account.model_copy(update={"credentials": [*filter(_is_current, account.credentials), added]}), secret


def find_account(workspace: Workspace, kind: CredentialKind, secret: str) -> Account | None:
    """Return the account that `secret` is a current credential of."""
    account, digest = open_accounts(workspace).read_document(secret.partition("_")[0]), hash_secret(secret)
    is_valid = account and any(
        credential.kind == kind and _is_current(credential) and secrets.compare_digest(credential.sha256, digest)
        for credential in account.credentials
    )
    return account if is_valid else None


def _is_current(credential: Credential) -> bool:
    return credential.expires is None or credential.expires > get_current_time()
