"""The audit flows: now and by hand, each night, and over past snapshots."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from prefect import flow
from prefect.runtime import deployment as served
from prefect.runtime import flow_run, task_run

from shiftaudit.config.request import Request, get_system_user
from shiftaudit.config.windows import get_current_time, parse_moment, to_local
from shiftaudit.errors import AuditError, InputError, explain_failure, is_debugging, restore_secrets
from shiftaudit.flows import orchestration
from shiftaudit.flows.crash_recovery import close_tasks_of, mark_running
from shiftaudit.flows.run_presentation import RunPresenter, present_refusal
from shiftaudit.flows.workers import count_workers, dispatch_jobs
from shiftaudit.integrations.changes import recover_interrupted_change
from shiftaudit.integrations.ingestion.contract import FetchOptions
from shiftaudit.integrations.mlflow.logging_process import Logger, start_logger
from shiftaudit.integrations.notifications import Notification, notify_deployment, notify_network_events
from shiftaudit.records.actions import PREFECT_ACTOR
from shiftaudit.records.audit import AuditRecord
from shiftaudit.records.jobs import AuditRequest
from shiftaudit.records.monitoring import Network, NetworkEvent
from shiftaudit.reporting.runs import describe_deployments
from shiftaudit.steps import T
from shiftaudit.storage.action_log import log_action
from shiftaudit.storage.archive import generate_id
from shiftaudit.storage.cache import ABANDONED_SECONDS
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.deployment_audit import Job, Published, audit_deployment, build_failed_assessment, defer_record
from shiftaudit.tasks.feeds import fetch_feeds
from shiftaudit.tasks.network import monitor_network
from shiftaudit.tasks.pages import write_pages
from shiftaudit.tasks.snapshot_times import list_snapshot_times
from shiftaudit.tasks.steps import Steps

LOG_EVERY = 25  # audits, so that a long night shows in MLflow as it goes
MAX_CAUSES = 5  # in a failed run's message; its log has them all
UNNAMED = "someone unnamed, through Prefect"


class Results:
    """`problems` did not stop any audit. `lost` names the audits that could not even write a record.

    `events` are the network's, if the run speaks of today.
    It is no dataclass, or Prefect would walk through every record in it when the flow ends.
    """

    def __init__(self) -> None:
        self.published: list[Published] = []
        self.problems: list[str] = []
        self.lost: list[str] = []
        self.network = Network()
        self.events: list[NetworkEvent] = []

    @property
    def records(self) -> list[AuditRecord]:
        return [audit.record for audit in self.published]

    @property
    def failed(self) -> list[str]:
        return [record.deployment for record in self.records if record.failure] + self.lost

    @property
    def has_incomplete_data(self) -> bool:
        """Whether a feed failed, or a stored record could not be read."""
        return any(audit.problems or audit.record.feed_failures for audit in self.published)

    def add_problems(self, *problems: str) -> None:
        self.problems = list(dict.fromkeys([*self.problems, *problems]))

    def try_step(self, steps: Steps, name: str, function: Callable[..., T], *given: object) -> T | None:
        """A step whose failure is a problem, and stops nothing."""
        try:
            return steps.run_uncached(name, function, *given)
        except AuditError as error:
            self.add_problems(str(error))
            return None


class PartialFailureError(AuditError):
    """Raised once every deployment has had its turn, so that Prefect shows the run as failed."""

    def __init__(self, results: Results) -> None:
        failed = [f"Could not audit: {', '.join(results.failed)}."] if results.failed else []
        causes = [f"{record.deployment}: {record.failure}" for record in results.records if record.failure]
        super().__init__(" ".join([*failed, *causes[:MAX_CAUSES], *results.problems]))
        self.results = results


@flow(name="audit", persist_result=False)
def audit(
    workspace: str,
    deployments: list[str] | None = None,
    *,
    incident: str | None = None,
    reason: str | None = None,
    by: str | None = None,
    source_rev: str | None = None,
    target_rev: str | None = None,
    source_window: str | None = None,
    target_window: str | None = None,
    source_from_target: bool = False,
    as_of: str | None = None,
    model: str | None = None,
) -> Results:
    """Audit deployments now.

    Args:
        workspace: The folder with params.yaml.
        deployments: Their names. All of them, if none is given.
        incident: The id of the incident that prompted this audit.
        reason: Why it is being run.
        by: Your name, for the record.
        source_rev: A revision in place of the source's.
        target_rev: A revision in place of the target's.
        source_window: Dates A..B in place of the source's.
        target_window: Dates A..B in place of the target's.
        source_from_target: Take the source from the target's own file, by default its previous snapshot.
        as_of: Audit as of this earlier time.
        model: An MLflow model URI or a score column, in place of the deployment's.
    """
    claimed_name = (by or "").strip() or None
    try:
        request = Request(
            as_of=parse_moment(as_of) if as_of else get_current_time(),
            by=_describe_requester(claimed_name),
            rewind=bool(as_of),
            incident=incident or None,
            reason=reason or None,
            model=model and restore_secrets(model),
            source_rev=source_rev,
            target_rev=target_rev,
            source_window=source_window,
            target_window=target_window,
            source_from_target=source_from_target,
        )
        opened_workspace = open_workspace(workspace)
        names = list(opened_workspace.get_deployments(deployments or []))
    except InputError:
        present_refusal(deployments or [], incident)
        raise
    if served.id:
        actor = PREFECT_ACTOR.model_copy(update={"claimed_name": claimed_name})
        log_action(
            opened_workspace, actor, "audit", deployments or [], str(AuditRequest(incident=incident, reason=reason))
        )
    return audit_all(opened_workspace, [(name, request) for name in names])


def _describe_requester(name: str | None) -> str:
    """Anyone with Prefect's login can type any name into a served deployment's form."""
    if served.id:
        return f"{name} (unverified)" if name else UNNAMED
    return name or get_system_user()


@flow(name="night", persist_result=False)
def night(workspace: str, cron: str, timezone: str, due: datetime | None = None) -> Results:
    """Audit every deployment that has this schedule. `due` is the night that a late run stands for."""
    opened_workspace = open_workspace(workspace)
    request = Request(
        to_local(due or flow_run.scheduled_start_time or get_current_time(), timezone), "schedule", "schedule"
    )
    names = [
        name
        for name, d in opened_workspace.get_deployments().items()
        if (d.schedule.cron, d.schedule.timezone) == (cron, timezone)
    ]
    if not names:
        raise AuditError(
            f"No deployment in {opened_workspace.params} has the schedule cron={cron!r}, timezone={timezone!r}, "
            "so nothing was audited. Correct this run's parameters, or edit `schedule` in that file."
        )
    return audit_all(opened_workspace, [(name, request) for name in names])


@flow(name="backfill", persist_result=False)
def backfill(workspace: str, deployment: str, since: str | None = None, by: str | None = None) -> Results:
    """Audit each snapshot of a deployment's target from a revision on, as of the time when it was new."""
    opened_workspace = open_workspace(workspace)
    past = list_snapshot_times(opened_workspace, opened_workspace.get_deployment(deployment), since)
    requests = [
        Request(time, by or get_system_user(), "backfill", rewind=True, target_rev=commit)
        for commit, time in past.items()
    ]
    return audit_all(opened_workspace, [(deployment, request) for request in requests], in_order=True)


