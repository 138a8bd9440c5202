"""The decoder, which runs the lexer, parser, checker, vibe rewriter and compiler to turn a script into a Program."""

import itertools
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from pipebee.core import limits
from pipebee.core.files import read_text
from pipebee.ss.errors import DecodeError, Problem, SourceError
from pipebee.ss.language import ir
from pipebee.ss.language.checker import check
from pipebee.ss.language.compiler import compile_program
from pipebee.ss.language.parser import parse
from pipebee.ss.language.tree import Statement, Vibe

if TYPE_CHECKING:
    from pipebee.llm.client import Client


def decode(
    text: str, source: str = "script", folder: str | None = None, client: Callable[[], "Client"] | None = None
) -> ir.Program:
    """Compile a script. Raises DecodeError. Imports are found from `folder`, by default that of `source`.

    Vibe lines are rewritten by the model of `client()`, and without a `client` are refused.
    """
    text = plain(text)
    statements = checked_statements(text, source, strict=client is None)
    if client and any(isinstance(each.node, Vibe) for each in statements):
        from pipebee.ss.language.vibes import rewritten

        errors: list[SourceError] = []
        statements = rewritten(statements, asked := client(), source, errors)
        _refuse(errors or check(statements, registers=not asked.settings.dry_run), text, source)
    return compile_program(statements, source, os.path.abspath(os.path.dirname(source) if folder is None else folder))


def plain(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def checked_statements(text: str, source: str, *, strict: bool) -> list[Statement]:
    """As far as a `plain` text can be decoded with no model: unless `strict`, vibe lines stay. Raises DecodeError."""
    if (nul := text.find("\0")) >= 0:
        _refuse([SourceError(nul, "this is a NUL byte; save the script as UTF-8 text")], text, source)
    errors: list[SourceError] = []
    statements = parse(text, errors)
    vibes = [statement for statement in statements if isinstance(statement.node, Vibe)]
    if strict:
        errors += [SourceError(each.token.offset, "this is a vibe line; write it as a statement") for each in vibes]
    elif len(vibes) > limits.SS_VIBES:
        errors.append(SourceError(vibes[0].token.offset, f"more than {limits.SS_VIBES} vibe lines; is this a script?"))
    _refuse([*errors, *itertools.islice(check(statements, registers=not vibes), limits.SS_PROBLEMS)], text, source)
    return statements


def load(path: str, client: Callable[[], "Client"] | None = None) -> ir.Program:
    """The program in a file of IR or a script. A link to a script still finds that script's imports."""
    text = read_text(path)
    if ir.is_ir(text):
        return ir.read(text, path)
    return decode(text, path, os.path.dirname(os.path.realpath(path)) if os.path.isfile(path) else ".", client)


def _refuse(errors: Iterable[SourceError], text: str, source: str) -> None:
    if first := sorted(errors, key=lambda error: error.offset)[: limits.SS_PROBLEMS]:
        raise DecodeError(_problem(error, text, source) for error in first)


def _problem(error: SourceError, text: str, source: str) -> Problem:
    start = text.rfind("\n", 0, error.offset) + 1
    line = text[start:].partition("\n")[0]
    return Problem(source, text.count("\n", 0, start) + 1, error.offset - start + 1, str(error), line)
