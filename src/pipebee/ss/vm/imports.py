"""What a script imports: MCP servers, files of tools, instructions and skills. Each is opened at its first call."""

import contextlib
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, UsageError, suggest
from pipebee.core.files import read_text, write_atomically
from pipebee.core.text import excerpt, public_address
from pipebee.ss.errors import with_location
from pipebee.ss.language.ir import Program
from pipebee.ss.vm.values import json_in
from pipebee.tools import arguments, calls
from pipebee.tools.tool import Tool, ToolResult

if TYPE_CHECKING:
    from pipebee.llm.client import Client

_SKILLS_URL = "https://raw.githubusercontent.com/anthropics/skills/main/skills"
_REMOTE = "anthropic://skills/"


class Bound(NamedTuple):
    """A tool, ready to be called with positional and named values."""

    call: Callable[[Sequence[Any], dict[str, Any]], Any]
    read_only: bool


class Imports:
    """Shared by all runs of one program. A local file that is missing is found here, before anything runs."""

    def __init__(
        self,
        program: Program,
        client: Callable[[], "Client"],
        closing: contextlib.ExitStack,
        *,
        python_variables: Mapping[str, str] | None,
    ) -> None:
        self._python_variables = python_variables
        self._client, self._closing = client, closing.enter_context(contextlib.ExitStack())
        self._kinds = {name: each.kind for name, each in program.imports.items()}
        self._sources: dict[str, str] = {}
        self.source_files: list[str] = []  # instructions and scripts, which a journal watches
        self._instructions: dict[str, str] = {}
        self._tools: dict[str, dict[str, Tool]] = {}
        self._bound: dict[str, Bound] = {}
        self._lock = threading.Lock()
        for name, each in program.imports.items():
            source = each.source
            if "://" not in source and not source.startswith("stdio:"):
                source = os.path.normpath(os.path.join(program.folder, os.path.expanduser(source)))
                try:
                    self._open_file(name, each.kind, source)
                except UsageError as error:
                    raise with_location(error, program.source, [("", each.line)]) from None
            self._sources[name] = source

    def _open_file(self, name: str, kind: str, path: str) -> None:
        from pipebee.skills.catalog import Skill

        path = Skill(path, os.path.dirname(path), print).manifest if kind == "skill" else path
        text = read_text(path)
        if kind in ("skill", "prompt"):
            self._instructions[name] = _body(text)
        if kind in ("skill", "prompt", "script"):
            self.source_files.append(path)

    def source(self, name: str) -> str:
        """Where an import comes from. A file's path is absolute."""
        return self._sources[name]

    def instructions(self, name: str) -> str:
        with self._lock:
            if name not in self._instructions:
                self._instructions[name] = _body(_remote_skill(self._sources[name].removeprefix(_REMOTE)))
            return self._instructions[name]

    def close(self) -> None:
        """End the servers. A later call would start them again."""
        with self._lock:
            self._bound, self._tools = {}, {}
            self._closing.close()

    def only_reads(self, name: str) -> bool:
        """Whether a call is known to have no effect. That of a server is not, until the server has started."""
        owner, _, member = name.partition(".")
        if self._kinds[owner] in ("prompt", "skill"):
            return member in ("", "instructions")
        tool = _named(self._tools.get(owner, {}), owner, member)
        return bool(tool and tool.read_only)

    def is_open(self, name: str) -> bool:
        return name in self._bound or name.partition(".")[0] in self._tools

    def tool(self, name: str) -> Bound:
        """The tool `owner.member`. With no member, the one that is named as its owner is, or the only one."""
        with self._lock:
            if name not in self._bound:
                owner, _, member = name.partition(".")
                with self._client().share_budget():
                    find = self._of_skill if self._kinds[owner] == "skill" else self._of_server
                    self._bound[name] = find(owner, member)
            return self._bound[name]

    def _of_server(self, owner: str, member: str) -> Bound:
        if owner not in self._tools:
            self._tools[owner] = self._open(owner)
        if not (tool := _named(self._tools[owner], owner, member)):
            raise RecordError(f"{owner} has no tool {member or owner}; {suggest(member or owner, self._tools[owner])}")

        def call(positional: Sequence[Any], named: dict[str, Any]) -> Any:
            given = _arguments(tool, positional, named)
            with self._client().share_budget() if self._kinds[owner] == "tools" else contextlib.nullcontext():
                return _value(tool.call(given))

        return Bound(call, tool.read_only)

    def _open(self, owner: str) -> dict[str, Tool]:
        from pipebee.core.process import suite_folder
        from pipebee.tools.mcp.connection import Connection
        from pipebee.tools.mcp.servers import Server, Servers
        from pipebee.tools.toolbox import offered

        source, client = self._sources[owner], self._client()
        if self._kinds[owner] != "tools":
            is_file = os.path.isabs(source)
            servers = Servers(client.config, source if is_file else None)
            try:
                server = servers.find(source)  # a file with one server needs no name
            except UsageError:
                if not is_file:
                    raise
                server = servers.find(owner)
        elif self._python_variables is not None and source.endswith(".py"):
            argv = os.path.join(suite_folder(), "mcp-serve"), source
            server = Server(os.path.basename(source), argv, {**os.environ, **self._python_variables})
        else:
            return {each.name: each for each in offered(source) if isinstance(each, Tool)}
        return self._closing.enter_context(Connection(server, client.settings.timeout)).tools()

    def _of_skill(self, owner: str, member: str) -> Bound:
        from pipebee.skills.catalog import Catalog
        from pipebee.skills.runner import Runner

        settings = self._client().settings
        [skill] = Catalog(self._sources[owner], warn=settings.report).skills()
        try:
            runner = self._closing.enter_context(Runner(skill, member, seconds=settings.timeout, cwd=os.getcwd()))
        except UsageError as error:
            raise RecordError(str(error)) from None

        def call(positional: Sequence[Any], named: dict[str, Any]) -> Any:
            is_argv = not (runner.target.function or named)
            with self._client().share_budget():
                result = (
                    runner.run(positional) if is_argv else runner.tool.call(_arguments(runner.tool, positional, named))
                )
            return _value(result) if result.is_error or result.structured is None else result.structured

        return Bound(call, False)


