"""Which tools a model is offered, and which of its calls need approval."""

import dataclasses
import fnmatch
import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pipebee.core import limits, terminal
from pipebee.core.errors import UsageError, suggest
from pipebee.core.process import run_bounded
from pipebee.core.text import excerpt
from pipebee.tools.tool import Tool, ToolResult

_NOT_RUNNABLE = (126, 127)  # a shell's statuses


def matches(names: Iterable[str], globs: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, glob) for glob in globs for name in names)


@dataclass(frozen=True)
class ToolPolicy:
    """`approve` is a shell command or a function. It gets each call that is not read-only, as a record."""

    only: Sequence[str] = ()
    excluded: Sequence[str] = ()
    read_only: bool = False
    yes: bool = False
    approve: str | Callable[[dict[str, Any]], object] | None = None

    def check(self, tools: Sequence[Tool]) -> None:
        """Refuse a pattern that matches nothing, since a misspelt one would restrict nothing or everything."""
        for flag, globs in (("--only", self.only), ("--except", self.excluded)):
            for glob in globs:
                if not any(matches(_names(tool), [glob]) for tool in tools):
                    raise UsageError(f"{flag} {glob} matches no tool", remedy=suggest(glob, {t.name for t in tools}))
        if tools and not any(map(self.offers, tools)):
            raise UsageError("no tool is left to offer", remedy="loosen --only, --except or --read-only")

    def offers(self, tool: Tool) -> bool:
        is_chosen = not self.only or matches(_names(tool), self.only)
        return is_chosen and not matches(_names(tool), self.excluded) and (tool.read_only or not self.read_only)

    def guarded(self, tool: Tool) -> Tool:
        """The tool, which runs only the calls that are approved. A refusal is its result."""

        def run(arguments: dict[str, Any]) -> ToolResult:
            if refusal := self._refusal(tool, arguments):
                return ToolResult(f"the call was not run: {refusal}", is_error=True)
            return tool.run(arguments)

        return tool if tool.read_only and not tool.destructive else dataclasses.replace(tool, run=run)

    def _refusal(self, tool: Tool, arguments: dict[str, Any]) -> str:
        call = {"tool": tool.name, "arguments": arguments, "origin": tool.origin, "destructive": tool.destructive}
        if callable(self.approve):
            return "" if self.approve(call) else "it was not approved"
        if self.approve is not None:
            return _ask_command(self.approve, call)
        if tool.destructive and not self.yes and terminal.is_attended():
            return "" if terminal.confirm(f"Run {tool.name} {json.dumps(arguments)}?") else "the user declined it"
        return ""


def _names(tool: Tool) -> set[str]:
    """A pattern may name a tool with or without the origin that `by_name` puts before a shared name."""
    prefix = os.path.splitext(os.path.basename(tool.origin))[0] + "_"
    return {tool.name, tool.name.removeprefix(prefix), *([prefix + tool.name] if tool.origin else [])}


def _ask_command(command: str, call: dict[str, Any]) -> str:
    if not command.strip():
        raise UsageError("--approve needs a command")
    finished = run_bounded(["sh", "-c", command], limits.COMMAND_TOOL_SECONDS, text=json.dumps(call) + "\n")
    if finished.status in _NOT_RUNNABLE:
        raise UsageError(f"--approve cannot run: {excerpt(finished.err.strip(), 200)}")
    if finished.status == 0 and not finished.cut_short:
        return ""
    return ": ".join(filter(None, ["it was not approved", finished.cut_short or excerpt(finished.out.strip(), 500)]))
