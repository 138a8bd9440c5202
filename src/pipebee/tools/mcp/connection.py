"""An MCP server's tools, resources and prompts, in our types."""

import functools
import json
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.tools.mcp.servers import Server
from pipebee.tools.policy import matches
from pipebee.tools.tool import Tool, ToolResult

if TYPE_CHECKING:
    from pipebee.tools.mcp.client import McpSession


class Connection:
    """A thread-safe connection and context manager. A stdio server starts at once, and is contacted at first use."""

    def __init__(
        self,
        server: Server,
        timeout_seconds: float | None = None,
        *,
        may_log_in: bool = False,
        on_log: Callable[[str], None] | None = None,
        on_progress: Callable[[str], object] | None = None,
    ) -> None:
        from pipebee.tools.mcp.stdio import ServerProcess

        self._server = server
        self._seconds = min(timeout_seconds or limits.TIMEOUT_SECONDS, limits.MAX_TIMEOUT_SECONDS)
        self._may_log_in, self._on_progress = may_log_in, on_progress
        self._process = ServerProcess(server, on_log) if server.argv else None
        self._connected: McpSession | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        if self._process:
            self._process.close()
        if self._connected:
            self._connected.close()

    @property
    def _session(self) -> "McpSession":
        with self._lock:
            if self._connected is None:
                from pipebee.tools.mcp.client import McpSession

                self._connected = McpSession(self._server, self._process, self._seconds, self._may_log_in)
            return self._connected

    @property
    def instructions(self) -> str:
        """What the server wants a model to know about its tools."""
        return self._session.instructions

    def tools(self) -> dict[str, Tool]:
        """The tools that the server's entry permits."""
        server = self._server
        allowed = ["*"] if server.allowed_tools is None else server.allowed_tools
        return {
            name: self._tool(listed)
            for listed in self._listed("tools", "list_tools", "tools")
            if matches([name := listed["name"]], allowed) and not matches([name], server.denied_tools)
        }

    def _tool(self, listed: dict[str, Any]) -> Tool:
        name, hints = listed["name"], listed.get("annotations", {})
        read_only = hints.get("readOnlyHint") is True
        destructive = (hints.get("destructiveHint") and not read_only) or matches([name], self._server.confirmed_tools)
        call = functools.partial(self._call, name)
        description = listed.get("description", "")
        return Tool(name, description, listed["inputSchema"], call, read_only, self._server.name, bool(destructive))

    def resources(self) -> list[dict[str, Any]]:
        return [_described(each) for each in self._listed("resources", "list_resources", "resources")]

    def templates(self) -> list[dict[str, Any]]:
        return [_described(each) for each in self._listed("resources", "list_resource_templates", "resourceTemplates")]

    def prompts(self) -> list[dict[str, Any]]:
        return [_described(each) for each in self._listed("prompts", "list_prompts", "prompts")]

    def read(self, uri: str) -> list[dict[str, Any]]:
        """A record for each part of a resource: `uri`, and `text` or a base64 `blob`."""
        return list(_plain(self._session.ask(lambda client: client.read_resource(uri)))["contents"])

    def prompt(self, name: str, arguments: Mapping[str, str]) -> dict[str, Any]:
        """A prompt as a request that `ai` takes, and with all of it as `text`."""
        turns = _plain(self._session.ask(lambda client: client.get_prompt(name, dict(arguments))))["messages"]
        whole = _result([turn["content"] for turn in turns])
        messages = [
            {"role": turn["role"], "content": text} for turn in turns if (text := _result([turn["content"]]).text)
        ]
        return {"messages": messages, **whole.fields()}

    def _call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        try:
            json.dumps(arguments, ensure_ascii=False).encode()
        except (UnicodeEncodeError, TypeError):  # either would break the connection for every other call
            raise RecordError("the arguments are not valid Unicode and JSON") from None

        async def report(progress: float, total: float | None, message: str | None) -> None:
            assert self._on_progress
            self._on_progress(f"{name}: {progress:g}{f'/{total:g}' if total else ''} {message or ''}".strip())

        on_progress = report if self._on_progress else None
        called = self._session.ask(lambda client: client.call_tool(name, arguments, progress_callback=on_progress))
        result = _result(_plain(called)["content"])
        result.structured, result.is_error = called.structured_content, called.is_error
        if not result.text and result.structured is not None:
            result.text = jsonio.as_text(result.structured)
        return result

    def _listed(self, capability: str, method: str, key: str) -> Iterator[dict[str, Any]]:
        """Every page. A cursor that comes again ends the list."""
        session, cursor = self._session, None
        cursors: set[str | None] = set()
        seen: set[bytes] = set()
        while getattr(session.capabilities, capability) is not None and cursor not in cursors:
            if len(cursors) == limits.MCP_PAGES:
                raise UsageError(f"{self._server.name} lists more than {limits.MCP_PAGES:,} pages")
            cursors.add(cursor)
            page = _plain(session.ask(lambda client, at=cursor: getattr(client, method)(cursor=at)))  # type: ignore[misc]
            for item in page[key]:
                if (encoded := jsonio.dumps_to_keep(item)) not in seen:
                    seen.add(encoded)
                    yield item
            cursor = page.get("nextCursor")


def _plain(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def _described(item: dict[str, Any]) -> dict[str, Any]:
    description = item.pop("description", "")
    return {**item, "text": description}


def _result(blocks: list[dict[str, Any]]) -> ToolResult:
    """Text, that of embedded resources included, apart from the rest."""
    texts = [block.get("text", block.get("resource", {}).get("text")) for block in blocks]
    others = [block for block, text in zip(blocks, texts, strict=True) if text is None]
    return ToolResult("\n".join(text for text in texts if text is not None), attachments=others)
