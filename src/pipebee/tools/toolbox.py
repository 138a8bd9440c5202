"""Gathering tools from what a user names."""

import contextlib
import dataclasses
import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from types import ModuleType
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import UsageError, suggest
from pipebee.llm.client import Client
from pipebee.tools.marks import mark_of
from pipebee.tools.mcp.connection import Connection
from pipebee.tools.mcp.servers import Servers
from pipebee.tools.policy import ToolPolicy
from pipebee.tools.tool import Tool, ToolResult

Source = str | os.PathLike[str] | Tool | ModuleType | Callable[..., Any]


def offered(source: Source, allowed_hosts: Collection[str] = ()) -> list[Any]:
    """The Tools of a source, and its functions that are marked as resources or prompts.

    A source is a Tool, a function, a module, a built-in's name, or FILE.py or FILE.toml with an optional :NAME.
    """
    from pipebee.tools import builtin, functions, shell

    if isinstance(source, Tool):
        return [source]
    if isinstance(source, ModuleType):
        origin = source.__file__ or ""
        return [_offer(function, origin) for function in functions.marked(source)]
    if callable(source):
        return [_offer(source, "")]
    spec = os.fspath(source)
    if spec in builtin.NAMES:
        return [builtin.builtin_tool(spec, allowed_hosts)]
    if not (match := re.fullmatch(r"(.+\.(py|toml))(?::([\w-]+))?", spec)):
        raise UsageError(
            f"a tool is FILE.py, FILE.toml or a built-in, and {spec} is none; {suggest(spec, builtin.NAMES)}"
        )
    found = offered(functions.load_module(match[1])) if match[2] == "py" else shell.command_tools(match[1])
    tools = {each.name: each for each in found if isinstance(each, Tool)}
    if match[3] and match[3] not in tools:
        raise UsageError(f"{match[1]} has no tool {match[3]}; {suggest(match[3], tools)}")
    return [tools[match[3]]] if match[3] else list(found)


def _offer(function: Callable[..., Any], origin: str) -> Any:
    from pipebee.tools.functions import function_tool

    mark = mark_of(function)
    return function if mark and mark.kind != "tool" else function_tool(function, origin)


def by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    """Tools under names that every provider takes. Those that share a name get their origin before it."""
    tools = list(tools)
    uses = Counter(_plain(tool.name) for tool in tools)
    named: dict[str, Tool] = {}
    for tool in tools:
        origin = os.path.splitext(os.path.basename(tool.origin))[0]
        name = _plain(f"{origin}_{tool.name}" if origin and uses[_plain(tool.name)] > 1 else tool.name)
        if name in named:
            raise UsageError(f"two tools are called {name}; rename one, or name the servers in a --servers file")
        named[name] = dataclasses.replace(tool, name=name)
    return named


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[-64:]


def _one_writer_at_a_time(tools: Iterable[Tool]) -> list[Tool]:
    """A server's tools, for agents that work side by side. Servers lose changes that are made at the same time."""
    writing = threading.Lock()

    def alone(tool: Tool) -> Tool:
        def run(arguments: dict[str, Any]) -> ToolResult:
            with writing:
                return tool.run(arguments)

        return dataclasses.replace(tool, run=run)

    return [tool if tool.read_only else alone(tool) for tool in tools]


@dataclasses.dataclass
class Toolbox:
    """Tools by name, and the instructions of each server that has any."""

    tools: dict[str, Tool]
    instructions: dict[str, str]


@contextlib.contextmanager
def toolbox(
    client: Client,
    sources: Iterable[Source] = (),
    mcp: Iterable[str] = (),
    servers_file: str | None = None,
    allowed_hosts: Collection[str] = (),
    *,
    attach: bool = True,
    policy: ToolPolicy | None = None,
) -> Iterator[Toolbox]:
    """The named tools, those of the named servers and, if `attach`, those of servers marked `attach = true`."""
    config, seconds = client.config, client.settings.timeout
    servers = Servers(config, servers_file)
    wanted = [servers.find(spec) for spec in dict.fromkeys(mcp)]
    wanted += [server for server in servers.attached() if attach and server.name not in [each.name for each in wanted]]
    hosts = [*allowed_hosts, *(config.get("tools", "allow_hosts") or ())]
    with contextlib.ExitStack() as stack:
        with client.share_budget():
            progress = client.settings.report if os.isatty(2) else None
            connections = [  # all start at once
                stack.enter_context(Connection(server, seconds, on_progress=progress)) for server in wanted
            ]
        tools = [each for source in dict.fromkeys(sources) for each in offered(source, hosts) if isinstance(each, Tool)]
        named = by_name(
            [*tools, *(tool for each in connections for tool in _one_writer_at_a_time(each.tools().values()))]
        )
        if policy:
            policy.check(list(named.values()))
            named = {name: policy.guarded(tool) for name, tool in named.items() if policy.offers(tool)}
        origins = {tool.origin for tool in named.values()}
        instructions = {
            server.name: connection.instructions[: limits.TOOL_TEXT_CHARACTERS]
            for server, connection in zip(wanted, connections, strict=True)
            if connection.instructions and server.name in origins
        }
        yield Toolbox(named, instructions)