def open_workspace(directory: str) -> Workspace:
    workspace = Workspace.from_directory(directory)
    recover_interrupted_change(workspace)
    return workspace


def audit_all(workspace: Workspace, requests: list[tuple[str, Request]], in_order: bool = False) -> Results:
    with mark_running(workspace), start_logger(workspace) as log_pending:
        occasion = _describe_occasion(requests[0][1]) if requests else None
        subject, incidents = describe_deployments([name for name, _ in requests]), [r.incident for _, r in requests]
        console = RunPresenter.start_run(workspace, subject, occasion, tags=list(filter(None, incidents)))
        jobs = [
            Job(workspace.root, name, request.apply_to(workspace.get_deployment(name)), request)
            for name, request in requests
        ]
        results, steps = Results(), Steps(workspace, "run")
        _audit_each(console, _fetch_job_feeds(jobs, steps, results), in_order, steps, results, log_pending)
    if results.failed or results.problems:
        raise PartialFailureError(results)
    return results


def _describe_occasion(request: Request) -> str | None:
    if request.trigger == "schedule":
        return f"night of {request.as_of:%Y-%m-%d}"
    if request.trigger == "backfill":
        return "backfill"
    as_of = f"as of {request.as_of:%Y-%m-%d}" if request.rewind else None
    return " ".join(filter(None, [request.incident, as_of, "remedies" if request.requests_remedies else None]))


