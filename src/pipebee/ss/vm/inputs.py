"""Conversions of a program's inputs and outputs to their declared types."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError, UsageError, suggest
from pipebee.core.text import count
from pipebee.ss.language.ir import Declared, Program
from pipebee.ss.language.nodes import literal
from pipebee.ss.vm.builtin import read
from pipebee.ss.vm.values import FileText, as_number, json_in, shown


def by_name(program: Program, arguments: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    """`named`, and the arguments under the names of the inputs that are left. Raises UsageError."""
    names = [each.name for each in program.inputs] or ["prompt"]
    named = {name.lstrip("$"): value for name, value in named.items()}
    for name in named.keys() - {*names, "prompt"}:
        raise UsageError(f"{program.source} has no input {name}; {suggest(name, names)}")
    left = [name for name in names if name not in named]
    if len(arguments) > len(left):
        raise UsageError(f"{program.source} takes {count(len(left), 'argument')}, not {len(arguments)}; quote text")
    return {**named, **dict(zip(left, arguments, strict=False))}


def bind(program: Program, given: Mapping[str, Any]) -> dict[str, Any]:
    """The registers that a run starts with. Raises UsageError."""
    registers = {}
    for each in program.inputs:
        value = given.get(each.name)
        if each.default and value is None:
            value = literal(each.default)
            if value is None or each.type == "json":
                registers[each.name] = value
                continue
        elif each.name not in given:
            raise UsageError(f"{program.source}: the input {each.name} is missing; give it as an argument or by name")
        try:
            registers[each.name] = _typed(each.type, value)
        except RecordError as error:
            raise UsageError(f"{program.source}: the input {each.name}: {error}") from None
    if "prompt" not in registers and ("prompt" in given or registers):
        registers["prompt"] = given.get("prompt", next(iter(registers.values()), None))
    return registers


def _typed(kind: str, value: Any) -> Any:
    if kind == "number":
        return as_number(value)
    if kind == "json":
        return _json(value) if isinstance(value, str) else jsonio.loads(jsonio.dumps(value))
    if value is None:
        raise RecordError("it is null")
    text = value.__fspath__() if hasattr(value, "__fspath__") else jsonio.as_text(value)
    if kind != "file":
        return text
    content = FileText(read(text))
    content.path = text
    return content


def _json(text: str) -> Any:
    if (value := json_in(text)) is text:
        raise RecordError(f"{shown(text)} is not JSON")
    return value


def output_value(output: Declared, value: Any) -> Any:
    """Text that is to be `json` is parsed if it is JSON, and is otherwise a JSON string."""
    if output.type == "json":
        return json_in(value) if isinstance(value, str) else value
    return jsonio.as_text(value)
