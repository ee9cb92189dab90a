"""No alert or night goes missing, and one site's trouble stays its own."""

import subprocess
from datetime import timedelta

import pytest

from shiftaudit.config.windows import get_current_time
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.simulation.hospital import patients
from webhook import start_webhook
from workspaces import find_unused_port, run_alone


def read_last_state():
    from prefect import get_client

    with get_client(sync_client=True) as client:
        return client.read_flow_runs(sort="START_TIME_DESC", limit=1)[0].state


@pytest.mark.slow
def test_a_block_that_fails_is_tried_again(make_site, command):
    from prefect.blocks.notifications import MattermostWebhook

    def point_at(port):
        MattermostWebhook(hostname="127.0.0.1", port=port, token="abc").save("ward", overwrite=True)

    site = make_site(notify="block:mattermost-webhook/ward")
    point_at(find_unused_port())
    assert "could not be reached" in command(site, "audit").err
    assert read_last_state().is_failed()
    with start_webhook() as (port, received):
        point_at(port)
        command(site, "audit")
    assert (len(received), read_last_state().is_completed()) == (1, True)


@pytest.mark.slow
def test_a_deleted_experiment_and_damaged_files_stop_nothing_else(make_site, command):
    site = make_site({"north": patients(300, 1), "south": patients(300, 2)})
    command(site, "audit")
    store = mlflow_store.get_client(site.workspace)
    store.delete_experiment(store.get_experiment_by_name("north").experiment_id)
    (damaged,) = site.root.glob("reports/north/*/audit.json")
    damaged.write_text("{")
    (site.root / f".shiftaudit/outbox/{damaged.parent.name}@north").touch()
    (site.root / "reports/south/baselines.json").write_text("[1")
    for cached in site.root.glob(".shiftaudit/[rs][eu]*/*.json"):
        cached.write_text("[1]")
    printed = command(site, "audit", status=1).err
    assert (f"{damaged} is damaged" in printed, "baselines.json is damaged" in printed) == (True, True)
    assert [len(site.mlflow_runs(name)) for name in ("north", "south")] == [2, 2]
    assert read_last_state().is_failed()


@pytest.mark.slow
def test_a_damaged_mlflow_database_is_named(make_site, command):
    site = make_site()
    (site.root / ".shiftaudit/mlflow.db").write_text("damaged" * 1000)
    assert "mlflow.db is damaged" in command(site, "audit").err


@pytest.mark.slow
def test_a_failed_night_does_not_make_the_next_one_stale(make_site, command):
    site = make_site(label="absent", graph=None)
    command(site, "audit", "--as-of", (get_current_time() - timedelta(days=1)).isoformat(), status=1)
    site.set(label="died")
    command(site, "audit")
    assert [record["stale"] for record in site.records()] == [False, False]


@pytest.mark.parametrize("status", [401, 403])
def test_mlflow_refusing_the_login_is_called_that(status, make_site, command, monkeypatch):
    site = make_site(model={"uri": "models:/m/1"})
    with start_webhook(status) as (port, _):
        monkeypatch.setattr(mlflow_store, "EXTERNAL", f"http://127.0.0.1:{port}")
        assert command(site, "audit", status=1).err.count(f"refused the login or lacks a permission ({status})") == 2


@pytest.mark.slow
def test_a_password_in_a_models_uri_is_used_and_never_stored(make_site):
    site = make_site()
    with start_webhook(404) as (port, received):
        uri = f"http://me:hunter2@127.0.0.1:{port}/api/2.0/mlflow-artifacts/artifacts/model"
        printed = run_alone("audit", "--model", uri, cwd=site.root)
    assert (printed.returncode, "hunter2" in printed.stdout + printed.stderr) == (1, False)
    assert "Basic bWU6aHVudGVyMg==" in received
    assert subprocess.run(["grep", "-rl", "hunter2", "."], cwd=site.root).returncode == 1


@pytest.mark.slow
def test_a_stale_snapshot_never_reads_as_nothing_to_do(make_site, command):
    site = make_site({"north": patients(8000, 1)}, source=patients(8000, 0))
    command(site, "audit", "--as-of", (get_current_time() - timedelta(days=1)).isoformat())
    command(site, "audit")
    fresh, stale = site.records()
    assert (fresh["verdict"], fresh["next_step"], stale["verdict"]) == ("ok", "Nothing to do.", "ok")
    assert "check the export" in stale["next_step"]