def _fetch_job_feeds(jobs: list[Job], steps: Steps, results: Results) -> list[Job]:
    """The jobs, once their feeds have been brought in. One whose feed failed goes on with the last snapshot."""
    failures: dict[str, tuple[str, ...]] = {}
    names = [job.name for job in jobs if job.request.current]
    for report in fetch_feeds(steps.workspace, names, steps.run_uncached, FetchOptions()):
        for line in report.lines:
            print(line, file=sys.stderr, flush=True)
        results.add_problems(*report.failures)
        failures |= {name: (*failures.get(name, ()), *report.failures) for name in report.readers}
    return [replace(job, feed_failures=failures.get(job.name, ())) for job in jobs]


def _audit_each(
    console: RunPresenter, jobs: list[Job], in_order: bool, steps: Steps, results: Results, log_pending: Logger
) -> None:
    workspace, attempt = console.workspace, partial(results.try_step, steps)
    current: list[Notification] = []
    for done, (job, outcome) in enumerate(_run_jobs(workspace, jobs, in_order), start=1):
        if isinstance(outcome, Published):
            results.published.append(outcome)
            results.add_problems(*outcome.problems)
            console.log_record(outcome.record)
            notification = Notification(job.name, outcome.record, bool(outcome.record.failure), str(outcome.report))
        else:
            results.lost.append(job.name)
            results.add_problems(f"{job.name}: {explain_failure(outcome)}")
            notification = Notification(
                job.name,
                build_failed_assessment(explain_failure(outcome), job.deployment),
                True,
                "none could be written",
            )
        print(f"[{done}/{len(jobs)}] {job.name}: {notification.status}", file=sys.stderr, flush=True)
        current += [notification] if job.request.current else []
        if done % LOG_EVERY == 0:
            attempt("mlflow", log_pending, workspace, console.logged)
    results.published.sort(key=lambda audit: audit.record.id)
    # Messages wait for the last audit, since only then is it known whether a change is one site's own.
    network = results.network = attempt("network", monitor_network, workspace) or Network()
    results.events = network.events if current else []
    channels = {
        name: deployment.notify for name, deployment in workspace.get_deployments().items() if deployment.notify
    }
    if current and channels:
        attempt("announce", notify_network_events, workspace, network, channels)
    for notification in (notification for notification in current if notification.deployment in channels):
        attempt("notify", notify_deployment, workspace, notification, network, channels[notification.deployment])
    attempt("pages", write_pages, workspace, network)
    attempt("mlflow", log_pending, workspace, console.logged)
    console.finish_audits(results.records, [event.text for event in results.events], results.problems)
    finish_run(steps)


def _run_jobs(workspace: Workspace, jobs: list[Job], in_order: bool) -> Iterator[tuple[Job, Published | Exception]]:
    """Each job with what came of it, as they finish. It gets its id as it starts, since ids sort by time."""
    dask = workspace.settings.dask
    workers = 0 if in_order else count_workers(dask, len(jobs))
    numbered = (replace(job, audit_id=generate_id()) for job in jobs)
    for job, call in dispatch_jobs(numbered, workers, dask):
        try:
            yield job, call()
        except Exception as error:
            if is_debugging():
                raise
            yield job, _record_failure(job, error, had_worker=bool(workers))


def _record_failure(job: Job, error: Exception, had_worker: bool) -> Published | Exception:
    """Record a failure that escaped the audit, or the pages would go on showing the verdict before it."""
    if had_worker:
        with suppress(Exception):  # Prefect's history matters less than the record.
            close_tasks_of(job.name)
    failed_job = replace(job, failure=explain_failure(error))
    with suppress(Exception):
        return audit_deployment(failed_job)
    with suppress(Exception):
        defer_record(failed_job)
    return error


def finish_run(steps: Steps) -> None:
    steps.run_uncached("tidy", _clean_up, steps.workspace, steps)


def _clean_up(workspace: Workspace, steps: Steps) -> None:
    """Keep the cache within its limit, and remove what killed runs left behind."""
    orchestration.last_task_runs[:] = [task_run.id]
    steps.store.evict_entries(workspace.settings.cache_gb * 1e9)
    for path in (*workspace.get_private_directory("scratch").iterdir(), *workspace.reports.glob(".partial-*")):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
