"""Feeds, through the commands: from SQLite and from a real PostgreSQL."""

import signal
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

from fed import TODAY, build_log, create_workspace, format_day, read_stored
from servers import send_request, start_postgresql, start_serve
from shiftaudit.config.feeds import Feed
from shiftaudit.config.params import validate_model
from shiftaudit.errors import InputError
from shiftaudit.integrations import git
from webhook import start_webhook
from workspaces import Site, run_alone, wait_until


def run_sql(site, *statements, rows=None):
    with closing(sqlite3.connect(site.root / "warehouse.db")) as database, database:
        for statement in statements:
            database.execute(statement)
        if rows is not None:
            rows.to_sql("scores", database, if_exists="append", index=False)


def index_by_id(table, column):
    assert table["id"].is_unique
    return table.set_index("id")[column].sort_index()


@pytest.mark.parametrize("where", ["", " WHERE scored_at >= :since"])
def test_new_late_and_corrected_rows_are_picked_up(where, tmp_path, command):
    rows = build_log()
    site = create_workspace(
        tmp_path, {"url": "sqlite:///warehouse.db", "sql": f"SELECT * FROM scores{where};", "key": "id"}
    )
    run_sql(site, rows=rows[:2900].drop(2000).assign(died=rows["died"].where(rows["id"] < 2800)))
    command(site, "fetch")
    assert (len(read_stored(site)), read_stored(site)["died"].isna().sum()) == (2899, 100)
    assert "nothing new" in command(site, "fetch").out
    rows.loc[2500, ["bun", "scored_at"]] = 7.5, TODAY - pd.Timedelta(days=40)
    run_sql(site, "DELETE FROM scores", rows=rows)
    assert "a new snapshot" in command(site, "fetch").out
    for column in ("died", "bun"):
        np.testing.assert_array_equal(index_by_id(read_stored(site), column), rows[column])
    assert len(git.run_git(site.root, "log", "--format=%H", "--", "data").split()) == 2
    assert "log.parquet/" not in git.run_git(site.root, "ls-files")


