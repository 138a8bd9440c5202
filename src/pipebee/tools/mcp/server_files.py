"""Servers files as Claude Desktop, Claude Code, Cursor and VS Code write them."""

import os
import sys
from dataclasses import dataclass, field
from typing import Any

from pipebee.core.errors import UsageError
from pipebee.core.files import parse_json, read_text

CLIENTS = ("claude-desktop", "claude-code", "cursor", "vscode")

# Where the table of servers is: a file of its own, VS Code's settings, a workspace, a dev container.
_TABLES = ("mcpServers", "servers", "mcp.servers")
_SECTIONS = ((), ("mcp",), ("settings",), ("settings", "mcp"), ("customizations", "vscode", "mcp"))


@dataclass
class Entry:
    """A server as the file `path` declares it. `denied` and `confirmed` are patterns of tools, from settings."""

    settings: dict[str, Any]
    path: str
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    is_switched_off: bool = False
    denied: list[str] = field(default_factory=list)
    confirmed: list[str] = field(default_factory=list)

    @property
    def is_disabled(self) -> bool:
        return bool(self.is_switched_off or self.settings.get("disabled") or self.settings.get("enabled") is False)


def read_servers(name: str) -> dict[str, Entry]:
    """The servers of a file, or of all the files of one of CLIENTS."""
    if name not in CLIENTS or os.path.isfile(name):
        return _read_file(os.path.expanduser(name))
    if not (paths := [path for path in _places(name) if os.path.isfile(path)]):
        raise UsageError(f"{name} has no servers file", remedy=f"it would be {' or '.join(_places(name))}")
    entries = {server: entry for path in paths for server, entry in _read_file(path).items()}
    if name == "claude-code" and len(paths) == 2:  # the user's own entries for a project come before its shared ones
        local = _at(_parse(paths[0]), "projects", os.getcwd(), "mcpServers")
        entries |= {server: entry for server, entry in _read_file(paths[0]).items() if server in local}
    return entries


def workspace_of(path: str) -> str:
    """The project that a file belongs to, which for a user's own file is the working folder."""
    folder, name = os.path.split(os.path.abspath(path))
    if os.path.basename(folder) in (".vscode", ".cursor", ".devcontainer"):
        return os.getcwd() if os.path.dirname(folder) == os.path.expanduser("~") else os.path.dirname(folder)
    return folder if name == ".mcp.json" or name.endswith(".code-workspace") else os.getcwd()


def _places(client: str) -> list[str]:
    """A client's files, the user's before the project's."""
    home = os.path.expanduser("~")
    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    config = f"{home}/Library/Application Support" if sys.platform == "darwin" else config
    return {
        "claude-desktop": [f"{config}/Claude/claude_desktop_config.json"],
        "claude-code": [f"{home}/.claude.json", ".mcp.json"],
        "cursor": [f"{home}/.cursor/mcp.json", ".cursor/mcp.json"],
        "vscode": [f"{config}/Code/User/settings.json", f"{config}/Code/User/mcp.json", ".vscode/mcp.json"],
    }[client]


def _parse(path: str) -> Any:
    """JSON, in which editors allow comments and trailing commas."""
    text = read_text(path)
    try:
        return parse_json(text, path)
    except UsageError as strict_error:
        import json5

        try:
            return json5.loads(text)
        except (ValueError, RecursionError):
            raise strict_error from None


def _at(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _read_file(path: str) -> dict[str, Entry]:
    whole = _parse(path)
    project = _at(whole, "projects", os.getcwd())
    sections = [*(_at(whole, *keys) for keys in _SECTIONS), project]
    tables = [section[key] for section in sections for key in _TABLES if key in section]
    if not tables and os.path.basename(path) not in ("settings.json", ".claude.json", "claude_desktop_config.json"):
        tables = [whole]
    if not all(isinstance(table, dict) and all(isinstance(each, dict) for each in table.values()) for table in tables):
        raise UsageError(f'{path}: expected {{"mcpServers": {{NAME: {{"command": ..., "args": [...]}}}}}}')
    declared = [each for section in sections for each in _list(section, "inputs") if isinstance(each, dict)]
    inputs = {str(each.get("id")): each for each in declared}
    entries = {name: Entry(settings, path, inputs) for table in tables for name, settings in table.items()}
    for settings in (whole, project, *_claude_settings(path)):
        _restrict(entries, settings)
    return entries


def _list(table: dict[str, Any], key: str) -> list[Any]:
    return table[key] if isinstance(table.get(key), list) else []


def _claude_settings(path: str) -> list[dict[str, Any]]:
    """Claude Code keeps what restricts its servers in other files."""
    if os.path.basename(path) not in (".mcp.json", ".claude.json"):
        return []
    project, home = workspace_of(path), os.path.expanduser("~")
    files = [f"{home}/.claude/settings.json", *(f"{project}/.claude/settings{end}.json" for end in ("", ".local"))]
    found = [_at(_parse(file)) for file in files if os.path.isfile(file)]
    return found + [_at(_parse(file), "projects", project) for file in [f"{home}/.claude.json"] if os.path.isfile(file)]


def _restrict(entries: dict[str, Entry], settings: dict[str, Any]) -> None:
    off = _list(settings, "disabledMcpServers") + _list(settings, "disabledMcpjsonServers")
    for name, entry in entries.items():
        entry.is_switched_off |= name in off
        for key, patterns in (("deny", entry.denied), ("ask", entry.confirmed)):
            for rule in map(str, _list(_at(settings, "permissions"), key)):
                if rule in (f"mcp__{name}", "mcp__*"):
                    patterns.append("*")
                elif rule.startswith(f"mcp__{name}__"):
                    patterns.append(rule.removeprefix(f"mcp__{name}__"))
