"""The history of some deployments over a period."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from shiftaudit.config.windows import get_current_time
from shiftaudit.records.actions import Action
from shiftaudit.records.overview import Event, History
from shiftaudit.storage.action_log import iterate_actions
from shiftaudit.storage.events import is_within
from shiftaudit.storage.history import Overview
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.pages import write_extract, write_pages


class WrittenHistory(NamedTuple):
    """Each deployment's history with its events, the action log's entries, the page, and any unreadable records."""

    deployments: list[tuple[History, list[Event]]]
    actions: list[Action]
    page: Path
    problems: list[str]


def write_history(workspace: Workspace, names: list[str], window: str) -> WrittenHistory:
    """Write the page for the deployments `names`, or for all, over the dates `window`."""
    overview, names = Overview(workspace, get_current_time()), list(dict.fromkeys(names))
    known = overview.names
    workspace.get_deployments([name for name in names if name not in known])  # Raises for an unknown name.
    deployments, problems = [], list[str]()
    for name in names or known:
        chronicle = overview.read_history(name, problems)
        history = overview.build_history(name, chronicle.summarize_period(window), chronicle.audited, window)
        deployments.append((history, chronicle.list_events(window, each_audit=True)))
    page = workspace.reports / "history.html"
    if names or window != "..":
        page = write_extract(overview, [history for history, _ in deployments], names, window)
    write_pages(workspace)
    actions = [
        action
        for action in iterate_actions(workspace, problems)
        if is_within(action.at, window)
        and not (names and action.deployments and set(names).isdisjoint(action.deployments))
    ]
    return WrittenHistory(deployments, actions[::-1], page, problems)
