"""The lexer. It never fails: text that is wrong becomes a token of the kind "error"."""

import re
from typing import NamedTuple

from pipebee.ss.language.nodes import COMPARISONS

NAME = r"[^\W\d]\w*+"
CALLEE = r"\w(?:\w|-(?!>))*+"
STEP = rf"(?:\.\w++|\[(?:\${NAME}(?:\.\w++)*+|-?[0-9]{{1,18}})\])\??"  # .name, [$key] or [0]; with ? it may be absent
REGISTER = rf"\$(?:{NAME}(?:{STEP})*+|\{{{NAME}(?:{STEP})*+\}})"
NUMBER = r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?"
SMART_QUOTES = "\u201c\u201d\u2018\u2019"
STATEMENTS = ("if", "elif", "else", "for", "def", "return", "end", "input", "output", "import", "infer", "recommend")
CONSTANTS = {"True": True, "true": True, "False": False, "false": False, "null": None, "None": None}

_KEYWORDS = {*STATEMENTS, "each", "in", "as", "and", "or", "not"}
_CODE = re.compile(
    rf"[$%]|(?:{'|'.join(STATEMENTS)})(?![\w'-])|load[ \t]+skill\b|do[ \t]+%"
    r"""|append[ \t]+[$"'][^\n]*[ \t]using[ \t]+%"""
    # These words also start sentences, so they are code only where no prose follows.
    rf"""|(?:break|continue|fail(?:[ \t]+\$\S+)?|try[ \t]*:?)[^\S\n]*[\n#]|try[ \t]*:[ \t]*[$%]|fail[ \t]*["'(]"""
)
_STRING = r'''"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"""|"(?:[^"\\]|\\[\s\S])*+"|'(?:[^'\\]|\\[\s\S])*+\''''
_COMMON = (
    rf"[^\S\n]*+(?:(?P<newline>\n)|(?P<comment>\#[^\n]*)|(?P<string>{_STRING})|(?P<error>[\"'{SMART_QUOTES}][^\n]*)"
    rf"|(?P<call>%{CALLEE}(?:\.{CALLEE})*+)|"
)
_LAST_COLON = r":[^\S\n]*+(?:\n|(?<=\s)\#)"
# Where a word ends depends on where it stands: in an expression, among arguments, or among arguments in brackets.
_EXPRESSION = re.compile(
    rf"{_COMMON}(?P<register>{REGISTER})|(?P<symbol>->|[=!<>]=|[<>=:,()\[\]{{}}])"
    r"""|(?P<word>[^\s<>=:,()\[\]{}"'\#]+))"""
)
_ARGUMENTS = re.compile(
    rf"{_COMMON}(?P<key>{CALLEE}=(?!=))|(?P<symbol>->|[,(\[{{]|(?={_LAST_COLON}):)"
    rf"|(?P<word>(?:(?!,\s|{_LAST_COLON})\S)++))"
)
_BRACKETED = re.compile(
    rf"{_COMMON}(?P<key>{CALLEE}[ \t]*+(?:=(?!=)|:(?!//)))|(?P<symbol>[,()\[\]{{}}])"
    rf"|(?P<word>(?:{REGISTER}|\$\{{[\w.]++\}}|[^\s,)\]}}])++))"
)
_WORD_KIND = re.compile(rf"(?P<register>{REGISTER})|(?P<number>{NUMBER})|(?P<constant>{'|'.join(CONSTANTS)})")
_SPACE = re.compile(r"\s*")
# Few statements need these, so they are compiled on first use.
_NEW_STATEMENT = rf"\s*(?:\${NAME}[ \t]*=(?!=)|(?:if|elif|for|def|return|end|else)(?![\w-]|: *\S))"
_HEREDOC = r"""[ \t]*<<[-~]?[ \t]*(["']?)(\w+)\1[ \t]*(?:\#[^\n]*)?\n"""
_PROMPT = rf"""[^\S\n]*+([^"'\n{SMART_QUOTES}][^\n]*)"""


