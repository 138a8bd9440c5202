"""The bytes of one input, as UTF-8, without waiting on a live producer for more than it has."""

import codecs
import io
import itertools
import os
import re
import select
import time
from collections.abc import Callable, Iterator
from typing import IO, cast

import webencodings

from pipebee.core import limits
from pipebee.core.errors import UsageError, path_error

_SUFFIX = re.compile(r"(\.[a-z]\w*)(?:(?<=\.log)[.-][\d-]+)?$")
_COMPRESSED = re.compile(r"\.(?:gz|bz2|xz|zst)$")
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
        self.bad_bytes = f"not valid {encoding}; check --encoding" if encoding else NOT_UTF8
        self.before_read: Callable[[], None] = lambda: None
        self._content = io.BytesIO(content) if isinstance(content, bytes) else content
        self._decoder = _decoder(encoding)
        self._head: bytes | None = None
        self._head_text: str | None = None
        self._bytes_read = 0
        self._is_mid_line = False
        self.ended = False

    @property
    def suffix(self) -> str:
        return suffix_of(self.name)

    def ready(self, seconds: float) -> bool:
        """Whether a read would return within `seconds`. Only a descriptor can tell that it would not."""
        return not isinstance(self._content, int) or bool(select.select([self._content], [], [], seconds)[0])

    def is_paused(self, seconds: float) -> bool:
        """Whether a live producer has finished a line and then writes nothing for `seconds`."""
        if self._is_mid_line or self.ready(0):
            return False
        self.before_read()
        return not self.ready(seconds)

    def head(self) -> bytes:
        """The start of the input: enough to tell its form, or what came before a live producer paused."""
        if self._head is None:
            head = self._read()
            deadline = time.monotonic() + limits.SNIFF_SECONDS
            while not self.ended and len(head) < limits.SNIFF_BYTES:
                has_record = any(end in head.lstrip() for end in b"\n\r\0")
                if has_record and (time.monotonic() > deadline or not self.ready(limits.PAUSE_SECONDS)):
                    break
                head += self._read()
            self._head = head.removeprefix(codecs.BOM_UTF8)
        return self._head

    def head_text(self, allow_nul: bool = False) -> str:
        """The head, decoded, with LF line ends. Input that is mostly not text is refused before anything is spent."""
        if self._head_text is None:
            decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
            self._head_text = io.IncrementalNewlineDecoder(None, True).decode(
                decoder.decode(self.head(), self.ended), True
            )
        text = self._head_text
        if not is_valid(text):
            valid = [is_valid(line) for line in re.split("[\n\0]", text) if line]
            if sum(valid) * 2 < len(valid):
                first = next(number for number, line in enumerate(text.split("\n"), 1) if not is_valid(line))
                raise UsageError(self.bad_bytes, place=f"{self.name}:{first}")
        # One damaged line is no reason to refuse a log.
        if (
            "\0" in text
            and not allow_nul
            and (text.endswith("\0") or "\n" not in text or re.search("\0[^\0]+\0", text))
        ):
            raise UsageError(
                f"{self.name}: holds NUL bytes; use --encoding for UTF-16 text, or --split nul for NUL-ended items"
            )
        return text

    def chunks(self) -> Iterator[bytes]:
        """All of the input, from its start."""
        yield self.head()
        while not self.ended:
            yield self._read()

    def _lf_chunks(self) -> Iterator[bytes]:
        """Like `chunks`, with CRLF and CR turned into LF. Latin-1 only carries the bytes through unchanged."""
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        for chunk in self.chunks():
            yield newlines.decode(chunk.decode("latin-1"), self.ended).encode("latin-1")

    def blocks(self, end: bytes = b"\n", cut_long_at: bytes = b"") -> Iterator[bytes]:
        """The input in pieces that each finish with `end`; in a very long line, with `cut_long_at`."""
        held: list[bytes] = []
        held_bytes, line = 0, 1
        is_lines = end == b"\n"
        tidy = _without_marks if is_lines else bytes
        for chunk in self._lf_chunks() if is_lines else self.chunks():
            cut = chunk.rfind(end) + 1
            if held_bytes + (chunk.find(end) if cut else len(chunk)) > limits.RECORD_BYTES:
                raise too_large(self.name, line)
            if not cut and cut_long_at and held_bytes > limits.MIB:
                cut = chunk.rfind(cut_long_at) + 1
            if cut:
                self._is_mid_line = cut < len(chunk)
                yield tidy(b"".join([*held, chunk[:cut]]))
                held, held_bytes = [], 0
                line += chunk.count(end)
            held.append(chunk[cut:])
            held_bytes += len(chunk) - cut
        if held_bytes or cut_long_at:
            yield tidy(b"".join([*held, end]))

    def line_blocks(self) -> Iterator[list[str]]:
        """The lines of each read, without their endings. Invalid bytes become lone surrogates."""
        return (block.decode(errors="surrogateescape").split("\n")[:-1] for block in self.blocks())

    def lines(self) -> Iterator[str]:
        return itertools.chain.from_iterable(self.line_blocks())

    def text(self, strict: bool = True) -> str:
        """All of the input as one text. Unless `strict`, invalid bytes become lone surrogates."""
        self.head_text()
        parts, size = [], 0
        for chunk in self._lf_chunks():
            parts.append(chunk)
            size += len(chunk)
            if size > limits.RECORD_BYTES:
                raise too_large(self.name, 1)
        try:
            return _without_marks(b"".join(parts)).decode(errors="strict" if strict else "surrogateescape")
        except UnicodeDecodeError:
            raise UsageError(self.bad_bytes, place=self.name) from None

    def _read(self) -> bytes:
        self.before_read()
        try:
            chunk = self._read_bytes()
            self.ended = not chunk
            self._bytes_read += len(chunk)
            # The decoder would hold back a first line that is shorter than a byte-order mark.
            is_short_line = self._bytes_read < len(codecs.BOM_UTF8) and chunk.endswith(b"\n")
            return self._decoder.decode(chunk, self.ended or is_short_line).encode(errors="surrogateescape")
        except UnicodeError:
            raise UsageError(self.bad_bytes, place=self.name) from None
        except OSError as error:
            raise path_error(self.name, error) from None

    def _read_bytes(self) -> bytes:
        if not isinstance(self._content, int):
            return getattr(self._content, "read1", self._content.read)(_CHUNK_BYTES)
        while not self.ready(3600):  # the descriptor may have been left non-blocking
            pass
        return os.read(self._content, _CHUNK_BYTES)


