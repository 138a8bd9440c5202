"""The inside of a string: its escapes and the registers that it inserts."""

import re
from collections.abc import Callable

from pipebee.ss.errors import SourceError
from pipebee.ss.language.lexer import NAME, STEP
from pipebee.ss.language.nodes import Const, Expression, Field, Operation, Register

OnRead = Callable[[str, int], None]

_INSERTION = rf"\$(?P<name>{NAME})|\$\{{(?P<path>{NAME}(?:{STEP}){{0,20}})\}}"
_UNICODE = r"u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|u(?i:(?!d[89a-f])[0-9a-f]{4})"
QUOTED = re.compile(rf"""\\(?P<escape>["'\\$ntr/]|{_UNICODE})|{_INSERTION}""")
UNQUOTED = re.compile(rf"\\(?P<escape>\$)|{_INSERTION}")
PATTERN = re.compile(rf"(?P<kept>\\.)|{_INSERTION}")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def register(path: str, offset: int, on_read: OnRead) -> Expression:
    """The expression for `x`, `x.a.b` or `x[$key]`. With a `?` after any step, every step may be absent."""
    name = re.split(r"[.\[]", path, maxsplit=1)[0]
    steps = [step.rstrip("?") for step in re.findall(STEP, path[len(name) :])]
    if len(steps) > 20:
        raise SourceError(offset, "more than 20 fields in a row")
    on_read(name, offset)
    value: Expression = Register(name)
    if "?" not in path and "[" not in path:
        return Field(value, [step[1:] for step in steps]) if steps else value
    for step in steps:
        key = register(step[2:-1], offset, on_read) if step[1] == "$" else Const(step.strip(".[]"))
        value = Operation("item?" if "?" in path else "item", [value, key])
    return value


def template(text: str, offset: int, on_read: OnRead, form: re.Pattern[str] = QUOTED) -> Expression:
    """The expression for a string. An unknown escape, and a `$` before no name, stay as they are."""
    parts: list[Expression] = []
    literal: list[str] = []
    at = 0
    for match in form.finditer(text):
        literal.append(text[at : match.start()])
        at = match.end()
        if match.lastgroup == "kept":
            literal.append(match[0])
        elif match.lastgroup == "escape":
            literal.append(_unescaped(match["escape"]))
        else:
            inserted = register(match["name"] or match["path"], offset + match.start(), on_read)
            parts += [Const("".join(literal)), Operation("escape", [inserted]) if form is PATTERN else inserted]
            literal = []
    parts.append(Const("".join([*literal, text[at:]])))
    return Operation("text", [part for part in parts if part != Const("")]) if len(parts) > 1 else parts[0]


def _unescaped(escape: str) -> str:
    if len(escape) == 1:
        return _ESCAPES.get(escape, escape)
    return bytes.fromhex("".join(unit[1:] for unit in escape.split("\\"))).decode("utf-16-be")
