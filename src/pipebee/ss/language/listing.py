"""The disassembler, which prints the IR for people."""

from collections.abc import Iterator

from pipebee.core import jsonio
from pipebee.ss.language.ir import Program
from pipebee.ss.language.nodes import (
    OPENS_BLOCK,
    Assign,
    Call,
    Const,
    Def,
    Else,
    End,
    Expression,
    Fail,
    Field,
    If,
    Import,
    Infer,
    Instruction,
    Invocation,
    Loop,
    Operation,
    Recommend,
    Register,
    Return,
    Try,
)


def disassemble(program: Program) -> Iterator[str]:
    """A line for each declaration and instruction: its number, its line in the script, its op, its operands."""
    yield f"; {program.source}"
    for word, declared in (("input", program.inputs), ("output", program.outputs)):
        for name, kind, _, path, default in declared:
            yield f"; {word} ${name} as {kind}" + (
                f": {_shown(path)}" if path else f" = {_shown(default)}" if default else ""
            )
    depth = 0
    for index, each in enumerate(program.instructions):
        depth -= isinstance(each, Else | End)
        yield f"{index:04} {each.line:>4}  {'  ' * min(depth, 20)}{each.op:<6} {' '.join(_operands(each))}".rstrip()
        depth += isinstance(each, OPENS_BLOCK)


def _operands(instruction: Instruction) -> Iterator[str]:
    match instruction:
        case Call(args, name, named):
            yield from (f"%{name}", *map(_shown, args))
            yield from (f"{key}={_shown(value)}" for key, value in named.items())
        case Infer([prompt], shape, model):
            yield _shown(prompt) + (f" as {jsonio.as_text(shape)}" if shape else "") + (model and f" using {model}")
        case Recommend(args, selections):
            tags = [clause.tag for clauses in selections for clause in clauses]
            yield from (f"<{tag}> {_shown(value)}" for tag, value in zip(tags, args, strict=True))
        case Def(name, params):
            yield " $".join([f"%{name}", *params])
        case Import(name, kind, source):
            yield f"%{name} ({kind}) from {source}"
        case Assign(_, value) | Loop(_, value) | If(value) | Return(value) | Fail(value):
            yield _shown(value)
    if isinstance(instruction, Assign | Loop | Try | Invocation) and instruction.to:
        yield f"-> ${instruction.to}"
    if instruction.vibe:
        yield f"; vibe: {instruction.vibe}"


def _shown(value: Expression) -> str:
    match value:
        case Const(constant):
            return jsonio.dumps(constant).decode().replace("$", "\\$")
        case Register(name):
            return f"${name}"
        case Field(base, names):
            return ".".join([_shown(base), *names])
        case Operation(operator, operands):
            return _operation(operator, list(map(_shown, operands)))
    raise TypeError(value)


def _operation(op: str, shown: list[str]) -> str:
    if op == "text":
        return '"' + "".join(each[1:-1] if each[0] == '"' else f"${{{each.lstrip('$')}}}" for each in shown) + '"'
    if op == "list":
        return f"[{', '.join(shown)}]"
    if op in ("item", "item?"):
        return f"{shown[0]}[{shown[1]}]{op.removeprefix('item')}"
    if op == "object":
        return "{" + ", ".join(map(": ".join, zip(shown[::2], shown[1::2], strict=True))) + "}"
    return f"({op} {shown[0]})" if len(shown) == 1 else f"({f' {op} '.join(shown)})"
