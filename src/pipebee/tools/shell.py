"""Commands that a TOML file declares as tools. Arguments become argv, and no shell reads them."""

import os
import re
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import RecordError, UsageError, check_keys
from pipebee.core.files import parse_toml, read_text
from pipebee.core.process import run_bounded
from pipebee.core.template import Template
from pipebee.llm.schema import Schema, short_type
from pipebee.tools.tool import Tool, ToolResult, outcome

_KEYS = {
    "description": str,
    "command": list,
    "parameters": dict,
    "stdin": str,
    "cwd": str,
    "timeout": int | float,
    "ok_status": list,
    "read_only": bool,
    "destructive": bool,
}
_INTERPRETER = re.compile(r"(ba|da|z|k|fi|a)?sh|python[\d.]*|perl|ruby|node")
_TAKES_CODE = re.compile(r"-[a-zA-Z]*[ceEp]|--eval|--print")
_TAKES_SETTING = re.compile(r"[-+][a-z]*[oO]|-[WXr]|--require|--import")


def command_tools(path: str) -> list[Tool]:
    table = parse_toml(read_text(path), path)
    check_keys(table, ["tools"], path)
    if not (table.get("tools") and isinstance(table["tools"], dict)):
        raise UsageError(f"{path}: declare each tool in a table [tools.NAME]")
    return [_Command(path, name, declared).tool() for name, declared in table["tools"].items()]


class _Command:
    def __init__(self, path: str, name: str, declared: Any) -> None:
        self._name, self._declared, self._path = name, declared, path
        place = f"{path}: tools.{name}"
        check_keys(declared, _KEYS, place)
        for key, value in declared.items():
            if not isinstance(value, _KEYS[key]):
                raise UsageError(
                    f"{place}.{key} has the wrong type" + (", a list of words" if key == "command" else "")
                )
        self._words: list[str] = declared.get("command", [])
        if not (self._words and all(isinstance(word, str) for word in self._words)):
            raise UsageError(f'{place} needs a command, as in ["wc", "-l", "{{path}}"]')
        self._templates = [Template(word) for word in self._words]
        self._stdin = Template(declared.get("stdin", ""))
        self._check_no_code(place)
        used = [name for template in (*self._templates, self._stdin) for name in template.fields]
        typed = {**dict.fromkeys(used, "string"), **declared.get("parameters", {})}
        check_keys(typed, used, f"{place}.parameters")
        properties = {name: short_type(kind) if isinstance(kind, str) else kind for name, kind in typed.items()}
        if not all(isinstance(schema, dict) for schema in properties.values()):
            raise UsageError(
                f'{place}.parameters: each is a type such as "int", or a table such as {{type = "integer"}}'
            )
        properties = {
            name: {"type": "string"} | s if s.keys() <= {"description", "default"} else s
            for name, s in properties.items()
        }
        self._defaults = {name: schema["default"] for name, schema in properties.items() if "default" in schema}
        required = [name for name in properties if name not in self._defaults]
        self._schema = Schema(
            {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        )

    def _check_no_code(self, place: str) -> None:
        """No value may be the program: the first word, or what an interpreter among the words is to run."""
        needs_program, reads_options = True, False
        for before, word, template in zip(["", *self._words], self._words, self._templates, strict=False):
            is_code = reads_options and bool(_TAKES_CODE.fullmatch(before))
            if template.fields and (needs_program or is_code):
                raise UsageError(f"{place}: {{{template.fields[0]}}} would be run as code; pass it as a later argument")
            if not reads_options and _INTERPRETER.fullmatch(os.path.basename(word)):
                needs_program = reads_options = True
            elif not (word.startswith(("-", "+")) or _TAKES_SETTING.fullmatch(before)):
                needs_program, reads_options = False, is_code

    def tool(self) -> Tool:
        declared = self._declared
        read_only = declared.get("read_only", False)
        return Tool(
            self._name,
            declared.get("description", ""),
            self._schema.document,
            self._run,
            read_only,
            self._path,
            declared.get("destructive", False),
        )

    def _run(self, arguments: dict[str, Any]) -> ToolResult:
        values = {**self._defaults, **self._schema.check(arguments, "the arguments do not fit")}
        declared, folder = self._declared, os.path.dirname(os.path.abspath(self._path))
        argv = self._argv(values)
        argv[0] = os.path.join(folder, argv[0]) if "/" in argv[0] else argv[0]
        cwd = os.path.join(folder, os.path.expanduser(declared["cwd"])) if "cwd" in declared else None
        seconds = declared.get("timeout", limits.COMMAND_TOOL_SECONDS)
        try:
            finished = run_bounded(argv, seconds, text=self._stdin.fill(values), cwd=cwd)
        except UsageError as error:
            raise RecordError(error.problem, remedy=error.remedy) from None
        return outcome(finished, declared.get("ok_status", [0]))

    def _argv(self, values: dict[str, Any]) -> list[str]:
        argv: list[str] = []
        for index, (word, template) in enumerate(zip(self._words, self._templates, strict=True)):
            whole = values[template.fields[0]] if template.fields and word == f"{{{template.fields[0]}}}" else ""
            for each in [{template.fields[0]: item} for item in whole] if isinstance(whole, list) else [{}]:
                filled = template.fill({**values, **each})
                is_option = filled.startswith("-") and not word.startswith("-") and not isinstance(whole, int | float)
                if is_option and "--" not in self._words[:index]:
                    raise RecordError(f"{template.fields[0]} cannot start with -, or it would be taken for an option")
                argv += [filled] if whole is not None else []
        return argv
