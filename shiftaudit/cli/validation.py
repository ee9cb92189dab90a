"""The command that judges a model on one table."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from shiftaudit.cli import options as o
from shiftaudit.cli.terminal import print_error, print_lines, print_progress, show_verdict
from shiftaudit.errors import AuditError, InputError
from shiftaudit.storage.atomic_files import write_atomically

if TYPE_CHECKING:
    from shiftaudit.storage.workspace import Workspace

DEFAULT_PAGE = Path("validation.html")


def validate(
    subject: Annotated[
        str,
        Argument(metavar="FILE|DEPLOYMENT", help="Rows that the model was not trained on, or a deployment's source."),
    ],
    *,
    score: o.Score = None,
    model: o.ModelFile = None,
    question: o.AnalysisOptions,
    reading: o.ReadOptions,
    independent_censoring: Annotated[
        bool, Option("--independent-censoring", help="Use Kaplan-Meier weights, as most publications do.")
    ] = False,
    json: o.Json = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="The page to write. Outside a workspace, validation.html by default.")
    ] = None,
    workspace: o.WorkspaceDirectory = o.CURRENT_DIRECTORY,
) -> None:
    """Judge a model on one table: discrimination, calibration, thresholds, net benefit and subgroups.

    Example: shiftaudit validate reference.csv --score risk --label died --threshold 0.2
    """
    has_workspace = workspace != o.CURRENT_DIRECTORY or (workspace / "params.yaml").is_file()
    opened_workspace = o.open_workspace(workspace) if has_workspace else None
    if opened_workspace and (subject in opened_workspace.settings.deployments or not Path(subject).exists()):
        if (score, question, reading) != (None, o.AnalysisOptions(), o.ReadOptions()):
            opened_workspace.get_deployment(subject)
            raise InputError("A deployment is validated as params.yaml describes it. Only --model can be added.")
        from shiftaudit.services.first_validation import validate_deployment

        done = validate_deployment(opened_workspace, o.get_actor().name, subject, model, independent_censoring)
        o.log_command(
            opened_workspace, "validate", [subject], f"Validated {model or 'the deployed model'} on the source"
        )
    else:
        if score is None and model is None and question.layout is None:
            raise InputError("Give --score, the column of the model's scores, or --model.")
        settings, files = question.build_settings(reading, score, model), question.list_files(reading, Path(subject))
        from shiftaudit.services.file_validation import validate_file

        done = validate_file(opened_workspace, o.get_actor().name, files, settings, independent_censoring)
    from shiftaudit.reporting.first_validation import format_first_validation

    if json:
        print(done.record.to_json())
    else:
        show_verdict("Validation", done.record.verdict)
        print_lines(*format_first_validation(done.record))
    if page := html or (None if done.report else DEFAULT_PAGE):
        write_atomically(page, done.page)
    print_progress(f"Report: {(page or done.report or DEFAULT_PAGE).resolve()}")
    for problem in done.problems:
        print_error(problem)


def show_first_validation(workspace: "Workspace", name: str) -> None:
    """Validate a new deployment's source. The deployment stands even if that cannot be done."""
    from shiftaudit.services.first_validation import validate_deployment

    try:
        done = validate_deployment(workspace, o.get_actor().name, name)
    except (AuditError, InputError) as error:
        print_lines(f"The source was not validated. {error} Later, run `shiftaudit validate` with its name.")
        return
    show_verdict("Validation of the source", done.record.verdict)
    findings = [reason.text for reason in done.record.reasons] or [done.record.summary]
    print_lines(*(f"  {text}" for text in findings), f"  Report: {done.report}", *done.problems)
