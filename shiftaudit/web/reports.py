"""The pages of `reports/`, restricted to the deployments that the account may see."""

from __future__ import annotations

import re
import threading
from functools import lru_cache
from itertools import islice
from pathlib import Path

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse

from shiftaudit.config.windows import get_current_time
from shiftaudit.records.accounts import Account
from shiftaudit.records.actions import Action
from shiftaudit.records.monitoring import Network
from shiftaudit.reporting.pages import render_history, render_index
from shiftaudit.services.jobs import open_jobs
from shiftaudit.services.proposals import iterate_open_proposals
from shiftaudit.storage.action_log import iterate_actions
from shiftaudit.storage.archive import Archive
from shiftaudit.storage.history import Overview
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.pages import load_deployment_page, read_network
from shiftaudit.web.access import Caller, SignedIn
from shiftaudit.web.rendering import INDEX_PATH, redirect_to, render_fragment, render_page, with_toolbar

ACTIONS_PER_PAGE = 100
RECENT_JOB_COUNT = 3

router = APIRouter()
_rendering_lock = threading.Lock()  # so that simultaneous requests render an overview once


@router.get("/")
@router.get("/reports/")
def redirect_to_index(_: SignedIn) -> Response:
    return redirect_to(INDEX_PATH)


@router.get("/reports/{page}.html")
def show_overview(caller: SignedIn, page: str) -> Response:
    """The index, the history, or a part of the history that `shiftaudit history` wrote."""
    workspace, path = caller.workspace, caller.workspace.reports / f"{page}.html"
    if page not in ("index", "history"):
        caller.require_role("viewer")
    if page in ("index", "history") and (caller.is_limited or not path.exists()):
        overview = Overview(workspace, get_current_time())
        names = tuple(name for name in overview.names if caller.account.has_role("viewer", name))
        with _rendering_lock:
            html = _render_overview(workspace, page, names, path.exists() and path.stat().st_mtime_ns)
    else:
        html = _get_stored_file(workspace, path.name).read_text(encoding="utf-8")
    return with_toolbar(caller.request, html, notices=_render_proposals(caller) if page == "index" else "")


@lru_cache(maxsize=64)
def _render_overview(workspace: Workspace, page: str, names: tuple[str, ...], stored_at: int) -> str:
    """Without network events, which name other sites. `stored_at`, the whole page's mtime, invalidates the cache."""
    overview = Overview(workspace, get_current_time())
    statuses = [overview.get_status(name) for name in names]
    if page == "index":
        return render_index(statuses, Network(), overview.moment)
    return render_history([status.history for status in statuses], overview.moment)


def _render_proposals(caller: Caller) -> str:
    proposals = iterate_open_proposals(caller.workspace)
    visible = [proposal for proposal in proposals if caller.account.has_role("viewer", proposal.deployment)]
    return render_fragment(caller.request, "open_proposals", proposals=visible)


@router.get("/reports/{slug}/index.html")
def show_deployment(caller: SignedIn, slug: str) -> Response:
    workspace, name = caller.workspace, caller.resolve_slug(slug)
    caller.require_role("viewer", name)
    is_active = name in workspace.settings.deployments
    if not is_active and slug not in Archive(workspace).list_deployments():
        raise HTTPException(404, "There is no such deployment.")
    overview = Overview(workspace, get_current_time())
    network = Network() if caller.is_limited else read_network(workspace)
    return render_page(
        caller.request,
        "deployment",
        200,
        **load_deployment_page(overview, name, overview.get_status(name), network),
        can_act=is_active and caller.account.has_role("owner", name),
        deployment=workspace.settings.deployments.get(name),
        jobs=list(islice(open_jobs(workspace, name).iterate_documents([]), RECENT_JOB_COUNT)),
        proposals=[proposal for proposal in iterate_open_proposals(workspace) if proposal.deployment == name],
    )


@router.get("/reports/{slug}/{record_id}/{file_name}")
def show_record(caller: SignedIn, slug: str, record_id: str, file_name: str) -> Response:
    caller.require_role("viewer", caller.resolve_slug(slug))
    path = _get_stored_file(caller.workspace, f"{slug}/{record_id}/{file_name}")
    return (
        with_toolbar(caller.request, path.read_text(encoding="utf-8")) if path.suffix == ".html" else FileResponse(path)
    )


def _get_stored_file(workspace: Workspace, relative_path: str) -> Path:
    is_safe = re.fullmatch(r"([\w-]{1,200}/)*[\w-]{1,200}\.(html|json)", relative_path, re.ASCII)
    if not is_safe or not (workspace.reports / relative_path).is_file():
        raise HTTPException(404, "There is no such page.")
    return workspace.reports / relative_path


@router.get("/actions")
def show_actions(caller: SignedIn, before: str = "") -> Response:
    """`before` is the id of the last entry on the previous page."""
    account, damaged = caller.account, list[str]()
    visible = (
        action
        for action in iterate_actions(caller.workspace, damaged)
        if (not before or action.id < before) and (not caller.is_limited or _is_within_scope(account, action))
    )
    actions = list(islice(visible, ACTIONS_PER_PAGE))
    has_more = len(actions) == ACTIONS_PER_PAGE
    return render_page(caller.request, "actions", actions=actions, has_more=has_more, damaged_count=len(damaged))


def _is_within_scope(account: Account, action: Action) -> bool:
    """Whether `action` names deployments, and only those that `account` may see."""
    return bool(action.deployments) and all(account.has_role("viewer", name) for name in action.deployments)
