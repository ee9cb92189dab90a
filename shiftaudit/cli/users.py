"""Commands that manage the web application's local accounts."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from shiftaudit.cli import options as o
from shiftaudit.cli.terminal import print_lines

if TYPE_CHECKING:
    from shiftaudit.storage.workspace import Workspace

AccountName = Annotated[str, Argument(metavar="NAME", help="The name that the person signs in with.")]
RoleOption = Annotated[Literal["viewer", "owner", "admin"], Option("--role", help="What the account may do.")]
Deployments = Annotated[
    list[str] | None,
    Option("--deployment", metavar="NAME", help="Limit a viewer or an owner to this one. Repeat it for more."),
]

app = Typer(
    help="Manage the accounts of the web application.\n\nExample: shiftaudit user add maria --role owner",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command("add")
def add_user(
    name: AccountName,
    role: RoleOption,
    deployments: Deployments = None,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Add an account, and print the one-time link that sets its password.

    Example: shiftaudit user add maria --role owner --deployment north
    """
    from shiftaudit.services.accounts import add_account, build_grant

    opened_workspace = o.open_workspace(workspace)
    grant = build_grant(opened_workspace, role, deployments or [])
    _print_invitation(opened_workspace, name, add_account(opened_workspace, o.get_actor(), name, grant))


@app.command("list")
def list_users(workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY) -> None:
    """List the accounts, with their roles and the ids of their API tokens.

    Example: shiftaudit user list
    """
    from shiftaudit.services.accounts import list_accounts

    for account in (accounts := list_accounts(o.open_workspace(workspace))):
        method = "single sign-on" if account.is_external else "password" if account.can_sign_in else "no password yet"
        tokens = [f"token {token.id} of {token.created.date()}" for token in account.tokens]
        print_lines(f"{account.name}: {', '.join([account.describe_grants() or 'no role', method, *tokens])}")
    if not accounts:
        print_lines("There are no accounts.")


@app.command("role")
def change_role(
    name: AccountName,
    role: RoleOption,
    deployments: Deployments = None,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Replace an account's role and deployments.

    Example: shiftaudit user role maria --role viewer --deployment north
    """
    from shiftaudit.services.accounts import build_grant, change_grant

    opened_workspace = o.open_workspace(workspace)
    account = change_grant(
        opened_workspace, o.get_actor(), name, build_grant(opened_workspace, role, deployments or [])
    )
    print_lines(f"{account.name} is now {account.describe_grants()}.")


@app.command("reset")
def reset_user(name: AccountName, workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY) -> None:
    """Revoke an account's password, sessions and tokens, and print a link that sets a new password.

    Example: shiftaudit user reset maria
    """
    from shiftaudit.services.accounts import reset_account

    opened_workspace = o.open_workspace(workspace)
    _print_invitation(opened_workspace, name, reset_account(opened_workspace, o.get_actor(), name))


@app.command("remove")
def remove_user(name: AccountName, workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY) -> None:
    """Remove an account. What it did stays on record.

    Example: shiftaudit user remove maria
    """
    from shiftaudit.services.accounts import get_account, remove_account

    opened_workspace = o.open_workspace(workspace)
    remove_account(opened_workspace, o.get_actor(), get_account(opened_workspace, name).id)
    print_lines(f"Removed {name}.")


@app.command("token")
def print_token(name: AccountName, workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY) -> None:
    """Create an API token with the account's role, and print it alone.

    Example: shiftaudit user token maria
    """
    from shiftaudit.services.accounts import create_token

    print_lines(create_token(o.open_workspace(workspace), o.get_actor(), name))


@app.command("revoke")
def revoke_token(
    name: AccountName,
    token_id: Annotated[str | None, Argument(metavar="[ID]", help="As `user list` shows it. By default, all.")] = None,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Revoke an account's API tokens.

    Example: shiftaudit user revoke maria
    """
    from shiftaudit.services.accounts import revoke_tokens

    print_lines(f"Tokens revoked: {revoke_tokens(o.open_workspace(workspace), o.get_actor(), name, token_id)}.")


def _print_invitation(workspace: "Workspace", name: str, secret: str) -> None:
    from shiftaudit.integrations.servers.web_address import DEFAULT_WEB_URL, find_web_url

    print_lines(
        f"Send {name} this link, which sets their password. It works once, within three days, while `serve` runs:",
        f"  {find_web_url(workspace) or DEFAULT_WEB_URL}/welcome/{secret}",
    )
