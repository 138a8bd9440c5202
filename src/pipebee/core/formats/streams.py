"""Streams of bytes whose start can be looked at before they are read, and decompression."""

import contextlib
import io
import os
import select
import sys
from collections.abc import Iterator
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import path_error
from pipebee.core.formats.libraries import over_limit, parsing
from pipebee.core.source import Source

_HEAD_BYTES = 8192


class Stream(io.BufferedIOBase):
    """An input that is read once. `head` is its first bytes, which reading still gives.

    `path` is set if the same bytes are in a regular file.
    """

    def __init__(self, name: str, path: str | None = None) -> None:
        self.name, self.path = name, path
        self.head = self._unread = self._read_some(_HEAD_BYTES)
        self._is_empty = not self.head  # a terminal reports its end only once

    def _read_some(self, size: int) -> bytes:
        raise NotImplementedError

    def ready(self, seconds: float) -> bool:
        """Whether a read would return within `seconds`."""
        return True

    def read1(self, size: int = -1, /) -> bytes:
        size = size if size >= 0 else limits.MIB
        if not (self._unread or self._is_empty):
            return self._read_some(size)
        chunk, self._unread = self._unread[:size], self._unread[size:]
        return chunk

    def read(self, size: int | None = -1, /) -> bytes:
        """Some bytes, without waiting for all of `size`."""
        return self.read1(-1 if size is None else size)

    def content(self) -> bytes:
        """All of it, for a library that needs it in memory."""
        if self.path and os.path.getsize(self.path) > limits.DOCUMENT_BYTES:
            raise over_limit("is over", limits.DOCUMENT_BYTES)
        return b"".join(self._chunks(limits.DOCUMENT_BYTES))

    @contextlib.contextmanager
    def on_disk(self) -> Iterator[str]:
        """A path that holds all of it, for a library that needs a file."""
        if self.path:
            yield self.path
            return
        import tempfile

        with tempfile.NamedTemporaryFile() as copy:
            copy.writelines(self._chunks(limits.UNPACKED_BYTES))
            copy.flush()
            yield copy.name

    def _chunks(self, limit_bytes: int) -> Iterator[bytes]:
        size = 0
        while chunk := self.read1():
            if (size := size + len(chunk)) > limit_bytes:
                raise over_limit("is over", limit_bytes)
            yield chunk


class FileStream(Stream):
    """An open file or pipe. The caller closes it."""

    def __init__(self, fd: int, name: str, path: str | None = None) -> None:
        self._fd = fd
        super().__init__(name, path)

    def ready(self, seconds: float) -> bool:
        return bool(self._unread or self._is_empty or select.select([self._fd], [], [], seconds)[0])

    def _read_some(self, size: int) -> bytes:
        try:
            select.select([self._fd], [], [])  # the descriptor may have been left non-blocking
            return os.read(self._fd, size)
        except OSError as error:
            raise path_error(self.name, error) from None


class Decompressed(Stream):
    """What a gzip, bzip2, xz or zstd stream holds. Damage raises RecordError where it is reached."""

    def __init__(self, packed: Stream, format_name: str) -> None:
        self._format_name = format_name
        with parsing(format_name):
            self._file = _codec(format_name).open(packed)
        super().__init__(packed.name)

    def _read_some(self, size: int) -> bytes:
        with parsing(self._format_name):
            return bytes(self._file.read1(size))


class StreamSource(Source):
    """A stream as the text that the splitters read."""

    def __init__(self, stream: Stream, name: str, encoding: str | None) -> None:
        super().__init__(stream, name, encoding)
        self._stream = stream

    def ready(self, seconds: float) -> bool:
        return self._stream.ready(seconds)


def _codec(format_name: str) -> Any:
    import importlib

    zstd = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    return importlib.import_module({"gzip": "gzip", "bzip2": "bz2", "xz": "lzma", "zstd": zstd}[format_name])
