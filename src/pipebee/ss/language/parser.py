"""Tokens to statements. A mistake spoils one statement, and the rest are still read."""

import os
import re

from pipebee.ss.errors import Mistake
from pipebee.ss.language.expressions import Cursor, quote_width
from pipebee.ss.language.lexer import CALLEE, NAME, STATEMENTS, Token, tokens
from pipebee.ss.language.signatures import BUILT_IN, INPUT_TYPES, OUTPUT_TYPES, import_kind
from pipebee.ss.language.tree import Call, Expression, Statement

BLOCKS = ("if", "for", "def")
_FOREIGN = {
    **dict.fromkeys(("endif", "endfor", "enddef", "fi", "done"), "end"),
    **dict.fromkeys(("elsif", "elseif"), "elif"),
    **dict.fromkeys(("function", "func", "fn"), "def"),
    **dict.fromkeys(("foreach", "while"), "for each"),
}
_LOOKS_LIKE_CODE = re.compile(r"""\s*+(?:$|[$%"'(:]|each\b|skill\b|not\b|<<)|.*:$""")


def parse(text: str, mistakes: list[Mistake]) -> list[Statement]:
    """The statements of a script. What is wrong goes to `mistakes`."""
    statements: list[Statement] = []
    line: list[Token] = []
    for token in tokens(text):
        if token.kind != "comment":
            line.append(token)
        if token.kind == "newline":
            if len(line) > 1:
                statements.append(_statement(line, mistakes))
            line = []
    _match_blocks(statements, mistakes)
    return statements


def _statement(line: list[Token], mistakes: list[Mistake]) -> Statement:
    first = line[0]
    statement = Statement("assign", first)
    cursor = Cursor(line, statement)
    try:
        if first.kind == "prose":
            _vibe(statement)
            return statement
        if first.kind == "keyword" and first.text in _PARSERS:
            statement.kind = cursor.take().text
            _PARSERS[first.text](cursor, statement)
        else:
            _assignment(cursor, statement)
        if cursor.next.kind != "newline":
            raise cursor.unexpected("the end of the line", "use %add or %join" if cursor.next.text == "+" else "")
    except Mistake as mistake:
        mistakes.append(mistake)
        # What it would have opened, defined or set still counts, so that one mistake is one message.
        statement.reads, statement.calls, statement.fields["broken"] = [], [], True
    return statement


def _match_blocks(statements: list[Statement], mistakes: list[Mistake]) -> None:
    blocks: list[Statement] = []
    for statement in statements:
        kind, offset = statement.kind, statement.token.offset
        if blocks and kind in ("def", "input", "output", "import"):
            where = f"the {blocks[-1].kind} of line {blocks[-1].token.line}"
            mistakes.append(Mistake(offset, f"{kind} belongs at the top level, and {where} has no end yet"))
            blocks = [] if kind == "def" and blocks[0].kind == "def" else blocks
        if kind in BLOCKS:
            blocks.append(statement)
        elif kind in ("elif", "else"):
            if not blocks or blocks[-1].kind not in ("if", "elif"):
                mistakes.append(Mistake(offset, f"this {kind} follows no if"))
            else:
                blocks[-1] = statement
        elif kind == "end":
            if not blocks:
                mistakes.append(Mistake(offset, "this end closes nothing"))
            del blocks[-1:]
    mistakes += [Mistake(block.token.offset, f"this {block.kind} has no end") for block in blocks]


def _assignment(cursor: Cursor, statement: Statement) -> None:
    statement.kind = "assign"
    if cursor.next.kind == "register":
        statement.name = cursor.target()
        cursor.expect("=")
        statement.value = cursor.expression()
        return
    if cursor.next.kind != "call" and cursor.next.text not in ("infer", "recommend"):
        raise cursor.unexpected("a register such as $x, or a call such as %print")
    statement.value = cursor.expression()
    if cursor.at_save():
        cursor.at += 3
        statement.name = cursor.target()
    elif cursor.skip("->"):
        statement.name = cursor.target()


def _append(cursor: Cursor, statement: Statement) -> None:
    statement.kind = "assign"
    value = cursor.operand(True)
    cursor.expect("to")
    path = cursor.operand(True)
    cursor.expect("using")
    if cursor.next.kind != "call":
        raise cursor.unexpected("a %name")
    cursor.take()
    statement.value = cursor.called(Call("CALL", statement.token, [path, value], fields={"name": "append_to_file"}))


def _condition(cursor: Cursor, statement: Statement) -> None:
    statement.value = cursor.expression()
    if cursor.next.text == "=":
        raise cursor.unexpected("':'", "compare with ==")
    cursor.expect(":")


def _else(cursor: Cursor, statement: Statement) -> None:
    if cursor.next.text == "if":
        statement.kind = "elif"
        raise cursor.unexpected("':'", "write elif")
    cursor.expect(":")


def _for(cursor: Cursor, statement: Statement) -> None:
    has_each = cursor.skip("each")
    statement.name = cursor.target()
    if not has_each:
        raise Mistake(statement.token.offset, f"write: for each ${statement.name} in ...:")
    cursor.expect("in")
    _condition(cursor, statement)