@pytest.mark.parametrize("has_time", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("where", ["", "WHERE scored_at >= :since"])
def test_the_same_rows_in_another_order_are_nothing_new(where, has_time, tmp_path, command):
    sql = f"SELECT *, NULL AS blank FROM scores {where} ORDER BY random()"
    feed = {"url": "sqlite:///warehouse.db", "sql": sql, "key": "id", "overlap_days": 10}
    untimed = {"time": None, "source": {"path": "other.parquet"}, "target": {"path": "data/log.parquet", "feed": feed}}
    site = create_workspace(tmp_path, feed, **{} if has_time else untimed)
    run_sql(site, rows=build_log())
    command(site, "fetch")
    assert "nothing new" in command(site, "fetch").out
    # Each column keeps its values, but two rows do not.
    run_sql(site, "UPDATE scores SET id = 5989 - id WHERE id IN (2994, 2995)")
    assert "a new snapshot" in command(site, "fetch").out
    assert index_by_id(read_stored(site), "bun")[2994] == build_log()["bun"][2995]


def test_since_asks_only_for_the_last_days_and_once_a_month_for_all(tmp_path, command, monkeypatch):
    sql = "SELECT *, ' :kept' AS mark FROM scores WHERE scored_at >= :since"
    site = create_workspace(tmp_path, {"url": "sqlite:///warehouse.db", "sql": sql, "key": "id", "overlap_days": 10})
    run_sql(site, rows=build_log())
    command(site, "fetch")
    run_sql(site, "UPDATE scores SET age = 200 WHERE id IN (5, 2990)")
    command(site, "fetch")
    assert (read_stored(site).query("age == 200")["id"].tolist(), set(read_stored(site)["mark"])) == (
        [2990],
        {" :kept"},
    )
    monkeypatch.setattr(
        "shiftaudit.integrations.ingestion.sql_ingestion.get_current_time",
        lambda: datetime.now(UTC) + pd.Timedelta(days=31),
    )
    command(site, "fetch")
    assert read_stored(site).query("age == 200")["id"].tolist() == [5, 2990]


def test_a_key_that_rows_share_is_refused(tmp_path, command):
    sql = "SELECT * FROM scores WHERE scored_at >= :since"
    site = create_workspace(tmp_path, {"url": "sqlite:///warehouse.db", "sql": sql, "key": "female"})
    run_sql(site, rows=build_log())
    assert "different rows have the same female" in command(site, "fetch", status=1).err


def test_an_empty_or_much_smaller_result_replaces_nothing_unasked(tmp_path, command):
    site = create_workspace(tmp_path, {"url": "sqlite:///warehouse.db", "sql": "SELECT * FROM scores"})
    run_sql(site, rows=build_log())
    command(site, "fetch")
    run_sql(site, "DELETE FROM scores WHERE id >= 1000")
    assert "shiftaudit fetch north --replace" in command(site, "fetch", status=1).err
    assert len(read_stored(site)) == 3000
    command(site, "fetch", "north", "--replace")
    run_sql(site, "UPDATE scores SET died = NULL")
    assert "have no died" in command(site, "fetch", status=1).err
    run_sql(site, "DELETE FROM scores")
    assert "no rows" in command(site, "fetch", "--replace", status=1).err
    assert len(read_stored(site)) == 1000


@pytest.mark.parametrize("where", ["", " WHERE scored_at >= :since"])
def test_a_result_that_lost_rows_of_some_weeks_replaces_nothing_unasked(where, tmp_path, command, monkeypatch):
    monkeypatch.setattr("shiftaudit.integrations.ingestion.sql_ingestion.FULL_FETCH_INTERVAL", pd.Timedelta(0))
    site = create_workspace(
        tmp_path, {"url": "sqlite:///warehouse.db", "sql": f"SELECT * FROM scores{where}", "key": "id"}
    )
    run_sql(site, rows=build_log())
    command(site, "fetch")
    run_sql(site, "DELETE FROM scores WHERE id BETWEEN 1800 AND 2400 AND id % 2")
    said = command(site, "fetch", status=1).err
    assert format_day(47) <= said.split("from about ")[1][:10] <= format_day(33)
    assert len(read_stored(site)) == 3000
    command(site, "fetch", "north", "--replace")
    assert len(read_stored(site)) == 2700


def test_rows_may_expire_be_withdrawn_and_move_on_when_scored_again(tmp_path, command):
    site = create_workspace(tmp_path, {"url": "sqlite:///warehouse.db", "sql": "SELECT * FROM scores"})
    run_sql(site, rows=build_log())
    command(site, "fetch")
    expire = "DELETE FROM scores WHERE id BETWEEN 1 AND 300 OR (id < 700 AND id % 2) OR id % 50 = 1"
    run_sql(site, expire, f"UPDATE scores SET scored_at = '{format_day(-7)} 01:00:00' WHERE id >= 2800")
    command(site, "fetch")
    assert len(read_stored(site)) == 3000 - 300 - 200 - 46


@pytest.mark.parametrize("label_time", ["scored_at", None])
def test_a_table_of_events_that_lost_a_quarter_replaces_nothing_unasked(label_time, tmp_path, command):
    feed = {"url": "sqlite:///warehouse.db", "sql": "SELECT id, scored_at FROM scores WHERE died"}
    outcomes = {"path": "events", "key": "id", "events_only": True, "closed": "left", "feed": feed}
    site = create_workspace(tmp_path, None, outcomes=outcomes, label_time=label_time)
    run_sql(site, rows=(rows := build_log()))
    command(site, "fetch")
    run_sql(site, "UPDATE scores SET died = 0 WHERE id > 1500 AND id % 2")
    assert "fewer rows than the snapshot has" in command(site, "fetch", status=1).err
    assert len(read_stored(site, "events")) == rows["died"].sum()


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM scores",
        "SELECT 1; DROP TABLE scores",
        "SELECT 1 UPDATE scores SET died = 0",
        "WITH gone AS (DELETE FROM scores RETURNING *) SELECT * FROM gone",
        "SELECT * INTO copy FROM scores",
        "/* SELECT */ PRAGMA query_only = OFF",
        "SELECT * FROM scores WHERE site = :site",
    ],
)
def test_a_query_that_could_write_or_lacks_a_value_is_refused(sql):
    with pytest.raises(InputError, match="only reads|parameter :site"):
        validate_model(Feed, {"url": "sqlite://", "sql": sql}, "")


@pytest.mark.parametrize(
    "sql",
    [
        "-- update: nightly\nselect replace(ward, 'drop', ';') AS \"delete\", at::date from scores;",
        "WITH s AS (SELECT * FROM scores) SELECT start, s.update_time FROM s",
        "(SELECT * FROM north) UNION ALL (SELECT * FROM south)",
    ],
)
def test_a_query_that_only_reads_is_taken(sql):
    assert not validate_model(Feed, {"url": "sqlite://", "sql": sql}, "").is_incremental