def _decoder(encoding: str | None) -> codecs.IncrementalDecoder:
    """For the named encoding; else for UTF-8, or UTF-16 with a byte-order mark."""
    if not encoding:
        return cast(codecs.IncrementalDecoder, webencodings.IncrementalDecoder("utf-8", "surrogateescape"))
    try:
        "x".encode(encoding)  # also refuses codecs that are not for text, such as zlib
    except LookupError:
        raise UsageError(f"--encoding: {encoding!r} is not a text encoding; try cp1252 or utf-16") from None
    return codecs.getincrementaldecoder(encoding)("surrogateescape")


def _without_marks(block: bytes) -> bytes:
    """Whole lines, less the byte-order marks that `cat` leaves between files."""
    return block if block.isascii() else block.replace(b"\n" + codecs.BOM_UTF8, b"\n").removeprefix(codecs.BOM_UTF8)


def suffix_of(name: str) -> str:
    """The suffix that tells a file's format, in lower case: `.log` for `app.log.2.gz`."""
    found = _SUFFIX.search(_COMPRESSED.sub("", name.lower()))
    return found[1] if found else ""


def is_valid(text: str) -> bool:
    """Whether text from `Source.lines` was valid UTF-8."""
    return text.isascii() or text.encode(errors="ignore").decode() == text


def too_large(name: str, line: int) -> UsageError:
    """The refusal of a record beyond the size limit."""
    size = limits.RECORD_BYTES // limits.MIB
    return UsageError(f"{name}:{line}: a record is over the limit of {size} MiB; cut it up or choose another --split")
