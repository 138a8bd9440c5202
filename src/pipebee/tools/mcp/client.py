"""The SDK's asynchronous client behind one portal, with its errors turned into ours."""

import asyncio
import contextlib
import logging
import math
import os
import queue
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

import anyio
import anyio.from_thread
import httpx2
import mcp
import mcp_types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError
from mcp.shared.message import SessionMessage

from pipebee.core import __version__, limits
from pipebee.core.errors import PipebeeError, RecordError, UsageError
from pipebee.core.state import shared, state_path
from pipebee.core.text import excerpt
from pipebee.llm.models import is_loopback
from pipebee.tools.mcp.callbacks import client_callbacks
from pipebee.tools.mcp.repair import parse_message, repair_results
from pipebee.tools.mcp.servers import Server
from pipebee.tools.mcp.stdio import ServerProcess
from pipebee.tools.mcp.tokens import token_for

Ask = Callable[[mcp.Client], Coroutine[Any, Any, Any]]

_TOKEN_REMEDY = "set MCP_BEARER_TOKEN to its token and MCP_BEARER_URL to its address"
_CLOSED = (ConnectionClosedError, anyio.BrokenResourceError, anyio.ClosedResourceError)

logging.getLogger("mcp").addHandler(logging.NullHandler())  # its tracebacks are of errors that we report in a line


def _start_portal(name: str) -> anyio.from_thread.BlockingPortal:
    """An event loop that lasts as long as the process."""
    started: queue.SimpleQueue[anyio.from_thread.BlockingPortal] = queue.SimpleQueue()

    async def serve() -> None:
        async with anyio.from_thread.BlockingPortal() as portal:
            started.put(portal)
            await portal.sleep_until_stopped()

    threading.Thread(target=anyio.run, args=(serve,), name=name, daemon=True).start()
    return started.get()


class _Refused(UsageError):
    """The server is there, and answered the opening request with an error."""


