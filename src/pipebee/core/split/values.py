"""JSON values as records: JSON Lines, indented values, and arrays of any length."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.errors import UsageError
from pipebee.core.records import Entry, Record, unreadable
from pipebee.core.source import NOT_UTF8, Source, is_valid, too_large
from pipebee.core.split import logs, plain
from pipebee.core.text import byte_length

_SPACE = re.compile(r"[ \t\r\n]*")
_VALUE_ENDS = re.compile(r'[ \t\r]*[\n{\["]')
_OPENS_VALUE = re.compile(rb'\{\s*(?:"|\}|$)|\[\s*(?:[{"]|$)|"[^\n]*"$')
_UNINDENTED_LINE = re.compile(r"\n(?=[^\s}\]])")


def values(source: Source) -> Iterator[Entry]:
    """Each value. A malformed one fails alone; reading goes on at the next unindented line."""
    name, number, among_lines = source.name, 1, False
    blocks = source.blocks(cut_long_at=b",")
    for block in blocks:
        *lines, rest = block.split(b"\n")
        for index, line in enumerate(lines):
            if line:
                try:
                    data = jsonio.loads(line)
                except ValueError:
                    data = None
                if type(data) is not dict:
                    rest = b"\n".join([*lines[index:], rest])
                    break
                among_lines = True
                yield Record(data, name, number, line)
            number += 1
        if rest:
            scanner = _Scanner(name, number, rest, blocks, among_lines)
            yield from scanner.scan()
            number = scanner.line


def log_values(source: Source, named: bool) -> Iterator[Entry]:
    """Each line that is a JSON object, and each entry of plain text between them, such as a crash and its trace."""
    gathered = logs.Entries(source, stamped=False)
    name, number, has_text = source.name, 0, False
    for block in source.blocks():
        for line in block.split(b"\n")[:-1]:
            number += 1
            if not (line.startswith(b'{"') or _OPENS_VALUE.match(line)):
                has_text = True
                yield from plain.records(gathered.add([line.decode(errors="surrogateescape")], number), source, named)
                continue
            if has_text:
                has_text = False
                yield from plain.records(gathered.take(), source, named)
            if len(line) > limits.RECORD_VALUES and _ValueCounter().add(line) > limits.RECORD_VALUES:
                raise _too_many_values(name, number)
            try:
                data = jsonio.loads(line)
            except ValueError:
                data = None  # the scanner says what is wrong
            if type(data) is dict:
                yield Record(data, name, number, line)
            else:
                yield from _Scanner(name, number, line + b"\n", iter(()), among_lines=True).scan()
        yield from plain.records(gathered.take_if_paused(), source, named)
    yield from plain.records(gathered.take(), source, named)


class _ValueCounter:
    """Counts the keys and values in JSON text without parsing it. Each takes up to 100 bytes once it is parsed."""

    def __init__(self) -> None:
        self._count = 0
        self._in_string = False

    def add(self, text: bytes) -> int:
        """The count so far. `text` must not end inside an escape."""
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        for start in range(0, len(text), limits.MIB):
            parts = text[start : start + limits.MIB].split(b'"')
            outside = b"".join(parts[self._in_string :: 2])
            self._count += sum(map(outside.count, b",:[{"))
            self._in_string ^= len(parts) % 2 == 0
        return self._count


def _too_many_values(name: str, line: int) -> UsageError:
    cause = f"a record is over the limit of {limits.RECORD_VALUES:,} keys and values"
    return UsageError(cause, place=f"{name}:{line}", remedy="cut it up")


class _Scanner:
    """Reads whatever is not one object a line, until its text runs out between two values."""

    def __init__(self, name: str, line: int, block: bytes, blocks: Iterator[bytes], among_lines: bool) -> None:
        self._among_lines = among_lines
        self.line = line
        self._name = name
        self._blocks = blocks
        self._text = block.decode(errors="surrogateescape")
        self._at = 0

    def scan(self) -> Iterator[Entry]:
        while first := self._peek(refill=False):
            try:
                if first == "[" and self._opens_array():
                    yield from self._elements()
                    continue
                value, end = self._decode()
                if not _VALUE_ENDS.match(self._text, end):
                    raise ValueError("more text follows the value")
                yield self._entry(value, end)
            except ValueError as error:
                yield self._skip(_cause(error))

    def _opens_array(self) -> bool:
        """False for a stray line such as `[INFO] started`."""
        start = self._after_space(self._at + 1)
        if self._among_lines and start < (end := self._text.find("\n", self._at)):
            try:  # in JSON Lines an array ends on its own line, or that line alone is broken
                jsonio.DECODER.raw_decode(self._text[self._at : end])
            except RecursionError:
                raise ValueError(jsonio.TOO_DEEP) from None
        return self._text[start : start + 1] in '{["]'

    def _elements(self) -> Iterator[Entry]:
        self._advance(self._at + 1)
        try:
            while self._peek() != "]":
                yield self._entry(*self._decode())
                if (following := self._peek()) == ",":
                    self._advance(self._at + 1)
                elif following != "]":
                    raise ValueError("expecting , or ]")
        except ValueError as error:
            raise UsageError(f"{self._name}:{self.line}: {_cause(error)}; mend the array from here on") from None
        self._advance(self._at + 1)

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                return jsonio.DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise ValueError(jsonio.TOO_DEEP) from None
            except json.JSONDecodeError as error:
                unfinished = not self._text.endswith("\n") or self._after_space(error.pos) == len(self._text)
                if not (unfinished and self._refill()):
                    raise

    def _entry(self, value: Any, end: int) -> Entry:
        text, line = self._text[self._at : end], self.line
        if byte_length(text) > limits.RECORD_BYTES:
            raise too_large(self._name, line)
        if len(text) > limits.NESTING:
            jsonio.check_depth(value)
        self._advance(end)
        if not is_valid(text):
            return unreadable(text, self._name, line, NOT_UTF8)
        if type(value) is dict:
            return Record(value, self._name, line, None if "\n" in text else text.encode(), len(text))
        if type(value) is str:
            return Record({"text": value}, self._name, line)
        return unreadable(text, self._name, line, "a record must be a JSON object or string")

    def _skip(self, reason: str) -> Entry:
        """Fail the current line and the indented lines that belong to it."""
        while not (found := _UNINDENTED_LINE.search(self._text, self._at)):
            one_whole_line = self._text.find("\n", self._at) == len(self._text) - 1
            if one_whole_line or not self._refill():
                break
        end = found.end() if found else len(self._text)
        failure = unreadable(self._text[self._at : end].rstrip(), self._name, self.line, reason)
        self._advance(end)
        return failure

    def _peek(self, refill: bool = True) -> str:
        while True:
            self._advance(self._after_space(self._at))
            if self._at < len(self._text) or not (refill and self._refill()):
                return self._text[self._at : self._at + 1]

    def _after_space(self, start: int) -> int:
        match = _SPACE.match(self._text, start)
        return match.end() if match else start

    def _advance(self, end: int) -> None:
        self.line += self._text.count("\n", self._at, end)
        self._at = end

    def _refill(self) -> bool:
        """Read on. A large value doubles the text, so that parsing it again stays linear."""
        held = self._text[self._at :]
        if len(held) > limits.RECORD_BYTES:
            raise too_large(self._name, self.line)
        counter = _ValueCounter()
        is_large = len(held) >= limits.MIB
        if is_large and counter.add(held.encode(errors="surrogateescape")) > limits.RECORD_VALUES:
            raise _too_many_values(self._name, self.line)
        parts, size = [held], 0
        for block in self._blocks:
            parts.append(block.decode(errors="surrogateescape"))
            size += len(block)
            if not is_large or size >= len(held) or size + len(held) > limits.RECORD_BYTES:
                break
            if counter.add(block) > limits.RECORD_VALUES:
                break
        self._text, self._at = "".join(parts), 0
        return len(parts) > 1


def _cause(error: ValueError) -> str:
    detail = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else str(error)
    return f"not valid JSON ({detail[0].lower()}{detail[1:]})"
