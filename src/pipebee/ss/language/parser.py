"""The parser for statements. An error spoils one statement, and the rest are still read.

Each function sets its statement's node first and then fills it in. So what a broken statement would have opened,
defined or set still counts, and one mistake gives one message.
"""

import os
import re

from pipebee.ss.errors import SourceError
from pipebee.ss.language.expressions import Cursor, quote_width
from pipebee.ss.language.lexer import CALLEE, NAME, STATEMENTS, Token, tokens
from pipebee.ss.language.nodes import (
    NULL,
    Assign,
    Break,
    Call,
    Continue,
    Def,
    Else,
    End,
    Expression,
    Fail,
    If,
    Import,
    Loop,
    Return,
    Try,
    literal,
)
from pipebee.ss.language.signatures import BUILT_IN, INPUT_TYPES, OUTPUT_TYPES, import_kind
from pipebee.ss.language.tree import Declaration, Elif, InputStatement, OutputStatement, Statement, Vibe

BLOCKS = (If, Try, Loop, Def)
_FOREIGN = {
    **dict.fromkeys(("endif", "endfor", "enddef", "fi", "done"), "end"),
    **dict.fromkeys(("elsif", "elseif"), "elif"),
    **dict.fromkeys(("function", "func", "fn"), "def"),
    **dict.fromkeys(("foreach", "while"), "for each"),
}
# Statements of other languages, and what to write here. With prose after it, such a word starts a vibe line.
_INSTEAD = {
    **dict.fromkeys(("exit", "quit", "abort", "die", "stop"), 'end the run with return, or with fail "why"'),
    **dict.fromkeys(("raise", "throw", "panic", "error"), 'write fail "why"'),
    **dict.fromkeys(("assert", "require", "ensure"), 'write if not CONDITION:, then fail "why", then end'),
    **dict.fromkeys(("catch", "except", "rescue", "finally"), "write try:, else: and end; the message is in $error"),
    **dict.fromkeys(("let", "var", "const", "local", "export"), "write $name = VALUE"),
    **dict.fromkeys(("echo", "puts", "printf", "println"), "write %print VALUE"),
    **dict.fromkeys(("unless", "until", "switch", "case"), "write if CONDITION:"),
    **dict.fromkeys(("pass", "sleep"), "leave it out"),
}
_NO_PROSE = re.compile(
    r"""(?:[$%][\w.{}]++|"[^"]*+"|'[^']*+'|\w++(?=\(| *=|:$)|(?:and|or|not|in|as|true|false|null)\b|[\W\d])*+""", re.I
)
_LOOKS_LIKE_CODE = re.compile(r"""\s*+(?:$|[$%"'(:]|each\b|skill\b|not\b|<<)|.*:$""")


def parse(text: str, errors: list[SourceError]) -> list[Statement]:
    """The statements of a script. What is wrong goes to `errors`."""
    statements: list[Statement] = []
    line: list[Token] = []
    for token in tokens(text):
        if token.kind != "comment":
            line.append(token)
        if token.kind == "newline":
            if len(line) > 1:
                statements.append(_statement(line, errors))
            line = []
    _match_blocks(statements, errors)
    return statements


def _statement(line: list[Token], errors: list[SourceError]) -> Statement:
    first = line[0]
    statement = Statement(first, Assign("", NULL))
    cursor = Cursor(line, statement)
    try:
        if first.kind == "prose":
            _vibe(statement)
            return statement
        if first.kind == "keyword" and first.text in _PARSERS:
            cursor.take()
            _PARSERS[first.text](cursor, statement)
        else:
            _assignment(cursor, statement)
        if cursor.next.kind != "newline":
            raise cursor.unexpected("the end of the line")
    except SourceError as error:
        errors.append(error)
        statement.reads, statement.calls, statement.is_broken = [], [], True
    return statement


def _match_blocks(statements: list[Statement], errors: list[SourceError]) -> None:
    blocks: list[Statement] = []
    for statement in statements:
        node, keyword, offset = statement.node, statement.keyword, statement.token.offset
        if blocks and isinstance(node, Def | Declaration | Import):
            where = f"the {blocks[-1].keyword} of line {blocks[-1].token.line}"
            errors.append(SourceError(offset, f"{keyword} belongs at the top level, and {where} has no end yet"))
            blocks = [] if isinstance(node, Def) and isinstance(blocks[0].node, Def) else blocks
        match node:
            case If() | Try() | Loop() | Def():
                blocks.append(statement)
            case Elif() | Else() if blocks and isinstance(blocks[-1].node, If | Elif):
                blocks[-1] = statement
            case Else() if blocks and isinstance(blocks[-1].node, Try):
                blocks[-1] = statement
            case Break() | Continue() if not any(isinstance(block.node, Loop) for block in blocks):
                errors.append(SourceError(offset, f"this {keyword} is in no loop; leave a function with return"))
            case Elif() | Else():
                errors.append(SourceError(offset, f"this {keyword} follows no if"))
            case End() if blocks:
                if isinstance((block := blocks.pop()).node, Try):
                    errors.append(SourceError(block.token.offset, "this try has no else:, for when it fails"))
            case End():
                errors.append(SourceError(offset, "this end closes nothing"))
    errors += [SourceError(block.token.offset, f"this {block.keyword} has no end") for block in blocks]


