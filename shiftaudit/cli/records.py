"""Commands that read the record, or add to it."""

from typing import Annotated

from typer import Argument, Option

from shiftaudit.cli import options as o
from shiftaudit.cli.terminal import print_error, print_lines, show_verdict
from shiftaudit.errors import InputError


def acknowledge(
    name: o.Name,
    reason: Annotated[str, Option(metavar="TEXT", help="What was decided, and why. Name no patient.")],
    by: Annotated[
        str | None, Option(metavar="NAME", help="Who decided, if not you. It is recorded as unverified.")
    ] = None,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Record who saw a deployment's finding, and what they decided.

    Example: shiftaudit acknowledge east --reason "The lab is fixing the unit; alerts are off until then"
    """
    opened_workspace = o.open_workspace(workspace, name)
    from shiftaudit.services.decisions import acknowledge_finding, normalize_reason

    actor = o.get_actor(None if by is None else normalize_reason(by, "name in --by"))
    decision = acknowledge_finding(opened_workspace, actor, name, reason)
    show_verdict(name, decision.status)
    print_lines(
        f"  {decision.finding}", f"Acknowledged by {decision.author}. The index shows that until the finding changes."
    )
    if groups := ", ".join(f"{column} = {group}" for column, group in decision.disparities):
        print_lines(f"Later audits are no longer `watch` for the disparities of {groups}, unless they widen.")


def history(
    names: Annotated[
        list[str] | None, Argument(metavar="[DEPLOYMENT]...", help="All of them, if none is named.")
    ] = None,
    first: Annotated[str | None, Option("--from", metavar="DATE", help="The first day to list.")] = None,
    last: Annotated[str | None, Option("--to", metavar="DATE", help="The last day to list.")] = None,
    quarter: Annotated[str | None, Option(metavar="2026-Q1", help="A calendar quarter, in place of those.")] = None,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """List audits, missed nights, incidents, decisions, changes and who made them, and write them as a document.

    Example: shiftaudit history --quarter 2026-Q1
    """
    from shiftaudit.config.windows import parse_quarter, parse_window

    if quarter and (first or last):
        raise InputError("Give --quarter, or else --from and --to.")
    window = parse_quarter(quarter) if quarter else f"{(first or '').strip()}..{(last or '').strip()}"
    parse_window(window)
    from shiftaudit.reporting.text import format_actions, format_history
    from shiftaudit.services.history import write_history

    listed, actions, path, damaged = write_history(o.open_workspace(workspace), names or [], window)
    print_lines(*format_history(listed), *format_actions(actions), f"Page: {path}")
    for problem in damaged:
        print_error(problem)
