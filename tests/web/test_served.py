"""The web application under `serve`, in a real browser and behind real servers."""

import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from ruamel.yaml import YAML

from pages import check_looks, launch_browser
from servers import send_request, start_serve, start_service
from shiftaudit.services.accounts import create_token
from shiftaudit.simulation.hospital import patients
from web_clients import PASSWORD, SYSTEM, add_account, list_actions, set_first_password
from webhook import start_webhook
from workspaces import Site, find_unused_port, run_alone, wait_until

pytestmark = pytest.mark.slow

MANUAL = (Path(__file__).parents[2] / "docs/web.md").read_text()
NEVER = {"cron": "0 0 29 2 *"}
# In an environment of its own, since this provider needs an older Authlib than the application's.
PROVIDER_COMMAND = ["uv", "tool", "run", "--quiet", "--with", "authlib==1.6.5", "oidc-provider-mock@0.3.4"]
DEVICES = {
    "north": {"viewport": {"width": 1280, "height": 800}},
    "south": {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True},
}


def open_page(browser, **options):
    page = browser.new_page(**options)
    page.set_default_timeout(120_000)
    page.route(lambda url: not re.match(r"https?://(127\.0\.0\.1|localhost):", url), lambda route: route.abort())
    return page


def click(page, name):
    page.get_by_role("link", name=name).or_(page.get_by_role("button", name=name)).first.click()


def sign_in(page, url, name):
    page.goto(url)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    click(page, "Sign in")


def check_layout(page):
    size = page.viewport_size
    check_looks(page, page.url)
    page.set_viewport_size(size)


def switch_model(maria, bob, name):
    """From the index to an applied proposal, as its two owners would."""
    click(maria, name)
    assert maria.locator(".verdict .badge").inner_text().endswith("ACT")
    check_layout(maria)
    click(maria, "Record a decision")
    maria.get_by_label("What was decided").fill("Reviewed on the ward")
    click(maria, "Acknowledge")
    maria.get_by_text("Acknowledged by maria (signed in)").wait_for()
    click(maria, "Try remedies")
    click(maria, "register the choice")
    click(maria, "Propose a switch")
    check_layout(maria)
    maria.get_by_label("Why").fill("It catches more deaths")
    maria.get_by_role("button", name="Propose").click()
    maria.get_by_text("It needs the approval of bob").wait_for()
    assert maria.get_by_role("button", name=re.compile("Approve|Confirm")).count() == 0
    bob.reload()
    click(bob, f"a switch to models:/{name}-remedy/1")
    assert "new intercept" in bob.inner_text("main")
    check_layout(bob)
    click(bob, "Approve")
    bob.get_by_text("Applied", exact=True).wait_for()


