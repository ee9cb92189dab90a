"""Commands that set a workspace up and look after it."""

import shlex
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shiftaudit.cli import options as o
from shiftaudit.cli.terminal import print_lines
from shiftaudit.cli.validation import show_first_validation
from shiftaudit.errors import InputError, without_secrets


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="The workspace to make, or to add a deployment to.")],
    name: Annotated[str, Option(help="The deployment's name, such as the site's.")],
    *,
    source: Annotated[
        Path | None, Option(metavar="FILE", help="Reference rows that the model was not trained on.")
    ] = None,
    target: Annotated[Path | None, Option(metavar="FILE", help="The rows to audit.")] = None,
    query: o.Query,
    score: o.Score = None,
    model: o.ModelFile = None,
    draft_graph: Annotated[bool, Option("--draft-graph", help="Draft the graph, as `shiftaudit graph` does.")] = False,
    tiers: o.Tiers = None,
    question: o.AnalysisOptions,
    reading: o.ReadOptions,
) -> None:
    """Check two files or a query's result, put them under DVC and add their deployment to a workspace.

    Example: shiftaudit init audits --name north --source reference.csv --target march.csv --score risk --label died
    """
    if score is None and model is None and question.layout is None:
        raise InputError("Give --score, the column of the model's scores, or --model.")
    if question.graph and (draft_graph or tiers):
        raise InputError("Give --graph, or have one drafted with --draft-graph or --tiers, but not both.")
    feed = query.build_feed(source, target, question.time)
    settings, order = (
        question.build_settings(reading, score, model),
        o.parse_tiers(tiers) if draft_graph or tiers else None,
    )
    from shiftaudit.reporting.text import format_data_check
    from shiftaudit.services import feeds, initial_tables, setup
    from shiftaudit.storage.workspace import Workspace

    opened_workspace = Workspace(folder.resolve())
    setup.reject_existing_name(opened_workspace, name)
    files = question.list_files(reading, source, target)
    first = [initial_tables.from_file(name, side, file, settings) for side, file in files.items()]
    if feed:
        with feeds.connect_for_blocks(opened_workspace, [feed]):
            first.append(initial_tables.from_query(opened_workspace, name, feed, query.source_window, settings))
    found = setup.add_deployment(folder, name, reduce(or_, first), settings, order)
    o.log_command(opened_workspace, "init", [name], "Added the deployment")
    print_lines(*format_data_check(found), "")
    print_lines(
        f"Added {name} to {folder / 'params.yaml'}, with its rows under DVC. Correct any type there, under `columns`."
    )
    if order is not None:
        print_lines("Its graph is a draft: review the lines marked as guesses.")
    if settings.label:
        show_first_validation(opened_workspace, name)
    print_lines("The source must be rows that the model was not trained on, or overfitting will read as drift.")
    print_lines(f"Next: shiftaudit audit --workspace {shlex.quote(str(folder))}")


def snapshot(
    name: o.Name,
    file: o.Table,
    outcomes: Annotated[bool, Option("--outcomes", help="The file is the table of outcomes.")] = False,
    yes: Annotated[bool, Option("--yes", help="Confirm that the file may shrink a growing log.")] = False,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Version a file as the newest target of a deployment, and of all that share its path.

    Example: shiftaudit snapshot north april.csv
    """
    opened_workspace = o.open_workspace(workspace, name)
    from shiftaudit.services.setup import add_snapshot

    lines = add_snapshot(opened_workspace, name, file, outcomes, yes)
    o.log_command(opened_workspace, "snapshot", [name], f"A new table of {'outcomes' if outcomes else 'target rows'}")
    print_lines(*lines)


def register(
    name: Annotated[str, Argument(help="The model's name in MLflow's registry.")],
    file: Annotated[Path, Argument(help="A joblib or pickle file that you trust, XGBoost's .json or LightGBM's .txt.")],
    alias: Annotated[str | None, Option(help="An alias to move to this version, such as champion.")] = None,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Add a fitted scikit-learn, XGBoost or LightGBM model to MLflow's registry.

    Example: shiftaudit register mortality model.joblib --alias champion
    """
    opened_workspace = o.open_workspace(workspace)
    from shiftaudit.services.models import register_model_file

    uri, notes = register_model_file(opened_workspace, name, file, alias)
    o.log_command(opened_workspace, "register", [], uri + (f" as {alias}" if alias else ""))
    print_lines(*(f"Warning: {note}" for note in notes), err=True)
    setting = f"models:/{name}@{alias}" if alias else uri
    print_lines(f"Registered {uri}. To audit it, set in params.yaml:", f'  model: {{uri: "{setting}"}}')


def baseline(
    name: o.Name,
    reason: Annotated[str, Option(metavar="TEXT", help="Why the shift is accepted.")],
    window: Annotated[
        str | None,
        Option(
            metavar="A..B", help="Mature dates of the target's log. Without a `time`, the newest snapshot is taken."
        ),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="URI", help="The model that you have switched to, or the column of its scores.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="The new model's threshold. By default, the one that it was judged at.")
    ] = None,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Accept a shift, or a switch of model, by moving the source to recent patients.

    Example: shiftaudit baseline north --window 2026-02-01..2026-03-15 --reason "New case mix, reviewed"
    """
    opened_workspace = o.open_workspace(workspace, name)
    from shiftaudit.services.baseline import move_baseline

    moved, uncommitted = move_baseline(opened_workspace, o.get_actor(), name, window, reason, model, threshold)
    print_lines(
        f"The source of {name} is now {moved.source}, and its target starts after that. "
        f"{opened_workspace.params} has been updated."
    )
    print_lines(
        *([f"Its audits now run {without_secrets(moved.model)}."] if moved.model else []),
        *([] if moved.threshold is None else [f"Its threshold is {moved.threshold:g}. Alert from that score too."]),
        *filter(None, [uncommitted]),
    )


def prune(
    older_than: Annotated[
        int, Option(min=0, metavar="DAYS", help="Free snapshots committed more than this many days ago.")
    ],
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Free old snapshots. Baselines, incidents, reports and remotes are left alone.

    Example: shiftaudit prune --older-than 90
    """
    opened_workspace = o.open_workspace(workspace)
    from shiftaudit.services import pruning

    planned = pruning.plan_pruning(opened_workspace, older_than)
    print_lines(*planned.warnings, err=True)
    old = planned.old
    if not old:
        return print_lines("Nothing to prune.")
    print_lines(*(f"{snapshot.time:%Y-%m-%d}  {snapshot.path}  {snapshot.size / 1e6:.1f} MB" for snapshot in old))
    if not yes:
        typer.confirm(
            f"Delete these {len(old)} snapshots? Unless a remote has them, their audits cannot be replayed.", abort=True
        )
    o.log_command(opened_workspace, "prune", [], f"Free {len(old)} snapshots older than {older_than} days")
    freed = pruning.prune_snapshots(opened_workspace, o.get_actor().name, older_than, old).old
    kept = f" The other {len(old) - len(freed)} have since come to be needed." if len(freed) < len(old) else ""
    return print_lines(f"Freed {len(freed)} snapshots.{kept}")
