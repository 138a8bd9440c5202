"""A script as a tool: its inputs are the parameters, and its first comment is the description."""

import contextlib
import os
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.files import read_text
from pipebee.llm.client import Client, Settings
from pipebee.ss.language.decode import load
from pipebee.ss.language.ir import Declared
from pipebee.ss.language.lexer import tokens
from pipebee.ss.vm.host import Host
from pipebee.ss.vm.inputs import bind, by_name
from pipebee.ss.vm.machine import Machine
from pipebee.tools.folder import resolve_record_path
from pipebee.tools.tool import Tool, ToolResult

_SCHEMAS: dict[str, dict[str, Any]] = {
    "string": {"type": "string"},
    "number": {"type": "number"},
    "file": {"type": "string", "description": "The path of a file in the working folder."},
    "repo": {"type": "string", "description": "A repository's path or address."},
    "json": {"description": "Any JSON value."},
}


def script_tool(path: str, client: Client | None = None) -> Tool:
    """The tool that runs a script, which may have no vibe lines. With no `client`, each call is a run of its own."""
    program = load(path)
    with Host(program, lambda: client or Client("ss-vm", Settings())) as checked:  # a missing import is found now
        read_only = not checked.has_effects

    def run(arguments: dict[str, Any]) -> ToolResult:
        try:
            given = by_name(program, [], arguments)
            for name in (each.name for each in program.inputs if each.type == "file"):
                if given.get(name) is not None:  # a model chose it
                    given[name] = resolve_record_path(
                        jsonio.as_text(given[name]), remedy="name a file in the working folder"
                    )
            inputs = bind(program, given)
        except UsageError as error:
            raise RecordError(str(error)) from None
        with contextlib.ExitStack() as stack:
            own = client or stack.enter_context(Client("ss-vm", Settings()))
            machine = Machine(stack.enter_context(Host(program, lambda: own, jobs=own.settings.jobs)), inputs)
            machine.run()
        return ToolResult(
            str(jsonio.as_text(machine.value)), machine.value if isinstance(machine.value, dict) else None
        )

    parameters = {
        "type": "object",
        "properties": {each.name: _schema(each) for each in program.inputs},
        "required": [each.name for each in program.inputs if not each.default],
        "additionalProperties": False,
    }
    return Tool(os.path.basename(path).removesuffix(".ss"), _description(path), parameters, run, read_only, path)


def _schema(declared: Declared) -> dict[str, Any]:
    default = declared.describe().get("default")
    return _SCHEMAS[declared.type] | ({} if default is None else {"default": default})


def _description(path: str) -> str:
    """The comments that the script starts with."""
    lines = []
    for token in tokens(read_text(path)):
        if token.kind not in ("comment", "newline"):
            break
        if token.kind == "comment" and not token.text.startswith("#!"):
            lines.append(token.text.lstrip("# "))
    return "\n".join(lines)
