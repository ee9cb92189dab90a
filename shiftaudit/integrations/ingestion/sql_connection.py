"""Read-only connections to a feed's database, with each driver's timeouts set and its telemetry disabled."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError

from shiftaudit.config.feeds import Feed
from shiftaudit.errors import AuditError, InputError, TransientError
from shiftaudit.integrations.ingestion.sql_errors import explain_connection_error
from shiftaudit.storage.workspace import Workspace

CONNECT_TIMEOUT_SECONDS = 20  # PostgreSQL's driver would wait minutes for a host that does not answer
VARIABLE_PATTERN = re.compile(r"\$\{(\w+)\}")
DRIVER_EXTRAS = {"postgresql": "postgres", "mssql": "sqlserver", "snowflake": "snowflake"}


def create_engine(workspace: Workspace, feed: Feed) -> sa.Engine:
    url = _resolve_url(str(feed.url))
    backend, timeout_seconds = url.get_backend_name(), math.ceil(60 * feed.timeout_minutes)
    arguments: dict[str, object] = {}
    if backend == "sqlite":
        url = url.set(database=str(workspace.root / (url.database or "")))
        if not Path(str(url.database)).is_file():
            raise TransientError("The SQLite file of `feed.url` does not exist.")
    if backend == "postgresql":
        url = url.set(query={"connect_timeout": str(CONNECT_TIMEOUT_SECONDS), **url.query})
    if backend == "snowflake":
        arguments["session_parameters"] = {
            "CLIENT_TELEMETRY_ENABLED": False,
            "CLIENT_OUT_OF_BAND_TELEMETRY_ENABLED": False,
            "STATEMENT_TIMEOUT_IN_SECONDS": timeout_seconds,
        }
    for name, value in feed.connect_args.items():
        arguments[name] = _expand_variables(value, "connect_args") if isinstance(value, str) else value
    try:
        return sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True, connect_args=arguments)
    except (ImportError, NoSuchModuleError):
        extra = DRIVER_EXTRAS.get(backend)
        advice = f"Install shiftaudit with its `{extra}` extra." if extra else "Install it, or correct `feed.url`."
        system = " It also needs unixODBC and Microsoft's ODBC driver." if backend == "mssql" else ""
        raise AuditError(f"The driver for {url.drivername} is not installed. {advice}{system}") from None


def open_connection(engine: sa.Engine) -> sa.Connection:
    try:
        return engine.connect()
    except DBAPIError as error:
        raise explain_connection_error(error) from None
    except (TypeError, ValueError, OSError) as error:
        raise InputError(
            f"The database driver refused its arguments ({type(error).__name__}). Check `feed.url` and "
            "`feed.connect_args`, with any key file and its passphrase."
        ) from None


def restrict_connection(connection: sa.Connection, timeout_seconds: float) -> None:
    """Make the transaction read-only where the database can, and have the server end an abandoned statement."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA query_only = ON")
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = {math.ceil(1000 * timeout_seconds)}")
    if connection.dialect.driver == "pyodbc":
        driver_connection: Any = connection.connection.driver_connection
        driver_connection.timeout = math.ceil(timeout_seconds)


def _resolve_url(setting: str) -> sa.URL:
    """A variable that stands for the password alone needs no escaping."""
    text = _read_secret_block(setting.removeprefix("block:")) if setting.startswith("block:") else setting
    password = re.search(r"://[^/:@]*:(\$\{\w+\})@", text)
    expanded = _expand_variables(text.replace(password[1], "") if password else text, "url")
    try:
        # libpq and hosting providers spell the scheme so, and SQLAlchemy does not accept it.
        url = sa.make_url(re.sub(r"^postgres(?=[:+])", "postgresql", expanded))
    except (ArgumentError, ValueError):
        raise InputError("`feed.url` is not a SQLAlchemy URL, such as postgresql://reader@host/warehouse.") from None
    return url.set(password=_expand_variables(password[1], "url")) if password else url


def _expand_variables(text: str, setting: str) -> str:
    for name in VARIABLE_PATTERN.findall(text):
        if not os.environ.get(name):
            raise InputError(f"`feed.{setting}` needs the environment variable {name}, which is not set.")
    return VARIABLE_PATTERN.sub(lambda variable: os.environ[variable[1]], text)


def _read_secret_block(name: str) -> str:
    from prefect.blocks.system import Secret

    try:
        secret: Any = Secret.load(name.removeprefix("secret/"))
        return str(secret.get())
    except Exception:
        raise AuditError(
            f"Prefect has no Secret block {name!r} for `feed.url`, or it could not be read. Add it under Blocks in the "
            "UI that `shiftaudit serve` starts, or set PREFECT_API_URL to the server that has it."
        ) from None
