"""Commands that run audits."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from shiftaudit.cli import options as o
from shiftaudit.cli.terminal import print_error, print_lines, print_progress, show_audit, show_verdict
from shiftaudit.errors import AuditError
from shiftaudit.storage.atomic_files import to_json, write_atomically

if TYPE_CHECKING:
    from shiftaudit.flows.audit import Results
    from shiftaudit.storage.workspace import Workspace

Rev = Annotated[str | None, Option(metavar="REV", help="A branch, tag or commit in place of the settings'.")]
Window = Annotated[str | None, Option(metavar="A..B", help="Dates in place of the settings'.")]


def demo(
    folder: Annotated[
        Path | None,
        Argument(metavar="[DIR]", help="Where to build it. By default shiftaudit-demo, or here with --later."),
    ] = None,
    later: Annotated[bool, Option("--later", help="Simulate two more weeks of patients, and audit again.")] = False,
) -> None:
    """Build a workspace of six simulated hospitals, and audit them.

    Example: shiftaudit demo
    """
    from shiftaudit.services import demo
    from shiftaudit.services.audits import run_audits

    folder = folder or (Path() if later and Path("params.yaml").exists() else Path("shiftaudit-demo"))
    workspace = demo.create_workspace(folder)

    def build_demo() -> None:
        print_progress("Simulating six hospitals and their models. No real patient is involved.")
        demo.build_demo(workspace)
        if later:
            demo.add_night(workspace)

    _run_and_print(lambda: run_audits(workspace, o.get_actor().name, [], {}, while_starting=build_demo), workspace)
    print_lines("", f"All of this data is simulated. To go on, in {folder}:")
    print_lines(
        "  shiftaudit backfill north --since night-1",
        "  shiftaudit compare east models:/mortality/1 models:/mortality/2",
        "  shiftaudit remedy south --register south-remedy",
        "  shiftaudit demo --later",
        '  shiftaudit baseline south --model models:/south-remedy@challenger --reason "Confirmed on later patients"',
        "  shiftaudit demo --later",
    )


def audit(
    names: Annotated[
        list[str] | None, Argument(metavar="[DEPLOYMENT]...", help="All of them, if none is named.")
    ] = None,
    *,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
    source_rev: Rev = None,
    target_rev: Rev = None,
    source_window: Window = None,
    target_window: Window = None,
    source_from_target: Annotated[
        bool,
        Option("--source-from-target", help="Compare with the target's own past, by default its previous snapshot."),
    ] = False,
    as_of: Annotated[
        str | None, Option(metavar="TIME", help="See only what was known then, in the site's time zone.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="URI", help="An MLflow model, or a score column, in place of the settings'.")
    ] = None,
    incident: Annotated[str | None, Option(metavar="ID", help="The incident that prompted this audit.")] = None,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why it is being run.")] = None,
    fail_on: Annotated[
        Literal["watch", "cannot-assess", "act"] | None, Option(help="Exit with 3 at this verdict or worse.")
    ] = None,
    metrics_file: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the figures here, for `dvc metrics`.")
    ] = None,
) -> None:
    """Audit deployments now.

    Example: shiftaudit audit north --incident INC-42 --reason "Too many alerts since Monday"
    """
    from shiftaudit.records.jobs import AuditRequest
    from shiftaudit.records.parts import VERDICTS
    from shiftaudit.services.audits import AuditOptions, run_audits

    opened_workspace = o.open_workspace(workspace, *names or [])
    options = AuditOptions(
        incident=incident,
        reason=reason,
        model=model,
        source_from_target=source_from_target,
        source_rev=source_rev,
        target_rev=target_rev,
        source_window=source_window,
        target_window=target_window,
    )
    o.log_command(opened_workspace, "audit", names or [], str(AuditRequest(incident=incident, reason=reason)))
    results = _run_and_print(
        lambda: run_audits(opened_workspace, o.get_actor().name, names or [], options, as_of), opened_workspace
    )
    records = results.records
    if metrics_file:
        figures = {
            record.deployment: {name: {"target": m.target, "change": m.change} for name, m in record.metrics.items()}
            for record in records
        }
        write_atomically(metrics_file, to_json(figures if len(figures) > 1 else figures.popitem()[1]))
    shared = {site for event in results.events for site in event.sites}
    verdicts = ["act" if record.deployment in shared else record.verdict for record in records]
    if fail_on and any(VERDICTS.index(verdict) >= VERDICTS.index(fail_on) for verdict in verdicts):
        raise Exit(3)
    # A scheduler sees only the status, so it must also learn of a message or a log that was not delivered.
    if results.has_incomplete_data or (fail_on and results.problems):
        raise Exit(1)


def backfill(
    name: o.Name,
    since: Annotated[str | None, Option(metavar="REV", help="The first revision to audit. By default, all.")] = None,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Audit each past snapshot, to see when a cause first appeared.

    Example: shiftaudit backfill north --since night-1
    """
    opened_workspace = o.open_workspace(workspace, name)
    from shiftaudit.services.audits import run_backfill

    o.log_command(opened_workspace, "backfill", [name], f"Audit each snapshot since {since or 'the first'}")
    _run_and_print(lambda: run_backfill(opened_workspace, o.get_actor().name, name, since), opened_workspace)