def _assignment(cursor: Cursor, statement: Statement) -> None:
    node = statement.node = Assign("", NULL)  # a bare call sets no register
    if cursor.next.kind == "register":
        node.to = cursor.target()
        cursor.expect("=")
        node.value = cursor.expression()
        return
    if cursor.next.kind != "call" and cursor.next.text not in ("infer", "recommend"):
        raise cursor.unexpected("a register such as $x, or a call such as %print")
    node.value = cursor.expression()
    if cursor.at_save():
        cursor.at += 3
        node.to = cursor.target()
    elif cursor.skip("->"):
        node.to = cursor.target()


def _append(cursor: Cursor, statement: Statement) -> None:
    value = cursor.operand(True)
    cursor.expect("to")
    path = cursor.operand(True)
    cursor.expect("using")
    if cursor.next.kind != "call":
        raise cursor.unexpected("a %name")
    cursor.take()
    statement.node = Assign("", cursor.called(Call([path, value], "append_to_file"), statement.token))


def _condition(cursor: Cursor) -> Expression:
    value = cursor.expression()
    if cursor.next.text == "=":
        raise cursor.unexpected("':'", "compare with ==")
    cursor.expect(":")
    return value


def _if(cursor: Cursor, statement: Statement) -> None:
    node: If | Elif = If(NULL) if statement.token.text == "if" else Elif(NULL)
    statement.node = node
    node.value = _condition(cursor)


def _else(cursor: Cursor, statement: Statement) -> None:
    if cursor.next.text == "if":
        statement.node = Elif(NULL)
        raise cursor.unexpected("':'", "write elif")
    statement.node = Else()
    cursor.expect(":")


def _end(cursor: Cursor, statement: Statement) -> None:
    statement.node = End()


def _try(cursor: Cursor, statement: Statement) -> None:
    statement.node = Try("error")
    cursor.expect(":")


def _fail(cursor: Cursor, statement: Statement) -> None:
    if cursor.next.kind == "newline":
        raise cursor.unexpected("a reason", 'write fail "why"')
    statement.node = Fail(cursor.expression())


def _jump(cursor: Cursor, statement: Statement) -> None:
    statement.node = Break() if statement.token.text == "break" else Continue()


def _for(cursor: Cursor, statement: Statement) -> None:
    node = statement.node = Loop("", NULL)
    has_each = cursor.skip("each")
    node.to = cursor.target()
    if not has_each:
        raise SourceError(statement.token.offset, f"write: for each ${node.to} in ...:")
    cursor.expect("in")
    node.value = _condition(cursor)


def _def(cursor: Cursor, statement: Statement) -> None:
    node = statement.node = Def("", [])
    if not re.fullmatch(f"%?{CALLEE}", cursor.next.text):
        raise cursor.unexpected("the function's name")
    node.name = cursor.take().text.lstrip("%")
    enclosed = cursor.skip("(")
    while cursor.next.text not in (":", ")", "\n"):
        offset = cursor.next.offset
        if (name := cursor.target()) in node.params:
            raise SourceError(offset, f"${name} is named twice")
        node.params.append(name)
        cursor.skip(",")
    if enclosed:
        cursor.expect(")")
    cursor.expect(":")


def _return(cursor: Cursor, statement: Statement) -> None:
    statement.node = Return(NULL if cursor.next.kind == "newline" else cursor.expression())


def _declaration(cursor: Cursor, statement: Statement) -> None:
    is_input, offset = statement.token.text == "input", cursor.next.offset
    node = statement.node = InputStatement() if is_input else OutputStatement()
    node.name = cursor.target()
    types = INPUT_TYPES if is_input else OUTPUT_TYPES
    cursor.expect("as")
    if cursor.next.text not in types:
        raise cursor.unexpected(f"one of {', '.join(types)}")
    node.type = cursor.take().text
    if is_input and cursor.skip("="):
        offset, node.default = cursor.next.offset, cursor.operand(False)
        try:
            value = literal(node.default)
        except ValueError:
            raise SourceError(offset, "a default cannot hold a register or a call") from None
        if node.type == "number" and value is not None and type(value) not in (int, float):
            raise SourceError(offset, "the default of a number is a number, or null")
    if not is_input:
        cursor.note_read(node.name, offset)
        if node.type == "file":
            cursor.expect(":")
            node.path = cursor.operand(True)
            if statement.calls:
                raise SourceError(statement.calls[0].offset, "an output's path cannot hold a call")


