"""An ASGI middleware that repeats a request which Prefect refused with 503.

On SQLite, a transaction that reads and then writes fails at once if another has written in between. It is rolled back,
and Prefect's Python client repeats it, but its UI and other HTTP clients do not.
"""

from __future__ import annotations

import asyncio
import logging

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_RETRIES = 9
BACKOFF_SECONDS = 0.02  # before the first retry; it doubles each time


def retry_when_busy(app: ASGIApp) -> ASGIApp:
    retry_lock = asyncio.Lock()

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            await app(scope, receive, send)
            return
        body = await Request(scope, receive).body()
        async with retry_lock:  # New requests wait for one that is being repeated, or they could starve it.
            pass
        messages = await _collect_response(app, dict(scope), body, receive)
        if messages[0]["status"] == 503:
            async with retry_lock:
                messages = await _repeat_request(app, scope, body, receive)
        for message in messages:
            await send(message)

    return handle_request


async def _repeat_request(app: ASGIApp, scope: Scope, body: bytes, receive: Receive) -> list[Message]:
    for attempt in range(MAX_RETRIES):
        await asyncio.sleep(BACKOFF_SECONDS * 2**attempt)
        messages = await _collect_response(app, dict(scope), body, receive)
        if messages[0]["status"] != 503:
            break
    return messages


async def _collect_response(app: ASGIApp, scope: Scope, body: bytes, receive: Receive) -> list[Message]:
    unread: list[Message] = [{"type": "http.request", "body": body}]
    messages: list[Message] = []

    async def replay_body() -> Message:
        return unread.pop() if unread else await receive()

    async def collect_message(message: Message) -> None:
        messages.append(message)

    try:
        await app(scope, replay_body, collect_message)
    except Exception:
        # Starlette raises an error again after its handler has answered.
        if not messages:
            raise
        if messages[0]["status"] != 503:
            logging.getLogger("uvicorn.error").exception("Exception in ASGI application")
    return messages
