"""The addresses of Prefect's and MLflow's servers, as `serve` passes them to the web application."""

from __future__ import annotations

from pydantic import BaseModel

CONSOLES_VARIABLE = "SHIFTAUDIT_CONSOLES"


class ConsoleServer(BaseModel):
    """Only the workspace's own server has a `login`, as `user:password`. Any other is just linked to."""

    url: str
    login: str | None = None
    start_page: str = ""


class Consoles(BaseModel):
    prefect: ConsoleServer | None = None
    mlflow: ConsoleServer | None = None
