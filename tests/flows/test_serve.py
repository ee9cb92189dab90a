"""`serve` with real servers on loopback."""

import asyncio
import re
import signal
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from urllib.error import HTTPError

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from servers import send_request, start_serve
from shiftaudit.config.cron import expand_cron
from shiftaudit.config.sections import Schedule
from shiftaudit.config.windows import get_current_time
from shiftaudit.simulation.hospital import patients
from shiftaudit.storage.history import iterate_scheduled_times
from workspaces import Site, run_alone, wait_until


@pytest.mark.slow
def test_schedules_incidents_catching_up_and_stopping(tmp_path):
    site = Site.create(
        tmp_path, {name: patients(1500, seed, excess=1) for seed, name in enumerate(["north", "south"], 1)}
    )
    post = partial(send_request, site)
    site.set(schedule={"cron": f"0 {(get_current_time().hour + 12) % 24} * * *"})
    assert (
        run_alone(
            "audit", "south", "--as-of", (get_current_time() - timedelta(days=4)).isoformat(), cwd=tmp_path
        ).returncode
        == 0
    )

    with start_serve(site, signal.SIGKILL) as addresses:
        api = f"{addresses['Prefect']}/api"
        assert sorted(len(deployment["schedules"]) for deployment in post(f"{api}/deployments/filter")) == [0, 1]
        wait_until(lambda: post(f"{api}/flow_runs/count", {"flow_runs": {"state": {"type": {"any_": ["RUNNING"]}}}}))
        assert run_alone("audit", "north", "--incident", "INC-42", cwd=tmp_path).returncode == 0
        wait_until(lambda: len(post(f"{api}/artifacts/filter")) == 3)
        assert sorted(record["trigger"] for record in site.records("north")) == ["manual", "schedule"]
        assert {record["verdict"] for record in site.records("north")} == {"act"}
        assert [(record["trigger"], record["stale"]) for record in site.records("south")] == [
            ("manual", False),
            ("schedule", True),
        ]
        assert "already running" in run_alone("serve", cwd=tmp_path).stderr

    with start_serve(site, signal.SIGTERM) as addresses:
        api = f"{addresses['Prefect']}/api"
        site.set("west", target={"path": "north.parquet"}, schedule={"cron": "* * * * *"})
        (manual,) = (deployment for deployment in post(f"{api}/deployments/filter") if not deployment["schedules"])
        post(
            f"{api}/deployments/{manual['id']}/create_flow_run",
            {"parameters": {"deployments": ["north"], "incident": "INC-43"}},
        )
        wait_until(lambda: len(site.records("north")) == 3 and site.records("west"), 150)
        assert site.records("north")[-1]["incident"]["id"] == "INC-43"
        assert site.records("west")[0]["trigger"] == "schedule"
        assert len(site.records("south")) == 2, "the missed nights are caught up once"
        experiments = post(f"{addresses['MLflow']}/api/2.0/mlflow/experiments/search", {"max_results": 10})[
            "experiments"
        ]
        assert {"north", "south"} <= {experiment["name"] for experiment in experiments}


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_login_is_needed_and_an_interrupted_incident_runs_after_a_restart(stop, tmp_path):
    site = Site.create(tmp_path, {"north": patients(1500, 1, excess=1)}, schedule={"cron": "0 0 29 2 *"})
    post = partial(send_request, site)
    with site.workspace.lock_snapshots(exclusively=True), start_serve(site, stop) as addresses:
        api = f"{addresses['Prefect']}/api"
        for url in (f"{api}/deployments/filter", f"{addresses['MLflow']}/api/2.0/mlflow/experiments/search"):
            with pytest.raises(HTTPError, match="401"):
                send_request(None, url)
        password = (site.root / ".shiftaudit/login").read_text().strip()
        assert password in run_alone("login", cwd=tmp_path).stdout
        assert password not in (site.root / "serve.log").read_text()
        assert (site.root / ".shiftaudit/login").stat().st_mode & 0o777 == 0o600
        (manual,) = (deployment for deployment in post(f"{api}/deployments/filter") if not deployment["schedules"])
        post(f"{api}/deployments/{manual['id']}/create_flow_run", {"parameters": {"incident": "INC-7"}})
        wait_until(lambda: list(site.root.glob(".shiftaudit/running/*")))
    with start_serve(site, signal.SIGTERM) as addresses:

        def states():
            runs = post(f"{addresses['Prefect']}/api/flow_runs/filter")
            return {run["state_type"] for run in runs if run["parameters"].get("incident")}

        wait_until(lambda: "COMPLETED" in states())
        assert states() - {"CRASHED", "CANCELLED"} == {"COMPLETED"}
    assert [record["incident"]["id"] for record in site.records()] == ["INC-7"]


