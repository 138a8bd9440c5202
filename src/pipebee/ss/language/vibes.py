"""The vibe rewriter: a model turns lines of prose into statements, which may do only what each line says."""

import dataclasses
import re

from pipebee.core.errors import RecordError
from pipebee.core.parallel import ordered_map
from pipebee.llm import models
from pipebee.llm.ask import ask
from pipebee.llm.client import Client
from pipebee.llm.questions import TRIES, Question
from pipebee.llm.replies import drain
from pipebee.llm.types import Message, NotSent
from pipebee.ss.errors import SourceError
from pipebee.ss.language.checker import callables
from pipebee.ss.language.nodes import Assign, Call
from pipebee.ss.language.parser import parse
from pipebee.ss.language.signatures import BUILT_IN, PURE, call_error
from pipebee.ss.language.tree import Statement, Vibe

_INSTRUCTIONS = """\
Rewrite the user's line of prose as statements of a small script language. Reply with only the statements, \
one a line, as few as will do. The only forms are:
$name = "text, which may hold $registers"
$name = infer "a prompt for a language model, holding the $registers that it needs"
$name = %function $register "text" key=value
%function $register "text"
Call a function only if the line names it, or if it is one of: {pure}. Use infer for anything else.
Keep the line's register names. If it names none for its result, use $result.
Functions: {functions}"""
_REGISTERS_SHOWN = 200


def rewritten(statements: list[Statement], client: Client, source: str, errors: list[SourceError]) -> list[Statement]:
    """The statements, with each vibe line replaced. Each rewrite is reported, and what failed goes to `errors`."""
    functions, imports = callables(statements)
    pure = [name for name in PURE if name not in functions and name not in imports]
    usages = [
        *(f"%{name} {usage}" for name, (_, _, usage) in BUILT_IN.items() if name not in functions),
        *(" $".join([f"%{name}", *params]) for name, params in functions.items()),
        *(f"%{name}{'.TOOL' * (kind in ('server', 'tools'))} key=value" for name, kind in imports.items()),
    ]
    registers = list(dict.fromkeys(f"${name}" for each in statements for name in each.sets))[:_REGISTERS_SHOWN]
    system = _INSTRUCTIONS.format(pure=", ".join(f"%{name}" for name in pure), functions="; ".join(usages))
    system += f"\nRegisters: {' '.join(registers)}" if registers else ""

    model = models.choose(client.config, "ss-decode", client.settings.model)  # also under ss-vm -p
    spec = model.spec if model.chosen_by.startswith("ai.routing") else None

    def fault_in(parsed: list[Statement], line: str) -> str:
        if not parsed or any(not isinstance(each.node, Assign) for each in parsed):
            return "only assignments and calls may stand for it"
        words = set(re.findall(r"[\w-]+", line.casefold()))
        for call in (site.call for each in parsed for site in each.calls if isinstance(site.call, Call)):
            if call.name not in pure and not words.issuperset(call.name.casefold().split(".")):
                return f"it calls %{call.name}, which the line does not name"
            if fault := call_error(call, functions, imports):
                return fault
        return ""

    def rewrite(vibe: Statement) -> tuple[str, list[Statement]] | SourceError:
        messages: tuple[Message, ...] = (Message("user", vibe.vibe),)
        for _ in range(TRIES):
            try:
                reply = drain(ask(client, Question(messages, system, model=spec))).text
            except NotSent:
                return "", []
            except RecordError as error:
                raise RecordError(f"{source}:{vibe.token.line}: {error}") from None
            fenced = re.search(r"```[^\n]*\n(.*?)```", reply, re.DOTALL)
            text = (fenced[1] if fenced else reply).strip().strip("`")
            wrong: list[SourceError] = []
            parsed = parse(text, wrong)
            if not (fault := str(wrong[0]) if wrong else fault_in(parsed, vibe.vibe)):
                return text, [_at(each, vibe) for each in parsed]
            messages += (Message("assistant", reply), Message("user", f"Refused: {fault}. Try again:\n{vibe.vibe}"))
        return SourceError(
            vibe.token.offset, f"the model's rewrite is refused: {fault}; write this line as a statement"
        )

    vibes = [each for each in statements if isinstance(each.node, Vibe)]
    results = (each for batch in ordered_map(rewrite, vibes, client.jobs(client.model(spec))) for each in batch)
    replaced: list[Statement] = []
    for statement in statements:
        if not isinstance(statement.node, Vibe):
            replaced.append(statement)
        elif isinstance(result := next(results), SourceError):
            errors.append(result)
        else:
            for line in result[0].splitlines():
                client.settings.report(f"{source}:{statement.token.line}: vibe line read as: {line}")
            replaced += result[1]
    return replaced


def _at(statement: Statement, vibe: Statement) -> Statement:
    """A statement of the model's, placed at the line that it stands for."""
    for site in statement.calls:
        site.offset = vibe.token.offset
    reads = [(name, vibe.token.offset) for name, _ in statement.reads]
    return dataclasses.replace(statement, token=vibe.token, reads=reads, vibe=vibe.vibe)
