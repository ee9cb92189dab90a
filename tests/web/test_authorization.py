"""Every route, under every role."""

import re
import shutil
import sys

import pytest
from starlette.routing import compile_path

from servers import start_service
from shiftaudit.integrations.servers.consoles import Consoles, ConsoleServer
from shiftaudit.records.jobs import AuditRequest
from shiftaudit.services.jobs import submit_job
from shiftaudit.storage.workspace import to_slug
from shiftaudit.web import accounts, api, consoles, forms, proposals, reports, sign_in
from web_clients import SYSTEM, Application, list_actions, store_proposal, submit_form
from workspaces import find_unused_port

OTHER = to_slug("Secret Site")
PEOPLE = {
    "admin": ["admin"],
    "owner": ["owner"],
    "viewer": ["viewer"],
    "north-owner": ["owner", "north"],
    "north-viewer": ["viewer", "north"],
    "other-owner": ["owner", "Secret Site"],
}
EVERYONE, UNLIMITED, ADMINS = set(PEOPLE), {"admin", "owner", "viewer"}, {"admin"}
READERS, OWNERS = EVERYONE - {"other-owner"}, {"admin", "owner", "north-owner"}
FORMS = ["decision", "audit", "remedy", "compare", "propose"]
PUBLIC = ["GET /sign-in", "POST /sign-in", "GET /welcome/x", "POST /welcome/x", "GET /docs", "GET /openapi.json"]
ALLOWED = {
    **dict.fromkeys(["GET /", "GET /reports/", "GET /reports/index.html", "GET /reports/history.html"], EVERYONE),
    **dict.fromkeys(["GET /actions", "GET /account", "GET /api/deployments"], EVERYONE),
    **dict.fromkeys([f"POST /account/{change}" for change in ("password", "token", "revoke")], EVERYONE),
    "GET /reports/history-from-2020-01-01.html": UNLIMITED,
    "GET /reports/north/index.html": READERS,
    "GET /reports/north/200000/report.html": READERS,
    "GET /reports/north/200000/audit.json": READERS,
    "GET /deployments/north/jobs/JOB": READERS,
    "GET /api/deployments/north/jobs/JOB": READERS,
    "GET /proposals/PROPOSAL": READERS,
    **{f"{method} /deployments/north/{form}": OWNERS for method in ("GET", "POST") for form in FORMS},
    **{f"POST /api/deployments/north/{resource}": OWNERS for resource in ("decisions", "audits")},
    **{f"POST /proposals/PROPOSAL/{decision}": OWNERS for decision in ("reject", "approve")},
    **dict.fromkeys(
        ["GET /users", *(f"POST /users/{change}" for change in ("add", "role", "reset", "remove"))], ADMINS
    ),
    **dict.fromkeys(["GET /prefect/", "GET /prefect/ui-settings", "POST /prefect/api/flow_runs/filter"], UNLIMITED),
    **dict.fromkeys(
        ["GET /mlflow/", "POST /mlflow/ajax-api/2.0/mlflow/runs/search", "POST /mlflow/graphql"], UNLIMITED
    ),
    "POST /prefect/api/deployments/1/create_flow_run": ADMINS,
    "POST /prefect/api/block_documents/filter": ADMINS,
    "GET /prefect/api/block_documents/1": ADMINS,
    "POST /mlflow/ajax-api/2.0/mlflow/runs/delete": ADMINS,
    "POST /mlflow/ajax-api/2.0/mlflow/registered-models/alias": ADMINS,
    **{
        f"{method} /{console}/api/x/filter": ADMINS
        for method in ("PUT", "PATCH", "DELETE")
        for console in ("prefect", "mlflow")
    },
    "POST /sign-out": EVERYONE,
}
ECHO_SERVER = """
import sys, http.server as h
class Handler(h.BaseHTTPRequestHandler):
    def respond(self):
        self.send_response(200); self.send_header("Content-Length", "2"); self.end_headers(); self.wfile.write(b"{}")
    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond
    log_message = lambda *_: None
h.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.fixture(scope="module")
def console_servers():
    """A server that accepts everything, so that any refusal is the proxy's."""
    with start_service(sys.executable, "-c", ECHO_SERVER, port := find_unused_port(), port=port):
        server = ConsoleServer(url=f"http://127.0.0.1:{port}", login="a:b")
        yield Consoles(prefect=server, mlflow=server)


def send_request(client, route):
    method, path = route.split(" ")
    if method == "POST" and not re.match("/(api|prefect|mlflow)/", path):
        return submit_form(client, path)
    return client.request(method, path, json={"reason": "Seen"} | ({"incident": "I"} if "audits" in path else {}))


