"""Decisions, incidents and proposals, and the log that says who made them."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from archives import create_workspace, store_record
from shiftaudit.config.request import get_system_user
from shiftaudit.services.accounts import get_account
from shiftaudit.services.jobs import iterate_unfinished_jobs, update_job
from shiftaudit.services.proposals import open_proposals
from shiftaudit.storage import action_log
from web_clients import SYSTEM, Application, list_actions, store_proposal, submit_form

HOSTILE = '"><img src=x onerror=alert(1)></textarea>'
DECISIONS, AUDITS = "/api/deployments/north/decisions", "/api/deployments/north/audits"


def read_decisions(site):
    return json.loads((site.root / "reports/north/decisions.json").read_text())


def test_the_history_tells_verified_names_from_typed_ones(application, command):
    site, client = application.site, application.sign_in("maria", "owner")
    submit_form(client, "/deployments/north/decision", reason="First", audit_id="200000", by="Somebody else")
    assert client.post(DECISIONS, json={"reason": "Second"}).status_code == 201
    command(site, "acknowledge", "north", "--reason", "Third", "--by", "Chief Medical Officer")
    assert [decision["by"] for decision in read_decisions(site)] == ["maria", "maria", "Chief Medical Officer"]
    events, actions = command(site, "history", "north").out.split("Action log")
    typed = f"{get_system_user()} (system account) for “Chief Medical Officer” (unverified)"
    for actor in ("maria (signed in)", "maria (API token)", typed):
        assert f"{actor}: “" in events
        assert f"{actor}: Audit 200000 (act)" in actions
    assert typed in (site.root / "reports/index.html").read_text()


def test_a_decision_on_a_finding_that_has_changed_is_refused_and_its_text_kept(application):
    site, client = application.site, application.sign_in("maria", "owner")
    store_record(site, "north", "harmed")
    assert submit_form(client, "/deployments/north/decision", reason="Seen", audit_id="200000").status_code == 303
    store_record(site, "north", "older")
    refused = submit_form(client, "/deployments/north/decision", reason="My long text", audit_id="200000")
    assert (refused.status_code, ">My long text</textarea>" in refused.text) == (409, True)
    assert 'name="audit_id" value="200002"' in refused.text
    assert len(read_decisions(site)) == 1


def test_text_stays_text_and_any_name_has_its_routes(tmp_path):
    name = f"a/b {HOSTILE}"
    store_record(site := create_workspace(tmp_path, [name]), name, "harmed")
    client = Application(site).sign_in("maria", "admin")
    (deployment,) = client.get("/api/deployments").json()
    forms = deployment["page"].replace("reports", "deployments").removesuffix("index.html")
    submit_form(client, f"{forms}decision", reason=HOSTILE, audit_id="200000")
    job = client.post(f"/api/deployments/{name}/audits", json={"incident": HOSTILE, "reason": HOSTILE}).json()
    assert client.get(job["url"]).json()["state"] == "queued"
    paths = ["/reports/index.html", "/actions", "/users", deployment["page"], f"{forms}jobs/{job['id']}"]
    pages = [*map(client.get, paths), submit_form(client, f"{forms}decision", reason=HOSTILE, audit_id="1")]
    assert all("<img" not in page.text and "&lt;img" in page.text for page in pages)


@pytest.mark.parametrize(
    ("request_options", "status"),
    [
        ({"json": {}}, 422),
        ({"json": {"reason": " "}}, 422),
        ({"json": {"reason": "x" * 2001}}, 422),
        ({"json": {"reason": "Seen", "by": "Somebody else"}}, 422),
        ({"content": "{", "headers": {"Content-Type": "application/json"}}, 422),
        ({"content": "{", "headers": {"Content-Type": "application/json", "Authorization": "Bearer x_y"}}, 401),
        ({"json": {"reason": "x" * 1_000_001}}, 413),
    ],
)
def test_a_bad_api_request_is_refused_with_its_cause(request_options, status, application):
    response = application.sign_in("maria", "owner").post(DECISIONS, **request_options)
    assert response.status_code == status
    assert response.text
    assert not (application.site.root / "reports/north/decisions.json").exists()


def test_an_incident_is_queued_once_unless_its_job_failed(application):
    client, workspace = application.sign_in("robot", "owner"), application.site.workspace
    with ThreadPoolExecutor(8) as threads:
        responses = list(
            threads.map(lambda _: client.post(AUDITS, json={"incident": " INC-1", "reason": "x"}), range(8))
        )
    (job,) = iterate_unfinished_jobs(workspace)
    assert {(response.status_code, response.json()["id"]) for response in responses} == {(202, job.id)}
    update_job(workspace, job, {"state": "finished"})
    assert client.post(AUDITS, json={"incident": "inc-1"}).json()["id"] == job.id
    assert client.post("/api/deployments/Secret Site/audits", json={"incident": "INC-1"}).json()["id"] != job.id
    update_job(workspace, job, {"state": "failed"})
    assert client.post(AUDITS, json={"incident": "INC-1"}).json()["id"] != job.id
    assert client.post("/api/deployments/absent/audits", json={"incident": "INC-1"}).status_code == 404


def test_people_who_act_at_once_lose_nothing(application):
    site, clients = application.site, [application.sign_in(name, "owner") for name in "abc"]
    proposal = store_proposal(site, SYSTEM)

    def act(client):
        for number in range(4):
            assert client.post(DECISIONS, json={"reason": str(number)}).status_code == 201
        return submit_form(client, f"/proposals/{proposal.id}/approve").status_code

    with ThreadPoolExecutor(3) as threads:
        assert sorted(threads.map(act, clients)) == [303, 409, 409]
    assert sorted(one["by"] + one["reason"] for one in read_decisions(site)) == [a + b for a in "abc" for b in "0123"]
    assert [action.kind for action in list_actions(site) if action.deployments].count("acknowledge") == 12
    assert len(list(iterate_unfinished_jobs(site.workspace))) == 1


@pytest.mark.parametrize("write_count", range(4))
def test_a_kill_at_any_write_leaves_a_decision_with_its_log_entry_or_neither(write_count, application, monkeypatch):
    from shiftaudit.services.decisions import acknowledge_finding

    site, write, remaining = application.site, action_log.write_atomically, iter(range(write_count))

    def write_until_killed(*arguments):
        if next(remaining, None) is None:
            raise KeyboardInterrupt
        write(*arguments)

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(action_log, "write_atomically", write_until_killed)
        acknowledge_finding(site.workspace, SYSTEM, "north", "First")
    acknowledge_finding(site.workspace, SYSTEM, "north", "Second")
    expected = ["First", "Second"] if write_count else ["Second"]
    assert [one["reason"] for one in read_decisions(site)] == expected
    assert [action.text.rpartition(" ")[2] for action in list_actions(site)] == expected


@pytest.mark.parametrize(
    ("second_person", "second_approval", "expected"),
    [
        (["owner"], True, 409),
        (["owner", "north"], True, 409),
        (["owner", "Secret Site"], True, 303),
        (["viewer"], True, 303),
        (["admin"], True, 303),
        (["owner"], False, 303),
    ],
)
def test_a_proposer_can_confirm_only_where_no_second_owner_is_needed(
    second_person, second_approval, expected, application
):
    site, maria = application.site, application.sign_in("maria", "owner", "north")
    application.sign_in("bob", *second_person)
    site.set(top={"web": {"second_approval": second_approval}})
    proposal = store_proposal(site, get_account(site.workspace, "maria").to_actor())
    assert (">Confirm<" in maria.get(f"/proposals/{proposal.id}").text) == (expected == 303)
    assert submit_form(maria, f"/proposals/{proposal.id}/approve").status_code == expected
    assert len(application.dispatched) == (expected == 303)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda site: store_record(site, "north", "harmed"), "approved"),
        (lambda site: site.set("Secret Site", threshold=0.3), "approved"),
        (lambda site: store_record(site, "north", "older"), "void"),
        (lambda site: [store_record(site, "north", kind) for kind in ("ok", "harmed")], "void"),
        (lambda site: site.set(threshold=0.3), "void"),
    ],
)
def test_a_proposal_is_void_once_its_finding_or_its_settings_change(change, expected, application):
    site, bob = application.site, application.sign_in("bob", "owner")
    proposal = store_proposal(site, SYSTEM)
    assert proposal.id in bob.get("/reports/index.html").text
    change(site)
    submit_form(bob, f"/proposals/{proposal.id}/approve")
    assert open_proposals(site.workspace).read_document(proposal.id).state == expected
    assert len(application.dispatched) == (expected == "approved")
    assert proposal.id not in bob.get("/reports/index.html").text


def test_invalid_settings_give_a_message_that_names_no_deployment(application):
    client = application.sign_in("maria", "owner", "north")
    application.site.set("Secret Site", threshold="high")
    response = client.get("/reports/index.html")
    assert (response.status_code, "params.yaml" in response.text, "Secret" in response.text) == (503, True, False)
