"""Views of scripts and of the guide: highlighting, problems and diffs. Nothing here asks a model or opens an import."""

import functools
import html
import re
from collections.abc import Iterator
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import missing_extra
from pipebee.ss import reference
from pipebee.ss.create.generator import HEREDOC
from pipebee.ss.errors import DecodeError
from pipebee.ss.language import lexer
from pipebee.ss.language.compiler import compile_program
from pipebee.ss.language.decode import checked_statements, plain
from pipebee.ss.language.ir import Declared, Program
from pipebee.ss.language.parser import parse
from pipebee.ss.language.tree import Vibe
from pipebee.ss.web.failures import located
from pipebee.ss.web.line_diff import matching_lines

try:
    import pygments
    from markdown_it import MarkdownIt
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import get_lexer_by_name
except ImportError as error:
    raise missing_extra("web", error) from None

Piece = tuple[str, str]

_VIBE = "a vibe line: a model will rewrite it when the script is run"
# Pygments' classes, so that one style sheet serves scripts and the guide's shell.
_CLASSES = {"keyword": "k", "register": "nv", "call": "nf", "key": "na", "number": "m", "constant": "kc"}
_CLASSES |= {"string": "s", "prompt": "s", "heredoc": "s", "comment": "c", "prose": "ge", "symbol": "o"}
_INSERTED = r"\\.|(\$\{[\w.$?\[\]-]+\}|\$" + lexer.NAME + ")"
_INSIDE = {"string": _INSERTED, "prompt": _INSERTED, "heredoc": rf'{_INSERTED}|(</?\w+|(?<=[\w"])/?>)'}


def _pieces(text: str) -> Iterator[Piece]:
    at = 0
    for token in lexer.tokens(text):
        if (name := _CLASSES.get(token.kind)) and token.offset >= at:
            yield "", text[at : token.offset]
            at = 0
            for match in re.finditer(_INSIDE[token.kind], token.text) if token.kind in _INSIDE else ():
                if match.lastindex:
                    yield name, token.text[at : match.start()]
                    yield "nv" if match[1] else "nt", match[0]
                    at = match.end()
            yield name, token.text[at:]
            at = token.offset + len(token.text)
    yield "", text[at:]


def highlighted(text: str) -> list[list[Piece]]:
    """Each line in pieces, which joined are that line."""
    lines: list[list[Piece]] = [[]]
    for name, piece in _pieces(text):
        for index, part in enumerate(piece.split("\n")):
            lines += [[]] * bool(index)
            lines[-1] += [(name, part)] * bool(part)
    return lines


def checked(text: str, *, strict: bool) -> dict[str, Any]:
    """A script's problems, inputs, outputs and highlighted lines. Unless `strict`, vibe lines follow the errors."""
    text, problems = plain(text), []
    program: Program | None = None
    try:
        statements = checked_statements(text, "script", strict=strict)
        program = compile_program([each for each in statements if not isinstance(each.node, Vibe)], "script", ".")
    except DecodeError as error:
        statements, problems = [] if strict else parse(text, []), list(map(located, error.problems))
    vibes = [each for each in statements if isinstance(each.node, Vibe)][: limits.SS_VIBES]
    problems += [{"line": each.token.line, "column": 1, "message": _VIBE, "vibe": True} for each in vibes]
    if program and not program.inputs and any(re.search(r"\$\{?prompt\b", each.vibe) for each in vibes):
        program = program._replace(inputs=[Declared("prompt", "string", 1)])
    declared = {key: program and [each.describe() for each in getattr(program, key)] for key in ("inputs", "outputs")}
    return {**declared, "problems": problems, "lines": highlighted(text)}


def diff(old: str, new: str) -> list[tuple[str, list[Piece]]]:
    """Every line of both, marked " ", "-" or "+"."""
    old, new = (plain(each).removesuffix("\n") for each in (old, new))
    before, after = (highlighted(each) if each else [] for each in (old, new))
    lines: list[tuple[str, list[Piece]]] = []
    old_start = new_start = 0
    for old_at, new_at in [
        *matching_lines(old.split("\n") if old else [], new.split("\n") if new else []),
        (len(before), len(after)),
    ]:
        lines += [("-", each) for each in before[old_start:old_at]]
        lines += [("+", each) for each in after[new_start:new_at]]
        lines += [(" ", each) for each in after[new_at : new_at + 1]]
        old_start, new_start = old_at + 1, new_at + 1
    return lines


@functools.cache
def guide() -> str:
    """The language reference as HTML."""
    markdown = MarkdownIt("js-default", {"highlight": _example})
    for rule in ("link_open", "link_close"):  # they lead to pages of the manual, which is not served
        markdown.add_render_rule(rule, lambda *_: "")
    return str(markdown.render(reference()))


def _example(code: str, language: str, attributes: str) -> str:
    """Shell, with the scripts that it writes."""

    def outside(text: str) -> str:
        shown = get_lexer_by_name(language or "text", stripnl=False)
        return str(pygments.highlight(text, shown, HtmlFormatter(nowrap=True)))

    parts, at = [], 0
    for match in HEREDOC.finditer(code):
        parts.append(outside(code[at : match.start(1)]))
        parts += [f'<span class="{name}">{html.escape(piece)}</span>' for name, piece in _pieces(match[1])]
        at = match.end(1)
    return "".join([*parts, outside(code[at:])])