def test_the_table_has_every_route():
    routes = [
        route
        for module in (accounts, api, consoles, forms, proposals, reports, sign_in)
        for route in module.router.routes
    ]
    listed = [entry.split(" ") for entry in [*PUBLIC, *ALLOWED]]
    assert len(routes) > 25
    assert not [
        (method, route.path)
        for route in routes
        for method in route.methods - {"HEAD"}
        if not any(method == one and compile_path(route.path)[0].match(path) for one, path in listed)
    ]


@pytest.mark.parametrize("person", [None, *PEOPLE])
def test_every_route_allows_just_its_roles(person, application, console_servers, shared_state):
    site = application.site
    shutil.copy(shared_state / "mlflow.db", site.workspace.get_private_directory())
    (site.root / "reports/history-from-2020-01-01.html").write_text("<main>")
    job, proposal = submit_job(site.workspace, SYSTEM, "north", AuditRequest()), store_proposal(site, SYSTEM)
    application = Application(site, console_servers)
    with application.sign_in(person, *PEOPLE[person]) if person else application.create_client() as client:
        for route, allowed in ALLOWED.items():
            before = len(list_actions(site))
            response = send_request(client, route.replace("JOB", job.id).replace("PROPOSAL", proposal.id))
            if person in allowed:
                assert response.status_code in (200, 201, 202, 303, 409, 422), route
                assert "sign-in" not in response.headers.get("location", "") or route == "POST /sign-out", route
                continue
            assert response.status_code == (403 if person else 401 if " /api/" in route else 303), route
            assert len(list_actions(site)) == before, route
        assert [send_request(client, route).status_code for route in PUBLIC] == [200, 401, 404, 404, 200, 200]


def test_a_limited_account_sees_nothing_of_another_site(application, shared_state):
    site = application.site
    shutil.copy(shared_state / "mlflow.db", site.workspace.get_private_directory())
    other, limited = (
        application.sign_in("other", "owner", "Secret Site"),
        application.sign_in("maria", "owner", "north"),
    )
    submit_form(other, f"/deployments/{OTHER}/decision", reason="A secret reason", audit_id="200000")
    job = submit_form(other, f"/deployments/{OTHER}/audit", incident="SECRET-1").headers["location"]
    proposal = store_proposal(site, SYSTEM, "Secret Site")
    assert "secret" in application.sign_in("viewer", "viewer").get("/reports/index.html").text.lower()
    for route in ALLOWED:
        if route.startswith("GET"):
            assert "secret" not in send_request(limited, route).text.lower(), route
    for path in (
        f"/reports/{OTHER}/index.html",
        f"/reports/{OTHER}/200000/audit.json",
        f"/deployments/{OTHER}/audit",
        f"/proposals/{proposal.id}",
        f"/api/deployments/Secret Site/jobs/{job.rpartition('/')[2]}",
        job,
    ):
        existing, missing = limited.get(path), limited.get(re.sub(f"{OTHER}|Secret Site|{proposal.id}", "absent", path))
        assert (existing.status_code, existing.text) == (403, missing.text), path
    for path in (
        f"/reports/north/%2e%2e/{OTHER}%2findex.html",
        "/reports/north/%2e%2e/index.html",
        job.replace(OTHER, "north"),
    ):
        assert limited.get(path).status_code == 404, path


def test_a_form_needs_its_token_and_this_origin(application, console_servers):
    client = Application(application.site, console_servers).sign_in("admin", "admin")
    fields, before = {"reason": "Seen", "audit_id": "200000"}, list_actions(application.site)
    assert client.post("/deployments/north/decision", data=fields).status_code == 403
    assert client.post("/deployments/north/decision", data=fields | {"csrf": "é"}).status_code == 403
    client.headers["Origin"] = "http://127.0.0.1:9"
    assert submit_form(client, "/deployments/north/decision", **fields).status_code == 403
    assert client.post("/prefect/api/flow_runs/").status_code == 403
    del client.headers["Authorization"]
    assert client.post("/api/deployments/north/decisions", json=fields).status_code == 401, "a cookie is no token"
    assert client.get("/sign-in", headers={"Host": "elsewhere.example"}).status_code == 400
    assert list_actions(application.site) == before


@pytest.mark.parametrize(
    "path",
    [
        "/prefect/api/flow_runs/filter/%2e%2e/1/filter",
        "/prefect/api/flow_runs/%3F/filter",
        "/prefect/api//block_documents/filter",
        "/mlflow/ajax-api/3.0/mlflow/assistant/message",
    ],
)
def test_the_proxy_refuses_a_path_that_the_console_could_read_differently(path, application, console_servers):
    assert Application(application.site, console_servers).sign_in("admin", "admin").post(path).status_code == 404
