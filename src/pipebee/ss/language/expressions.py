"""The parser for the values, conditions and calls of one statement."""

import math
import re

from pipebee.core import limits
from pipebee.core.errors import UsageError
from pipebee.core.text import excerpt
from pipebee.ss.errors import SourceError
from pipebee.ss.language import strings
from pipebee.ss.language.lexer import CONSTANTS, SMART_QUOTES, Token
from pipebee.ss.language.nodes import (
    COMPARISONS,
    TEXT_TESTS,
    Call,
    Const,
    Expression,
    Infer,
    Invocation,
    Operation,
    Recommend,
    Shape,
)
from pipebee.ss.language.signatures import READS, WRITES, schema_of
from pipebee.ss.language.tree import CallSite, Statement

_ENDS_ARGUMENTS = {"\n", "->", ":", ")", "]", "}", "and", "or", *COMPARISONS}
_SYNTAX = ("symbol", "keyword", "newline")
_REMEDIES = {
    "contains|includes|has|like": "write PART in TEXT, or ITEM in LIST",
    "(?i:starts?|begins?|ends?)_?(?i:with)?": "write TEXT starts with PART, or TEXT ends with PART",
    "is|equals": "compare with ==",
    "&&|[|][|]|!": "write and, or and not",
    r"[-+*/]\S+": "put a space on each side of an arithmetic operator",
    "[-+*/]": "write $x = $x + 1; a call beside an operator needs brackets",
    r"\[|\?": "write $x[$key] or $x.name?, with no spaces; for a part, use %slice",
}
_TAKE_TEXT = (*READS, *WRITES, "join", "urlencode", "print")


