"""What Prefect's and MLflow's consoles show."""

import signal
from datetime import timedelta
from functools import partial
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from sklearn.linear_model import LogisticRegression

from pages import launch_browser
from servers import send_request, start_serve
from shiftaudit.config.sections import Schedule
from shiftaudit.config.windows import get_current_time
from shiftaudit.flows.schedule_reconciliation import NightlyDeployment, reconcile_deployments
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.integrations.mlflow.registry import register_model
from shiftaudit.simulation.hospital import patients
from workspaces import Site, run_alone, wait_until

ONE, TWO, THREE = (Schedule(cron=f"0 {hour} * * *") for hour in (1, 2, 3))


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ({THREE: ["a", "b"], TWO: ["c"]}, [("w nightly", False), ("w nightly 2", True)]),
        ({TWO: ["a", "b"], ONE: ["c"]}, [("w nightly", False), ("w nightly 2", True)]),
        (
            {THREE: ["a"], ONE: ["b"], TWO: ["c"]},
            [("w nightly 3", False), ("w nightly", False), ("w nightly 2", True)],
        ),
        ({TWO: ["a", "b", "c"]}, [("w nightly 2", True)]),
        ({THREE: ["new"]}, [("w nightly", True)]),
    ],
)
def test_a_pause_follows_its_sites_to_another_time(groups, expected):
    earlier = [
        NightlyDeployment("w nightly", ONE, ["a", "b"], is_paused=True),
        NightlyDeployment("w nightly 2", TWO, ["c"]),
    ]
    assert [(one.name, one.runs) for one in reconcile_deployments(earlier, groups, "w nightly")] == expected


@pytest.mark.slow
def test_mlflow_leads_from_a_version_to_its_audits_and_dates_each_by_its_data(make_site, command):
    site = make_site(model={"uri": "models:/m@champion"}, threshold=0.25)
    training, broken = patients(3000, 9), patients(1500, 2).assign(bun=lambda table: 6 * table["bun"])
    for alias, inputs in {"champion": ["age", "gcs", "bun"], "next": ["age", "gcs"]}.items():
        register_model(
            site.workspace, "m", LogisticRegression(max_iter=500).fit(training[inputs], training["died"]), alias
        )
    old = site.commit({"north.parquet": patients(1500, 1)}, get_current_time() - timedelta(days=9))
    site.commit({"north.parquet": broken}, get_current_time() - timedelta(days=2))
    command(site, "audit", "--incident", "INC-1")
    command(site, "audit", "--target-rev", old)
    command(site, "backfill", "north", "--since", "HEAD")
    command(site, "compare", "north", "models:/m/1", "models:/m/2")

    revision, backfilled, today, parent, first, second = runs = site.mlflow_runs()
    assert [(get_current_time().timestamp() - run.info.start_time / 1000) // 86400 for run in runs] == [
        9,
        2,
        0,
        0,
        0,
        0,
    ]
    assert today.info.run_name.startswith("north · INC-1 · act · ")
    assert revision.info.run_name.startswith(f"north · with the target at {old}: ")
    assert (revision.data.tags["routine"], backfilled.data.tags["routine"]) == ("false", "true")
    assert "outcome" in today.data.tags["not_identified"]
    assert "brier/outcome/attribution" not in today.data.metrics
    assert today.data.metrics["brier/joint"] == site.records()[0]["metrics"]["brier"]["joint"]["value"]

    (record,) = site.records(kind="comparison")
    assert float(second.data.params["threshold"]) == record["models"]["models:/m/2"]["threshold"] != 0.25
    assert "champion" not in str(second.data.params)
    paired = record["differences"]["models:/m/2"]["brier"]
    assert parent.data.metrics["model-2-minus-1/brier/low"] == paired["target"]["low"]
    assert second.data.metrics["difference/brier/nodes/labs/value"] == paired["attributions"]["labs"]["value"]
    model = mlflow_store.get_client(site.workspace).get_logged_model(
        record["models"]["models:/m/1"]["provenance"]["model_id"]
    )
    assert {metric.run_id for metric in model.metrics} == {
        run.info.run_id for run in (revision, backfilled, today, first)
    }


