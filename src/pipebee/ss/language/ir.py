"""A Program, and its form as JSON Lines. docs/ss-vm.md describes the format."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pipebee.core import jsonio
from pipebee.core import limits as core_limits
from pipebee.core.errors import UsageError
from pipebee.ss.language.shapes import schema_of
from pipebee.ss.language.signatures import IMPORT_KINDS, INPUT_TYPES, OUTPUT_TYPES, call_fault, import_kind, is_reserved

FORMAT = "pipebee-ss"
VERSION = 1
Instruction = dict[str, Any]


class Declared(NamedTuple):
    """An input or an output. `path` is the expression that names the file of an `output ... as file`."""

    name: str
    type: str
    line: int
    path: list[Any] | None = None


class Program(NamedTuple):
    """`source` names the script in messages, and its imports are found from `folder`."""

    source: str
    folder: str
    inputs: list[Declared]
    outputs: list[Declared]
    instructions: list[Instruction]

    def records(self) -> list[dict[str, Any]]:
        """The IR: the header, then the instructions."""
        header: dict[str, Any] = {"format": FORMAT, "version": VERSION, "source": self.source, "folder": self.folder}
        for key, declared in (("inputs", self.inputs), ("outputs", self.outputs)):
            header[key] = [{name: value for name, value in each._asdict().items() if value} for each in declared]
        return [header, *self.instructions]

    def having(self, op: str) -> Iterator[Instruction]:
        return (each for each in self.instructions if each["op"] == op)

    def fixed(self) -> dict[str, list[Any]]:
        """The registers that are set in only one place: the expression assigned, or ["input", NAME]."""
        found = {name: ["input", name] for name in ("prompt", *(each.name for each in self.inputs))}
        changes = Counter(found.keys())
        for each in self.instructions:
            changes.update([*each.get("params", ()), each.get("to", "")])
            if each["op"] == "CALL" and each["name"] == "append":
                changes[each["args"][0][1]] += 1
            elif each["op"] == "ASSIGN":
                found[each["to"]] = each["value"]
        return {name: value for name, value in found.items() if changes[name] == 1}


def partners(instructions: list[Instruction]) -> dict[int, int]:
    """Where each IF, ELSE, LOOP and DEF is closed, by an ELSE or an END; and which of them each END closes."""
    found: dict[int, int] = {}
    blocks: list[int] = []
    for index, instruction in enumerate(instructions):
        op = instruction["op"]
        if op in ("ELSE", "END"):
            if not blocks or (op == "ELSE" and instructions[blocks[-1]]["op"] != "IF"):
                raise _Invalid(f"this {op} closes nothing", index)
            found[index], found[blocks[-1]] = blocks[-1], index
            blocks.pop()
        if blocks and op in ("DEF", "IMPORT", "HALT"):
            raise _Invalid(f"{op} comes before the END of a block", index)
        if op in ("IF", "ELSE", "LOOP", "DEF"):
            blocks.append(index)
    return found


class _Invalid(Exception):
    """What is wrong, and the index of the instruction; -1 for the header."""


def is_ir(text: str) -> bool:
    """No script starts as JSON does."""
    return text.lstrip().startswith("{")


def read(text: str, name: str) -> Program:
    """The program in some IR, all of which has been found sound. Raises UsageError."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise UsageError(f"{name}: there is no program; pipe in what ss-decode writes, or use -p FILE")
    if not is_ir(text):
        raise UsageError(f"{name}:{lines[0][0]}: this is not IR; pass a script through ss-decode, or use -p FILE")
    try:
        header, *instructions = (_object(line, index) for index, (_, line) in enumerate(lines, -1))
        program = _program(header, instructions)
        _check(program)
    except _Invalid as invalid:
        raise UsageError(f"{name}:{lines[invalid.args[1] + 1][0]}: invalid IR: {invalid.args[0]}") from None
    return program


def _object(line: str, index: int) -> dict[str, Any]:
    try:
        if isinstance(value := jsonio.loads(line.encode(errors="replace")), dict):
            return value
    except ValueError:
        pass
    raise _Invalid("this line is not a whole JSON object; decode the script again", index)


def _program(header: dict[str, Any], instructions: list[Instruction]) -> Program:
    if header.get("format") != FORMAT:
        raise _Invalid("the header is missing; records are read with -p FILE --each", -1)
    if header.get("version") != VERSION:
        raise _Invalid(f"it is not of version {VERSION}; decode the script again", -1)
    _check_fields(header, "format version source folder inputs outputs", -1)
    for key, types in (("inputs", INPUT_TYPES), ("outputs", OUTPUT_TYPES)):
        for each in header[key]:
            has_path = key == "outputs" and each.get("type") == "file"
            _check_fields(each, "name type line" + " path" * has_path, -1)
            if each["type"] not in types:
                raise _Invalid(f"{each['name']} is not of a known type", -1)
    inputs, outputs = ([Declared(**each) for each in header[key]] for key in ("inputs", "outputs"))
    return Program(header["source"], header["folder"], inputs, outputs, instructions)


