"""The pages that are kept current: the index, the history, and one for each deployment."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from shiftaudit.config.windows import get_current_time
from shiftaudit.errors import AuditError
from shiftaudit.records.audit import AuditRecord
from shiftaudit.records.monitoring import Network
from shiftaudit.records.overview import DeploymentStatus, History
from shiftaudit.reporting.pages import build_deployment_content, render_deployment, render_history, render_index
from shiftaudit.storage.archive import Archive, read_record
from shiftaudit.storage.atomic_files import read_state, to_json, write_atomically
from shiftaudit.storage.code_version import get_code_version
from shiftaudit.storage.history import Overview
from shiftaudit.storage.workspace import Workspace, to_slug
from shiftaudit.tasks.network import monitor_network

EXTRACTS = "history-*.html"  # with a dot, which no deployment's directory has


def write_pages(workspace: Workspace, network: Network | None = None) -> None:
    """Bring the index, the history and the deployments' pages up to date."""
    network = monitor_network(workspace) if network is None else network
    with workspace.get_lock("index"):
        overview, reports = Overview(workspace, get_current_time()), workspace.reports
        statuses = {name: overview.get_status(name) for name in overview.names}
        histories = [status.history for status in statuses.values()]
        extracts = sorted((path.name for path in reports.glob(EXTRACTS)), reverse=True)
        write_atomically(reports / "history.html", render_history(histories, overview.moment, extracts=extracts))
        write_atomically(reports / "index.html", render_index(list(statuses.values()), network, overview.moment))
        _write_changed(overview, statuses, network)
        write_atomically(_get_network_path(workspace), network.model_dump_json())


def read_network(workspace: Workspace) -> Network:
    """Return what the deployments showed together when the pages were last written."""
    return read_state(_get_network_path(workspace), Network, Network())


def _get_network_path(workspace: Workspace) -> Path:
    return workspace.get_private_directory() / "network.json"


def _write_changed(overview: Overview, statuses: dict[str, DeploymentStatus], network: Network) -> None:
    """Only those that would differ, since a network has hundreds."""
    archive, state = Archive(overview.workspace), overview.workspace.get_private_directory() / "pages.json"
    written, stamps = read_state(state, dict[str, str], {}), {}
    for name, status in statuses.items():
        history, path = status.history, archive.get_directory(name) / "index.html"
        shown = [status.stamp, status.overdue, history.owner, history.is_retired, history.past.unreadable]
        shown += [list(map(str, history.gaps[-1:])), network.describe_site(name), get_code_version()]
        stamps[name] = hashlib.sha256(to_json(shown).encode()).hexdigest()
        if history.has_page and (stamps[name] != written.get(name) or not path.exists()):
            try:
                write_atomically(path, render_deployment(load_deployment_page(overview, name, status, network)))
            except PermissionError:  # One site's directory must not cost the others their pages.
                del stamps[name]
    if stamps != written:
        write_atomically(state, to_json(stamps))


def load_deployment_page(
    overview: Overview, name: str, status: DeploymentStatus, network: Network
) -> dict[str, object]:
    archive, latest = Archive(overview.workspace), status.latest
    audits, record = archive.read_summaries(name), None
    if latest:
        with suppress(AuditError):  # It is damaged or deferred, and `latest` says so.
            record = read_record(archive.get_directory(name) / latest.id / "audit.json", AuditRecord)
    return build_deployment_content(status, record, audits, network.describe_site(name))


def write_extract(overview: Overview, histories: Sequence[History], names: Sequence[str], window: str) -> Path:
    """The history of some deployments or dates, as a document of its own."""
    first, _, last = (re.sub(r"[^\w-]", "", part) for part in window.partition(".."))
    parts = [
        "history",
        first and f"from-{first}",
        last and f"to-{last}",
        names and to_slug("-".join(map(to_slug, names))),
    ]
    path = overview.workspace.reports / f"{'-'.join(str(part) for part in parts if part)}.html"
    write_atomically(path, render_history(histories, overview.moment, window=window))
    return path