def _named(tools: dict[str, Tool], owner: str, member: str) -> Tool | None:
    member = member or (next(iter(tools)) if len(tools) == 1 else owner)
    return tools.get(member) or tools.get(member.replace("-", "_"))


def _arguments(tool: Tool, positional: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    """Positional values fill the schema in order, and each value takes the type that it declares."""
    parameters = tool.parameters
    free = [name for name in parameters.get("properties", ()) if name not in named]
    if len(positional) > len(free):
        raise RecordError(f"too many arguments; it takes {', '.join(parameters.get('properties', ())) or 'none'}")
    given = {**dict(zip(free, positional, strict=False)), **named}
    for name, value in given.items():
        if _wants_text(parameters, name):
            given[name] = value if value is None else str(jsonio.as_text(value))
    try:
        return calls.complete({name: arguments.retyped(name, value, parameters) for name, value in given.items()}, tool)
    except UsageError as error:
        raise RecordError(str(error)) from None


def _wants_text(parameters: dict[str, Any], name: str) -> bool:
    schema = parameters.get("properties", {}).get(name)
    return isinstance(schema, dict) and schema.get("type") == "string"


def _value(result: ToolResult) -> Any:
    """What is structured, where that says all that the text does; else the text."""
    structured = result.structured
    if result.is_error:
        raise RecordError(excerpt(result.text, 500) or "it failed, and gave no reason")
    if isinstance(structured, dict) and structured.keys() == {"result"}:  # how servers wrap what is no object
        return structured["result"]
    if isinstance(structured, list) or (structured is not None and json_in(result.text) == structured):
        return structured
    return result.attachments if result.attachments and not result.text else result.text


def _body(text: str) -> str:
    """Instructions without their frontmatter."""
    if not text.lstrip().startswith("---"):
        return text
    from pipebee.skills.frontmatter import parse

    document = parse(text)
    return document.body.lstrip("\n") if document.fields else text


def _remote_skill(name: str) -> str:
    """A published SKILL.md. It is downloaded once, so a script's instructions do not change under it."""
    from pipebee.core.state import state_path
    from pipebee.ss.vm.watched_files import digest

    url = f"{os.environ.get('PIPEBEE_SKILLS_URL', _SKILLS_URL).rstrip('/')}/{name}/SKILL.md"
    path = os.path.join(state_path("skills", disposable=True), f"{name}-{digest(url)[:8]}.md")
    if not os.path.exists(path):
        import httpx2

        from pipebee.llm.models import is_loopback

        try:
            options: dict[str, Any] = {"timeout": limits.FETCH_SECONDS, "trust_env": not is_loopback(url)}
            reply = httpx2.get(url, follow_redirects=True, **options)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise UsageError(f"cannot reach {public_address(url)}: {error}") from None
        if reply.status_code != 200:
            raise RecordError(f"{public_address(url)} answered {reply.status_code}; check the skill's id")
        write_atomically(path, reply.content)
    return read_text(path)