def test_two_owners_switch_a_model_on_a_desktop_and_on_a_phone(tmp_path):
    targets = {name: patients(3000, seed, excess=1) for seed, name in enumerate(DEVICES, 1)}
    site = Site.create(tmp_path, targets, threshold=0.25, schedule=NEVER)
    run_alone("audit", cwd=tmp_path)
    with start_serve(site, signal.SIGTERM) as addresses, launch_browser() as first_page:
        web, browser = addresses["Web"], first_page.context.browser
        admin = open_page(browser)
        admin.goto(re.search(r"http\S+/welcome/\S+", (site.root / "serve.log").read_text())[0])
        for label, text in {"Name": "ada", "New password": PASSWORD, "Repeat": PASSWORD}.items():
            admin.get_by_label(label).fill(text)
        click(admin, "Save and sign in")
        admin.get_by_role("heading", name="Deployments").wait_for()
        for name in ("maria", "bob"):
            set_first_password(httpx2.Client(base_url=web, trust_env=False), add_account(site, name, "owner"))

        for name, device in DEVICES.items():
            maria, bob = open_page(browser, **device), open_page(browser, **device)
            sign_in(maria, web, "maria")
            sign_in(bob, web, "bob")
            switch_model(maria, bob, name)
            assert site.workspace.get_deployment(name).model.uri == f"models:/{name}-remedy/1"
            site.commit({f"{name}.parquet": patients(3000, 7, excess=1)})
            maria.goto(f"{web}/deployments/{name}/audit")
            click(maria, "Start the audit")
            click(maria, "Read the report")
            assert f"models:/{name}-remedy/1" in maria.inner_text("main")
            assert site.records(name)[-1]["verdict"] != "act"
        for path in ("users", "account", "actions", "docs"):
            check_looks(admin, f"{web}/{path}")

        viewer = open_page(browser)
        sign_in(viewer, web, "bob")
        click(viewer, "MLflow")
        viewer.get_by_text("north", exact=True).first.click()
        viewer.get_by_text("north · act").first.click()
        viewer.get_by_role("cell", name="outcome", exact=True).first.wait_for()
        viewer.get_by_role("tab", name="Artifacts").click()
        viewer.get_by_text("report.html").first.click()
        report = viewer.frame_locator("iframe")
        assert (report.locator("h1").inner_text(), report.locator("a").count()) == ("north", 0)
        viewer.goto(f"{web}/prefect/runs")
        viewer.get_by_text("north · remedies · act").first.wait_for()
    history = run_alone("history", "south", cwd=tmp_path).stdout
    assert re.search(r"with models:/south-remedy/1.*, by maria \(signed in\), approved by bob \(signed in\)", history)


def test_an_incident_survives_a_kill_and_is_audited_once(tmp_path):
    with start_webhook() as (port, received):
        site = Site.create(
            tmp_path, {"north": patients(1500, 1, excess=1)}, schedule=NEVER, notify=[f"json://127.0.0.1:{port}"]
        )
        add_account(site, "robot", "owner")
        headers = {"Authorization": f"Bearer {create_token(site.workspace, SYSTEM, 'robot')}"}
        client, body = httpx2.Client(headers=headers, trust_env=False), {"incident": "INC-7"}
        with site.workspace.lock_snapshots(exclusively=True), start_serve(site, signal.SIGKILL) as addresses:
            job = client.post(f"{addresses['Web']}/api/deployments/north/audits", json=body).json()
            wait_until(lambda: list(site.root.glob(".shiftaudit/running/*")))
        with start_serve(site, signal.SIGTERM) as addresses:
            web, api = addresses["Web"], f"{addresses['Prefect']}/api"
            wait_until(lambda: client.get(web + job["url"]).json()["state"] == "finished")
            assert client.post(f"{web}/api/deployments/north/audits", json=body).json()["id"] == job["id"]
            runs = send_request(site, f"{api}/flow_runs/filter")
            assert sorted(run["state_type"] for run in runs if "INC-7" in run["tags"]) == ["COMPLETED", "CRASHED"]
            check_prefect_console(site, api)
    assert [record["incident"]["id"] for record in site.records()] == ["INC-7"]
    assert f"{web}/reports/north/index.html" in received[0]["message"]


def check_prefect_console(site, api):
    manual, nightly = sorted(send_request(site, f"{api}/deployments/filter"), key=lambda one: len(one["schedules"]))
    far_future = {"state": {"type": "SCHEDULED", "state_details": {"scheduled_time": "2999-01-01T00:00:00Z"}}}
    url = f"{api}/deployments/{manual['id']}/create_flow_run"
    with ThreadPoolExecutor(8) as threads:  # Enough for SQLite to refuse some at first.
        assert len({run["id"] for run in threads.map(lambda _: send_request(site, url, far_future), range(40))}) == 40

    mistyped = send_request(site, url, {"parameters": {"deployments": ["nrth"], "incident": "INC-8"}})
    send_request(site, f"{api}/deployments/{nightly['id']}/schedules", [{"schedule": {"cron": "1 1 29 2 *"}}])
    tagged = {"flow_runs": {"tags": {"all_": ["INC-8"]}}}
    (run,) = wait_until(lambda: send_request(site, f"{api}/flow_runs/filter", tagged))
    assert (run["id"], run["name"]) == (mistyped["id"], "nrth · INC-8 · refused")
    (restored,) = wait_until(
        lambda: [
            one for one in send_request(site, f"{api}/deployments/filter") if "has been undone" in one["description"]
        ]
    )
    assert [entry["schedule"]["cron"] for entry in restored["schedules"]] == [NEVER["cron"]]
    assert "'1 1 29 2 *'" in list_actions(site)[-1].text


