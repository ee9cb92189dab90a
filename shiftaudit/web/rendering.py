"""The application's pages: the reports' templates, with a toolbar and forms."""

from __future__ import annotations

from functools import cache

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader, PrefixLoader

from shiftaudit.errors import ConflictError, InputError
from shiftaudit.records.jobs import BackgroundJob
from shiftaudit.reporting.pages import load_templates
from shiftaudit.storage.workspace import to_slug
from shiftaudit.web.access import find_session_account, get_csrf_token
from shiftaudit.web.state import get_state

INDEX_PATH = "/reports/index.html"


@cache
def _load_web_templates() -> Environment:
    reports = load_templates()
    assert reports.loader is not None
    return reports.overlay(
        loader=ChoiceLoader([PrefixLoader({"web": PackageLoader("shiftaudit.web")}), reports.loader])
    )


def render_fragment(request: Request, template: str, **content: object) -> str:
    shared = {
        "csrf": get_csrf_token(request),
        "to_slug": to_slug,
        "get_job_path": get_job_path,
        "error": None,
        "fields": {},
    }
    return _load_web_templates().get_template(f"web/{template}.html").render(shared | content)


def render_page(request: Request, template: str, status: int = 200, **content: object) -> HTMLResponse:
    return with_toolbar(request, render_fragment(request, template, **content), status)


def render_form(request: Request, template: str, error: InputError | None, **content: object) -> HTMLResponse:
    """With an `error`, the form is shown again with its message."""
    return render_page(request, template, get_error_status(error) if error else 200, error=error, **content)


def get_error_status(error: Exception) -> int:
    return 409 if isinstance(error, ConflictError) else 422 if isinstance(error, InputError) else 503


def with_toolbar(request: Request, page: str, status: int = 200, notices: str = "") -> HTMLResponse:
    """Insert the toolbar and the HTML `notices` into any page, including a report that was stored long ago."""
    account, consoles = find_session_account(request), get_state(request).consoles
    toolbar = render_fragment(request, "toolbar", account=account, consoles=consoles)
    return HTMLResponse(page.replace("<main>", f"<main>{toolbar}{notices}", 1), status)


def redirect_to(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)


def get_deployment_path(name: str) -> str:
    return f"/reports/{to_slug(name)}/index.html"


def get_job_path(job: BackgroundJob) -> str:
    return f"/deployments/{to_slug(job.deployment)}/jobs/{job.id}"
