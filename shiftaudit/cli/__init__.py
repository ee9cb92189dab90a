"""The command line. Commands import what they need as they run, so that help and bad settings come back at once."""

from __future__ import annotations

import logging
import os
import sys
import warnings
from typing import Annotated

import typer

from shiftaudit.cli import audits, checks, feeds, files, graphs, maintenance, records, reviews, users, validation
from shiftaudit.cli.options import with_groups
from shiftaudit.cli.terminal import print_error
from shiftaudit.errors import InputError, explain_failure, is_debugging

app = typer.Typer(
    help="Says which mechanism changed when a model gets worse, and how much of the loss it caused.",
    epilog="Example: shiftaudit demo",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    audits.demo,
    checks.check,
    validation.validate,
    files.explain,
    graphs.graph,
    maintenance.init,
    maintenance.snapshot,
    feeds.fetch,
    maintenance.register,
    audits.audit,
    audits.serve,
    audits.login,
    reviews.review,
    audits.remedy,
    audits.compare,
    audits.backfill,
    audits.replay,
    records.acknowledge,
    records.history,
    maintenance.baseline,
    maintenance.prune,
    files.root_cause,
    files.matrix,
):
    app.command()(with_groups(command))
app.add_typer(users.app, name="user")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("shiftaudit"))
        raise typer.Exit


@app.callback()
def _define_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Idle threads that spin would starve the Prefect server beside us.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # What Arrow frees, NumPy can then use.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # On a virtual machine they are slower to touch first.
    if not is_debugging():
        warnings.simplefilter("ignore")  # Libraries' warnings can quote cells.
        os.environ.setdefault("PYTHONWARNINGS", "ignore")
    slow_steps = logging.getLogger("shiftaudit.steps")
    slow_steps.handlers, slow_steps.propagate = [logging.StreamHandler()], False
    slow_steps.setLevel(logging.INFO)
    run()


def run() -> None:
    """Exit status: 0 it ran, 1 it could not run, 2 bad usage, settings or input, 3 `--fail-on` was met."""
    try:
        app(prog_name="shiftaudit")
    except Exception as error:
        if is_debugging():
            raise
        print_error(explain_failure(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
