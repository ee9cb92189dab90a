"""Background jobs, run in this process on real flows."""

import threading
from types import SimpleNamespace

import pytest
from sklearn.linear_model import LogisticRegression

from shiftaudit.integrations.mlflow.registry import register_model
from shiftaudit.records.provenance import BaselineChange
from shiftaudit.services.jobs import open_jobs
from shiftaudit.services.proposals import open_proposals
from shiftaudit.simulation.hospital import patients
from web_clients import SYSTEM, Application, list_actions, submit_form


def run_last_job(application):
    from shiftaudit.services.job_worker import run_job

    run_job(application.site.root, job := application.dispatched[-1])
    return open_jobs(application.site.workspace, job.deployment).read_document(job.id)


def register_versions(site, name):
    training = patients(3000, 9)
    for inputs in (["age", "gcs", "bun"], ["age", "gcs"]):
        register_model(
            site.workspace, name, LogisticRegression(max_iter=500).fit(training[inputs], training["died"]), "live"
        )


def test_an_incident_is_audited_once_and_a_baseline_moves_once_when_their_jobs_run_again(make_site):
    application = Application(site := make_site())
    maria, bob = application.sign_in("maria", "owner"), application.sign_in("bob", "owner")
    url = maria.post("/api/deployments/north/audits", json={"incident": "INC-1", "reason": "Deaths"}).json()["url"]
    assert run_last_job(application) == run_last_job(application)
    (record,) = site.records()
    assert record["incident"] == {"id": "INC-1", "reason": "Deaths", "by": "maria"}
    assert record["summary"] in maria.get(maria.get(url).json()["report"]).text

    for threshold, cause in {"70": "no patient", "-1": "every patient"}.items():
        submit_form(maria, "/deployments/north/propose", reason="Typo", audit_id=record["id"], threshold=threshold)
        assert cause in run_last_job(application).message
    submit_form(maria, "/deployments/north/propose", reason="Accepted", audit_id=record["id"], threshold="0.2")
    proposal_id, settings = run_last_job(application).proposal_id, site.workspace.params.read_text()
    assert run_last_job(application).proposal_id == proposal_id
    submit_form(bob, f"/proposals/{proposal_id}/approve")
    assert site.workspace.params.read_text() == settings
    assert [run_last_job(application).state for _ in range(2)] == ["finished"] * 2
    (change,) = site.archive.read_events("north", BaselineChange)
    assert (change.by, change.approver.name, site.workspace.get_deployment("north").source.rev) == (
        "maria",
        "bob",
        change.commit,
    )
    *_, approval, switch = list_actions(site)
    assert (approval.actor.name, approval.kind, switch.kind) == ("bob", "approve", "baseline")
    assert "the threshold 0.2 (it was none), by maria (signed in), approved by bob" in switch.text


@pytest.mark.slow
def test_a_change_between_the_approval_and_its_job_voids_the_proposal(make_site, command):
    application = Application(site := make_site())
    command(site, "audit")
    maria = application.sign_in("maria", "owner")
    submit_form(maria, "/deployments/north/propose", reason="Accepted", audit_id=site.records()[0]["id"])
    proposal_id = run_last_job(application).proposal_id
    submit_form(maria, f"/proposals/{proposal_id}/approve")
    site.set(threshold=0.3)
    assert run_last_job(application).state == "failed"
    assert open_proposals(site.workspace).read_document(proposal_id).state == "void"
    assert site.archive.read_events("north", BaselineChange) == []


@pytest.mark.slow
def test_only_listed_versions_can_be_compared_and_a_proposal_shows_the_comparison(make_site, command):
    application = Application(site := make_site(model={"uri": "models:/m/2"}, threshold=0.25))
    register_versions(site, "m")
    register_versions(site, "secret")
    command(site, "audit")
    maria = application.sign_in("maria", "owner", "north")
    page = maria.get("/deployments/north/compare").text
    assert ("models:/m/1" in page, "secret" in page) == (True, False)
    for reference in ("models:/secret/1", "/tmp/model", "./model", "file:///tmp/model", "runs:/1/model"):
        for field in ("second", "second_column"):
            assert submit_form(maria, "/deployments/north/compare", **{field: reference}).status_code == 422
    submit_form(maria, "/deployments/north/compare", second="models:/m/1")
    comparison = run_last_job(application)
    (record,) = site.records(kind="comparison")
    assert (list(record["models"]), record["by"]) == (["models:/m/2", "models:/m/1"], "maria")

    submit_form(
        maria, "/deployments/north/propose", model="models:/m/1", reason="Better", audit_id=site.records()[0]["id"]
    )
    proposal = open_proposals(site.workspace).read_document(run_last_job(application).proposal_id)
    assert proposal.evidence[-1].record_id == comparison.record_id
    assert proposal.change.threshold == record["models"]["models:/m/1"]["threshold"]


def test_a_job_whose_process_keeps_dying_fails_and_the_next_one_runs(application, monkeypatch):
    from shiftaudit.records.jobs import AuditRequest
    from shiftaudit.services import job_dispatcher
    from shiftaudit.services.jobs import submit_job, update_job

    workspace = application.site.workspace
    dying, healthy = (submit_job(workspace, SYSTEM, "north", AuditRequest(incident=name)) for name in "ab")

    def run_job(_, job):
        if job.id == healthy.id and job.attempt_count == 2:
            update_job(workspace, job, {"state": "finished"})

    monkeypatch.setattr(job_dispatcher, "RETRY_SECONDS", 0)
    monkeypatch.setattr(job_dispatcher, "_run_in_child", run_job)
    dispatcher = job_dispatcher.JobDispatcher(workspace.root)
    dispatcher.context = SimpleNamespace(Process=threading.Thread, get_start_method=lambda: "thread")
    dispatcher.resume_jobs()
    dispatcher.dispatch_job(dying)
    dispatcher.audit_queue.shutdown()
    stored = [open_jobs(workspace, "north").read_document(job.id) for job in (dying, healthy)]
    assert [(job.state, job.attempt_count) for job in stored] == [("failed", 5), ("finished", 2)]
