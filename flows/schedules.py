"""The runner behind `serve`: registers the Prefect deployments, catches up, and runs what falls due."""

from __future__ import annotations

import asyncio
import secrets
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import count
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter, FlowRunFilter
from prefect.deployments.runner import EntrypointType
from prefect.runner import Runner
from prefect.schedules import Cron

from shiftaudit.config.cron import expand_cron
from shiftaudit.config.sections import Schedule
from shiftaudit.config.windows import get_current_time
from shiftaudit.errors import AuditError, explain_failure
from shiftaudit.flows import crash_recovery
from shiftaudit.flows.audit import audit, night
from shiftaudit.flows.pagination import read_all_pages
from shiftaudit.flows.run_presentation import MAX_TAGGED
from shiftaudit.flows.schedule_edits import describe_schedule_edit
from shiftaudit.flows.schedule_reconciliation import NightlyDeployment, reconcile_deployments
from shiftaudit.records.actions import PREFECT_ACTOR
from shiftaudit.reporting.runs import escape_markdown
from shiftaudit.storage.action_log import log_action
from shiftaudit.storage.atomic_files import read_state, to_json, write_atomically
from shiftaudit.storage.history import Overview, iterate_scheduled_times
from shiftaudit.storage.workspace import Workspace, to_slug
from shiftaudit.tasks.pages import write_pages

TAG = "shiftaudit-"
EDIT_CHECK_TICKS = 30  # of two seconds, between checks for edits in Prefect's UI
MANUAL = "Audits now, as after an incident. Give your name in `by`, which is recorded as unverified."


def _get_workspace_tag(workspace: Workspace) -> str:
    """A tag that no other workspace has, be it a copy of this one or at the same path on another machine."""
    path = workspace.get_private_directory() / "identity.json"
    known = read_state(path, dict[str, str], {})
    if str(workspace.root) not in known:
        known = {str(workspace.root): TAG + secrets.token_hex(6)}
        write_atomically(path, to_json(known))
    return known[str(workspace.root)]


def group_by_schedule(workspace: Workspace) -> dict[Schedule, list[str]]:
    groups: dict[Schedule, list[str]] = {}
    for name, deployment in workspace.get_deployments().items():
        groups.setdefault(deployment.schedule, []).append(name)
    return groups


def find_missed_night(
    workspace: Workspace, schedule: Schedule, names: Iterable[str], moment: datetime
) -> datetime | None:
    """The latest time that fell due, if a deployment that was already served or audited then missed it."""
    due, path = next(iterate_scheduled_times(schedule, moment)), workspace.get_private_directory() / "first-served.json"
    first_served, missed = read_state(path, dict[str, datetime], {}), None
    for name in names:
        latest = Overview(workspace, moment).get_digest(name).trend[-1:]
        last = datetime.fromisoformat(latest[0][0]) if latest else first_served.setdefault(name, moment)
        missed = due if last < due else missed
    write_atomically(path, to_json({name: time.isoformat() for name, time in first_served.items()}))
    return missed


def _build_form_schema(flow: Any) -> Any:
    """The form opens an optional field on a tab for None. Without that and its default, null is still accepted."""
    schema = flow.parameters.model_dump()
    for field in schema["properties"].values():
        if field.get("default", "") is None:
            del field["default"]
            field.update(field.pop("anyOf")[0])
    return schema


def _as_nightly(deployment: Any, sites: dict[str, list[str]]) -> NightlyDeployment:
    given = deployment.parameters
    return NightlyDeployment(
        name=deployment.name,
        schedule=Schedule.model_construct(cron=given["cron"], timezone=given["timezone"]),
        sites=sites.get(deployment.name, []),
        is_paused=deployment.paused,
        is_active=all(schedule.active for schedule in deployment.schedules),
    )


