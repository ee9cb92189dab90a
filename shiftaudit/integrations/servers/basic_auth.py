"""An ASGI app behind HTTP basic authentication."""

from __future__ import annotations

import base64
import secrets
from typing import Any


def require_login(app: Any, login: str) -> Any:
    from starlette.responses import PlainTextResponse

    expected = b"Basic " + base64.b64encode(login.encode())
    refusal = PlainTextResponse(
        "Run `shiftaudit login` in the workspace for the user and password.",
        status_code=401,
        headers={"WWW-Authenticate": 'Basic realm="shiftaudit"'},
    )

    async def handle_request(scope: Any, receive: Any, send: Any) -> None:
        given = dict(scope.get("headers", ())).get(b"authorization", b"")
        is_allowed = scope["type"] == "lifespan" or secrets.compare_digest(given, expected)
        await (app if is_allowed else refusal)(scope, receive, send)

    return handle_request
