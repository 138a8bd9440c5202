"""A registry as tools, for an agent or an MCP server."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import UsageError
from pipebee.registry import SkillRegistry
from pipebee.tools.functions import function_tool
from pipebee.tools.tool import Tool, ToolResult

_READ_ONLY = ("list_skills", "load_skill", "read_skill_resource", "load_scheduler")
_BRIEFING = """\
These skills are available. When one suits the task, call load_skill for its instructions and follow them, \
using read_skill_resource and run_skill as they say."""


def _tools(registry: SkillRegistry, *names: str) -> list[Tool]:
    return [
        dataclasses.replace(function_tool(getattr(registry, name), "skills"), read_only=name in _READ_ONLY)
        for name in names
    ]


def for_agent(roots: Sequence[str], working_dir: str | None, warn: Callable[[str], object]) -> tuple[str, list[Tool]]:
    """What an agent is told up front, which is only the descriptions, and the tools that give it the rest."""
    descriptions: dict[str, str] = {}
    tools_for: dict[str, list[Tool]] = {}
    for root in roots:
        registry = SkillRegistry(root, working_dir, warn=warn, with_shipped=False, cwd=os.getcwd())
        if not (skills := registry.list_skills()):
            raise UsageError(f"{root}: holds no skills; each is a folder with a SKILL.md")
        tools = _tools(registry, "load_skill", "read_skill_resource", "run_skill")
        for skill in skills:
            if tools_for.setdefault(skill["name"], tools) is not tools:
                raise UsageError(f"{root}: an earlier folder has a skill {skill['name']} too; rename one")
            descriptions[skill["name"]] = skill["description"]

    def run(place: int, arguments: dict[str, Any]) -> ToolResult:
        return tools_for.get(str(arguments.get("skill_name")), tools)[place].run(arguments)

    routed = [dataclasses.replace(tool, run=functools.partial(run, place)) for place, tool in enumerate(tools)]
    return f"{_BRIEFING}\n{jsonio.as_text(descriptions)}", routed


def serve(registry: SkillRegistry, http: str | None, on_listening: Callable[[str], object]) -> None:
    """Serve the six tools, and the skills extension for those skills that it finds valid."""
    from mcp.extensions.skills.catalog import SkillCatalog
    from mcp.extensions.skills.server import Skills

    from pipebee.tools.mcp.server import ToolServer

    catalogs = []
    for skill in registry.catalog.skills():
        try:
            paths = {path: skill.folder.resolve(path) for path in skill.folder.files() if path != "skill.md"}
            files = {
                f"{skill.name}/{path}": _bytes(full) for path, full in (paths | {"SKILL.md": skill.manifest}).items()
            }
            catalogs.append(SkillCatalog(files))
        except (ValueError, OSError, UsageError) as error:
            registry.catalog.warn(f"{skill.path}: offered only through the tools: {error}")
    tools = _tools(registry, *_READ_ONLY, "run_skill", "scheduler_tick")
    ToolServer("skills", tools, extensions=[Skills(SkillCatalog(*catalogs))]).serve(http, on_listening)


def _bytes(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
