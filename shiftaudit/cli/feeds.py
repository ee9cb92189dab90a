"""The command that brings feeds in without an audit."""

from typing import Annotated

from typer import Argument, Exit, Option

from shiftaudit.cli import options as o
from shiftaudit.cli.terminal import print_error, print_lines
from shiftaudit.errors import InputError


def fetch(
    names: Annotated[
        list[str] | None, Argument(metavar="[DEPLOYMENT]...", help="All of them, if none is named.")
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Make the snapshot just what the feed has now, even if that is far less.")
    ] = False,
    accept: Annotated[
        list[str] | None, Option(metavar="FILE", help="Ingest a file that was held back or retracted.")
    ] = None,
    retract: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Undo what one file added and changed, and ignore it from now on."),
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Confirm a change that removes rows or undoes corrections.")] = False,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Bring in new rows from the deployments' feeds, as every routine audit does first.

    Example: shiftaudit fetch north
    """
    opened_workspace = o.open_workspace(workspace, *names or [])
    from shiftaudit.integrations.ingestion.contract import FetchOptions
    from shiftaudit.services.feeds import fetch_deployments

    options = FetchOptions(replace, tuple(accept or ()), tuple(retract or ()), yes)
    listed = [*(f"accept {file}" for file in options.accept), *(f"retract {file}" for file in options.retract)]
    o.log_command(opened_workspace, "fetch", names or [], ", ".join(["Fetch", *["replace"] * replace, *listed]))
    reports = fetch_deployments(opened_workspace, names or [], options)
    print_lines(*(line for report in reports for line in report.lines))
    for failure in (failures := [failure for report in reports for failure in report.failures]):
        print_error(failure)
    if failures:
        raise Exit(1)
    resolved_names = {name for report in reports for name in report.result.resolved_names}
    if unknown_names := [name for name in (*options.accept, *options.retract) if name not in resolved_names]:
        raise InputError(f"No feed has a file {unknown_names[0]!r} to accept or retract. Check its name.")
