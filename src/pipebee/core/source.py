"""The bytes of one input, as UTF-8, without waiting on a live producer for more than it has."""

import codecs
import io
import os
import select
import time
from collections.abc import Callable, Iterator
from typing import IO

from pipebee.core import limits
from pipebee.core.errors import UsageError, path_error

_CHUNK_BYTES = 64 << 10
NOT_UTF8 = "not UTF-8; name the encoding with --encoding (such as cp1252 or utf-16)"


class Source:
    """One named input: an open file descriptor, a binary stream or bytes. The caller closes it.

    `before_read` is called before each read that may block.
    """

    def __init__(
        self, content: int | bytes | IO[bytes] | io.BufferedIOBase, name: str, encoding: str | None = None
    ) -> None:
        self.name = name
        self.before_read: Callable[[], None] = lambda: None
        self._content = io.BytesIO(content) if isinstance(content, bytes) else content
        self._encoding = encoding
        self._decoder = _decoder(encoding) if encoding else None
        self._head: bytes | None = None
        self.ended = False

    def ready(self, seconds: float) -> bool:
        """Whether a read would return within `seconds`. Only a descriptor can tell that it would not."""
        return not isinstance(self._content, int) or bool(select.select([self._content], [], [], seconds)[0])

    def head(self) -> bytes:
        """The start of the input: enough to tell its form, or what came before a live producer paused."""
        if self._head is None:
            head = self._read()
            deadline = time.monotonic() + limits.SNIFF_SECONDS
            while not self.ended and len(head) < limits.SNIFF_BYTES:
                has_record = b"\n" in head.lstrip() or b"\0" in head
                if has_record and (time.monotonic() > deadline or not self.ready(limits.PAUSE_SECONDS)):
                    break
                head += self._read()
            self._head = head.removeprefix(codecs.BOM_UTF8)
        return self._head

    def head_text(self, allow_nul: bool = False) -> str:
        """The head, decoded. A file in another encoding is refused here, before anything is spent."""
        head = self.head()
        try:
            text = codecs.getincrementaldecoder("utf-8")().decode(head, self.ended)
        except UnicodeDecodeError as error:
            line = head.count(b"\n", 0, error.start) + 1
            raise UsageError(f"{self.name}:{line}: {NOT_UTF8}") from None
        if "\0" in text and not allow_nul:
            raise UsageError(
                f"{self.name}: holds NUL bytes; use --encoding for UTF-16 text, or --split nul for NUL-ended items"
            )
        return text

    def chunks(self) -> Iterator[bytes]:
        """All of the input, from its start."""
        yield self.head()
        while not self.ended:
            yield self._read()

    def blocks(self, end: bytes = b"\n", cut_long_at: bytes = b"") -> Iterator[bytes]:
        """The input in pieces that each finish with `end`; in a very long line, with `cut_long_at`."""
        held: list[bytes] = []
        held_bytes, line = 0, 1
        for chunk in self.chunks():
            cut = chunk.rfind(end) + 1
            if held_bytes + (chunk.find(end) if cut else len(chunk)) > limits.RECORD_BYTES:
                raise too_large(self.name, line)
            if not cut and cut_long_at and held_bytes > limits.MIB:
                cut = chunk.rfind(cut_long_at) + 1
            if cut:
                yield b"".join([*held, chunk[:cut]])
                held, held_bytes = [], 0
                line += chunk.count(end)
            held.append(chunk[cut:])
            held_bytes += len(chunk) - cut
        if held_bytes or cut_long_at:
            yield b"".join([*held, end])

    def lines(self) -> Iterator[str]:
        """Each line without its ending. Only LF ends a line. Invalid bytes become lone surrogates."""
        for block in self.blocks():
            yield from tidy(block).decode(errors="surrogateescape").split("\n")[:-1]

    def text(self) -> str:
        """All of the input as one text."""
        self.head_text()
        parts, size = [], 0
        for chunk in self.chunks():
            parts.append(chunk)
            size += len(chunk)
            if size > limits.RECORD_BYTES:
                raise too_large(self.name, 1)
        try:
            return tidy(b"".join(parts)).decode()
        except UnicodeDecodeError:
            raise UsageError(f"{self.name}: {NOT_UTF8}") from None

    def _read(self) -> bytes:
        self.before_read()
        try:
            chunk = self._read_bytes()
            self.ended = not chunk
            return self._decoder.decode(chunk, self.ended).encode() if self._decoder else chunk
        except UnicodeError:
            raise UsageError(f"{self.name}: not valid {self._encoding}; check --encoding") from None
        except OSError as error:
            raise path_error(self.name, error) from None

    def _read_bytes(self) -> bytes:
        if not isinstance(self._content, int):
            return getattr(self._content, "read1", self._content.read)(_CHUNK_BYTES)
        while not self.ready(3600):  # the descriptor may have been left non-blocking
            pass
        return os.read(self._content, _CHUNK_BYTES)


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "x".encode(encoding)  # also refuses codecs that are not for text, such as zlib
    except LookupError:
        raise UsageError(f"--encoding: {encoding!r} is not a text encoding; try cp1252 or utf-16") from None
    return codecs.getincrementaldecoder(encoding)()


def tidy(block: bytes) -> bytes:
    """Whole lines with LF endings, less the byte-order marks that `cat` leaves between files."""
    block = block.replace(b"\r\n", b"\n").replace(b"\n" + codecs.BOM_UTF8, b"\n")
    return block.removeprefix(codecs.BOM_UTF8)


def is_valid(text: str) -> bool:
    """Whether text from `Source.lines` was valid UTF-8."""
    return text.isascii() or text.encode(errors="ignore").decode() == text


def too_large(name: str, line: int) -> UsageError:
    """The refusal of a record beyond the size limit."""
    size = limits.RECORD_BYTES // limits.MIB
    return UsageError(f"{name}:{line}: a record is over the limit of {size} MiB; cut it up or choose another --split")
