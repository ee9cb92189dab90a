"""No failure looks like success."""

import json
import stat

import pytest

from shiftaudit.errors import AuditError, InputError
from shiftaudit.integrations import git
from shiftaudit.simulation.hospital import patients
from workspaces import Site


def read_index(site):
    return (site.root / "reports/index.html").read_text()


@pytest.mark.slow
def test_a_corrupt_newest_record_fails_the_site_and_cannot_be_acknowledged(make_site, command):
    site = make_site({"north": patients(300, 1)})
    command(site, "audit")
    command(site, "audit")
    newest = max(site.root.glob("reports/north/*/audit.json"))
    newest.write_text("")
    assert newest.parent.name in command(site, "acknowledge", "north", "--reason", "Seen", status=1).err
    assert f"The newest record, {newest.parent.name}, is damaged" in read_index(site)
    assert not (site.root / "reports/north/decisions.json").exists()
    assert newest.parent.name in command(site, "audit", "--fail-on", "act", status=1).err


@pytest.mark.slow
def test_an_audit_that_cannot_be_published_is_shown_as_failed_and_published_later(make_site, command, monkeypatch):
    site = make_site({"north": patients(300, 1)})
    command(site, "audit")

    def refuse_writing(*arguments):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as unwritable:
        unwritable.setattr("shiftaudit.storage.archive.Archive.publish_record", refuse_writing)
        command(site, "audit", status=1)
    assert "The audit could not run. Permission denied" in read_index(site)
    command(site, "audit")
    assert [bool(record["failure"]) for record in site.records()] == [False, True, False]


def test_a_night_that_matches_no_schedule_fails(make_site):
    from shiftaudit.flows.audit import night

    with pytest.raises(AuditError, match="cron='5 5 . . .'"):
        night(str(make_site().root), "5 5 * * *", "UTC")


def test_every_page_of_a_prefect_query_is_read(shared_state):
    from prefect import get_client
    from prefect.client.schemas.filters import FlowFilter

    from shiftaudit.flows.pagination import read_all_pages

    with get_client(sync_client=True) as client:
        created = {client.create_flow_from_name(f"paged-{number}") for number in range(205)}
        named = FlowFilter.model_validate({"name": {"like_": "paged-"}})
        assert {flow.id for flow in read_all_pages(client.read_flows, flow_filter=named)} == created


def test_a_block_gets_plain_text(shared_state):
    from prefect.blocks.notifications import MattermostWebhook

    from shiftaudit.integrations.notifications import _send_message
    from webhook import start_webhook

    with start_webhook() as (port, received):
        MattermostWebhook(hostname="127.0.0.1", port=port, token="abc").save("plain", overwrite=True)
        assert _send_message("block:mattermost-webhook/plain", "north", "age < 56")
    assert "age < 56" in json.dumps(received)


def test_locks_are_taken_on_files_that_nfs_would_lock(tmp_path, monkeypatch):
    import fcntl

    from shiftaudit.flows import crash_recovery

    site, locked = Site(tmp_path), []

    def lock_as_nfs(file, operation):
        locked.append(file.writable() if operation & fcntl.LOCK_EX else file.readable())

    monkeypatch.setattr(fcntl, "flock", lock_as_nfs)
    (site.workspace.get_private_directory("running") / "00000000-0000-0000-0000-000000000000").touch()
    with site.workspace.lock_snapshots():
        crash_recovery.list_abandoned_runs(site.workspace)
    assert locked == [True, True]


@pytest.mark.slow
def test_a_missing_artifact_library_is_named_and_costs_one_run(make_site, command, monkeypatch):
    site = make_site({"north": patients(300, 1)})

    def fail_import(*arguments):
        raise ModuleNotFoundError(name="boto3")

    with monkeypatch.context() as without_boto3:
        without_boto3.setattr("mlflow.MlflowClient.log_text", fail_import)
        assert "boto3" in command(site, "audit", "--fail-on", "act", status=1).err
        command(site, "audit")
    pending = {run.info.run_id for run in site.mlflow_runs()}
    command(site, "audit")
    assert (len(pending), [run.info.status for run in site.mlflow_runs()]) == (2, ["FINISHED"] * 3)
    assert pending < {run.info.run_id for run in site.mlflow_runs()}


def test_a_shared_dvc_cache_is_writable_by_the_group(tmp_path):
    site = Site.initialize(tmp_path)
    site.commit({"first.parquet": patients(50, 0)})
    with (tmp_path / ".dvc/config").open("a") as config:
        config.write("[cache]\n    shared = group\n")
    before = set(tmp_path.glob(".dvc/cache/files/md5/*"))
    site.commit({"second.parquet": patients(50, 1)})
    (directory,) = set(tmp_path.glob(".dvc/cache/files/md5/*")) - before
    assert [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / ".dvc/cache", directory)] == [0o2775] * 2


def test_an_ignored_data_directory_is_named(tmp_path):
    site = Site.initialize(tmp_path)
    (tmp_path / ".gitignore").write_text("data/\n")
    with pytest.raises(InputError, match=r"git ignores data/a.parquet.dvc, by .gitignore:1:data/"):
        site.commit({"data/a.parquet": patients(50, 0)})
    assert (git.run_git(tmp_path, "status", "--porcelain"), (tmp_path / "data").exists()) == ("?? .gitignore", False)
