"""WAV files, made of raw samples or of other WAV files."""

import mmap
import struct
from collections.abc import Sequence

from pipebee.core.errors import RecordError


def from_samples(samples: bytes, rate: int) -> bytes:
    """Of one channel of 16 bits."""
    return file_of(struct.pack("<HHIIHH", 1, 1, rate, rate * 2, 2, 16), [samples])


def joined(files: Sequence[bytes]) -> bytes:
    """One after the other, under a header that gives the true length."""
    formats, samples = zip(*map(_taken_apart, files), strict=True)
    if len(set(formats)) > 1:
        raise RecordError("the pieces of speech came in different sample formats, and cannot be joined")
    return file_of(formats[0], samples)


def file_of(format: bytes, samples: Sequence[bytes | memoryview]) -> bytes:
    size = sum(map(len, samples))
    head = b"WAVEfmt " + struct.pack("<I", len(format)) + format + b"data" + struct.pack("<I", size)
    return b"".join([b"RIFF", struct.pack("<I", len(head) + size + size % 2), head, *samples, bytes(size % 2)])


def _taken_apart(content: bytes) -> tuple[bytes, memoryview]:
    format, start, end = layout(content)
    return format, memoryview(content)[start:end]


def layout(content: bytes | mmap.mmap) -> tuple[bytes, int, int]:
    """The format chunk, and where the samples start and end.

    Not by `wave`, which reads neither floating-point samples nor the unknown length of a file that was streamed.
    """
    format, at = b"", 12
    while at + 8 <= len(content):
        name, size = struct.unpack("<4sI", content[at : at + 8])
        at += 8
        if name == b"data" and format:
            return format, at, min(at + (size or len(content)), len(content))
        format = content[at : at + min(size, 64)] if name == b"fmt " else format
        at += size + size % 2
    raise RecordError("the WAV file is damaged")
