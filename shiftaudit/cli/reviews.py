"""The command for chart review."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from shiftaudit.cli import options as o
from shiftaudit.cli.terminal import print_lines
from shiftaudit.errors import InputError


def review(
    name: o.Name,
    budget: Annotated[int | None, Option(min=1, metavar="CHARTS", help="How many charts to choose.")] = None,
    key: Annotated[str | None, Option(metavar="COLUMN", help="The column that identifies a chart.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The worklist to write. By default, in a private directory.")
    ] = None,
    submit: Annotated[Path | None, Option(metavar="FILE", help="A worklist that has been filled in.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="The submitted file's, if not UTF-8.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="Its sheet, in a workbook that has several.")] = None,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Choose the charts whose review tells most, or take their labels back.

    Example: shiftaudit review north --budget 300
    """
    if (budget is None) == (submit is None) or (submit and (key or out)):
        raise InputError("Give --budget to draw a worklist, or else only --submit with one that is filled in.")
    opened_workspace = o.open_workspace(workspace, name)
    from shiftaudit.config.sections import Files
    from shiftaudit.services.review import draw_worklist, submit_worklist

    location = "" if workspace == o.CURRENT_DIRECTORY else f" --workspace {shlex.quote(str(workspace))}"
    if submit:
        done = submit_worklist(
            opened_workspace, o.get_actor().name, name, submit, Files(encoding=encoding, sheet=sheet)
        )
        o.log_command(opened_workspace, "review", [name], f"Submitted a worklist, as commit {done.commit[:12]}")
        blanks = f" {done.blank_count:,} blank rows count as missing at random." if done.blank_count else ""
        print_lines(
            f"Commit {done.commit[:12]} adds {done.labelled_count:,} labels to the reviews of {name}.{blanks}",
            *filter(None, [done.uncommitted]),
            f"Next: shiftaudit audit {shlex.quote(name)}{location}",
        )
    elif budget:
        worklist = draw_worklist(opened_workspace, name, budget, key, out)
        o.log_command(opened_workspace, "review", [name], f"Drew a worklist with a budget of {budget}")
        print_lines(
            f"{worklist.path} lists {worklist.row_count:,} charts. It identifies patients, so only you can read it.",
            f"{worklist.instructions} Leave a chart blank if it cannot be judged. Then run:",
            f"  shiftaudit review {shlex.quote(name)} --submit {shlex.quote(str(worklist.path))}{location}",
        )