class Token(NamedTuple):
    """`text` is the source from `offset`. Lines and columns count from 1.

    The kinds: keyword, register, call, key, string, number, constant, word, symbol, comment, newline, prompt
    (of an unquoted infer), heredoc, prose (a vibe line) and error.
    """

    kind: str
    text: str
    offset: int
    line: int
    column: int


def tokens(text: str) -> list[Token]:
    """The tokens of a script with LF line ends. A newline token ends each statement."""
    return _Lexer(text + "\n").scan()


class _Lexer:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens: list[Token] = []
        self._at = self._counted = self._line_start = 0
        self._line = 1

    def scan(self) -> list[Token]:
        text = self._text
        while (start := _SPACE.match(text, self._at).end()) < len(text):  # type: ignore[union-attr]
            if _CODE.match(text, start):
                self._at = start
                self._statement()
            else:
                end = text.index("\n", start)
                self._add("comment" if text[start] == "#" else "prose", start, end)
                self._add("newline", end, end + 1)
        return self._tokens

    def _add(self, kind: str, start: int, end: int) -> None:
        if lines := self._text.count("\n", self._counted, start):
            self._line += lines
            self._line_start = self._text.rindex("\n", self._counted, start) + 1
        self._counted, self._at = start, end
        self._tokens.append(Token(kind, self._text[start:end], start, self._line, start - self._line_start + 1))

    def _statement(self) -> None:
        text, modes, first, previous = self._text, [_EXPRESSION], "", ""
        while match := modes[-1].match(text, self._at):
            kind = match.lastgroup or ""
            start, end = match.span(kind)
            word = match[kind]
            if kind == "newline":
                if len(modes) == 1 or end == len(text) or re.compile(_NEW_STATEMENT).match(text, end):
                    self._add(kind, start, end)
                    return
                self._at = _SPACE.match(text, end, len(text) - 1).end()  # type: ignore[union-attr]
                continue
            if kind == "word":
                if modes[-1] is _ARGUMENTS and text[end] == ":" and first not in ("if", "elif", "for"):
                    word, end = f"{word}:", end + 1  # no block is being opened
                in_condition = first in ("if", "elif") or len(modes) > 1
                if modes[-1] is not _EXPRESSION and in_condition and word in (*COMPARISONS, "and", "or"):
                    modes[-1] = _EXPRESSION
                if modes[-1] is _EXPRESSION and (word in _KEYWORDS or not first):
                    kind = "keyword"
                elif modes[-1] is _EXPRESSION and word in COMPARISONS:
                    kind = "symbol"
                elif special := _WORD_KIND.fullmatch(word):
                    kind = special.lastgroup or ""
            self._add(kind, start, end)
            first = first or word
            if kind == "call" and text[end] != "(":
                modes[-1] = _ARGUMENTS if len(modes) == 1 else _BRACKETED
            elif kind == "symbol":
                if word in "([{":
                    is_call = word == "(" and previous == "call" and not text[start - 1].isspace()
                    modes.append(_BRACKETED if is_call else _EXPRESSION)
                elif word in ")]}" and len(modes) > 1:
                    modes.pop()
                elif word == ":" and first == "output":
                    modes[-1] = _ARGUMENTS
            elif kind == "keyword":
                if word == first and word in ("import", "load", "append"):
                    modes[-1] = _ARGUMENTS
                elif word == "infer" and (prompt := re.compile(_PROMPT).match(text, end)):
                    self._add("prompt", *prompt.span(1))
                elif word == "recommend" and (opening := re.compile(_HEREDOC).match(text, end)):
                    closing = re.compile(rf"^[ \t]*{opening[2]}[ \t]*$", re.MULTILINE).search(text, opening.end())
                    self._add("heredoc" if closing else "error", text.index("<", end), (closing or opening).end())
                    self._at = self._at if closing else len(text) - 1
            previous = kind