@pytest.mark.slow
def test_prefect_names_runs_links_them_and_keeps_a_pause(tmp_path):
    invalid = patients(1500, 2).assign(risk=lambda table: 100 * table["risk"])
    site = Site.create(tmp_path, {"north": patients(1500, 1, excess=1), "south": invalid})
    site.set(schedule={"cron": f"0 {(get_current_time().hour + 12) % 24} * * *"})
    run_alone("audit", "north", "--as-of", (get_current_time() - timedelta(days=3)).isoformat(), cwd=tmp_path)
    run_alone("audit", "north", "--incident", "INC-42", cwd=tmp_path)
    assert run_alone("audit", "south", cwd=tmp_path).returncode == 1

    with start_serve(site, signal.SIGTERM) as addresses:
        prefect, post = addresses["Prefect"], partial(send_request, site)
        api = f"{prefect}/api"
        runs = {run["name"]: run for run in post(f"{api}/flow_runs/filter")}
        incident, failed = runs["north · INC-42 · act, stale data"], runs["south · failed"]
        assert set(incident["tags"]) == {"north", "INC-42", "act", "stale"}
        assert site.records("south")[0]["failure"] in failed["state"]["message"]
        of_failed = {"flow_runs": {"id": {"any_": [failed["id"]]}}}
        red = [task["name"] for task in post(f"{api}/task_runs/filter", of_failed) if task["state_type"] == "FAILED"]
        assert red == ["south: validation-failed"]
        logs = post(f"{api}/logs/filter", {"logs": {"flow_run_id": {"any_": [incident["id"]]}}})
        assert any(site.records()[-1]["summary"] in log["message"] for log in logs)
        with pytest.raises(HTTPError, match="401"):
            urlopen(f"{prefect}/reports/index.html")

        manual, nightly = sorted(post(f"{api}/deployments/filter"), key=lambda found: len(found["schedules"]))
        assert "north, south" in nightly["description"]
        post(f"{api}/deployments/{nightly['id']}/pause_deployment")
        site.set(schedule={"cron": "7 7 29 2 *"})
        wait_until(lambda: "(paused" in (site.root / "serve.log").read_text())
        (edited,) = (found for found in post(f"{api}/deployments/filter") if found["schedules"])
        assert (edited["id"], edited["paused"], edited["parameters"]["cron"]) == (nightly["id"], True, "7 7 29 2 *")

        login = (site.root / ".shiftaudit/login").read_text().strip()
        with launch_browser(
            http_credentials=dict(zip(("username", "password"), login.split(":"), strict=True))
        ) as page:
            page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
            page.goto(prefect)
            page.locator("input[type=password]").fill(login)
            page.keyboard.press("Enter")
            page.get_by_role("link", name="Deployments").first.wait_for()
            (artifact,) = post(f"{api}/artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [incident["id"]]}}})
            page.goto(f"{prefect}/prefect/artifacts/artifact/{artifact['id']}")
            page.get_by_role("link", name="report", exact=True).click()
            assert "INC-42" in page.locator(".verdict").inner_text()
            page.go_back()
            page.get_by_role("link", name="MLflow", exact=True).click()
            page.get_by_text("north · INC-42 · act").first.wait_for()

            page.goto(f"{prefect}/prefect/deployments/deployment/{manual['id']}/run")
            page.locator("textarea").nth(1).fill("INC-43")
            assert "Property is type" not in page.inner_text("body")
            with page.expect_response("**/create_flow_run"):
                page.get_by_role("button", name="Submit").click()
        wait_until(lambda: len(site.records()) == 3)
    asked = site.records()[-1]
    assert asked["incident"] == {"id": "INC-43", "reason": None, "by": "someone unnamed, through Prefect"}
