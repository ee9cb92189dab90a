"""Running the flows for an actor, who is named in the records that they write.

Each flow is imported inside `connect_to_prefect`, since Prefect reads its settings on import.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypedDict

from shiftaudit.config.request import Request
from shiftaudit.config.windows import get_current_time, parse_moment
from shiftaudit.errors import InputError, withhold_secrets
from shiftaudit.services.prefect_session import connect_to_prefect
from shiftaudit.storage.workspace import Workspace

if TYPE_CHECKING:
    from shiftaudit.flows.audit import Results
    from shiftaudit.flows.compare import PublishedComparison
    from shiftaudit.flows.remedy import Outcome


class AuditOptions(TypedDict, total=False):
    """The parameters of the `audit` flow that a request can set."""

    incident: str | None
    reason: str | None
    model: str | None
    source_rev: str | None
    target_rev: str | None
    source_window: str | None
    target_window: str | None
    source_from_target: bool


def run_audits(
    workspace: Workspace,
    actor: str,
    names: Sequence[str],
    options: AuditOptions,
    as_of: str | None = None,
    while_starting: Callable[[], None] | None = None,
) -> Results:
    """Audit the deployments `names`, or all. `while_starting` is called while Prefect's server starts."""
    options = options | {"model": withhold_secrets(model) if (model := options.get("model")) else None}
    request, deployments = (
        Request(parse_moment(as_of) if as_of else get_current_time(), actor, **options),
        workspace.get_deployments(names),
    )
    for deployment in deployments.values():
        request.apply_to(deployment)  # Raises for bad options before anything slow starts.
    with connect_to_prefect(workspace, while_starting, to_audit=len(deployments)):
        from shiftaudit.flows.audit import audit

        return _collect_results(
            lambda: audit(str(workspace.root), list(names) or None, by=actor, as_of=as_of, **options)
        )


def run_backfill(workspace: Workspace, actor: str, name: str, since: str | None) -> Results:
    """Audit each snapshot of the deployment `name` from the revision `since` on."""
    with connect_to_prefect(workspace):
        from shiftaudit.flows.audit import backfill

        return _collect_results(lambda: backfill(str(workspace.root), name, since, actor))


def run_remedy(workspace: Workspace, actor: str, name: str, model_name: str | None) -> Outcome:
    """Try the remedies at the deployment `name`, and register the choice under `model_name` if that is given."""
    if workspace.get_deployment(name).label is None:
        raise InputError(f"Remedies are tried on outcomes, and {name} has no `label`.")
    if model_name is not None and not re.fullmatch(r"[\w][\w .-]*", model_name):
        raise InputError("A model's name is made of letters, digits, spaces, dots, - and _.")
    with connect_to_prefect(workspace):
        from shiftaudit.flows.remedy import remedy

        return remedy(str(workspace.root), name, model_name, actor)


def run_comparison(
    workspace: Workspace, actor: str, name: str, models: list[str], thresholds: list[float] | None
) -> PublishedComparison:
    """Compare `models`, which are MLflow URIs or score columns, on the rows of the deployment `name`."""
    if len(models) < 2 or len(thresholds or models) != len(models):
        raise InputError("Give at least two models, and either no --threshold or one for each.")
    with connect_to_prefect(workspace):
        from shiftaudit.flows.compare import compare

        return compare(str(workspace.root), name, list(map(withhold_secrets, models)), thresholds, actor)


def _collect_results(run_flow: Callable[[], Results]) -> Results:
    """A run in which some deployments failed still has the results of the others."""
    from shiftaudit.flows.audit import PartialFailureError

    try:
        return run_flow()
    except PartialFailureError as error:
        return error.results
