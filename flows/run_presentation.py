"""What a flow run shows in Prefect's UI: its name, tags, log and links."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from prefect import get_client, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run

from shiftaudit.errors import without_secrets
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.integrations.servers.prefect_server import OWN
from shiftaudit.records.audit import AuditRecord
from shiftaudit.records.comparison import ComparisonRecord
from shiftaudit.records.provenance import Stored
from shiftaudit.reporting import runs
from shiftaudit.storage.atomic_files import read_state
from shiftaudit.storage.workspace import Workspace, to_slug

MAX_TAGGED = 10  # deployments, the worst first; more would fill the list of runs
LONGEST_NAME = 250  # characters; the name is indexed, and an incident's id is free text


@dataclass
class RunPresenter:
    """Inside a flow. `logged` has the address of each record's run within MLflow's UI."""

    workspace: Workspace
    title: str
    logged: dict[str, str] = field(default_factory=dict)

    @classmethod
    def start_run(cls, workspace: Workspace, *words: str | None, tags: Sequence[str] = ()) -> RunPresenter:
        console = cls(workspace, " · ".join(filter(None, words)))
        _update_run(console.title, tags)
        return console

    def log_record(self, record: AuditRecord) -> None:
        log = get_run_logger()
        write_log = {"failed": log.error, "ok": log.warning if record.stale else log.info}.get(
            record.status, log.warning
        )
        write_log("%s. %s Next: %s", runs.format_run_title(record), record.summary, record.next_step)
        for finding in record.validation.findings if record.validation else ():
            log.warning("%s · check failed: %s", record.deployment, finding.text)
        log.info("%s · report: %s", record.deployment, self.workspace.reports / _get_page_path(record))

    def finish_audits(self, records: Sequence[AuditRecord], notes: Sequence[str], problems: Sequence[str]) -> None:
        for problem in problems:
            get_run_logger().error("%s", problem)
        worst = runs.sort_by_severity(records)
        tags = [record.deployment for record in worst[:MAX_TAGGED]]
        tags += [record.incident.id for record in records if record.incident and record.incident.id]
        tags += [record.status for record in worst if record.routine and record.trigger != "backfill"]
        tags += ["stale" for record in records if record.stale]
        links = {record.id: self._build_links(record) for record in records}
        self._finish_run(
            runs.summarize_verdicts(records), tags, runs.format_summary(records, links, [*notes, *problems])
        )

    def finish_comparison(self, record: ComparisonRecord) -> None:
        get_run_logger().info("%s", " ".join(record.sentences))
        lines = [*map(runs.escape_markdown, record.sentences), runs.format_links(self._build_links(record))]
        self._finish_run(record.decision, [record.deployment], "\n\n".join(lines))

    def _finish_run(self, outcome: str | None, tags: Sequence[str], summary: str) -> None:
        _update_run(" · ".join(filter(None, [self.title, outcome])), tags)
        create_markdown_artifact(summary, key="shiftaudit-summary", description="The run's verdicts and reports")

    def _build_links(self, record: Stored) -> Mapping[str, str]:
        """The workspace's own server passes both on, so its links hold whichever ports `serve` has on the day."""
        run, external = self.logged.get(record.id), mlflow_store.EXTERNAL or ""
        if self._has_own_server:
            has_ui = not external or external.startswith("http")
            page = {"report": f"/reports/{_get_page_path(record)}"}
            return page | ({"MLflow": f"/mlflow/{run}{mlflow_store.VIEW}"} if run and has_ui else {})
        if run and external.startswith("http"):
            address = f"{without_secrets(external).rstrip('/')}/{run}"
            return {
                "report": f"{address}/artifacts/report.html{mlflow_store.VIEW}",
                "MLflow": address + mlflow_store.VIEW,
            }
        return {"report": (self.workspace.reports / _get_page_path(record)).as_uri()}

    @property
    def _has_own_server(self) -> bool:
        served = read_state(self.workspace.get_private_directory() / "server.json", dict[str, str], {})
        is_served = OWN in served and served["PREFECT_API_URL"] == os.environ.get("PREFECT_API_URL")
        return is_served or os.environ.get(OWN) == str(self.workspace.root)


def present_refusal(deployments: Sequence[str], incident: str | None) -> None:
    """Name and tag a run whose parameters were refused, so that its incident can be found."""
    words = [runs.describe_deployments(deployments), incident, "refused"]
    _update_run(" · ".join(filter(None, words)), [incident] if incident else [])


def _update_run(name: str, tags: Sequence[str]) -> None:
    """A run that is retried loses the verdict tags of its earlier attempt."""
    kept = [tag for tag in flow_run.tags if tag not in (*runs.WORST_FIRST, "stale")]
    with get_client(sync_client=True) as client:
        client.update_flow_run(flow_run.id, name=name[:LONGEST_NAME], tags=list(dict.fromkeys([*kept, *tags])))


def _get_page_path(record: Stored) -> str:
    return f"{to_slug(record.deployment)}/{record.id}/report.html"
