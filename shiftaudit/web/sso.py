"""Single sign-on: OpenID Connect's authorization code flow, with PKCE, through Authlib."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from joserfc.errors import JoseError

from shiftaudit.config.web import SingleSignOn
from shiftaudit.services.authentication import sync_external_account
from shiftaudit.storage.workspace import Workspace
from shiftaudit.web.access import get_public_origin
from shiftaudit.web.sign_in import open_session
from shiftaudit.web.state import get_state

SECRET_VARIABLE = "SHIFTAUDIT_OIDC_SECRET"


def create_sso_router(sso: SingleSignOn) -> APIRouter:
    router = APIRouter()
    provider = OAuth().register(
        "provider",
        client_id=sso.client_id,
        client_secret=os.environ.get(SECRET_VARIABLE),
        server_metadata_url=f"{sso.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": " ".join(dict.fromkeys(["openid", *sso.scopes])), "code_challenge_method": "S256"},
    )

    @router.get("/sso")
    async def redirect_to_provider(request: Request, next: str = "") -> Response:
        request.session["destination"] = next[:200]
        origin = get_public_origin(request)
        with _explain_provider_errors():
            response: Response = await provider.authorize_redirect(request, f"{origin}/sso/callback")
        return response

    @router.get("/sso/callback")
    async def complete_sign_in(request: Request) -> Response:
        with _explain_provider_errors():
            claims = (await provider.authorize_access_token(request)).get("userinfo")
        if not claims:
            raise HTTPException(502, "The sign-on provider sent no ID token. Check that it supports OpenID Connect.")
        account = await run_in_threadpool(sync_external_account, Workspace(get_state(request).root), sso, claims)
        if not account.grants:
            raise HTTPException(403, f"{account.name} is in no group that has access here. Ask an admin.")
        return await run_in_threadpool(open_session, request, account, request.session.get("destination", ""))

    return router


@contextmanager
def _explain_provider_errors() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        raise HTTPException(401, f"Single sign-on failed ({str(error.error)[:60]}). Sign in again.") from None
    except (httpx2.HTTPError, ValueError):
        raise HTTPException(502, "The sign-on provider did not answer. Try again, or check `web.sso.issuer`.") from None