def _run_and_print(run_service: Callable[[], "Results"], workspace: "Workspace") -> "Results":
    """Call `run_service` and print its audits. Exits with 1 if any failed."""
    try:
        results = run_service()
    except KeyboardInterrupt:
        print_error("Stopped. Only the audits that had finished are on record.")
        raise
    for audit in results.published:
        show_audit(audit.record, audit.report)
    for event in results.events:
        show_verdict("Network-wide", "act")
        print_lines(f"  {event.text}", "")
    print_lines(f"All deployments: {workspace.reports / 'index.html'}")
    for problem in [
        *results.problems,
        *(f"{record.deployment}: {record.failure}" for record in results.records if record.failure),
    ]:
        print_error(problem)
    if results.failed:
        raise Exit(1)
    return results


def remedy(
    name: o.Name,
    register: Annotated[
        str | None, Option(metavar="NAME", help="Log the choice in MLflow's registry, as this model's challenger.")
    ] = None,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Try each remedy on held-out patients, and rank them. It never changes what is deployed.

    Example: shiftaudit remedy south --register south-remedy
    """
    opened_workspace = o.open_workspace(workspace, name)
    from shiftaudit.records.jobs import RemedyRequest
    from shiftaudit.services.audits import run_remedy

    o.log_command(opened_workspace, "remedy", [name], str(RemedyRequest(model_name=register)))
    done = run_remedy(opened_workspace, o.get_actor().name, name, register)
    from shiftaudit.reporting.text import format_remedies

    for audit in done.results.published:
        show_verdict(name, audit.record.status)
        print_lines(*format_remedies(audit.record), f"  Report: {audit.report}")
    for problem in done.results.problems:
        print_error(problem)
    if done.refusal:
        raise AuditError(f"Nothing was registered. {done.refusal}")
    if done.registered:
        print_lines(
            "", f"Registered {done.registered} as models:/{register}@challenger. What is deployed has not changed."
        )
        print_lines(f"Audits of {name} now try it on later patients. Once they confirm it and you have switched, run:")
        print_lines(f"  shiftaudit baseline {shlex.quote(name)} --model {shlex.quote(done.registered)} --reason TEXT")


def compare(
    name: o.Name,
    models: Annotated[list[str], Argument(metavar="MODEL MODEL...", help="MLflow model URIs, or score columns.")],
    thresholds: Annotated[
        list[float] | None, Option("--threshold", help="One for each model. By default they are matched on alert rate.")
    ] = None,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Compare model versions on the same rows.

    Example: shiftaudit compare north models:/mortality/1 models:/mortality/2
    """
    opened_workspace = o.open_workspace(workspace, name)
    from shiftaudit.records.jobs import ComparisonRequest
    from shiftaudit.services.audits import run_comparison

    o.log_command(opened_workspace, "compare", [name], str(ComparisonRequest(models=models)))
    done = run_comparison(opened_workspace, o.get_actor().name, name, models, thresholds)
    from shiftaudit.reporting.text import format_comparison

    print_lines(*format_comparison(done.record), f"Report: {done.report}")
    for problem in done.problems:
        print_error(problem)


def replay(
    audit_id: Annotated[str, Argument(help="As `shiftaudit history` lists it.")],
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Recompute a past audit without the cache. Exits with 1 unless it matches.

    Example: shiftaudit replay 20260301T020000123Z-ab12
    """
    opened_workspace = o.open_workspace(workspace)
    from shiftaudit.services.replay import replay_audit

    matches, sentence = replay_audit(opened_workspace, audit_id)
    print_lines(sentence)
    raise Exit(0 if matches else 1)


def serve(
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
    web_port: Annotated[
        int | None, Option(min=0, max=65535, help="By default 8400, or any free port if that is taken.")
    ] = None,
    prefect_port: Annotated[
        int | None, Option(min=0, max=65535, help="By default 4200, or any free port if that is taken.")
    ] = None,
    mlflow_port: Annotated[
        int | None, Option(min=0, max=65535, help="By default 5000, or any free port if that is taken.")
    ] = None,
) -> None:
    """Audit on schedule, with the web application and the consoles on loopback, until stopped.

    Example: shiftaudit serve
    """
    opened_workspace = o.open_workspace(workspace)
    from shiftaudit.services.serve import Ports, serve_workspace

    print_progress("Starting. Stop with Ctrl-C.")
    with suppress(KeyboardInterrupt):
        serve_workspace(opened_workspace, Ports(web_port, prefect_port, mlflow_port), print_lines)


def login(workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY) -> None:
    """Show the login of the Prefect and MLflow servers that `serve` starts.

    Example: shiftaudit login
    """
    from shiftaudit.integrations.servers.credentials import read_login

    both = read_login(o.open_workspace(workspace))
    user, _, password = both.partition(":")
    print_lines(
        f"Prefect asks for a password:  {both}",
        f"MLflow asks for a user:       {user}",
        f"  and a password:             {password}",
    )
    print_lines("The reports under Prefect's address ask for the same as MLflow.")
    print_lines("", "For their own commands and clients:")
    print_lines(
        f"  export PREFECT_API_AUTH_STRING={both} MLFLOW_TRACKING_USERNAME={user} MLFLOW_TRACKING_PASSWORD={password}"
    )
