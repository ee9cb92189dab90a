"""Clients of the web application, each signed in as one person."""

import re
from dataclasses import dataclass, field

from starlette.testclient import TestClient

from shiftaudit.config.web import Grant
from shiftaudit.integrations.servers.consoles import Consoles
from shiftaudit.records.actions import Actor
from shiftaudit.records.jobs import BaselineRequest, Proposal
from shiftaudit.services import accounts
from shiftaudit.services.proposals import hash_settings, serialize_proposal
from shiftaudit.storage.action_log import commit_files, iterate_actions
from shiftaudit.storage.archive import generate_id
from shiftaudit.web.app import create_app
from workspaces import Site

ORIGIN = "http://127.0.0.1:8400"
PASSWORD = "a password of some length"
SYSTEM = Actor(name="tester", method="system")


def submit_form(client, path, **fields):
    """Post `fields` with the CSRF token of the client's session."""
    token = re.search(r'name="csrf" value="([^"]+)"', client.get("/sign-in").text)[1]
    return client.post(path, data={"csrf": token, **fields})


def set_first_password(client, path, **fields):
    return submit_form(client, path, new_password=PASSWORD, repeated_password=PASSWORD, **fields)


def add_account(site, name, role, *deployments):
    """Return the path of its invitation."""
    grant = Grant(role=role, deployments=list(deployments) or None)
    return f"/welcome/{accounts.add_account(site.workspace, SYSTEM, name, grant)}"


def list_actions(site):
    return list(iterate_actions(site.workspace, None))[::-1]


@dataclass
class Application:
    """In this process. `dispatched` collects the jobs, which nothing runs."""

    site: Site
    consoles: Consoles = field(default_factory=Consoles)
    dispatched: list = field(default_factory=list)

    def __post_init__(self):
        self.app = create_app(self.site.root, self.dispatched.append, self.consoles)

    def create_client(self):
        return TestClient(self.app, base_url=ORIGIN, follow_redirects=False, headers={"Origin": ORIGIN})

    def sign_in(self, name, role, *deployments):
        """Return a client of a new account, with its session cookie and its API token."""
        client = self.create_client()
        assert set_first_password(client, add_account(self.site, name, role, *deployments)).status_code == 303
        client.headers["Authorization"] = f"Bearer {accounts.create_token(self.site.workspace, SYSTEM, name)}"
        return client


def store_proposal(site, proposer, name="north"):
    """An open proposal of a new baseline, on the finding of the deployment's first record."""
    change = BaselineRequest(audit_id="200000", reason="A new ward")
    proposal = Proposal(
        id=generate_id(),
        deployment=name,
        proposer=proposer,
        created="2027-01-01T00:00:00+00:00",
        change=change,
        settings_hash=hash_settings(site.workspace, name),
        trial=None,
        evidence=[],
    )
    commit_files(site.workspace, serialize_proposal(site.workspace, proposal))
    return proposal
