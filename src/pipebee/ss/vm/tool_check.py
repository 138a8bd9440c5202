"""The check that a program's imports are there, and have the tools that it calls."""

import ast
from collections.abc import Iterator

from pipebee.core.errors import RecordError, UsageError, suggest
from pipebee.core.files import read_text
from pipebee.ss.errors import with_location
from pipebee.ss.language.nodes import Call
from pipebee.ss.vm.host import Host


def check_tools(host: Host, *, connect: bool) -> Iterator[str]:
    """Yield a warning for each import whose tools are not known, and raise UsageError for a tool that is not there.

    Only with `connect` is a server started or a Python file run. No tool is called.
    """
    program, imports = host.program, host.program.imports
    first_calls = {each.name: each for each in reversed(program.instructions) if isinstance(each, Call)}
    unknown: dict[str, int] = {}
    for call in sorted(first_calls.values(), key=lambda each: each.line):
        owner, _, member = call.name.partition(".")
        if owner not in imports or call.name in host.skills | host.instruction_names:
            continue
        if call.name in host.scripts:
            yield from check_tools(host.scripts[call.name], connect=connect)
            continue
        source, kind = host.imports.source(owner), imports[owner].kind
        try:
            if connect or (kind == "tools" and source.endswith(".toml")):
                host.imports.tool(call.name)
            elif kind != "tools" or (names := _possible_tools(source)) is None:
                unknown[owner] = imports[owner].line
            elif member and not names & {member, member.replace("-", "_")}:
                raise RecordError(f"{owner} has no tool {member}; {suggest(member, names)}")
        except (RecordError, UsageError) as error:
            raise with_location(UsageError(str(error)), program.source, [("", call.line)]) from None
    for owner, line in unknown.items():
        yield f"{program.source}:{line}: warning: the tools of {owner} were not checked; add --connect to start it"


def _possible_tools(path: str) -> set[str] | None:
    """The names that a Python file may give to tools, without running it. None if only running it can tell."""
    try:
        tree = ast.parse(read_text(path))
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{path}: {error}") from None
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                names.add(name)
            case ast.ImportFrom(names=aliases):
                names.update(alias.asname or alias.name for alias in aliases)
            case ast.keyword("name", ast.Constant(str(name))):
                names.add(name)
            case ast.Call(ast.Name("tool") | ast.Attribute(attr="tool"), arguments, keywords):
                if arguments or any(k.arg == "name" and not isinstance(k.value, ast.Constant) for k in keywords):
                    return None
    return None if "*" in names else names
