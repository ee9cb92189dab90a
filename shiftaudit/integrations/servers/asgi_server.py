"""Running an ASGI app on a socket that the parent process has opened."""

from __future__ import annotations

import asyncio
import socket

import uvicorn
from starlette.types import ASGIApp


class QuietServer(uvicorn.Server):
    """Wakes once a second, to renew the Date header and to notice a shutdown. Uvicorn's own loop does so ten times."""

    async def main_loop(self) -> None:
        while not await self.on_tick(0):
            await asyncio.sleep(1)


def run_asgi_server(app: ASGIApp, descriptor: int) -> None:
    config = uvicorn.Config(app, log_level="error", lifespan="on", server_header=False)
    QuietServer(config).run([socket.socket(fileno=descriptor)])
