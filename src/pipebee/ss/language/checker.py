"""The checker: errors in well-formed statements that can be found before they run."""

from collections.abc import Iterable, Iterator

from pipebee.core import limits
from pipebee.ss.errors import SourceError
from pipebee.ss.language.nodes import Call, Def, End, Import
from pipebee.ss.language.parser import BLOCKS
from pipebee.ss.language.signatures import call_error, is_reserved
from pipebee.ss.language.tree import Declaration, InputStatement, OutputStatement, Statement


def scoped(statements: list[Statement]) -> Iterator[tuple[str, Statement]]:
    """Each statement, after the name of the function that it is in; "" at the top level."""
    function, depth = "", 0
    for statement in statements:
        if isinstance(statement.node, Def):
            function, depth = statement.node.name or "?", 0
        yield function, statement
        depth = max(0, depth + isinstance(statement.node, BLOCKS) - isinstance(statement.node, End))
        function = function if depth else ""


def needs_prompt(statements: list[Statement]) -> bool:
    """Whether $prompt is an input, though none is declared: it is read, and not set first."""
    if any(isinstance(statement.node, InputStatement) for statement in statements):
        return False
    own = {function for function, statement in scoped(statements) if function and "prompt" in statement.sets}
    for function, statement in scoped(statements):
        reads_it = any(name == "prompt" for name, _ in statement.reads)
        if reads_it and function not in own and not isinstance(statement.node, OutputStatement):
            return True
        if not function and "prompt" in statement.sets:
            return False
    return any(isinstance(each.node, OutputStatement) and each.node.name == "prompt" for each in statements)


def callables(statements: list[Statement]) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The parameters of each function, and the kind of each import."""
    functions = {each.node.name: each.node.params for each in statements if isinstance(each.node, Def)}
    return functions, {each.node.name: each.node.kind for each in statements if isinstance(each.node, Import)}


def check(statements: list[Statement], *, registers: bool = True) -> Iterator[SourceError]:
    """Names declared twice, unknown functions, wrong arguments, and (if `registers`) registers that nothing sets."""
    declared: dict[tuple[str, str], Statement] = {}
    broken: set[str] = set()
    for statement in statements:
        node, offset = statement.node, statement.token.offset
        if isinstance(node, Def | Import | Declaration) and node.name:
            namespace = statement.keyword if isinstance(node, Declaration) else "call"
            if (first := declared.setdefault((namespace, node.name), statement)) is not statement:
                yield SourceError(offset, f"{node.name} is already declared at line {first.token.line}")
            elif namespace == "call" and is_reserved(node.name, isinstance(node, Def)):
                yield SourceError(offset, f"%{node.name} is built in; choose another name")
            if first.is_broken:
                broken.add(node.name)
    functions, imports = callables(list(declared.values()))
    for site in (site for statement in statements for site in statement.calls):
        call = site.call
        if (
            isinstance(call, Call)
            and call.name.partition(".")[0] not in broken
            and (fault := call_error(call, functions, imports))
        ):
            yield SourceError(site.offset, fault)
    if registers:
        yield from _never_set(statements)


def _never_set(statements: list[Statement]) -> Iterator[SourceError]:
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
                yield SourceError(offset, f"${name} is set only inside %{anywhere[name]}; return it from there")
            else:
                yield SourceError(offset, f"${name} is never set; {_remedy(name, anywhere)}")


def _remedy(name: str, known: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name, known, n=1)
    return f"did you mean ${close[0]}?" if close else "declare it with input, or write \\$ for a dollar sign"