def _def(cursor: Cursor, statement: Statement) -> None:
    if not re.fullmatch(f"%?{CALLEE}", cursor.next.text):
        raise cursor.unexpected("the function's name")
    statement.name = cursor.take().text.lstrip("%")
    params = statement.fields["params"] = []
    enclosed = cursor.skip("(")
    while cursor.next.text not in (":", ")", "\n"):
        offset = cursor.next.offset
        if (name := cursor.target()) in params:
            raise Mistake(offset, f"${name} is named twice")
        params.append(name)
        cursor.skip(",")
    if enclosed:
        cursor.expect(")")
    cursor.expect(":")


def _return(cursor: Cursor, statement: Statement) -> None:
    statement.value = ["const", None] if cursor.next.kind == "newline" else cursor.expression()


def _declaration(cursor: Cursor, statement: Statement) -> None:
    offset = cursor.next.offset
    statement.name = cursor.target()
    types = INPUT_TYPES if statement.kind == "input" else OUTPUT_TYPES
    cursor.expect("as")
    if cursor.next.text not in types:
        raise cursor.unexpected(f"one of {', '.join(types)}")
    kind = statement.fields["type"] = cursor.take().text
    if statement.kind == "output":
        cursor.note_read(statement.name, offset)
        if kind == "file":
            cursor.expect(":")
            statement.value = cursor.operand(True)
            if statement.calls:
                raise Mistake(statement.calls[0].token.offset, "an output's path cannot hold a call")


def _word(cursor: Cursor, wanted: str) -> str:
    token = cursor.next
    if token.kind not in ("word", "string", "number"):
        raise cursor.unexpected(wanted)
    cursor.take()
    return token.text[quote_width(token) : -quote_width(token)] if token.kind == "string" else token.text


def _import(cursor: Cursor, statement: Statement) -> None:
    is_load, statement.kind = statement.kind == "load", "import"
    is_skill = [token.text for token in cursor.tokens[1:3]] != ["skill", "from"] and cursor.skip("skill")
    source = _word(cursor, "a folder" if is_load else "a name or a file")
    offset, name = statement.token.offset, os.path.basename(source.rstrip("/")).removesuffix(".md")
    if not is_load and cursor.skip("from"):
        statement.name, offset = source, cursor.next.offset
        name, source = source, _word(cursor, "where it comes from")
    elif cursor.skip("as"):
        name = _word(cursor, "a name")
    statement.name = name
    if not re.fullmatch(CALLEE, name):
        raise Mistake(offset, f"{name!r} cannot follow a %; name it with letters, digits, - and _")
    if not (kind := import_kind(source, is_skill)):
        forms = "uvx://PACKAGE, npx://PACKAGE, a URL, stdio:COMMAND, FILE.json, FILE.py, FILE.toml or FILE.md"
        raise Mistake(offset, f"cannot import from {source!r}; use import NAME from {forms}")
    statement.fields = {"kind": kind, "source": source}


def _vibe(statement: Statement) -> None:
    """Prose is a vibe, unless it is more likely to be a statement gone wrong."""
    token = statement.token
    text = re.split(r"\s#\s", token.text, maxsplit=1)[0].rstrip()
    word = re.match(r"[\w-]*", text)[0]  # type: ignore[index]
    rest, lower = text[len(word) :], word.lower()
    if rest.lstrip().startswith("=") and re.fullmatch(NAME, word):
        statement.name = word
        raise Mistake(token.offset, f"a register starts with $; did you mean ${word}?")
    is_code = bool(_LOOKS_LIKE_CODE.match(rest))
    meant = _FOREIGN.get(lower) if is_code else None
    for keyword in (*STATEMENTS, "load") if word and not meant else ():
        fits = not rest.strip(": ") if keyword in ("end", "else") else is_code or len(keyword) > 4
        if fits and _is_near(lower, keyword) and (keyword != "load" or rest.split()[:1] == ["skill"]):
            meant = meant or keyword
    if meant:
        statement.kind = meant.split()[0] if meant.split()[0] in (*BLOCKS, "end") else "assign"
        statement.fields["params"] = re.findall(rf"\$({NAME})", rest)
        raise Mistake(token.offset, f"there is no statement {word}; did you mean {meant}?")
    if word in BUILT_IN and re.fullmatch(r"""\(.*\)|(\s++(\$\S++|"[^"]*"|'[^']*'))+""", rest):
        raise Mistake(token.offset, f"a call starts with %; did you mean %{word}?")
    if not word[:1].isalpha() or text.endswith((":", "{")) or (text.isascii() and " " not in text):
        raise Mistake(token.offset, "this is neither a statement nor a sentence")
    statement.kind, statement.vibe = "vibe", text


def _is_near(word: str, keyword: str) -> bool:
    """Whether one slip, a swap included, makes one of the other."""
    same = next((at for at, letter in enumerate(keyword) if word[at : at + 1] != letter), len(keyword))
    a, b = word[same:], keyword[same:]
    return a[1:] == b[1:] or a[1:] == b or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def parse_expression(text: str) -> tuple[Expression, Statement]:
    """One expression, and what it reads and calls. Raises Mistake."""
    mistakes: list[Mistake] = []
    statements = parse(f"return {text}", mistakes)
    if mistakes or len(statements) != 1 or statements[0].value is None:
        raise mistakes[0] if mistakes else Mistake(0, "expected one expression")
    return statements[0].value, statements[0]


_PARSERS = {
    "if": _condition,
    "elif": _condition,
    "else": _else,
    "for": _for,
    "def": _def,
    "return": _return,
    "end": lambda cursor, statement: None,
    "input": _declaration,
    "output": _declaration,
    "import": _import,
    "load": _import,
    "do": _assignment,
    "append": _append,
}
