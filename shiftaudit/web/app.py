"""The ASGI application: its middleware, routers and error pages."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shiftaudit.errors import AuditError, InputError, explain_failure
from shiftaudit.integrations.servers.consoles import Consoles
from shiftaudit.records.jobs import BackgroundJob
from shiftaudit.storage.account_store import hash_secret
from shiftaudit.storage.atomic_files import write_atomically
from shiftaudit.storage.workspace import Workspace
from shiftaudit.web import accounts, api, consoles, forms, proposals, reports, sign_in
from shiftaudit.web.access import SignInRequiredError
from shiftaudit.web.rendering import get_error_status, redirect_to, render_page
from shiftaudit.web.sso import create_sso_router
from shiftaudit.web.state import AppState

MAX_BODY_BYTES = 1_000_000
SECURITY_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


def create_app(root: Path, dispatch_job: Callable[[BackgroundJob], None], console_servers: Consoles) -> FastAPI:
    workspace = Workspace(root)
    settings, key = workspace.settings.web, _read_cookie_key(workspace)
    public_url = urlsplit(settings.url or "http://localhost")
    app = FastAPI(
        title="shiftaudit",
        version=version("shiftaudit"),
        docs_url=None,  # FastAPI's own pages load their scripts from the internet.
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=MAX_BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost", str(public_url.hostname)]),
            Middleware(_add_security_headers),
            Middleware(
                SessionMiddleware,
                secret_key=key,
                session_cookie=f"shiftaudit-{hash_secret(key)[:8]}",  # A host's ports share their cookies.
                max_age=None,
                https_only=public_url.scheme == "https",
            ),
        ],
    )
    app.state.shiftaudit = AppState(root, settings, console_servers, dispatch_job)
    for module in (sign_in, reports, forms, proposals, accounts, consoles):
        app.include_router(module.router, include_in_schema=False)
    if settings.sso:
        app.include_router(create_sso_router(settings.sso), include_in_schema=False)
    app.include_router(api.router)
    app.add_api_route("/docs", show_api_reference, include_in_schema=False)
    for kind in (HTTPException, RequestValidationError, SignInRequiredError, InputError, AuditError, OSError):
        app.add_exception_handler(kind, _render_error)
    return app


def _read_cookie_key(workspace: Workspace) -> str:
    path = workspace.get_private_directory() / "cookie-key"
    if not path.exists() or not path.stat().st_size:
        write_atomically(path, secrets.token_urlsafe(32), 0o600)
    return path.read_text()


def _add_security_headers(app: ASGIApp) -> ASGIApp:
    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await app(scope, receive, send_with_headers)

    return handle_request


def show_api_reference(request: Request) -> Response:
    return render_page(request, "api_reference", schema=request.app.openapi())


def _render_error(request: Request, error: Exception) -> Response:
    is_api = request.url.path.startswith("/api/")
    if isinstance(error, SignInRequiredError):
        destination = urlencode({"next": request.url.path}) if request.method == "GET" else ""
        return redirect_to(f"/sign-in?{destination}".rstrip("?"))
    if isinstance(error, RequestValidationError) and is_api:
        try:
            api.authenticate_token(request)  # FastAPI decodes JSON before it runs any dependency.
        except HTTPException as refusal:
            error = refusal
    status, message, headers = _describe_error(error, is_api)
    response = (
        JSONResponse({"detail": message}, status) if is_api else render_page(request, "error", status, message=message)
    )
    response.headers.update(headers)
    return response


def _describe_error(error: Exception, is_api: bool) -> tuple[int, str, Mapping[str, str]]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail, error.headers or {}
    if isinstance(error, RequestValidationError):
        causes = "; ".join(f"{'.'.join(map(str, cause['loc']))}: {cause['msg']}" for cause in error.errors())
        return (422, causes, {}) if is_api else (404, "There is no such page.", {})
    return get_error_status(error), explain_failure(error), {}
