"""Serving Tools, resources and prompts over stdio or HTTP."""

import contextlib
import hmac
import socket
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

import anyio
import anyio.to_thread
import mcp_types
from mcp.server import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.exceptions import MCPError

from pipebee.core import __version__, limits
from pipebee.core.errors import PipebeeError, UsageError
from pipebee.llm.models import is_loopback
from pipebee.tools.marks import mark_of
from pipebee.tools.mcp import tokens
from pipebee.tools.tool import Tool, ToolResult

_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "[::1]")
_SHORTEST_TOKEN = 16


class ToolServer(MCPServer[Any]):
    """An MCP server. `offers` are Tools, and functions that are marked as resources or prompts."""

    def __init__(self, name: str, offers: Iterable[Any], **options: Any) -> None:
        super().__init__(name, version=__version__, log_level="WARNING", **options)
        self._served_tools: dict[str, Tool] = {}
        for offer in offers:
            if isinstance(offer, Tool):
                if self._served_tools.setdefault(offer.name, offer) is not offer:
                    raise UsageError(f"two tools are called {offer.name}; rename one")
            else:
                self._add_marked(offer)

    def _add_marked(self, function: Callable[..., Any]) -> None:
        mark = mark_of(function)
        try:
            if mark and mark.kind == "resource":
                self.resource(mark.uri, name=mark.name, mime_type=mark.mime_type)(function)
            else:
                self.prompt()(function)
        except (ValueError, TypeError) as error:
            raise UsageError(f"{function.__name__}: {error}") from None

    async def list_tools(self) -> list[mcp_types.Tool]:
        return [
            mcp_types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.parameters,
                annotations=mcp_types.ToolAnnotations(
                    read_only_hint=tool.read_only, destructive_hint=tool.destructive or None
                ),
            )
            for tool in self._served_tools.values()
        ]

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> mcp_types.CallToolResult:
        if name not in self._served_tools:
            raise MCPError(mcp_types.INVALID_PARAMS, f"Unknown tool: {name}")
        try:
            # Abandoned if the client goes, so that a stuck tool cannot keep the server alive.
            result = await anyio.to_thread.run_sync(self._served_tools[name].call, arguments, abandon_on_cancel=True)
        except PipebeeError as error:
            result = ToolResult(str(error), is_error=True)
        text = result.text
        content = [*([{"type": "text", "text": text}] if text or not result.attachments else []), *result.attachments]
        reply: dict[str, Any] = {"content": content, "isError": result.is_error}
        if (structured := result.structured) is not None:
            reply["structuredContent"] = structured if isinstance(structured, dict) else {"result": structured}
        return mcp_types.CallToolResult.model_validate(_encodable(reply))

    def serve(self, http: str | None, on_listening: Callable[[str], object]) -> None:
        """Serve on stdio until the client goes, or at `http`, [HOST:]PORT, until interrupted."""
        if http is None:
            # In a thread, since a read of standard input cannot be cancelled and would hold up a signal.
            done: Future[None] = Future()

            def serve_stdio() -> None:
                try:
                    done.set_result(anyio.run(self.run_stdio_async))
                except BaseException as error:
                    done.set_exception(error)

            threading.Thread(target=serve_stdio, daemon=True).start()
            done.result()
            return
        import uvicorn

        host, _, port = http.rpartition(":")
        host, token = host or "127.0.0.1", tokens.bearer_token()
        if not (port.isdecimal() and int(port) < 65536):
            raise UsageError(f"--http takes PORT or HOST:PORT, not {http}")
        is_local = is_loopback(f"//{host}")
        if not is_local and len(token) < _SHORTEST_TOKEN:
            raise UsageError(
                f"other machines can reach {host}; set MCP_BEARER_TOKEN to {_SHORTEST_TOKEN} or more characters"
            )
        names = [name + suffix for name in (*_LOOPBACK_HOSTS, host) for suffix in ("", ":*")]
        origins = [f"http://{name}" for name in names] if is_local else []
        security = TransportSecuritySettings(allowed_hosts=names, allowed_origins=origins, validate_host=is_local)
        app: Any = self.streamable_http_app(transport_security=security, max_request_body_size=limits.RECORD_BYTES)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with (
            contextlib.closing(socket.create_server((host.strip("[]"), int(port)), family=family)) as listener,
            tokens.serving(host, listener.getsockname()[1]) if token else contextlib.nullcontext(),
        ):
            on_listening(f"http://{host}:{listener.getsockname()[1]}/mcp")
            config = uvicorn.Config(
                _requiring_token(app, token) if token else app, log_level="critical", timeout_graceful_shutdown=1
            )
            uvicorn.Server(config).run([listener])


def _encodable(value: Any) -> Any:
    """A lone surrogate, as in the name of an oddly encoded file, would stop the SDK from replying at all."""
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_encodable, value))
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def _requiring_token(app: Any, token: str) -> Any:
    from starlette.responses import PlainTextResponse

    async def guard(scope: Any, receive: Any, send: Any) -> None:
        given = dict(scope.get("headers", ())).get(b"authorization", b"")
        if scope["type"] == "lifespan" or hmac.compare_digest(given, f"Bearer {token}".encode()):
            await app(scope, receive, send)
        else:
            refusal = PlainTextResponse("a bearer token is needed", 401, {"www-authenticate": "Bearer"})
            await refusal(scope, receive, send)

    return guard
