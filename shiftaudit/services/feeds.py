"""Bringing a workspace's feeds in, without an audit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

from shiftaudit.config.feeds import Feed
from shiftaudit.errors import InputError
from shiftaudit.integrations.ingestion.contract import FetchOptions
from shiftaudit.services.prefect_session import connect_to_prefect
from shiftaudit.steps import run_directly
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.feeds import FeedReport, fetch_feeds


def fetch_deployments(workspace: Workspace, names: Sequence[str], options: FetchOptions) -> list[FeedReport]:
    """Fetch the feeds of the deployments `names`, or of all. A feed that fails has that in its report."""
    feeds = [table.feed for one in workspace.get_deployments().values() for table in one.growing if table.feed]
    with connect_for_blocks(workspace, feeds):
        reports = list(fetch_feeds(workspace, workspace.get_deployments(names), run_directly, options))
    if not reports:
        raise InputError(f"None of these deployments has a `feed` in {workspace.params}. Add one to its `target`.")
    return reports


def connect_for_blocks(workspace: Workspace, feeds: Iterable[Feed]) -> AbstractContextManager[None]:
    """Connect to Prefect's server if a feed's URL is in one of its blocks."""
    has_block = any((feed.url or "").startswith("block:") for feed in feeds)
    return connect_to_prefect(workspace, to_audit=0) if has_block else nullcontext()