class Cursor:
    """The tokens of one statement, which end with a newline. It notes reads and calls on `statement`."""

    def __init__(self, tokens: list[Token], statement: Statement) -> None:
        self.tokens, self.statement = tokens, statement
        self.at = self._depth = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.at]

    def take(self) -> Token:
        token = self.tokens[self.at]
        self.at += token.kind != "newline"
        return token

    def skip(self, text: str) -> bool:
        if found := self.tokens[self.at].text == text:
            self.at += 1
        return found

    def expect(self, text: str) -> None:
        if not self.skip(text):
            raise self.unexpected(repr(text))

    def unexpected(self, wanted: str, remedy: str = "") -> SourceError:
        token = self.next
        if token.kind == "error":
            if token.text[0] in SMART_QUOTES:
                return SourceError(token.offset, 'this is a typographic quote; use a straight one (")')
            return SourceError(token.offset, f"this {'block' if token.text[0] == '<' else 'string'} is never closed")
        remedy = remedy or next((text for form, text in _REMEDIES.items() if re.fullmatch(form, token.text)), "")
        found = "the end of the line" if token.kind == "newline" else repr(excerpt(token.text, 30))
        return SourceError(token.offset, f"expected {wanted}, not {found}{remedy and '; '}{remedy}")

    def target(self) -> str:
        """The name of a register that is to be set."""
        if self.next.kind != "register" or re.search(r"[.\[]", self.next.text):
            raise self.unexpected("a register, such as $x")
        return self.take().text.strip("${}")

    def note_read(self, name: str, offset: int) -> None:
        self.statement.reads.append((name, offset))

    def expression(self, bare: bool = False) -> Expression:
        """With `bare`, a word is text."""
        self._descend()
        value = self._chain("or", bare)
        self._depth -= 1
        return value

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > limits.SS_EXPRESSION_DEPTH:
            raise SourceError(self.next.offset, f"nested more than {limits.SS_EXPRESSION_DEPTH} deep")

    def _chain(self, word: str, bare: bool) -> Expression:
        parts = [self._chain("and", bare) if word == "or" else self._comparison(bare)]
        while not self.at_save() and self.skip(word):
            parts.append(self._chain("and", bare) if word == "or" else self._comparison(bare))
        return Operation(word, parts) if len(parts) > 1 else parts[0]

    def _comparison(self, bare: bool) -> Expression:
        if self.skip("not"):
            self._descend()
            negated = Operation("not", [self._comparison(bare)])
            self._depth -= 1
            return negated
        left = self._arithmetic(bare)
        words = [token.text for token in self.tokens[self.at : self.at + 2]]
        test = words[0] if words[0] in (*COMPARISONS, "in") else " ".join(words)
        if test not in (*COMPARISONS, *TEXT_TESTS, "not in"):
            return left
        self.at += len(test.split())
        operands = [left, self._arithmetic(True)]
        return Operation("not", [Operation("in", operands)]) if test == "not in" else Operation(test, operands)

    def _arithmetic(self, bare: bool, operators: tuple[str, str] = ("+", "-")) -> Expression:
        def part() -> Expression:
            return self._arithmetic(bare, ("*", "/")) if "+" in operators else self.operand(bare)

        depth, value = self._depth, part()
        while self.next.text in operators:
            self._descend()  # each operator makes the tree one deeper
            value = Operation(self.take().text, [value, part()])
        self._depth = depth
        return value

    def operand(self, bare: bool) -> Expression:
        token = self.next
        kind, text = token.kind, token.text
        if kind == "call":
            return self.call()
        if kind == "keyword" and text in ("infer", "recommend"):
            return self._infer() if text == "infer" else self._recommend()
        if kind == "symbol" and text in "([{":
            return self._bracketed()
        if kind not in ("register", "string", "number", "constant") and not (bare and kind == "word"):
            raise self.unexpected("a value", "quote text, and start a call with %" if kind == "word" else "")
        self.take()
        if kind == "register":
            if not bare and "." in text and self.next.text == "(":
                remedy = "use %length, %split, %slice or %lower, or test with in, starts with or ends with"
                raise SourceError(token.offset, f"values have no methods; {remedy}")
            return strings.register(text.strip("${}"), token.offset, self.note_read)
        if kind == "string":
            width = quote_width(token)
            return strings.template(text[width:-width], token.offset + width, self.note_read)
        if kind == "word":
            return strings.template(text, token.offset, self.note_read, strings.UNQUOTED)
        if kind == "constant":
            return Const(CONSTANTS[text])
        if len(text) > 300 or not math.isfinite(float(text)):
            raise SourceError(token.offset, "this number is too large; quote it if it is text")
        return Const(int(text) if text.lstrip("-").isdigit() else float(text))

    def _bracketed(self) -> Expression:
        opening = self.take()
        closing = {"(": ")", "[": "]", "{": "}"}[opening.text]
        if closing == ")":
            value = self.expression(True)
        else:
            operands = []
            while self.next.text not in (closing, "\n"):
                if closing == "}":
                    operands.append(self._key())
                operands.append(self.expression(True))
                if self.next.text not in (closing, "\n") and not self.skip(","):
                    raise self.unexpected(f"',' or {closing!r}")
            value = Operation("list" if closing == "]" else "object", operands)
        if self.next.kind == "newline":
            raise SourceError(opening.offset, f"this {opening.text} is never closed")
        self.expect(closing)
        return value

    def _key(self) -> Expression:
        if self.next.kind not in ("string", "word", "keyword"):
            raise self.unexpected("the name of a field")
        key = self.operand(False) if self.next.kind == "string" else Const(self.take().text)
        self.expect(":")
        return key

    def called(self, call: Invocation, token: Token) -> CallSite:
        site = CallSite(call, token.offset)
        self.statement.calls.append(site)
        return site

    def call(self) -> Expression:
        token = self.take()
        call = Call([], token.text[1:])
        enclosed = self.next.offset == token.offset + len(token.text) and self.skip("(")
        if not enclosed and self.next.text == "for" and self.tokens[self.at + 1].kind != "newline":
            self.take()
        self._descend()
        while not (self.next.kind in _SYNTAX and self.next.text in _ENDS_ARGUMENTS) and not self.at_save():
            if self.next.text == "," and self._depth > 2 and not enclosed:
                break  # the comma of a list that holds this call
            if self.next.kind == "key":
                key = self.take()
                if (name := key.text.rstrip("=: \t")) in call.named:
                    raise SourceError(key.offset, f"{name} is given twice")
                call.named[name] = self._argument(call)
            else:
                call.args.append(self._argument(call))
            if enclosed or (self._depth <= 2 and not self._at_lone_comma()):
                self.skip(",")
        self._depth -= 1
        if enclosed:
            self.expect(")")
        return self.called(call, token)

    def _at_lone_comma(self) -> bool:
        """As in `%join $l ,`, where it is the last argument."""
        before, after = self.tokens[self.at - 1], self.tokens[self.at + 1 : self.at + 2]
        is_apart = self.next.offset > before.offset + len(before.text)
        return self.next.text == "," and is_apart and after[0].text in ("\n", "->")

    def at_save(self) -> bool:
        following = self.tokens[self.at : self.at + 3]
        return following[0].text == "and" and [token.text for token in following] == ["and", "save", "to"]

    def _argument(self, call: Call) -> Expression:
        token = self.next
        may_be_text = "." in call.name or call.name in _TAKE_TEXT  # a tool's schema will say
        if token.kind == "number" and may_be_text and not re.fullmatch(r"-?\d{1,18}|-?\d+\.\d{0,9}[1-9]", token.text):
            return Const(self.take().text)  # 1.10 may be a version or a file's name
        if self._at_lone_comma():
            return Const(self.take().text)
        if token.kind == "call" and self.tokens[self.at + 1].text != "(":
            raise SourceError(token.offset, f"put a call that is an argument in brackets: ({token.text} ...)")
        return self.operand(True)

    def _infer(self) -> Expression:
        token = self.take()
        if self.next.kind == "prompt":
            prompt = self.take()
            text = strings.template(prompt.text.rstrip(), prompt.offset, self.note_read, strings.UNQUOTED)
            return self.called(Infer([text]), token)
        if self.next.kind != "string":
            raise self.unexpected("a prompt")
        call = Infer([self.operand(False)])
        if self.skip("as"):
            start = self.next.offset
            call.shape = self._shape()
            try:
                schema_of(call.shape)
            except UsageError as error:
                raise SourceError(start, "; ".join(filter(None, [error.cause, error.remedy]))) from None
        if self.skip("using"):
            if self.next.kind != "string" or not re.fullmatch(r"[^\s$\\]+", name := self.next.text[1:-1]):
                raise self.unexpected('a model\'s name in quotes, with no register, such as "ollama:qwen3"')
            call.model = name.strip('"')
            self.take()
        return self.called(call, token)

    def _shape(self) -> Shape:
        self._descend()
        shape: Shape
        if self.skip("["):
            shape = [self._shape()]
            self.expect("]")
        elif self.skip("{"):
            shape = {}
            while not self.skip("}"):
                if not isinstance(key := self._key(), Const):
                    raise self.unexpected("a field with a fixed name")
                shape[str(key.value)] = self._shape()
                self.skip(",")
        elif self.next.kind == "word":
            shape = self.take().text
            if self.skip("["):
                self.expect("]")
                shape = [shape]
        else:
            raise self.unexpected("a type: bool, number, string, list, [TYPE] or {name: TYPE}")
        self._depth -= 1
        return shape

    def _recommend(self) -> Expression:
        from pipebee.ss.language.markup import selections

        token, block = self.take(), self.next
        if block.kind == "heredoc":
            start = block.text.index("\n") + 1
            text = block.text[start : block.text.rindex("\n") + 1]
        elif block.kind == "string":
            start = quote_width(block)
            text = re.sub(r"""\\(["'n\\])""", lambda m: m[1].replace("n", "\n"), block.text[start:-start])
        else:
            raise self.unexpected("<< END or a quoted block")
        self.take()
        found = selections(text, block.offset + start, self.note_read)
        values = [value for selection in found for _, value in selection]
        return self.called(Recommend(values, [[clause for clause, _ in selection] for selection in found]), token)


def quote_width(token: Token) -> int:
    return 3 if token.text.startswith('"""') else 1
