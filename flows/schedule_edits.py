"""Schedules that were edited in Prefect's UI. `params.yaml` decides, since it also says when an audit is overdue."""

from __future__ import annotations

from prefect.client.schemas.responses import DeploymentResponse

from shiftaudit.config.cron import expand_cron


def describe_schedule_edit(deployment: DeploymentResponse) -> str | None:
    """Return a notice if the deployment's schedules are not those that were registered with its parameters."""
    given = deployment.parameters
    expected = [(expand_cron(given["cron"]).cron, given["timezone"])] if "cron" in given else []
    schedules = [entry.schedule.model_dump() for entry in deployment.schedules]
    actual = [(schedule.get("cron", "an interval"), schedule.get("timezone") or "UTC") for schedule in schedules]
    if actual == expected:
        return None
    edited = " and ".join(f"'{cron}' {timezone}" for cron, timezone in actual) or "none"
    return (
        f"The schedule of {deployment.name} was edited in Prefect, to {edited}. That edit has been undone: "
        "change `schedule` in params.yaml instead."
    )
