"""MLflow's server behind a login, for `mlflow server --app-name shiftaudit`.

MLflow's own `basic-auth` app needs a second database of users, and people already sign in at the web application.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from starlette.responses import HTMLResponse
from starlette.routing import Route

from shiftaudit.integrations.servers.basic_auth import require_login

LOGIN_VARIABLE = "SHIFTAUDIT_MLFLOW_LOGIN"
# The UI keeps its view in the browser, and starts on the one for language models, which shows none of our runs.
DEFAULT_VIEW_SCRIPT = """<script>localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"'</script>"""


def create_app() -> Any:
    from mlflow.server import app as flask_app
    from mlflow.server.fastapi_app import app

    index = Path(str(flask_app.static_folder), "index.html").read_text(encoding="utf-8")
    page = index.replace("</head>", f"{DEFAULT_VIEW_SCRIPT}</head>", 1)
    app.router.routes.insert(0, Route("/", lambda _: HTMLResponse(page)))
    return require_login(app, os.environ[LOGIN_VARIABLE])
