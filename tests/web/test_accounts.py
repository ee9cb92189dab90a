"""Accounts, passwords, sessions and tokens."""

import re
from datetime import timedelta

import pytest

from shiftaudit.config.web import Web
from shiftaudit.config.windows import get_current_time
from shiftaudit.services.accounts import get_account
from shiftaudit.services.authentication import create_setup_secret
from shiftaudit.web.throttle import SignInThrottle
from web_clients import PASSWORD, add_account, list_actions, set_first_password, submit_form


def is_signed_in(client):
    return client.get("/account").status_code == 200


def has_valid_token(client):
    return client.get("/api/deployments").status_code == 200


def test_the_setup_link_makes_one_admin_and_no_secret_is_stored(application):
    workspace, client = application.site.workspace, application.create_client()
    add_account(application.site, "robot", "admin")  # It has no password, so nobody could sign in.
    secret = create_setup_secret(workspace)
    short = submit_form(client, f"/welcome/{secret}", name="Ada", new_password="short", repeated_password="short")
    assert (short.status_code, 'value="Ada"' in short.text) == (422, True)
    assert set_first_password(client, f"/welcome/{secret}", name="Ada").status_code == 303
    assert client.get("/users").status_code == 200
    assert set_first_password(application.create_client(), f"/welcome/{secret}", name="Eve").status_code == 404
    assert create_setup_secret(workspace) is None
    assert get_account(workspace, " ADA ").password_hash.startswith("$argon2id$")
    token = re.search(r"again: <code>(.*?)</code>", submit_form(client, "/account/token").text)[1]
    stored = b"".join(path.read_bytes() for path in workspace.root.rglob("*") if path.is_file())
    assert not [one for one in (secret, token, PASSWORD) if one.encode() in stored]


def test_the_user_commands(application, command):
    site, client = application.site, application.create_client()
    link = re.search(
        r"/welcome/\S+", command(site, "user", "add", "José", "--role", "owner", "--deployment", "north").out
    )[0]
    (token,) = command(site, "user", "token", "josé").out.splitlines()
    client.headers["Authorization"] = f"Bearer {token}"
    assert [one["name"] for one in client.get("/api/deployments").json()] == ["north"]
    assert set_first_password(client, link).status_code == 303
    assert client.get(link).status_code == 404
    assert "José: owner of north, password, token " in command(site, "user", "list").out
    command(site, "user", "role", "José", "--role", "viewer")
    assert client.get("/deployments/north/audit").status_code == 403
    command(site, "user", "revoke", "José")
    assert (is_signed_in(client), has_valid_token(client)) == (True, False)
    link = re.search(r"/welcome/\S+", command(site, "user", "reset", "José").out)[0]
    assert not is_signed_in(client)
    assert submit_form(client, "/sign-in", name="José", password=PASSWORD).status_code == 401
    set_first_password(client, link)
    command(site, "user", "remove", "José")
    assert not is_signed_in(client)
    assert command(site, "history").out.count("(system account): ") == 6


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("add MARIA --role viewer", "exists"),
        ("add <b> --role viewer", "letters"),
        ("add bob --role admin --deployment north", "cannot be limited"),
        ("add bob --role owner --deployment nrth", "Did you mean 'north'"),
        ("token marie", "Did you mean 'maria'"),
        ("revoke maria", "no API token"),
    ],
)
def test_a_bad_user_command_changes_nothing(arguments, cause, application, command):
    add_account(application.site, "maria", "owner")
    assert cause in command(application.site, "user", *arguments.split(), status=2).err
    assert len(list_actions(application.site)) == 1


def test_an_admin_manages_other_accounts_in_the_browser(application):
    admin, workspace = application.sign_in("admin", "admin"), application.site.workspace
    assert submit_form(admin, "/users/add", name="maria", role="owner").status_code == 422, "no scope is not all sites"
    added = submit_form(admin, "/users/add", name="maria", role="owner", **{"deployment:north": "on"})
    set_first_password(maria := application.create_client(), re.search(r"/welcome/[\w-]+", added.text)[0])
    assert get_account(workspace, "maria").describe_grants() == "owner of north"
    assert submit_form(admin, "/users/role", name="admin", role="viewer", all="on").status_code == 409
    assert submit_form(admin, "/users/remove", account_id=get_account(workspace, "admin").id).status_code == 409
    submit_form(admin, "/users/remove", account_id=get_account(workspace, "maria").id)
    assert (is_signed_in(admin), is_signed_in(maria)) == (True, False)


def test_a_session_ends_at_sign_out_at_a_new_password_and_after_its_hours(application, monkeypatch):
    first, second, copy = (
        application.sign_in("maria", "owner"),
        application.create_client(),
        application.create_client(),
    )
    submit_form(second, "/sign-in", name="Maria", password=PASSWORD)
    copy.cookies.update(second.cookies)
    assert is_signed_in(copy)
    submit_form(second, "/sign-out")
    assert not is_signed_in(copy)

    submit_form(second, "/sign-in", name="maria", password=PASSWORD)
    assert set_first_password(first, "/account/password", password="wrong").status_code == 422
    assert set_first_password(first, "/account/password", password=PASSWORD).status_code == 303
    assert (is_signed_in(first), is_signed_in(second)) == (True, False)
    for hours, expected in ((7.9, True), (8.1, False)):
        later = get_current_time() + timedelta(hours=hours)
        monkeypatch.setattr("shiftaudit.storage.account_store.get_current_time", lambda later=later: later)
        assert (is_signed_in(first), has_valid_token(first)) == (expected, True)


@pytest.mark.parametrize(
    ("destination", "expected"),
    [
        ("/actions", "/actions"),
        ("//elsewhere.example", "/reports/index.html"),
        ("https://a.example", "/reports/index.html"),
    ],
)
def test_sign_in_leads_back_only_to_this_application(destination, expected, application):
    client = application.sign_in("maria", "viewer")
    assert (
        submit_form(client, f"/sign-in?next={destination}", name="maria", password=PASSWORD).headers["location"]
        == expected
    )


def test_repeated_failures_delay_even_the_right_password(application):
    client, now = application.sign_in("maria", "viewer"), [0.0]
    application.app.state.shiftaudit.throttle = SignInThrottle(lambda: now[0])

    def try_password(password):
        response = submit_form(client, "/sign-in", name="MARIA", password=password)
        return response.status_code, response.headers.get("retry-after")

    assert [try_password("wrong") for _ in range(5)] == [(401, None)] * 5
    assert try_password(PASSWORD) == (429, "2")
    now[0] += 2
    assert [try_password("wrong"), try_password("wrong")] == [(401, None), (429, "4")]
    now[0] += 4
    assert [try_password(PASSWORD), try_password("wrong")] == [(303, None), (401, None)]


def test_one_address_cannot_try_many_names_and_successes_cost_it_nothing():
    throttle = SignInThrottle(lambda: 0)
    for _ in range(50):
        assert throttle.start_attempt("maria", "ward") == 0
        throttle.record_success("maria", "ward")
    assert [throttle.start_attempt(str(number), "ward") for number in range(22)] == [0] * 21 + [2]
    assert throttle.start_attempt("maria", "office") == 0


@pytest.mark.parametrize("url", ["http://audits.example.org", "https://example.org/audits", "audits.example.org", ""])
def test_a_public_url_is_https_with_no_path(url):
    assert Web(url="https://Audits.example.org:443/").url == "https://audits.example.org"
    with pytest.raises(ValueError, match="https://HOST"):
        Web(url=url)
