"""A reverse proxy to the workspace's own Prefect and MLflow servers. Only admins' requests can change anything."""

from __future__ import annotations

import re

import httpx2
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.background import BackgroundTask

from shiftaudit.integrations.servers.prefect_server import UI_BASE
from shiftaudit.storage.action_log import log_action
from shiftaudit.storage.workspace import Workspace
from shiftaudit.web.access import SAFE_METHODS, Caller, SignedIn, is_same_origin
from shiftaudit.web.state import get_state

METHODS = [*SAFE_METHODS, "POST", "PUT", "PATCH", "DELETE"]
REQUEST_HEADERS = ("accept", "accept-encoding", "content-type", "if-none-match")
RESPONSE_HEADERS = ("content-type", "content-encoding", "content-disposition", "etag", "location")
# Both UIs read through POST too. These are the paths on which they do.
PREFECT_READS = r"api/[\w/-]+/(filter|filter/next|count|counts|count-[\w/-]+|history|paginate|lateness|next-runs)"
MLFLOW_READS = (
    r"graphql|ajax-api/\d\.0/mlflow/"
    r"((experiments|runs|logged-models|traces|issues)/search(-datasets)?|traces/metrics"
    r"|artifacts/presigned-download-url)"
)
# Blocks hold secrets. The assistant and the gateway run programs and call other hosts for any client on loopback.
ADMIN_ONLY = r"api/block_documents/.*|api/block_types/.*/block_documents.*"
NEVER_FORWARDED = r"(ajax-)?api/\d\.0/mlflow/(assistant|gateway).*|gateway/.*"

router = APIRouter()


@router.get(f"{UI_BASE}/ui-settings")
async def get_prefect_ui_settings(caller: SignedIn) -> Response:
    """Point Prefect's UI at this proxy, which holds the login."""
    caller.require_role("viewer")
    client = _get_client(caller.request, "prefect")
    settings = (await _send_request(client, client.build_request("GET", f"{UI_BASE}/ui-settings"), False)).json()
    return JSONResponse(settings | {"api_url": f"{UI_BASE}/api", "auth": None})


@router.api_route(UI_BASE + "/{path:path}", methods=METHODS)
async def forward_to_prefect(caller: SignedIn, path: str) -> Response:
    upstream_path = f"/{path}" if path.startswith("api/") else f"{UI_BASE}/{path}"
    return await _forward_request(caller, "prefect", path, upstream_path, PREFECT_READS)


@router.api_route("/mlflow/{path:path}", methods=METHODS)
async def forward_to_mlflow(caller: SignedIn, path: str) -> Response:
    state = get_state(caller.request)
    if state.consoles.mlflow and not state.consoles.mlflow.login:  # Prefect's artifacts link here.
        caller.require_role("viewer")
        return Response(status_code=307, headers={"Location": f"{state.consoles.mlflow.url}/"})
    return await _forward_request(caller, "mlflow", path, f"/{path}", MLFLOW_READS)


async def _forward_request(caller: Caller, console: str, path: str, upstream_path: str, reads: str) -> Response:
    request = caller.request
    caller.require_role("viewer")  # The consoles show every deployment.
    if re.fullmatch(NEVER_FORWARDED, path) or re.search(r"(^|/)\.\.?(/|$)|//|^/|[%?#\\\x00-\x1f]", path):
        raise HTTPException(404, "There is no such page.")
    is_read = request.method in SAFE_METHODS or bool(request.method == "POST" and re.fullmatch(reads, path))
    if not is_read or re.fullmatch(ADMIN_ONLY, path):
        caller.require_role("admin")
    if request.method not in SAFE_METHODS and not is_same_origin(request):
        raise HTTPException(403, "This request came from another site.")
    client = _get_client(request, console)
    headers = {"accept-encoding": "identity"} | {k: v for k, v in request.headers.items() if k in REQUEST_HEADERS}
    url = httpx2.URL(path=upstream_path, query=request.scope["query_string"] or None)
    upstream_request = client.build_request(request.method, url, headers=headers, content=await request.body())
    if not is_read:
        workspace, actor = Workspace(get_state(request).root), caller.account.to_actor()
        await run_in_threadpool(log_action, workspace, actor, console, [], f"{request.method} {upstream_path}")
    response = await _send_request(client, upstream_request, True)
    returned = {key: value for key, value in response.headers.items() if key in RESPONSE_HEADERS}
    if response.is_redirect and not returned.get("location", "/").startswith("/"):
        returned["location"] = f"/{console}" + httpx2.URL(returned["location"]).raw_path.decode().removeprefix(UI_BASE)
    returned |= {"cache-control": "private, no-cache", "content-security-policy": "frame-ancestors 'self'"}
    return StreamingResponse(
        response.aiter_raw(), response.status_code, returned, background=BackgroundTask(response.aclose)
    )


def _get_client(request: Request, console: str) -> httpx2.AsyncClient:
    if (client := get_state(request).console_clients.get(console)) is None:
        raise HTTPException(404, "This workspace uses a server of your own, which has its own address and login.")
    return client


async def _send_request(client: httpx2.AsyncClient, request: httpx2.Request, stream: bool) -> httpx2.Response:
    try:
        return await client.send(request, stream=stream)
    except httpx2.HTTPError:
        raise HTTPException(502, "The console's server does not answer. It may still be starting.") from None
