"""What can be found wrong with well-formed statements before they run."""

from collections.abc import Iterator

from pipebee.core import limits
from pipebee.core.errors import suggest
from pipebee.ss.errors import Mistake
from pipebee.ss.language.parser import BLOCKS
from pipebee.ss.language.signatures import call_fault, is_reserved
from pipebee.ss.language.tree import Statement


def scoped(statements: list[Statement]) -> Iterator[tuple[str, Statement]]:
    """Each statement, after the name of the function that it is in; "" at the top level."""
    function, depth = "", 0
    for statement in statements:
        if statement.kind == "def":
            function, depth = statement.name or "?", 0
        yield function, statement
        depth = max(0, depth + (statement.kind in BLOCKS) - (statement.kind == "end"))
        function = function if depth else ""


def needs_prompt(statements: list[Statement]) -> bool:
    """Whether $prompt is an input, though none is declared: it is read, and not set first."""
    if any(statement.kind == "input" for statement in statements):
        return False
    own = {function for function, statement in scoped(statements) if function and "prompt" in statement.sets}
    for function, statement in scoped(statements):
        if function not in own and statement.kind != "output" and any(name == "prompt" for name, _ in statement.reads):
            return True
        if not function and "prompt" in statement.sets:
            return False
    return any(statement.kind == "output" and statement.name == "prompt" for statement in statements)


def check(statements: list[Statement], *, registers: bool = True) -> Iterator[Mistake]:
    """Names declared twice, unknown functions, wrong arguments, and (if `registers`) registers that nothing sets."""
    declared: dict[tuple[str, str], Statement] = {}
    for statement in statements:
        if statement.kind in ("def", "import", "input", "output") and statement.name:
            space = statement.kind if statement.kind in ("input", "output") else "call"
            if (first := declared.setdefault((space, statement.name), statement)) is not statement:
                yield Mistake(
                    statement.token.offset, f"{statement.name} is already declared at line {first.token.line}"
                )
            elif space == "call" and is_reserved(statement.name, statement.kind == "def"):
                yield Mistake(statement.token.offset, f"%{statement.name} is built in; choose another name")
    broken = {each.name for each in declared.values() if "broken" in each.fields}
    functions = {each.name: each.fields.get("params", ()) for each in declared.values() if each.kind == "def"}
    imports = {each.name: each.fields.get("kind", "") for each in declared.values() if each.kind == "import"}
    for statement in statements:
        for call in statement.calls:
            is_checked = call.op == "CALL" and call.name.partition(".")[0] not in broken
            if is_checked and (fault := call_fault(call.name, call.arguments, call.named, functions, imports)):
                yield Mistake(call.token.offset, fault)
    if registers:
        yield from _never_set(statements)


def _never_set(statements: list[Statement]) -> Iterator[Mistake]:
    """A function reads its callers' registers, so there any assignment counts."""
    anywhere, at_top = {"prompt": ""}, {"prompt"}
    for function, statement in scoped(statements):
        anywhere.update(dict.fromkeys(statement.sets, function))
        at_top.update(() if function else statement.sets)
    reported: set[str] = set()
    for function, statement in scoped(statements):
        for name, offset in statement.reads:
            if name in (anywhere if function else at_top) or name in reported or len(reported) > limits.SS_PROBLEMS:
                continue
            reported.add(name)
            if name in anywhere:
                yield Mistake(offset, f"${name} is set only inside %{anywhere[name]}; return it from there")
            else:
                close = suggest(name, anywhere)
                remedy = close if close.endswith("?") else "declare it with input, or write \\$ for a dollar sign"
                yield Mistake(offset, f"${name} is never set; {remedy.replace('mean ', 'mean $')}")
