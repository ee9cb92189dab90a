"""Database errors as advice. A driver's message is quoted only where it cannot hold a row or a credential."""

from __future__ import annotations

import re

from sqlalchemy.exc import DataError, DBAPIError

from shiftaudit.errors import AuditError, TransientError

SYNTAX_OR_ACCESS_CLASS = "42"
TIMEOUT_STATES = ("57014", "HYT00")
TRANSIENT_STATES = ("08", "40", "53", "57P", "HYT01")
SQLITE_SYNTAX_PATTERN = r"no such (table|column|function)|syntax error|ambiguous column|unrecognized token"
# libpq gives no SQLSTATE for a failed connection, so messages are matched too. The first match applies.
CONNECTION_ADVICE = {
    r"^IM00|Can't open lib": "The ODBC driver of `feed.url` is not installed. Install it, or correct its `driver`.",
    r'^3D000|database ".*" does not exist|Cannot open database': (
        "The server has no database of that name, or the login may not open it. Check the end of `feed.url`."
    ),
    r"pg_hba\.conf": "The server's pg_hba.conf does not allow this host, user and database, or requires TLS.",
    r"^28|authentication|password|login failed|role .* does not exist|JWT token": (
        "The database refused the login. Check the credentials of `feed.url`."
    ),
    r"\b(SSL|TLS)\b(?! SYSCALL| connection has been closed)|certificate": (
        "The TLS connection to the database failed. Check the certificate and the TLS options of `feed.url`."
    ),
    r"invalid connection option|invalid \w+ value": (
        "The driver does not know an option of `feed.url` or `feed.connect_args`, or its value. Correct it."
    ),
}


def get_sqlstate(error: BaseException | None) -> str:
    """psycopg and Snowflake have `sqlstate`, psycopg2 has `pgcode`, and pyodbc has it as its first argument."""
    arguments = getattr(error, "args", ())
    candidates = [getattr(error, "sqlstate", None), getattr(error, "pgcode", None), *arguments[:-1][:1]]
    return next((state for state in candidates if isinstance(state, str) and re.fullmatch(r"[\dA-Z]{5}", state)), "")


def explain_connection_error(error: DBAPIError) -> AuditError:
    description = f"{get_sqlstate(error.orig)} {error.orig}"
    for pattern, advice in CONNECTION_ADVICE.items():
        if re.search(pattern, description, re.I):
            return AuditError(advice)
    return TransientError("The database could not be reached. Check that it is up, and `feed.url`.")


def explain_query_error(error: DBAPIError, timeout_minutes: float) -> AuditError:
    cause, state = error.orig, get_sqlstate(error.orig)
    # pyodbc's arguments are the SQLSTATE and the message, and Snowflake puts its message below an error code.
    text = str(cause.args[-1]) if cause and state in cause.args[:1] else str(cause)
    message = " ".join(text.splitlines()[: 2 if "compilation error" in text else 1])
    if state in TIMEOUT_STATES:
        return build_timeout_error(timeout_minutes)
    if error.connection_invalidated or state.startswith(TRANSIENT_STATES) or message == "database is locked":
        return TransientError("The database was busy, or disconnected during the query.")
    if state.startswith(SYNTAX_OR_ACCESS_CLASS) or (not state and re.search(SQLITE_SYNTAX_PATTERN, message)):
        return AuditError(f"The database refused the query: {message}. Check `feed.sql`.")
    if isinstance(error, DataError) and not state:
        return AuditError("The result has a value that Python cannot hold, such as a time of infinity. Make it NULL.")
    kind = ", SQLSTATE ".join(filter(None, [type(cause).__name__, state]))
    return AuditError(f"The query failed ({kind}). Run it yourself for the database's message, which can quote rows.")


def build_timeout_error(timeout_minutes: float) -> AuditError:
    return AuditError(f"The query was stopped. `feed.timeout_minutes` allows it {timeout_minutes:g} minutes.")
