"""What SERVER means: a command, a package, a URL, or a name in a servers file or the configuration."""

import dataclasses
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from pipebee.core import jsonio
from pipebee.core.config import Config
from pipebee.core.errors import UsageError, suggest
from pipebee.core.files import parse_json, read_text

_RUNNERS = {"uvx": ["uvx"], "npx": ["npx", "-y"]}
_SHELL_OPERATORS = frozenset(("|", "&&", "||", ";", ">", ">>", "<", "2>", "2>&1"))
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


@dataclass(frozen=True)
class Server:
    """A command (`argv`) or a `url`. `may_use_token` says whether MCP_BEARER_TOKEN is meant for it."""

    name: str
    argv: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    sse: bool = False
    may_use_token: bool = True


class Servers:
    """The servers in the configuration, and those of `path`, which take precedence."""

    def __init__(self, config: Config, path: str | None = None) -> None:
        self._entries = {name: (entry, config.path) for name, entry in (config.get("mcp") or {}).items()}
        self._entries |= _read(path) if path else {}

    def attached(self) -> list[Server]:
        entries = {name: entry for name, (entry, _) in self._entries.items() if not entry.get("disabled")}
        marked = [name for name, entry in entries.items() if entry.get("attach") is True]
        return [dataclasses.replace(self.find(name), may_use_token=False) for name in marked]

    def find(self, spec: str) -> Server:
        if spec in self._entries:
            return _from_entry(spec, *self._entries[spec])
        scheme, _, rest = spec.partition(":")
        if scheme == "stdio":
            argv = _words(rest)
            return Server(os.path.basename(argv[0]), tuple(map(os.path.expanduser, argv)))
        if scheme in _RUNNERS and rest.startswith("//"):
            package, _, flags = rest[2:].partition("?")
            if not package or package.startswith("-"):
                raise UsageError(f"{spec} names no package")
            arguments = [unquote(flag) for flag in flags.split("&") if flag]
            return Server(package, (*_RUNNERS[scheme], package, *arguments))
        if rest.startswith("//"):
            return _remote("", spec, {}, "")
        if spec.endswith(".json") and len(entries := _read(spec)) == 1:
            [(name, entry)] = entries.items()
            return _from_entry(name, *entry)
        forms = "a server is stdio:COMMAND, uvx://PACKAGE, npx://PACKAGE, a URL, or a name in --servers FILE"
        raise UsageError(f"there is no server {spec}; {suggest(spec, self._entries) if self._entries else forms}")


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"stdio:{command}: {error}") from None
    if not words:
        raise UsageError("stdio: needs a command after it")
    if operators := _SHELL_OPERATORS.intersection(words, command.split()):  # `tee log | x.py` would overwrite x.py
        raise UsageError(f"stdio: runs no shell, so {min(operators)} would be an argument; use stdio:sh -c '...'")
    return words


def _remote(name: str, url: str, headers: Mapping[str, str], kind: str) -> Server:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if url.startswith(("ws:", "wss:")):
        raise UsageError("the MCP SDK has dropped WebSocket; use the server's http(s) address or its stdio command")
    if not is_valid:
        raise UsageError(f"{name or 'the server'}: its address must be an http or https URL")
    sse = kind == "sse" or (not kind and parts.path.rstrip("/").endswith("/sse"))
    return Server(name or parts.netloc.rpartition("@")[2], url=url, headers=headers, sse=sse)


def _read(path: str) -> dict[str, tuple[dict[str, Any], str]]:
    table = parse_json(read_text(path), path)
    if isinstance(table, dict):
        table = table.get("mcpServers", table.get("servers", table))
    if not (isinstance(table, dict) and all(isinstance(entry, dict) for entry in table.values())):
        raise UsageError(f'{path}: expected {{"mcpServers": {{NAME: {{"command": ..., "args": [...]}}}}}}')
    return {name: (entry, path) for name, entry in table.items()}


def _from_entry(name: str, entry: dict[str, Any], path: str) -> Server:
    def expanded(value: Any) -> str:
        def variable(match: re.Match[str]) -> str:
            if (found := os.environ.get(match[1], match[2])) is None:
                raise UsageError(f"{path}: {name} needs the variable {match[1]}")
            return found

        return _VARIABLE.sub(variable, jsonio.as_text(value))

    args, env, headers = entry.get("args") or [], entry.get("env") or {}, entry.get("headers") or {}
    url = entry.get("url") or entry.get("serverUrl")
    if entry.get("disabled"):
        raise UsageError(f"{path}: {name} is disabled")
    has_right_types = isinstance(args, list) and isinstance(env, dict) and isinstance(headers, dict)
    if not (has_right_types and (url or entry.get("command"))):
        raise UsageError(f"{path}: {name} needs a url, or a command with a list of args and an object env")
    if url:
        headers = {key: expanded(value) for key, value in headers.items()}
        return _remote(name, expanded(url), headers, entry.get("type", ""))
    folder = os.path.dirname(os.path.abspath(path))
    cwd = os.path.join(folder, os.path.expanduser(expanded(entry["cwd"]))) if entry.get("cwd") else None
    argv = (os.path.expanduser(expanded(entry["command"])), *map(expanded, args))
    return Server(name, argv, {key: expanded(value) for key, value in env.items()}, cwd)
