"""A script's text to a Program: lexer, parser, checker, vibe lines, compiler."""

import itertools
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from pipebee.core import limits
from pipebee.core.files import read_text
from pipebee.ss import ir
from pipebee.ss.checker import check
from pipebee.ss.compiler import compile_program
from pipebee.ss.errors import DecodeError, Mistake, Problem
from pipebee.ss.parser import parse

if TYPE_CHECKING:
    from pipebee.llm.client import Client


def decode(
    text: str, source: str = "script", folder: str | None = None, client: Callable[[], "Client"] | None = None
) -> ir.Program:
    """Raises DecodeError. Imports are found from `folder`, by default that of `source`.

    Vibe lines are rewritten by the model of `client()`, and without a `client` are refused.
    """
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

    def refuse(mistakes: Iterable[Mistake]) -> None:
        first = sorted(mistakes, key=lambda mistake: mistake.offset)[: limits.SS_PROBLEMS]
        if first:
            raise DecodeError(_problem(mistake, text, source) for mistake in first)

    if (nul := text.find("\0")) >= 0:
        refuse([Mistake(nul, "this is a NUL byte; save the script as UTF-8 text")])
    mistakes: list[Mistake] = []
    statements = parse(text, mistakes)
    vibes = [statement for statement in statements if statement.kind == "vibe"]
    if client is None:
        mistakes += [Mistake(each.token.offset, "this is a vibe line; write it as a statement") for each in vibes]
    elif len(vibes) > limits.SS_VIBES:
        mistakes.append(Mistake(vibes[0].token.offset, f"more than {limits.SS_VIBES} vibe lines; is this a script?"))
    refuse([*mistakes, *itertools.islice(check(statements, registers=not vibes), limits.SS_PROBLEMS)])
    if vibes and client:
        from pipebee.ss.vibes import rewritten

        statements = rewritten(statements, asked := client(), source, mistakes)
        refuse(mistakes or check(statements, registers=not asked.settings.dry_run))
    return compile_program(statements, source, os.path.abspath(os.path.dirname(source) if folder is None else folder))


def load(path: str, client: Callable[[], "Client"] | None = None) -> ir.Program:
    """The program in a file of IR or a script. A link to a script still finds that script's imports."""
    text = read_text(path)
    if ir.is_ir(text):
        return ir.read(text, path)
    return decode(text, path, os.path.dirname(os.path.realpath(path)) if os.path.isfile(path) else ".", client)


def _problem(mistake: Mistake, text: str, source: str) -> Problem:
    start = text.rfind("\n", 0, mistake.offset) + 1
    line = text[start:].partition("\n")[0]
    return Problem(source, text.count("\n", 0, start) + 1, mistake.offset - start + 1, str(mistake), line)