class McpSession:
    """A connected client that any thread may use. `process` is None for an HTTP server."""

    def __init__(self, server: Server, process: ServerProcess | None, seconds: float, may_log_in: bool) -> None:
        self._server, self._process, self._seconds, self._may_log_in = server, process, seconds, may_log_in
        self._portal = shared(_start_portal, "mcp")
        self._headers = _headers(server)
        self._status = 0
        self._stack = contextlib.ExitStack()
        self._reconnecting = threading.Lock()
        # Over stdio the handshake comes first, since an older server may meet the newer probe with silence, or die.
        try:
            self._client = self._connect(server.sse, handshake=bool(process))
        except UsageError as error:
            if process and isinstance(error, _Refused):
                self._client = self._connect(sse=False)
            elif not (process or server.sse) and self._status in (400, 404, 405):
                self._client = self._connect(sse=True)  # the older transport, at an address that does not say so
            else:
                raise

    @property
    def instructions(self) -> str:
        return self._client.session.instructions or ""

    @property
    def capabilities(self) -> mcp_types.ServerCapabilities:
        return self._client.server_capabilities

    def ask(self, question: Ask) -> Any:
        """Raises RecordError if the server refuses this request, and UsageError if it is gone."""
        client = self._client
        try:
            try:
                return self._portal.call(question, client)
            except SessionNotFoundError:  # the server restarted, and did not act on the request
                with self._reconnecting:
                    if self._client is client:
                        self._client = self._connect(sse=False)
                return self._portal.call(question, self._client)
        except Exception as error:
            raise self._explain(error, connected=True) from error

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self._stack.close()

    def _connect(self, sse: bool, handshake: bool = False) -> mcp.Client:
        try:
            return self._stack.enter_context(self._portal.wrap_async_context_manager(self._opened(sse, handshake)))
        except Exception as error:
            raise self._explain(error, connected=False) from None

    @contextlib.asynccontextmanager
    async def _opened(self, sse: bool, handshake: bool) -> AsyncIterator[mcp.Client]:
        seconds = math.inf if self._may_log_in else min(self._seconds, limits.MCP_START_SECONDS)
        with anyio.fail_after(seconds) as starting:
            async with mcp.Client(
                _over_stdio(self._process) if self._process else self._over_http(sse),
                read_timeout_seconds=self._seconds,
                client_info=mcp_types.Implementation(name="pipebee", version=__version__),
                mode="legacy" if sse or handshake else "auto",
                cache=None,
                validate_tool_results=False,  # the tool has acted by then, so its reply is worth having as it is
                middleware=[repair_results],
                **client_callbacks(self._server),
            ) as client:
                starting.deadline = math.inf
                yield client

    @contextlib.asynccontextmanager
    async def _over_http(self, sse: bool) -> AsyncIterator[Any]:
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        async def note_status(response: httpx2.Response) -> None:
            self._status = response.status_code

        url, size = self._server.url, limits.REPLY_BYTES
        http = httpx2.AsyncClient(
            headers=self._headers,
            auth=None if "authorization" in self._headers or httpx2.URL(url).userinfo else self._oauth(),
            timeout=httpx2.Timeout(10, read=None),
            trust_env=not is_loopback(url),
            event_hooks={"response": [note_status]},
        )
        if sse:
            async with sse_client(url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=size) as streams:
                yield streams
        else:
            options: dict[str, Any] = {"max_sse_event_size": size, "keep_open_on_network_error": True}
            async with http, streamable_http_client(url, http_client=http, **options) as streams:
                yield streams

    def _oauth(self) -> httpx2.Auth:
        """Stored tokens are used and refreshed anywhere, but a browser is opened only for someone who is there."""
        from mcp.client.oauth import BrowserAuth, FileOAuthStore

        from pipebee.tools.mcp.oauth import registered_client

        async def refuse(url: str) -> None:
            raise UsageError(f"{self._server.name} needs a sign-in; run mcp-call --login once, or {_TOKEN_REMEDY}")

        os.makedirs(folder := state_path("oauth"), mode=0o700, exist_ok=True)
        store = FileOAuthStore(folder, encryption_key=None)
        settings = {self._server.url: registered_client(self._server)} if self._server.oauth else None
        open_url = None if self._may_log_in else refuse
        return BrowserAuth("pipebee", store=store, open_url=open_url, server_settings=settings)

    def _explain(self, error: BaseException, connected: bool) -> PipebeeError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, PipebeeError):
                return cause
            cause = cause.__cause__
        name, detail = self._server.name, str(error.__cause__ or error) or type(error).__name__
        tokens = [value.split()[-1] for value in self._headers.values() if value.split()]
        for secret in (self._server.url, *self._headers.values(), *tokens):
            detail = detail.replace(secret, "[hidden]") if len(secret) > 7 else detail
        detail = excerpt(detail, 500)
        if isinstance(error, TimeoutError | RequestTimeoutError):
            return (RecordError if connected else UsageError)(f"{name} did not answer in time; raise --timeout")
        if self._process and isinstance(error, _CLOSED):
            return UsageError(f"the server {name} is gone: {self._process.exit_reason()}")
        if self._status in (401, 403):
            return UsageError(f"{name} answered {self._status}; check its headers, use --login, or {_TOKEN_REMEDY}")
        if connected and not isinstance(error, ConnectionClosedError | SessionNotFoundError | httpx2.HTTPError):
            return RecordError(detail if isinstance(error, MCPError) else f"{name} sent an invalid reply: {detail}")
        status = f" (status {self._status})" if self._status >= 400 else ""
        return (_Refused if isinstance(error, MCPError) else UsageError)(f"cannot reach {name}: {detail}{status}")


def _headers(server: Server) -> dict[str, str]:
    headers = {name.lower(): value.strip() for name, value in server.headers.items()}
    if server.url and "authorization" not in headers and (token := token_for(server.url)):
        headers["authorization"] = f"Bearer {token}"
    for name, value in headers.items():
        if not (name + value).isascii() or not (name + value).isprintable():
            raise UsageError(f"the header {excerpt(name)} must be plain text on one line")
    return headers


@contextlib.asynccontextmanager
async def _over_stdio(process: ServerProcess) -> AsyncIterator[Any]:
    """A transport over a server that is already running. The SDK's own would start it only now, which is slower."""
    loop = asyncio.get_running_loop()
    arriving, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)
    outgoing, leaving = anyio.create_memory_object_stream[SessionMessage](0)

    waiting: list[Any] = []

    def deliver(line: bytes) -> None:
        with contextlib.suppress(ValueError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            if not line:
                arriving.close()
            elif message := parse_message(line, waiting):
                if not hasattr(message, "method"):
                    waiting[:] = [each for each in waiting if str(each) != str(message.id)]
                arriving.send_nowait(SessionMessage(message))

    async def forward() -> None:
        async for each in leaving:
            if isinstance(each.message, mcp_types.JSONRPCRequest):
                waiting.append(each.message.id)
            process.send(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

    process.listen(lambda line: loop.call_soon_threadsafe(deliver, line))
    async with arriving, incoming, outgoing, leaving, anyio.create_task_group() as tasks:
        tasks.start_soon(forward)
        yield incoming, outgoing
        tasks.cancel_scope.cancel()
