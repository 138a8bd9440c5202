"""The IR, for people."""

from collections.abc import Iterator
from typing import Any

from pipebee.core import jsonio
from pipebee.ss.language.ir import Instruction, Program


def disassemble(program: Program) -> Iterator[str]:
    """A line for each declaration and instruction: its number, its line in the script, its op, its operands."""
    yield f"; {program.source}"
    for word, declared in (("input", program.inputs), ("output", program.outputs)):
        for each in declared:
            yield f"; {word} ${each.name} as {each.type}" + (f": {_shown(each.path)}" if each.path else "")
    depth = 0
    for index, instruction in enumerate(program.instructions):
        op = instruction["op"]
        depth -= op in ("ELSE", "END")
        yield f"{index:04} {instruction['line']:>4}  {'  ' * min(depth, 20)}{op:<6} {_operands(instruction)}".rstrip()
        depth += op in ("IF", "ELSE", "LOOP", "DEF")


def _operands(instruction: Instruction) -> str:
    get = instruction.get
    arguments = [_shown(each) for each in get("args", [get("value")] if "value" in instruction else ())]
    if "selections" in instruction:
        tags = [tag for clauses in instruction["selections"] for tag, _ in clauses]
        arguments = [f"<{tag}> {argument}" for tag, argument in zip(tags, arguments, strict=True)]
    parts = [
        get("name") and f"%{get('name')}",
        *(f"${name}" for name in get("params", ())),
        *arguments,
        *(f"{name}={_shown(value)}" for name, value in get("named", {}).items()),
        get("as") and f"as {jsonio.as_text(get('as'))}",
        get("source") and f"({get('kind')}) from {get('source')}",
        get("to") and f"-> ${get('to')}",
        get("vibe") and f"; vibe: {get('vibe')}",
    ]
    return " ".join(filter(None, parts))


def _shown(value: list[Any]) -> str:
    op, *parts = value
    if op == "const":
        return jsonio.dumps(parts[0]).decode().replace("$", "\\$")
    if op in ("reg", "field"):
        return f"${parts[0]}" if op == "reg" else ".".join([_shown(parts[0]), *parts[1:]])
    shown = [_shown(part) for part in parts]
    if op == "text":
        return '"' + "".join(each[1:-1] if each[0] == '"' else f"${{{each.lstrip('$')}}}" for each in shown) + '"'
    if op == "list":
        return f"[{', '.join(shown)}]"
    if op == "object":
        return "{" + ", ".join(map(": ".join, zip(shown[::2], shown[1::2], strict=True))) + "}"
    return f"({op} {shown[0]})" if len(shown) == 1 else f"({f' {op} '.join(shown)})"