@pytest.mark.slow
def test_sites_fetch_once_and_go_on_loudly_when_the_database_is_down(tmp_path, command, monkeypatch):
    from shiftaudit.integrations.ingestion import sql_ingestion as databases

    tries, read = [], databases.read_query
    monkeypatch.setattr(databases, "read_query", lambda *given: tries.append(1) or read(*given))
    monkeypatch.setenv("WAREHOUSE", "sqlite:///warehouse.db")
    with start_webhook() as (port, messages):
        feed, hook = {"url": "${WAREHOUSE}", "sql": "SELECT * FROM scores"}, f"json://127.0.0.1:{port}"
        site = create_workspace(tmp_path, feed, ("north", "south"), notify=[hook])
        run_sql(site, rows=build_log())
        command(site, "audit")
        assert (len(tries), site.records("south")[0]["rows"]["target"]["labelled"]) == (1, 1500)
        (site.root / "warehouse.db").unlink()
        messages.clear()
        printed = command(site, "audit", "north", status=1)
    record = site.records()[-1]
    assert (len(tries), record["verdict"], record["rows"]["target"]["labelled"]) == (4, "watch", 1500)
    assert not (site.root / "warehouse.db").exists()
    page = (site.root / "reports/north" / record["id"] / "report.html").read_text()
    assert all("The feed of data/log.parquet failed" in text for text in (printed.err, page, messages[0]["message"]))
    assert "feed failed" in (site.root / "reports/index.html").read_text()
    assert "matches its record" in command(site, "replay", record["id"]).out


def test_one_row_that_leaves_the_source_does_not_shut_out_corrections(tmp_path, command):
    from shiftaudit.tasks.loading.deployment_inputs import load_inputs
    from shiftaudit.tasks.loading.loader import DeploymentLoader

    def count_source_deaths():
        command(site, "fetch")
        loader = DeploymentLoader(site.workspace, "north", site.workspace.get_deployment("north"), datetime.now(UTC))
        return load_inputs(loader).prepared.cohort.source.outcomes.labels.sum()

    site = create_workspace(tmp_path, {"url": "sqlite:///warehouse.db", "sql": "SELECT * FROM scores"})
    run_sql(site, rows=build_log().assign(died=0))
    assert count_source_deaths() == 0
    run_sql(site, "DELETE FROM scores WHERE id = 1000", "UPDATE scores SET died = 1 WHERE id < 200")
    assert count_source_deaths() == 200
    for last in (10, 20, 400):
        run_sql(site, f"DELETE FROM scores WHERE id < {last}")
        assert count_source_deaths() == 190, "the last version that had 99% of its rows"


def test_init_refuses_to_write_a_password_down(tmp_path, command):
    query = ["--url", "postgresql://me:hunter2@127.0.0.1:1/db", "--sql", "SELECT 1", "--source-window", "..2026-01-01"]
    said = command(tmp_path, "init", "w", "--name", "n", "--score", "risk", "--time", "at", *query, status=2).err
    assert ("environment variable" in said, "hunter2" in said, (tmp_path / "w").exists()) == (True, False, False)


@pytest.mark.slow
def test_the_url_can_be_in_a_prefect_block(tmp_path, command):
    from prefect.blocks.system import Secret

    Secret(value=f"sqlite:///{tmp_path}/warehouse.db").save("warehouse", overwrite=True)
    site = create_workspace(tmp_path, {"url": "block:secret/warehouse", "sql": "SELECT * FROM scores"})
    run_sql(site, rows=build_log())
    command(site, "audit")
    assert site.records()[0]["rows"]["target"]["labelled"] == 1500


@pytest.mark.slow
def test_postgresql_keeps_its_types_and_is_only_read(tmp_path, command, monkeypatch):
    with (
        start_postgresql("warehouse") as server,
        sa.create_engine(f"postgresql://{server}/warehouse", poolclass=sa.NullPool).connect() as database,
    ):
        database.exec_driver_sql(
            "CREATE SEQUENCE counter; CREATE TABLE scores AS SELECT 9007199254740993 + n AS id, '00' || n AS code,"
            " CASE WHEN n > 20500 THEN 0.10 END::numeric(5, 2) AS dose, n > 1 AS flag, DATE '2026-03-01' AS day,"
            " TIMESTAMPTZ '2026-03-01 12:00+02' AS scored_at, md5('a')::uuid AS visit, '[1]'::jsonb AS extra"
            " FROM generate_series(1, 21000) AS n"
        )
        database.commit()
        monkeypatch.setenv("PASSWORD", "p@ss/word")

        def fetch_query(sql, status=1, **more):
            url = f"postgresql://{server.replace('@', ':${PASSWORD}@')}/warehouse"
            return command(create_workspace(tmp_path, {"url": url, "sql": sql, **more}), "fetch", status=status).err

        fetch_query("SELECT * FROM scores WHERE day >= :since::date AND code LIKE '0%'", 0, key="id")
        assert read_stored(Site(tmp_path)).iloc[-1].to_dict() == {
            "id": 9007199254740993 + 21000,
            "code": "0021000",
            "dose": 0.1,
            "flag": True,
            "day": date(2026, 3, 1),
            "scored_at": pd.Timestamp("2026-03-01 10:00Z"),
            "visit": "0cc175b9-c0f1-b6a8-31c3-99e269772661",
            "extra": "[1]",
        }
        assert "ReadOnly" in fetch_query("SELECT nextval('counter')")
        assert 'column "nothing_here" does not exist' in fetch_query("SELECT nothing_here FROM scores")
        assert "0cc175b9" not in fetch_query("SELECT visit::text::int FROM scores")
        assert "was stopped" in fetch_query("SELECT pg_sleep(30)", timeout_minutes=0.005)
    assert "could not be reached" in fetch_query("SELECT 1")