def _check(program: Program) -> None:
    instructions = program.instructions
    for index, instruction in enumerate(instructions):
        if not isinstance(op := instruction.get("op"), str) or op not in _FIELDS:
            raise _Invalid(f"there is no op {jsonio.as_text(op)[:40]}", index)
        _check_fields(instruction, f"op line vibe? {_FIELDS[op]}", index)
        if op == "HALT" and index != len(instructions) - 1:
            raise _Invalid("more follows the HALT", index + 1)
    if not instructions or instructions[-1]["op"] != "HALT":
        raise _Invalid("it ends without HALT, so it was cut off; decode the script again", len(instructions) - 1)
    partners(instructions)
    functions = {each["name"]: each["params"] for each in program.having("DEF")}
    imports = {each["name"]: each["kind"] for each in program.having("IMPORT")}
    names: set[str] = set()
    for index, each in enumerate(instructions):
        op, fault = each["op"], ""
        if op == "CALL":
            fault = call_fault(each["name"], each["args"], each.get("named", ()), functions, imports)
        elif op in ("INFER", "RECOMMEND"):
            wanted = sum(map(len, each["selections"])) if op == "RECOMMEND" else 1
            fault = f"{op} has the wrong number of args" if len(each["args"]) != wanted else ""
        elif op in ("DEF", "IMPORT"):
            if each["name"] in names or "." in each["name"] or is_reserved(each["name"], op == "DEF"):
                fault = f"the name {each['name']} cannot be used"
            names.add(each["name"])
            if op == "IMPORT" and import_kind(each["source"], each["kind"] == "skill") != each["kind"]:
                fault = "its source is not of its kind"
        if fault:
            raise _Invalid(fault, index)


def _check_fields(record: dict[str, Any], wanted: str, index: int) -> None:
    names = {name.rstrip("?"): name.endswith("?") for name in wanted.split()}
    for name in record.keys() - names.keys():
        raise _Invalid(f"the field {name[:40]} does not belong here", index)
    for name, is_optional in names.items():
        if not (_VALID[name](record[name]) if name in record else is_optional):
            raise _Invalid(f"the field {name} is missing or malformed", index)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[\w.-]+", value))


def _list_of(is_valid: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(is_valid, value))


def _is_expression(value: Any, depth: int = 0) -> bool:
    if not (isinstance(value, list) and value and isinstance(value[0], str)) or depth > core_limits.NESTING:
        return False
    op, *parts = value
    if op == "const":
        return len(parts) == 1 and not isinstance(parts[0], list | dict)
    if op == "reg":
        return len(parts) == 1 and _is_name(parts[0])
    if op == "field":
        return len(parts) > 1 and _is_expression(parts[0], depth + 1) and all(map(_is_name, parts[1:]))
    if op in ("text", "list", "and", "or", "object"):
        fits = len(parts) % 2 == 0 if op == "object" else bool(parts) or op == "list"
    else:
        fits = len(parts) == _OPERANDS.get(op)
    return fits and all(_is_expression(part, depth + 1) for part in parts)


def _is_shape(value: Any) -> bool:
    try:
        return bool(schema_of(value))
    except UsageError:
        return False


def _is_clause(value: Any) -> bool:
    from pipebee.ss.language.markup import CLAUSES

    is_pair = isinstance(value, list) and len(value) == 2
    return is_pair and value[0] in CLAUSES and type(value[1]) in (int, float) and abs(value[1]) < 1e300


_OPERANDS = {"not": 1, "escape": 1, **dict.fromkeys(("==", "!=", "<", ">", "<=", ">="), 2)}
_FIELDS = {
    "ASSIGN": "to value",
    "CALL": "to? name args named?",
    "INFER": "to? args as?",
    "RECOMMEND": "to? args selections",
    "IF": "value",
    "ELSE": "",
    "LOOP": "to value",
    "DEF": "name params",
    "RETURN": "value",
    "END": "",
    "IMPORT": "name kind source",
    "HALT": "",
}
_VALID: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("op", "format", "source", "folder", "type"), _is_text),
    **dict.fromkeys(("to", "name"), _is_name),
    **dict.fromkeys(("line", "version"), lambda value: type(value) is int and 0 < value < 2**31),
    **dict.fromkeys(("inputs", "outputs"), _list_of(lambda value: isinstance(value, dict))),
    **dict.fromkeys(("value", "path"), _is_expression),
    "vibe": lambda value: isinstance(value, str),
    "args": _list_of(_is_expression),
    "named": lambda value: isinstance(value, dict) and all(map(_is_expression, value.values())),
    "as": _is_shape,
    "selections": _list_of(_list_of(_is_clause)),
    "params": _list_of(_is_name),
    "kind": lambda value: value in IMPORT_KINDS,
}