@pytest.mark.slow
def test_two_workspaces_of_one_name_keep_their_own_schedules(tmp_path):
    first, second = (Site.create(tmp_path / name / "audits", {"north": patients(200, 1)}) for name in "ab")
    with start_serve(first, signal.SIGTERM) as addresses:
        api, login = f"{addresses['Prefect']}/api", (first.root / ".shiftaudit/login").read_text().strip()
        with start_serve(second, signal.SIGTERM, PREFECT_API_URL=api, PREFECT_API_AUTH_STRING=login):
            deployments = send_request(first, f"{api}/deployments/filter")
    assert sorted(d["parameters"]["workspace"] for d in deployments) == [str(first.root)] * 2 + [str(second.root)] * 2


FIELDS = [
    ["0", "5/20", "*/25"],
    ["2", "*/7", "1-5/2,23"],
    ["*", "*/2", "1-31", "L", "13,L", "1-7"],
    ["*", "jan-jun", "*/5"],
    ["*", "1-5", "7", "*/2", "0-6", "5L", "1#2", "mon,FRI", "5L,1#1"],
]


@settings(max_examples=200)
@given(st.sampled_from(["", "0 ", "30 "]), st.tuples(*map(st.sampled_from, FIELDS)))
def test_prefect_runs_a_schedule_when_we_expect_it(shared_state, seconds, fields):
    from prefect.server.schemas.schedules import CronSchedule

    try:
        schedule = Schedule(cron=seconds + " ".join(fields))
    except ValueError:
        assert seconds == "30 " or (re.search("[L#]", fields[4]) and fields[2] != "*")
        return
    start = datetime(2026, 1, 1, 0, 0, 1, tzinfo=UTC)
    runs = asyncio.run(CronSchedule(**asdict(expand_cron(schedule.cron)), timezone="UTC").get_dates(40, start))
    assert list(islice(iterate_scheduled_times(schedule, runs[-1] + timedelta(seconds=1)), 40)) == runs[::-1]


@pytest.mark.parametrize("first_day", [datetime(2026, 3, 27, 12, tzinfo=UTC), datetime(2026, 10, 23, 12, tzinfo=UTC)])
def test_a_change_of_the_clocks_neither_skips_nor_doubles_a_night(first_day, shared_state):
    from prefect.server.schemas.schedules import CronSchedule

    schedule, expected = (
        Schedule(cron="30 2 * * *", timezone="Europe/Berlin"),
        [(first_day + timedelta(n)).date() for n in range(1, 5)],
    )
    assert [
        due.date() for due in asyncio.run(CronSchedule(**schedule.model_dump()).get_dates(4, first_day))
    ] == expected
    assert [due.date() for due in islice(iterate_scheduled_times(schedule, first_day + timedelta(4)), 4)] == expected[
        ::-1
    ]


def test_the_runner_starts_again_after_an_outage_of_a_shared_server(tmp_path, monkeypatch):
    from shiftaudit.errors import AuditError
    from shiftaudit.services import serve

    # The runner exits at once. The server is down twice, and then up.
    is_down, started = iter([True, True, False, False]), []
    start_process = serve.supervise_process
    monkeypatch.setattr(serve, "_is_api_down", lambda: next(is_down))
    monkeypatch.setattr(serve, "RECONNECT_SECONDS", 0)
    monkeypatch.setattr(
        serve, "supervise_process", lambda _, **options: started.append(1) or start_process(["true"], **options)
    )
    with pytest.raises(AuditError, match="runner stopped"):
        serve._supervise_runner(Site(tmp_path).workspace, [], "shared")
    assert len(started) == 2
