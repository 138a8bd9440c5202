"""The routes, and serving them on loopback."""

import functools
import os
import re
import secrets
import socket
from collections.abc import Awaitable, Callable
from typing import Any

import pydantic
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from pipebee.core import jsonio, limits
from pipebee.core.errors import PipebeeError, UsageError
from pipebee.llm.client import Client, Settings
from pipebee.ss.web import STATIC, operations, protocol, static, views
from pipebee.ss.web.failures import RequestError, described
from pipebee.ss.web.guard import guarded
from pipebee.ss.web.jobs import WebJob, WebJobs
from pipebee.ss.web.script_folder import ScriptFolder

_TOKEN = re.compile(r"[A-Za-z0-9_-]{16,}")


class WebService:
    """A method for each of `protocol.OPERATIONS`. Only `run` and `create` are given a model."""

    def __init__(self, scripts: ScriptFolder, jobs: WebJobs, *, strict: bool, max_tokens: int | None) -> None:
        self._scripts, self._jobs, self._strict, self._max_tokens = scripts, jobs, strict, max_tokens

    def run(self, body: protocol.RunRequest) -> WebJob:
        task = functools.partial(
            operations.run, request=body, scripts=self._scripts, strict=self._strict, max_tokens=self._max_tokens
        )
        return WebJob(self._jobs, "ss-vm", body.agent or "script", task, stream=body.stream)

    def create(self, body: protocol.CreateRequest) -> WebJob:
        task = functools.partial(operations.create, request=body, max_tokens=self._max_tokens)
        return WebJob(self._jobs, "ss-create", "chat", task, stream=body.stream, refresh=body.refresh)

    def stop(self, run: str) -> dict[str, Any]:
        return {"usage": self._jobs.stop(run)}

    def agents(self) -> dict[str, Any]:
        try:
            with Client("ss-vm", self._jobs.settings) as client:
                model = client.model().spec
        except PipebeeError:  # a script that asks no model still runs
            model = ""
        return {**self._scripts.listing(), "model": model}

    def agent(self, name: str) -> dict[str, Any]:
        saved = self._scripts.read(name)
        return {"name": name, **saved._asdict(), **views.checked(saved.text, strict=self._strict)}

    def save(self, body: protocol.SaveRequest, name: str) -> dict[str, Any]:
        return self._scripts.save(name, body.text, body.version)

    def check(self, body: protocol.CheckRequest) -> dict[str, Any]:
        return views.checked(body.text, strict=self._strict)

    def diff(self, body: protocol.DiffRequest) -> dict[str, Any]:
        return {"lines": views.diff(body.old, body.new)}


def _json(body: Any, status: int = 200) -> Response:
    return Response(jsonio.dumps(body), status, media_type="application/json")


async def _body(request: Request, model: type[protocol.Body]) -> protocol.Body:
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > limits.RECORD_BYTES:
            raise RequestError(413, f"the request is over the limit of {limits.RECORD_BYTES // limits.MIB} MiB")
    try:
        return model.model_validate(jsonio.loads(bytes(data)))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}") from None
    except ValueError as error:
        raise UsageError(f"the body is not valid JSON: {error}") from None


def _endpoint(operation: protocol.ApiOperation, service: WebService) -> Callable[[Request], Awaitable[Any]]:
    method = getattr(service, operation.name)

    async def endpoint(request: Request) -> Any:
        try:
            bodies = [await _body(request, operation.body)] if operation.body else []
            if operation.name in ("run", "create"):
                return method(*bodies)
            return _json(await run_in_threadpool(method, *bodies, **request.path_params))
        except Exception as error:
            status, body = described(error)
            return _json(body, status)

    return endpoint


def _application(service: WebService, token: str) -> Starlette:
    def refuse(request: Request, error: Any) -> Response:
        return _json({"error": error.detail}, error.status_code)

    routes = [
        Route("/", lambda _: HTMLResponse(static("index.html").replace("TOKEN", token))),
        Route("/guide", lambda _: _json({"html": views.guide()})),
        Route("/openapi.json", lambda request: _json(protocol.openapi(f"http://{request.headers['host']}"))),
        Mount(f"/static/{token}", StaticFiles(directory=STATIC)),
        *(
            Route(each.path.replace("{name}", "{name:path}"), _endpoint(each, service), methods=[each.method])
            for each in protocol.OPERATIONS
        ),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: refuse})


def serve(
    folder: str,
    port: int,
    settings: Settings,
    *,
    commits: bool,
    strict: bool,
    max_tokens: int | None,
    verbose: bool,
    on_listening: Callable[[str], object],
) -> None:
    """Serve until interrupted. This moves to `folder`, so our own paths must be anchored."""
    token = os.environ.pop("SS_WEB_TOKEN", "").strip() or secrets.token_hex(24)  # no script's child inherits it
    if not _TOKEN.fullmatch(token):
        raise UsageError("SS_WEB_TOKEN must be 16 or more letters, digits, - and _")
    scripts = ScriptFolder(folder, commits=commits)
    os.chdir(scripts.root)
    jobs = WebJobs(settings, settings.report if verbose else lambda line: None)
    app = guarded(_application(WebService(scripts, jobs, strict=strict, max_tokens=max_tokens), token), token)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(f"port {port}: {os.strerror(error.errno or 0)}; choose another with --port") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a reply's body waits 40 ms for its head
        on_listening(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}")
        config = uvicorn.Config(
            app, log_level="critical", lifespan="off", ws="none", proxy_headers=False, timeout_graceful_shutdown=1
        )
        uvicorn.Server(config).run([listener])