@pytest.mark.slow
def test_from_an_empty_folder_and_a_postgresql_table_to_two_scheduled_nights(tmp_path):
    rows, site = build_log(), Site(tmp_path / "audits")
    with start_postgresql("warehouse") as server:
        url = f"postgresql://{server.replace('@', ':s3cret-pw@')}/warehouse"
        rows[:2700].to_sql("scores", url, index=False)
        query = ["--url", "${WAREHOUSE_URL}", "--sql", "SELECT * FROM scores WHERE scored_at >= :since", "--key", "id"]
        columns = [
            "--score",
            "risk",
            "--label",
            "died",
            "--time",
            "scored_at",
            "--source-window",
            f"..{format_day(51)}",
        ]
        made = run_alone("init", "audits", "--name", "north", *query, *columns, cwd=tmp_path, WAREHOUSE_URL=url)
        assert made.returncode == 0, made.stderr
        site.set(schedule={"cron": "* * * * *"})
        with start_serve(site, signal.SIGTERM, WAREHOUSE_URL=url) as addresses:
            wait_until(site.records, 150)
            rows[2700:].to_sql("scores", url, index=False, if_exists="append")
            wait_until(lambda: site.records()[-1]["rows"]["target"]["labelled"] > 1200, 150)
            assert send_request(
                site, f"{addresses['Prefect']}/api/task_runs/count", {"task_runs": {"name": {"like_": "fetch"}}}
            )
    first, *_, second = site.records()
    nights = [(record["trigger"], record["rows"]["target"]["labelled"]) for record in (first, second)]
    assert nights == [("schedule", 1200), ("schedule", 1500)]
    assert "matches its record" in run_alone("replay", first["id"], cwd=site.root).stdout
    assert not [path for path in site.root.rglob("*") if path.is_file() and b"s3cret-pw" in path.read_bytes()]


@pytest.mark.parametrize(
    "change", ["RENAME COLUMN bun TO urea", "DROP COLUMN bun", "DROP COLUMN bun; ALTER TABLE scores ADD COLUMN bun"]
)
def test_under_since_a_lost_column_fails_the_feed_and_erases_nothing(change, tmp_path, command):
    sql = "SELECT * FROM scores WHERE scored_at >= :since"
    site = create_workspace(tmp_path, {"url": "sqlite:///warehouse.db", "sql": sql, "key": "id"})
    run_sql(site, rows=build_log(30))
    command(site, "fetch")
    run_sql(site, *f"ALTER TABLE scores {change}".split(";"))
    assert " bun" in command(site, "fetch", status=1).err
    assert read_stored(site)["bun"].count() == 900


def test_the_overlap_is_at_least_a_day_and_the_full_fetch_applies_deletions(tmp_path, command, monkeypatch):
    sql = "SELECT * FROM scores WHERE scored_at >= :since"
    site = create_workspace(tmp_path, {"url": "sqlite:///warehouse.db", "sql": sql, "key": "id", "overlap_days": 0})
    run_sql(site, rows=(rows := build_log(30)))
    command(site, "fetch")
    recent = rows[:1].assign(id=-1, scored_at=pd.Timestamp.now("UTC").tz_localize(None) - pd.Timedelta(hours=20))
    run_sql(site, "DELETE FROM scores WHERE id IN (300, 600)", rows=recent)
    command(site, "fetch")
    assert len(read_stored(site)) == 901
    monkeypatch.setattr("shiftaudit.integrations.ingestion.sql_ingestion.FULL_FETCH_INTERVAL", pd.Timedelta(0))
    assert "from 901 rows to 899" in command(site, "fetch").out
    assert set(read_stored(site)["id"]) == {-1, *rows["id"]} - {300, 600}


def test_init_proposes_the_one_unique_id_as_the_key(tmp_path, command):
    run_sql(Site(tmp_path), rows=build_log(60).assign(patient_id=lambda rows: rows["id"] // 2))
    query = ["--url", "sqlite:///warehouse.db", "--sql", "SELECT * FROM scores WHERE scored_at >= :since"]
    columns = ["--score", "risk", "--label", "died", "--time", "scored_at", "--source-window", f"..{format_day(31)}"]
    assert "identifies a row by 'id'" in command(tmp_path, "init", "w", "--name", "north", *query, *columns).out
    assert Site(tmp_path / "w").workspace.get_deployment("north").target.feed.key == ["id"]
