"""Plain text as pieces, and pieces as records."""

from collections.abc import Iterable, Iterator
from typing import Any

from pipebee.core import limits
from pipebee.core.records import Entry, Record, unreadable
from pipebee.core.source import Source, is_valid, too_large
from pipebee.core.text import byte_length

# The number of the first line, the text, and any fields that say more about where it is.
Piece = tuple[int, str, dict[str, Any] | None]
Pieces = Iterator[Piece]


def records(pieces: Iterable[Piece], source: Source, named: bool) -> Iterator[Entry]:
    """A record for each piece. Text from a `named` file also says where in the file it is."""
    name = source.name
    for line, text, fields in pieces:
        if not (text.isascii() or is_valid(text)):
            yield unreadable(text, name, line, source.bad_bytes)
        elif not named:
            yield Record({"text": text}, name, line)
        elif fields:
            yield Record({"text": text, "source": name, "line": line, **fields}, name, line)
        else:
            yield Record({"text": text, "source": name, "line": line}, name, line)


class LineBuffer:
    """The lines of the piece that is being read, held to the record limit."""

    def __init__(self, source_name: str) -> None:
        self.lines: list[str] = []
        self._source_name = source_name
        self._first = self._size = 0

    def add(self, number: int, line: str) -> None:
        if not self.lines:
            if not line.strip():
                return
            self._first, self._size = number, 0
        self._size += byte_length(line) + 1
        if self._size > limits.RECORD_BYTES:
            raise too_large(self._source_name, self._first)
        self.lines.append(line)

    def absorb(self, other: "LineBuffer") -> None:
        """Move the lines of `other`, which come next in the input, to the end of this piece."""
        for number, line in enumerate(other.lines, other._first):
            self.add(number, line)
        other.lines = []

    def take(self, fields: dict[str, Any] | None = None) -> Pieces:
        """The piece so far, if there is one; the next line starts another."""
        if self.lines:
            text, self.lines = "\n".join(self.lines).rstrip(), []
            yield self._first, text, fields


def lines(source: Source) -> Pieces:
    """Each non-blank line."""
    return ((number, line, None) for number, line in enumerate(source.lines(), 1) if line.strip())


def paragraphs(source: Source) -> Pieces:
    """Each block between blank lines."""
    piece = LineBuffer(source.name)
    for number, line in enumerate(source.lines(), 1):
        if line.strip():
            piece.add(number, line)
        else:
            yield from piece.take()
    yield from piece.take()


def whole(source: Source) -> Pieces:
    """The input as one piece, unless it is blank."""
    text = source.text(strict=False).removesuffix("\n")
    if text.strip():
        yield 1, text, None


def nul(source: Source) -> Pieces:
    """Each NUL-ended item, exactly as it is."""
    number = 1
    for block in source.blocks(b"\0"):
        for item in block.decode(errors="surrogateescape").split("\0"):
            if item:
                yield number, item, None
                number += item.count("\n")
