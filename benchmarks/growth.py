"""What a night costs as a log grows, and for a network of sites in one database.

Usage: python benchmarks/growth.py [PART…], from: parquet, csv, query, files, stays, network. All but `network` time a
night, from the new rows to the report, in the third month, after a year and in the third year. `query` and `network`
need PostgreSQL, and the `postgres` and `dask` extras.
"""

import re
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import sqlalchemy as sa
from ruamel.yaml import YAML

from shiftaudit.integrations import versioning
from shiftaudit.simulation import hospital
from shiftaudit.simulation.log import prediction_log
from shiftaudit.storage.workspace import Workspace
from speed import COMMAND, measure_command, print_row

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import start_postgresql

DAILY, NIGHTS, LABEL_DAYS = 700, 5, 7
AGES = {"the third month": 88, "the twelfth month": 365, "the third year": 1050}
TODAY = pd.Timestamp.now("UTC").tz_localize(None).floor("D")
QUERY = {"url": "${WAREHOUSE}", "sql": "SELECT * FROM scores WHERE changed_at >= :since", "key": "id"}


def log_of(days, daily=DAILY):
    """It ends today."""
    rows = hospital.patients(days * daily, days)
    times = TODAY - pd.to_timedelta(days - np.arange(len(rows)) / daily, "D")
    return rows.assign(id=np.arange(len(rows)), scored_at=times.floor("s"))


def select_known_rows(log, end):
    """Labels come a week late."""
    rows = log[log["scored_at"] < end]
    labelled_at = rows["scored_at"] + pd.Timedelta(days=LABEL_DAYS)
    is_known = labelled_at < end
    return rows.assign(died=rows["died"].where(is_known), changed_at=labelled_at.where(is_known, rows["scored_at"]))


def create_workspace(directory, days, path, feed=None, sites=None, **more):
    first = TODAY - pd.Timedelta(days=days)
    defaults = {
        "source": {"path": path, "window": f"..{first + pd.Timedelta(days=20):%Y-%m-%d}"},
        "target": {"path": path, "last_days": 60} | ({"feed": feed} if feed else {}),
        "model": {"score": "risk"},
        "label": "died",
        "graph": hospital.GRAPH,
        "time": "scored_at",
        "horizon_days": LABEL_DAYS + 1,
    }
    deployments = {site: {"where": {"site": site}} for site in sites} if sites else {"north": {}}
    top = {"dask": "local"} if sites else {}
    YAML().dump({"defaults": defaults | more, "deployments": deployments} | top, directory / "params.yaml")
    versioning.create_repository(Workspace(directory), directory)


def load(url, rows):
    """Rows that are there already are replaced."""
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as database:
        rows[:0].to_sql("scores", database, if_exists="append", index=False)
        database.execute(sa.text("DELETE FROM scores WHERE id >= :first"), {"first": int(rows["id"].min())})
        with database.connection.cursor().copy("COPY scores FROM STDIN CSV") as copy:
            copy.write(rows.to_csv(index=False, header=False))
        database.exec_driver_sql("CREATE INDEX IF NOT EXISTS changes ON scores (changed_at); ANALYZE scores")


def measure_size(*paths):
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    return sum(file.stat().st_size for file in files) / 1e6


def build_export_case(ending):
    def prepare_feed(directory, days, stack):
        log, export = log_of(days), directory.parent / f"export{ending}"
        create_workspace(directory, days, f"log{ending}")

        def deliver_rows(end, is_first):
            getattr(select_known_rows(log, end), f"to_{ending[1:]}")(export, index=False)
            return [["snapshot", "north", export]], measure_size(export)

        return deliver_rows, {}

    return prepare_feed


def build_feed_case(is_query):
    def prepare_feed(directory, days, stack):
        log, drop = log_of(days), directory.parent / f"drop-{days}"
        url = f"postgresql://{stack.enter_context(start_postgresql('warehouse'))}/warehouse" if is_query else ""
        create_workspace(directory, days, "log.parquet", QUERY if is_query else {"files": f"{drop}/*.parquet"})
        drop.mkdir()

        def deliver_rows(end, is_first):
            rows = select_known_rows(log, end)
            rows = rows if is_first else rows[-DAILY * (LABEL_DAYS + 1) :]
            load(url, rows) if is_query else rows.to_parquet(drop / f"{end:%Y%m%d}.parquet", index=False)
            return [], len(select_known_rows(log, end).to_parquet(index=False)) / 1e6

        return deliver_rows, {"WAREHOUSE": url}

    return prepare_feed