def write_nginx_configuration(directory, replacements):
    """The manual's, on loopback with a self-signed certificate."""
    key, certificate = directory / "audits.key", directory / "audits.pem"
    subprocess.run(
        [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-subj",
            "/CN=localhost",
            "-keyout",
            key,
            "-out",
            certificate,
        ],
        check=True,
        capture_output=True,
    )
    server = re.search(r"```nginx\n(.*?)```", MANUAL, re.S)[1]
    for old, new in (replacements | {"/etc/ssl": directory}).items():
        server = server.replace(old, str(new))
    paths = "".join(
        f"{kind}_temp_path {directory}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    process = f"daemon off; master_process off; pid {directory}/pid; events {{}}"
    (directory / "nginx.conf").write_text(f"{process} http {{ access_log off; {paths} {server} }}")
    return directory / "nginx.conf"


def test_single_sign_on_behind_nginx_as_the_manual_sets_them_up(tmp_path):
    web_port, tls_port, provider_port = (find_unused_port() for _ in range(3))
    url, issuer = f"https://localhost:{tls_port}", f"http://127.0.0.1:{provider_port}"
    settings = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1])
    settings["web"]["url"], settings["web"]["sso"]["issuer"] = url, issuer
    site = Site.create(tmp_path / "work", {"north": patients(1500, 1), "south": patients(1500, 2)}, schedule=NEVER)
    site.set(top=settings)
    add_account(site, "maria", "admin")
    configuration = write_nginx_configuration(tmp_path, {"443": f"127.0.0.1:{tls_port}", ":8400": f":{web_port}"})
    provider = *PROVIDER_COMMAND, "--port", provider_port, "--require-nonce", "true"

    def sign_on(page, groups):
        claims = {"preferred_username": "maria", "groups": groups}
        httpx2.put(f"{issuer}/users/u1", json=claims, trust_env=False).raise_for_status()
        page.goto(f"{url}/sign-in?next=/reports/north/index.html")
        click(page, "single sign-on")
        page.locator("input[name=sub]").first.fill("u1")
        page.get_by_role("button", name="Authorize").click()
        page.wait_for_url(f"{url}/**")

    with (
        start_service(*provider, port=provider_port),
        start_service(shutil.which("nginx") or "/usr/sbin/nginx", "-e", "stderr", "-c", configuration, port=tls_port),
        start_serve(site, signal.SIGTERM, web_port, SHIFTAUDIT_OIDC_SECRET="a secret"),
        launch_browser() as first_page,
    ):
        page = open_page(first_page.context.browser, ignore_https_errors=True)
        assert page.goto(f"{url}/sso/callback?code=forged&state=forged").status == 401
        sign_on(page, ["north-model-owners", "governance", "unknown"])
        (cookie,) = page.context.cookies(url)
        assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")
        click(page, "Audit now")
        click(page, "Start the audit")
        click(page, "Read the report")
        paths = {"reports/south/index.html": 200, "deployments/south/audit": 403, "users": 403, "prefect/": 200}
        assert {path: page.goto(f"{url}/{path}").status for path in paths} == paths
        page.goto(f"{url}/prefect/runs")
        page.get_by_text(f"north · {site.records()[0]['verdict']}").first.wait_for()
        sign_on(page, ["unknown"])
        assert "no group that has access" in page.inner_text("main")
        assert page.goto(f"{url}/reports/north/index.html").url.startswith(f"{url}/sign-in")
    assert [str(action.actor) for action in list_actions(site) if action.kind == "audit"] == ["maria (single sign-on)"]
