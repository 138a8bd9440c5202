"""The types, imports and built-in functions of the language. Both scripts and IR are checked against them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pipebee.core.errors import UsageError, suggest
from pipebee.core.text import count
from pipebee.ss.language.nodes import ARITHMETIC, Call, Const, Register, Shape

INPUT_TYPES = ("string", "number", "file", "repo", "json")
OUTPUT_TYPES = ("string", "report", "json", "file")
IMPORT_KINDS = ("server", "tools", "prompt", "skill", "script")
CLAUSES = ("from", "match", "reject", "min", "max", "contains", "matches", "rank", "limit")

_ANY = 10**9
# The fewest and the most arguments, and how a call looks.
BUILT_IN = {
    "read": (1, 1, "PATH"),
    "write": (2, 2, "PATH VALUE"),
    "append_to_file": (2, 2, "PATH VALUE"),
    "list_files": (0, 1, "[FOLDER]"),
    "add": (2, _ANY, "NUMBER NUMBER..."),
    "sum": (1, 1, "LIST"),
    "append": (2, 2, "$list VALUE"),
    "join": (1, 2, "LIST [SEPARATOR]"),
    "length": (1, 1, "VALUE"),
    "split": (1, 2, "TEXT [SEPARATOR]"),
    "slice": (2, 3, "VALUE START [END]"),
    "lower": (1, 1, "TEXT"),
    "urlencode": (1, 1, "TEXT"),
    "print": (0, _ANY, "VALUE..."),
}
PURE = ("add", "sum", "append", "join", "length", "split", "slice", "lower", "urlencode")
READS = ("read", "list_files")
WRITES = ("write", "append_to_file")
# Functions of other languages, and what to write here.
_INSTEAD = {
    **dict.fromkeys(("len", "count", "size"), "write %length VALUE"),
    **dict.fromkeys(("contains", "includes", "has", "find"), "write PART in TEXT, or ITEM in LIST"),
    **dict.fromkeys(
        ("startswith", "starts_with", "endswith", "ends_with"), "write TEXT starts with PART, or ends with"
    ),
    **dict.fromkeys(("sub", "subtract", "mul", "multiply", "div", "divide"), "write $a - $b, $a * $b or $a / $b"),
    **dict.fromkeys(("substring", "substr", "head", "first", "take"), "write %slice VALUE START END"),
    **dict.fromkeys(("fail", "exit", "error", "raise"), 'write fail "why"'),
    "get": "write $object[$key], and add ? if it may be absent",
    "concat": 'put registers in text, as in "$a$b"',
    "infer": 'write infer "PROMPT", with no %',
}


def is_reserved(name: str, by_function: bool) -> bool:
    """A function may take the name of a built-in that the syntax does not depend on, and an import of a pure one."""
    return name in (("append", "append_to_file") if by_function else ("append", "print", *READS, *WRITES))


def import_kind(source: str, is_skill: bool = False) -> str:
    """One of IMPORT_KINDS, or "" if nothing can be imported from `source`."""
    if not source.isprintable():
        return ""
    if source.startswith("anthropic:"):
        return "prompt" if re.fullmatch(r"anthropic://skills/\w[\w-]*", source) else ""
    if re.match(r"(uvx|npx|https?)://.|stdio:.", source):
        return "" if is_skill else "server"
    if source.endswith(".md"):
        return "prompt"
    if is_skill:
        return "skill" if source else ""
    if source.endswith(".ss"):
        return "script"
    return "server" if source.endswith(".json") else "tools" if source.endswith((".py", ".toml")) else ""


def schema_of(shape: Shape) -> dict[str, Any]:
    """The JSON Schema of the type after `infer "..." as`. Raises UsageError if it is not a type."""
    from pipebee.llm.schema import closed_object, short_type

    if isinstance(shape, str) and len(shape) < 1000 and shape.count("?") + shape.count("[") < 10:
        return short_type(shape)
    if isinstance(shape, list) and len(shape) == 1:
        return {"type": "array", "items": schema_of(shape[0])}
    if isinstance(shape, dict) and shape:
        return closed_object({name: schema_of(inner) for name, inner in shape.items()})
    raise UsageError("expected a type: bool, number, string, list, [TYPE] or {name: TYPE}")


def call_error(call: Call, functions: Mapping[str, Sequence[str]], imports: Mapping[str, str]) -> str:
    """What is wrong with a call, if anything. `functions` gives parameters, and `imports` kinds."""
    name, arguments, named = call.name, call.args, call.named
    owner, _, member = name.partition(".")
    if owner in imports:
        if member == "instructions" and imports[owner] in ("prompt", "skill"):
            return f"%{name} takes no arguments" if arguments or named else ""
        if member and imports[owner] == "prompt":
            return f"{owner} is only instructions; call %{owner} or %{owner}.instructions"
        return ""
    if name in functions:
        params = functions[name]
        if len(arguments) + len(named) != len(params):
            return f"%{name} takes {count(len(params), 'argument')}, not {len(arguments) + len(named)}"
        rest = params[len(arguments) :]
        return next((f"%{name} has no ${key} to fill; {suggest(key, rest)}" for key in named if key not in rest), "")
    if name not in BUILT_IN:
        if member:
            return f"nothing is imported as {owner}; {suggest(owner, imports) if imports else 'add an import'}"
        return f"there is no function %{name}; {_INSTEAD.get(name) or suggest(name, [*functions, *imports, *BUILT_IN])}"
    least, most, usage = BUILT_IN[name]
    if named:
        return f"%{name} takes no key=value; quote it if it is text"
    if not least <= len(arguments) <= most:
        if any(isinstance(each, Const) and each.value in (*ARITHMETIC, "in", "starts", "ends") for each in arguments):
            return f"a call beside an operator needs brackets: (%{name} {usage})"
        return f"%{name} does not take {count(len(arguments), 'argument')}; write %{name} {usage}"
    return f"write %append {usage}" if name == "append" and not isinstance(arguments[0], Register) else ""
