"""Prefect's server on a socket that the parent process has opened: `python -m … DESCRIPTOR [REPORTS MLFLOW]`.

With the last two it is a lasting one, with the UI. Browsers follow no link from there to a file, so it also serves the
reports, and passes /mlflow on to MLflow's UI.
"""

import os
import sys
from typing import Any

from starlette.responses import RedirectResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from shiftaudit.integrations.prefect_internals import create_server_app
from shiftaudit.integrations.servers.asgi_server import run_asgi_server
from shiftaudit.integrations.servers.basic_auth import require_login
from shiftaudit.integrations.servers.busy_retry import retry_when_busy
from shiftaudit.integrations.servers.prefect_server import UI_BASE


class UncachedFiles(StaticFiles):
    """A browser would otherwise show yesterday's index from its cache."""

    def file_response(self, *arguments: Any, **options: Any) -> Any:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-store"
        return response


def with_links(reports: str, mlflow: str) -> Any:
    app, pages = create_server_app(is_temporary=False), UncachedFiles(directory=reports, html=True, check_dir=False)
    app.router.routes[:0] = [
        Mount("/reports", require_login(pages, os.environ["PREFECT_SERVER_API_AUTH_STRING"])),
        Route("/mlflow/", lambda _: RedirectResponse(f"{mlflow}/")),
        Route("/", lambda _: RedirectResponse(f"{UI_BASE}/")),
    ]
    return retry_when_busy(app)


if __name__ == "__main__":
    app = with_links(*sys.argv[2:]) if sys.argv[2:] else create_server_app(is_temporary=True)
    run_asgi_server(app, int(sys.argv[1]))
