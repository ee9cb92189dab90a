"""What is assumed of SQL and of the databases' drivers."""

import sqlite3
import time
from contextlib import closing

import pytest
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from servers import start_postgresql
from shiftaudit.config.feeds import Feed
from shiftaudit.config.sql_syntax import split_at_since, validate_query
from shiftaudit.errors import AuditError, TransientError
from shiftaudit.integrations.ingestion import sql_errors, sql_source
from shiftaudit.integrations.ingestion.sql_connection import create_engine
from shiftaudit.storage.workspace import Workspace


@pytest.mark.parametrize(
    ("sql", "parameter_count"),
    [
        (r"SELECT * FROM t WHERE a LIKE 'x\_%' ESCAPE '\' AND b >= :since AND c = 'update'", 1),
        (r"SELECT * FROM t WHERE a = 'it\'s' AND b >= :since", 1),
        ("SELECT * FROM t WHERE tags ?| array['a'] AND b>=:since::date OR c >= :since", 2),
        ("SELECT v[0]:score, v:since, v:update, a[1:2] FROM t", 0),
        ("SELECT [patient's delete], t.update, $$ :since; $$, ':since' /* :since */ FROM t -- :since", 0),
    ],
)
def test_only_since_is_a_parameter(sql, parameter_count):
    assert len(split_at_since(validate_query(sql))) == parameter_count + 1


def test_a_statement_cannot_hide_behind_a_backslash():
    with pytest.raises(ValueError, match="only reads"):
        validate_query(r"SELECT '\' DELETE FROM t --'")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("42S02", "[42S02] Invalid object name 'scores'."), "refused the query: [42S02] Invalid object name"),
        (("HYT00", "[HYT00] Query timeout expired"), "timeout_minutes"),
        (("08S01", "[08S01] Communication link failure"), "disconnected"),
        (("22018", "[22018] Conversion failed for the value 'Smith'"), "SQLSTATE 22018"),
    ],
)
def test_pyodbc_errors_are_read_by_their_first_argument(arguments, advice):
    message = str(sql_errors.explain_query_error(DBAPIError("", None, Exception(*arguments)), 30))
    assert (advice in message, "Smith" in message) == (True, False)


def test_a_tls_failure_is_not_called_an_outage():
    error = Exception("connection failed: SSL error: certificate verify failed")
    explained = sql_errors.explain_connection_error(DBAPIError("", None, error))
    assert ("TLS" in str(explained), isinstance(explained, TransientError)) == (True, False)


def test_snowflake_gets_a_key_file_a_timeout_and_no_telemetry(tmp_path, monkeypatch):
    pytest.importorskip("snowflake.sqlalchemy")
    monkeypatch.setenv("PASSPHRASE", "secret")
    arguments = {"private_key_file": "key.p8", "private_key_file_pwd": "${PASSPHRASE}"}
    feed = Feed(url="snowflake://reader@account/db", sql="SELECT 1", connect_args=arguments, timeout_minutes=2)
    engine, received = create_engine(Workspace(tmp_path), feed), {}

    @sa.event.listens_for(engine, "do_connect")
    def intercept_connection(dialect, record, positional, keywords):
        received.update(keywords)
        raise InterruptedError

    with pytest.raises(InterruptedError):
        engine.connect()
    assert (received["private_key_file"], received["private_key_file_pwd"]) == ("key.p8", "secret")
    assert received["session_parameters"]["CLIENT_TELEMETRY_ENABLED"] is False
    assert received["session_parameters"]["STATEMENT_TIMEOUT_IN_SECONDS"] == 120


def test_an_endless_sqlite_query_is_cancelled(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.execute("CREATE TABLE t (a)")
    sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
    with pytest.raises(AuditError, match="timeout_minutes"):
        sql_source.read_query(Workspace(tmp_path), Feed(url="sqlite:///a.db", sql=sql, timeout_minutes=0.005))


@pytest.mark.slow
def test_postgresql_errors_and_a_timeout_over_many_batches(tmp_path, monkeypatch):
    def read_query(url, sql="SELECT 1", **settings):
        return sql_source.read_query(Workspace(tmp_path), Feed(url=url, sql=sql, **settings))

    monkeypatch.setattr(sql_source, "BATCH_ROWS", 100)
    with start_postgresql("warehouse") as server:
        url = f"postgres://{server}/warehouse"
        sql = r"""SELECT 'a_b' LIKE 'a\_b' ESCAPE '\' AS a, '{"k": 1}'::jsonb ?| array['k'] AS b, :since::date AS c"""
        assert [str(value) for value in read_query(url, sql).to_pylist()[0].values()] == ["True", "True", "1900-01-01"]
        with pytest.raises(AuditError, match="no database of that name"):
            read_query(f"postgresql://{server}/absent")
        with pytest.raises(AuditError, match="TLS"):
            read_query(f"{url}?sslmode=require")
        # Each FETCH of at most 1,000 rows is within the server's own timeout.
        slow = "SELECT n, pg_sleep(0.001)::text AS pause FROM generate_series(1, 1000000) AS n"
        with pytest.raises(AuditError, match="timeout_minutes"):
            read_query(url, slow, timeout_minutes=0.05)
        time.sleep(0.5)
        others = "SELECT count(*) AS n FROM pg_stat_activity WHERE datname = 'warehouse' AND pid <> pg_backend_pid()"
        assert read_query(url, f"{others} AND backend_type = 'client backend'")["n"][0].as_py() == 0