class Scheduler:
    """Keeps one Prefect deployment for each schedule in the settings, and one for manual runs."""

    def __init__(self, workspace: Workspace, has_own_server: bool) -> None:
        self.has_own_server = has_own_server
        self.root, self.tag = workspace.root, _get_workspace_tag(workspace)
        self.name = self._choose_name()
        self.runner = Runner(query_seconds=20, prefetch_seconds=0, pause_on_shutdown=False)
        self.notices: dict[str, str] = {}  # of undone edits, by deployment
        self.nightly: dict[UUID, NightlyDeployment] = {}

    def _choose_name(self) -> str:
        """The directory's name, unless another workspace on this server has it, or had it when this one came."""
        usual = to_slug(self.root.name)
        apart = f"{usual}-{self.tag[-6:]}"
        named = DeploymentFilter.model_validate({"name": {"any_": [usual, apart]}})
        with get_client(sync_client=True) as client:
            found = {deployment.name: deployment for deployment in client.read_deployments(deployment_filter=named)}
        return apart if apart in found or (usual in found and not self._is_own(found[usual])) else usual

    def _is_own(self, deployment: Any) -> bool:
        """On the workspace's own server all are its own, those from before it was moved too."""
        return self.tag in deployment.tags or (self.has_own_server and "workspace" in deployment.parameters)

    def _add_deployment(self, flow: Any, name: str, parameters: dict[str, str], **options: Any) -> Any:
        parameters = {"workspace": str(self.root), **parameters}
        options |= {"entrypoint_type": EntrypointType.MODULE_PATH, "tags": [self.tag, *options.get("tags", ())]}
        added: Any = self.runner.add_deployment(flow.to_deployment(name, parameters=parameters, **options))
        with get_client(sync_client=True) as client:
            client.update_deployment(added, DeploymentUpdate(parameter_openapi_schema=_build_form_schema(flow)))
        return added

    def register_deployments(self) -> None:
        """Each run reads the settings anew, but the schedules, and the sites that they list, have to follow them."""
        workspace = Workspace(self.root)
        covered = workspace.get_private_directory() / "schedules.json"
        self._report_edits(own := self._read_own_deployments())
        self.manual = self._add_deployment(audit, self.name, {}, description=MANUAL + self.notices.get(self.name, ""))
        with get_client(sync_client=True) as client:
            sites = read_state(covered, dict[str, list[str]], {})
            earlier = [_as_nightly(deployment, sites) for deployment in own if "cron" in deployment.parameters]
            reconciled = reconcile_deployments(earlier, group_by_schedule(workspace), f"{self.name} nightly")
            known = list(self.nightly.values())
            self.nightly = {self._add_nightly(nightly): nightly for nightly in reconciled}
            write_atomically(covered, to_json({nightly.name: nightly.sites for nightly in reconciled}))
            for deployment in own:
                if deployment.id not in (self.manual, *self.nightly):
                    client.delete_deployment(deployment.id)
        for nightly in (nightly for nightly in reconciled if nightly not in known):
            paused = "" if nightly.runs else " (paused in Prefect's UI)"
            schedule = nightly.schedule
            print(f"At '{schedule.cron}' {schedule.timezone}{paused}: {', '.join(nightly.sites)}", flush=True)

    def _report_edits(self, deployments: Iterable[Any]) -> None:
        for deployment in deployments:
            if notice := describe_schedule_edit(deployment):
                print(notice, flush=True)
                log_action(Workspace(self.root), PREFECT_ACTOR, "schedule", [], notice)
                self.notices[deployment.name] = f"\n\n**{escape_markdown(f'{get_current_time():%Y-%m-%d}: {notice}')}**"

    def _read_own_deployments(self) -> list[Any]:
        flows = FlowFilter.model_validate({"name": {"any_": [audit.name, night.name]}})
        with get_client(sync_client=True) as client:
            return list(filter(self._is_own, read_all_pages(client.read_deployments, flow_filter=flows)))

    def _add_nightly(self, nightly: NightlyDeployment) -> Any:
        schedule, plain = nightly.schedule, expand_cron(nightly.schedule.cron)
        cron = Cron(plain.cron, timezone=schedule.timezone, day_or=plain.day_or, active=nightly.is_active)
        sites = escape_markdown(", ".join(nightly.sites))
        description = f"Audits {sites}.\n\nTo change the time or the sites, edit `schedule` in `params.yaml`."
        description += self.notices.get(nightly.name, "")
        options = {"schedule": cron, "paused": nightly.is_paused, "description": description}
        options["tags"] = nightly.sites if len(nightly.sites) <= MAX_TAGGED else []
        return self._add_deployment(night, nightly.name, schedule.model_dump(), **options)

    def run_missed_nights(self) -> None:
        """Overdue nights would all run at once, in any order. One run for each schedule stands in for them."""
        workspace, moment = Workspace(self.root), get_current_time()
        overdue = {
            "deployment_id": {"any_": list(self.nightly)},
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "expected_start_time": {"before_": moment},
        }
        with get_client(sync_client=True) as client:
            while runs := client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(overdue)):
                for flow_run in runs:
                    client.delete_flow_run(flow_run.id)
            for deployment, nightly in self.nightly.items():
                if (due := find_missed_night(workspace, nightly.schedule, nightly.sites, moment)) and nightly.runs:
                    print(f"Catching up on {due:%Y-%m-%d %H:%M}.", flush=True)
                    client.create_flow_run_from_deployment(deployment, parameters={"due": due.isoformat()})

    def close_interrupted(self, at_start: bool) -> None:
        workspace = Workspace(self.root)
        if (runs := crash_recovery.list_abandoned_runs(workspace)) or at_start:
            with get_client(sync_client=True) as client:
                if at_start:
                    runs += crash_recovery.list_unstarted_runs(client, workspace, [self.manual, *self.nightly])
                for line in crash_recovery.close_runs(client, workspace, runs, self.manual, cancelled_too=at_start):
                    print(line, flush=True)

    def watch_settings(self, read_at: int) -> None:
        for tick in count(1):
            time.sleep(2)
            try:
                has_edits = tick % EDIT_CHECK_TICKS == 0 and any(
                    map(describe_schedule_edit, self._read_own_deployments())
                )
                if read_at != (read_at := Workspace(self.root).params.stat().st_mtime_ns) or has_edits:
                    self.register_deployments()
                if not self.runner.stopping:
                    self.close_interrupted(at_start=False)
            except Exception as error:
                print(f"The schedules stay as they were. {explain_failure(error)}", file=sys.stderr, flush=True)


def run_scheduler(workspace: Workspace, has_own_server: bool) -> None:
    read_at, scheduler = workspace.params.stat().st_mtime_ns, Scheduler(workspace, has_own_server)
    scheduler.register_deployments()
    scheduler.close_interrupted(at_start=True)
    scheduler.run_missed_nights()
    with suppress(OSError, AuditError):  # The first audit says why.
        write_pages(workspace)
    needs = ", with the variables that `shiftaudit login` prints" if has_own_server else ""
    command = f"prefect deployment run 'audit/{scheduler.name}' -p incident=INC-1 -p by=NAME"
    print(f"For a manual run{needs}: {command}", flush=True)
    threading.Thread(target=scheduler.watch_settings, args=[read_at], daemon=True).start()
    with suppress(KeyboardInterrupt):
        asyncio.run(scheduler.runner.start())


if __name__ == "__main__":
    run_scheduler(Workspace.from_directory(sys.argv[1]), has_own_server=sys.argv[2] == "own")