def prepare_stays(directory, days, stack):
    """Three scores a stay, with text for its id, and events in a table of their own."""
    log, events = prediction_log(TODAY - pd.Timedelta(days=days), days, ["north"], DAILY // 3, seed=days)
    outcomes = {"path": "events.parquet", "key": "stay_id", "events_only": True, "closed": "discharged_at"}
    stays = {"id": "stay_id", "keep": "highest", "before": "onset_at"}
    create_workspace(
        directory, days, "log.parquet", encounters=stays, outcomes=outcomes, label_time="recorded_at", horizon_days=14
    )

    def deliver_rows(end, is_first):
        exports = directory.parent / "log.parquet", directory.parent / "events.parquet"
        log[log["scored_at"] < end].to_parquet(exports[0], index=False)
        events[events["recorded_at"] < end].to_parquet(exports[1], index=False)
        return [["snapshot", "north", exports[0]], ["snapshot", "north", exports[1], "--outcomes"]], measure_size(
            *exports
        )

    return deliver_rows, {}


def measure_night(directory, deliver_rows, environment, night):
    commands, whole = deliver_rows(TODAY - pd.Timedelta(days=NIGHTS - night), not night)
    before = measure_size(directory)
    runs = [measure_command([*COMMAND, *command], directory, **environment) for command in (*commands, ["audit"])]
    cpu, gb = sum(run.cpu for run in runs), max(run.gb for run in runs)
    return SimpleNamespace(cpu=cpu, gb=gb, added=measure_size(directory) - before, whole=whole)


def run_nights(name, prepare_feed, scratch):
    """The logs take turns, since the machine's speed drifts, and the night with the median ratio is given.

    The first night does the past's work too, and is reported apart.
    """
    with ExitStack() as stack:
        logs = {}
        for age, days in AGES.items():
            (directory := scratch / str(days)).mkdir()
            logs[age] = directory, *prepare_feed(directory, days, stack)
        first, *later = [{age: measure_night(*log, night) for age, log in logs.items()} for night in range(NIGHTS + 1)]
    young, year, old = AGES
    added = np.median([night[year].added for night in later])
    print_row(f"{name}: disk added by a night after a year, against the log", added, later[-1][year].whole, 0.5, "MB")
    for age in (year, old):
        night = sorted(later, key=lambda night: night[age].cpu / night[young].cpu)[NIGHTS // 2]
        print_row(f"{name}: CPU time of a night in {age}", night[age].cpu, night[young].cpu, 1.3, gb=night[age].gb)
    print_row(f"{name}: the first night of a log that long", first[old].cpu, night[old].cpu, "", gb=first[old].gb)


def run_network(directory, sites=200, daily=30, days=180):
    names = [f"site-{number}" for number in range(sites)]
    log = log_of(days, sites * daily)
    log["site"] = np.resize(names, len(log))
    is_harmed = log["site"].isin(names[::10]) & (log["scored_at"] > TODAY - pd.Timedelta(days=50))
    log["died"] |= is_harmed & (np.random.default_rng(0).random(len(log)) < log["risk"])
    source = {"path": "log.parquet", "window": f"..{TODAY - pd.Timedelta(days=days / 2):%Y-%m-%d}"}
    create_workspace(directory, days, "log.parquet", QUERY | {"overlap_days": 3}, names, source=source)
    with start_postgresql("warehouse") as server:
        url = f"postgresql://{server}/warehouse"
        load(url, select_known_rows(log, TODAY - pd.Timedelta(days=1)))
        first = measure_command([*COMMAND, "fetch"], directory, WAREHOUSE=url)
        print_row(f"The first fetch, of {len(log):,} rows", first.wall, first.cpu, "", gb=first.gb)
        load(url, select_known_rows(log, TODAY)[-sites * daily * (LABEL_DAYS + 1) :])
        run = measure_command([*COMMAND, "audit"], directory, WAREHOUSE=url)
    print(Counter(re.findall(r"^\[\d+/\d+\] \S+ (.*)", run.text, re.M)))
    print_row(f"A night of {sites} sites on Dask: CPU time against wall time", run.cpu, run.wall, "", gb=run.gb)


KINDS = {
    "parquet": ("`snapshot` of Parquet", build_export_case(".parquet")),
    "csv": ("`snapshot` of CSV", build_export_case(".csv")),
    "query": ("A query with `:since`", build_feed_case(True)),
    "files": ("A drop folder", build_feed_case(False)),
    "stays": ("`snapshot` of stays and events", prepare_stays),
}

if __name__ == "__main__":
    print("| Work | Measured | Reference | Ratio | At most | Peak memory |\n|---|---|---|---|---|---|")
    for part in sys.argv[1:] or [*KINDS, "network"]:
        with tempfile.TemporaryDirectory(prefix="growth") as scratch:
            directory = Path(scratch).resolve()
            run_network(directory) if part == "network" else run_nights(*KINDS[part], directory)