def _word(cursor: Cursor, wanted: str) -> str:
    token = cursor.next
    if token.kind not in ("word", "string", "number"):
        raise cursor.unexpected(wanted)
    cursor.take()
    return token.text[quote_width(token) : -quote_width(token)] if token.kind == "string" else token.text


def _import(cursor: Cursor, statement: Statement) -> None:
    node = statement.node = Import("", "", "")
    is_load = statement.token.text == "load"
    is_skill = [token.text for token in cursor.tokens[1:3]] != ["skill", "from"] and cursor.skip("skill")
    source = _word(cursor, "a folder" if is_load else "a name or a file")
    offset, name = statement.token.offset, re.sub(r"\.(md|ss)$", "", os.path.basename(source.rstrip("/")))
    if not is_load and cursor.skip("from"):
        node.name, offset = source, cursor.next.offset
        name, source = source, _word(cursor, "where it comes from")
    elif cursor.skip("as"):
        name = _word(cursor, "a name")
    node.name = name
    if not re.fullmatch(CALLEE, name):
        raise SourceError(offset, f"{name!r} cannot follow a %; name it with letters, digits, - and _")
    if not (kind := import_kind(source, is_skill)):
        forms = "uvx://PACKAGE, npx://PACKAGE, a URL, stdio:COMMAND, FILE.json, FILE.py, FILE.toml, FILE.md or FILE.ss"
        raise SourceError(offset, f"cannot import from {source!r}; use import NAME from {forms}")
    node.kind, node.source = kind, source


def _vibe(statement: Statement) -> None:
    """Prose is a vibe, unless it is more likely to be a statement gone wrong."""
    token = statement.token
    text = re.split(r"\s#\s", token.text, maxsplit=1)[0].rstrip()
    word = re.match(r"[\w-]*", text)[0]  # type: ignore[index]
    rest, lower = text[len(word) :], word.lower()
    if rest.lstrip().startswith("=") and re.fullmatch(NAME, word):
        statement.assumed = [word]
        raise SourceError(token.offset, f"a register starts with $; did you mean ${word}?")
    if lower in _INSTEAD and _NO_PROSE.fullmatch(rest):
        statement.assumed = re.findall(rf"({NAME}) *=(?!=)", rest)
        statement.node = Else() if lower in ("catch", "except", "rescue") else statement.node
        raise SourceError(token.offset, f"there is no statement {word}; {_INSTEAD[lower]}")
    is_code = bool(_LOOKS_LIKE_CODE.match(rest))
    meant = _FOREIGN.get(lower) if is_code else None
    for keyword in (*STATEMENTS, "load") if word and not meant else ():
        fits = not rest.strip(": ") if keyword in ("end", "else") else is_code or len(keyword) > 4
        if fits and _is_near(lower, keyword) and (keyword != "load" or rest.split()[:1] == ["skill"]):
            meant = meant or keyword
    if meant:
        nodes = {"if": If(NULL), "for": Loop("", NULL), "def": Def("", []), "end": End()}
        statement.node = nodes.get(meant.split()[0], statement.node)
        statement.assumed = re.findall(rf"\$({NAME})", rest)
        raise SourceError(token.offset, f"there is no statement {word}; did you mean {meant}?")
    if word in BUILT_IN and re.fullmatch(r"""\(.*\)|(\s++(\$\S++|"[^"]*"|'[^']*'))+""", rest):
        raise SourceError(token.offset, f"a call starts with %; did you mean %{word}?")
    is_condition = re.search(r"\s[=!<>]=\s", rest) and _NO_PROSE.fullmatch(rest)
    if is_condition or not word[:1].isalpha() or text.endswith((":", "{")) or (text.isascii() and " " not in text):
        raise SourceError(token.offset, "this is neither a statement nor a sentence")
    statement.node, statement.vibe = Vibe(), text


def _is_near(word: str, keyword: str) -> bool:
    """Whether the two differ by at most one typing error, which may be a swap of two letters."""
    same = next((at for at, letter in enumerate(keyword) if word[at : at + 1] != letter), len(keyword))
    a, b = word[same:], keyword[same:]
    return a[1:] == b[1:] or a[1:] == b or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def parse_expression(text: str) -> tuple[Expression, Statement]:
    """One expression, and what it reads and calls. Raises SourceError."""
    errors: list[SourceError] = []
    statements = parse(f"return {text}", errors)
    if errors or len(statements) != 1 or not isinstance(node := statements[0].node, Return):
        raise errors[0] if errors else SourceError(0, "expected one expression")
    return node.value, statements[0]


_PARSERS = {
    "if": _if,
    "elif": _if,
    "else": _else,
    "try": _try,
    "fail": _fail,
    "for": _for,
    "break": _jump,
    "continue": _jump,
    "def": _def,
    "return": _return,
    "end": _end,
    "input": _declaration,
    "output": _declaration,
    "import": _import,
    "load": _import,
    "do": _assignment,
    "append": _append,
}
