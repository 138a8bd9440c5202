"""What SERVER means: a command, a package, a URL, or a name in a servers file or the configuration."""

import dataclasses
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from pipebee.core.config import Config
from pipebee.core.errors import UsageError, suggest
from pipebee.tools.mcp.server_files import Entry, read_servers
from pipebee.tools.mcp.variables import Variables

_RUNNERS = {"uvx": ["uvx"], "npx": ["npx", "-y"]}
_SHELL_OPERATORS = frozenset(("|", "&&", "||", ";", ">", ">>", "<", "2>", "2>&1"))
_ALLOWING = ("includeTools", "enabledTools", "allowedTools", "tools")
_DENYING = ("disabledTools", "excludeTools", "deniedTools", "blockedTools")
_RESTRICTING = re.compile(r"(?i)disable|deny|denied|block|exclude|include|allow|enabled|sandbox|restrict|read_?only")
_UNDERSTOOD = (*_ALLOWING, *_DENYING, "disabled", "enabled", "alwaysAllow")


@dataclass(frozen=True)
class OAuthClient:
    """A client that is registered already. Without `issuer`, the server says who authorizes for it."""

    id: str
    secret: str = field(default="", repr=False)
    issuer: str = ""
    callback_port: str = ""
    scopes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Server:
    """A command (`argv`) or a `url`. Tools are named by patterns, and `allowed_tools` None allows all."""

    name: str
    argv: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    sse: bool = False
    allowed_tools: tuple[str, ...] | None = None
    denied_tools: tuple[str, ...] = ()
    confirmed_tools: tuple[str, ...] = ()
    roots: tuple[str, ...] = ()
    oauth: OAuthClient | None = None


class Servers:
    """The servers in the configuration, and those of `path`, which take precedence."""

    def __init__(self, config: Config, path: str | None = None) -> None:
        self._entries = {name: Entry(entry, config.path) for name, entry in (config.get("mcp") or {}).items()}
        self._entries |= read_servers(path) if path else {}

    def attached(self) -> list[Server]:
        entries = self._entries.items()
        return [self.find(name) for name, e in entries if e.settings.get("attach") is True and not e.is_disabled]

    def describe(self) -> list[dict[str, Any]]:
        """A record for each server. Arguments, variables and headers may hold keys, and are left out."""
        from pipebee.core.text import public_address

        return [
            {
                "name": name,
                "text": public_address(url) if (url := _url(entry)) else str(entry.settings.get("command", "")),
                "transport": "http" if url else "stdio",
                "disabled": entry.is_disabled,
                "attach": entry.settings.get("attach") is True,
                "source": entry.path,
            }
            for name, entry in self._entries.items()
        ]

    def find(self, spec: str) -> Server:
        if spec in self._entries:
            return _from_entry(spec, self._entries[spec])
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
        if spec.endswith(".json") and len(entries := read_servers(spec)) == 1:
            [(name, entry)] = entries.items()
            return _from_entry(name, entry)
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


def _url(entry: Entry) -> str:
    return str(next(filter(None, map(entry.settings.get, ("url", "serverUrl", "httpUrl"))), ""))


def _from_entry(name: str, entry: Entry) -> Server:
    settings, place = entry.settings, f"{entry.path}: {name}"
    if entry.is_disabled:
        raise UsageError(f"{place} is disabled")
    for key, value in settings.items():
        if key in (*_ALLOWING, *_DENYING, "roots"):
            if not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
                raise UsageError(f"{place}: {key} must be a list of names")
        elif value and key not in _UNDERSTOOD and _RESTRICTING.search(key):
            raise UsageError(f"{place} is restricted by {key}, which pipebee cannot enforce", remedy="remove it")
    if len(allowing := [tuple(settings[key]) for key in _ALLOWING if key in settings]) > 1:
        raise UsageError(f"{place} has several lists of allowed tools", remedy="keep one")
    variables = Variables(name, entry)
    return dataclasses.replace(
        _reached(name, entry, variables),
        allowed_tools=allowing[0] if allowing else None,
        denied_tools=(*entry.denied, *(tool for key in _DENYING for tool in settings.get(key, ()))),
        confirmed_tools=tuple(entry.confirmed),
        roots=tuple(_beside(entry, variables.expand(root)) for root in settings.get("roots", ())),
        oauth=_oauth_client(settings.get("oauth") or settings.get("auth"), variables),
    )


def _beside(entry: Entry, path: str) -> str:
    return os.path.join(os.path.dirname(os.path.abspath(entry.path)), os.path.expanduser(path))


def _reached(name: str, entry: Entry, variables: Variables) -> Server:
    """The server, with just what is needed to reach it."""
    settings, expand = entry.settings, variables.expand
    args, env, headers = settings.get("args") or [], settings.get("env") or {}, settings.get("headers") or {}
    has_right_types = isinstance(args, list) and isinstance(env, dict) and isinstance(headers, dict)
    if not (has_right_types and (_url(entry) or settings.get("command"))):
        raise UsageError(f"{entry.path}: {name} needs a url, or a command with a list of args and an object env")
    if url := _url(entry):
        return _remote(
            name, expand(url), {key: expand(value) for key, value in headers.items()}, settings.get("type", "")
        )
    from_file = variables.env_file(settings["envFile"]) if settings.get("envFile") else {}
    env = {**from_file, **{key: expand(value) for key, value in env.items() if value is not None}}
    project = None if variables.workspace == os.getcwd() else variables.workspace
    cwd = _beside(entry, expand(settings["cwd"])) if settings.get("cwd") else project
    return Server(name, (os.path.expanduser(expand(settings["command"])), *map(expand, args)), env, cwd)


def _oauth_client(table: Any, variables: Variables) -> OAuthClient | None:
    """Clients spell the keys differently: clientId, CLIENT_ID, client_id."""
    given = {key.replace("_", "").lower(): value for key, value in table.items()} if isinstance(table, dict) else {}
    if not given.get("clientid"):
        return None
    texts = [variables.expand(given.get(key, "")) for key in ("clientid", "clientsecret", "issuer", "callbackport")]
    scopes = given.get("scopes") or ()
    return OAuthClient(
        texts[0], texts[1], texts[2], texts[3], tuple(scopes.split() if isinstance(scopes, str) else scopes)
    )
