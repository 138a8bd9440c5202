"""Files that are sent to a provider."""

import hashlib
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from io import BufferedReader
from typing import Any

from pipebee.core.errors import RecordError, UsageError
from pipebee.core.records import Record, field
from pipebee.core.text import excerpt
from pipebee.tools.folder import resolve_record_path

IMAGES = {"png": "image/png", "jpg": "image/jpeg", "webp": "image/webp"}
AUDIO = {
    **{name: f"audio/{name}" for name in ("wav", "flac", "ogg", "m4a", "aac", "aiff", "webm")},
    "mp3": "audio/mpeg",
    "mp4": "video/mp4",
}
_OTHER_NAMES = {"jpeg": "jpg", "apng": "png", "opus": "ogg", "oga": "ogg", "mpga": "mp3", "mpeg": "mp3"}
_HEAD_BYTES = 8192


class Argument(dict[str, Any]):
    """The data of a record that stands for an argument: the user wrote its path, so it may name any file."""


def ending_of(path: str) -> str:
    """What follows the last dot of a file's name, in lower case."""
    return os.path.splitext(path)[1][1:].lower()


def usual(ending: str) -> str:
    """One name for a format that has several."""
    return _OTHER_NAMES.get(ending, ending)


def kind_of(content: bytes) -> str:
    """The usual ending for this content, or "" if it is of no known format."""
    import filetype  # type: ignore[import-untyped]

    return usual(filetype.guess_extension(content[:_HEAD_BYTES]) or "")


@dataclass(frozen=True)
class Input:
    """An input file, with its size and hash. `kind` is its format, judged by its content and not its name."""

    path: str
    size: int
    digest: str
    kind: str

    def opened(self) -> BufferedReader:
        return _opened(self.path)

    def read(self) -> bytes:
        with self.opened() as file:
            return file.read()


def _opened(path: str) -> BufferedReader:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise RecordError(f"{path}: not a plain file")
        return open(path, "rb")
    except (OSError, ValueError) as error:
        raise RecordError(f"{excerpt(path, 200)}: {getattr(error, 'strerror', 'not the name of a file')}") from None


def inspect_file(path: str, most_bytes: int, remedy: str = "") -> Input:
    """Measure, hash and identify a file. Raises RecordError if it cannot be sent."""
    with _opened(path) as file:
        size = os.fstat(file.fileno()).st_size
        if not size:
            raise RecordError(f"{path}: the file is empty")
        if size > most_bytes:
            raise RecordError(f"{path}: {size:,} bytes is over the limit of {most_bytes:,}{remedy}")
        kind = kind_of(file.read(_HEAD_BYTES))
        file.seek(0)
        return Input(path, size, hashlib.file_digest(file, "sha256").hexdigest(), kind)


def check_named(paths: Sequence[str]) -> None:
    """Refuse a mistyped argument before the files ahead of it have cost anything."""
    try:
        for path in paths:
            _opened(path).close()
    except RecordError as error:
        raise UsageError.wrapping(error) from None


def path_or_id(record: Record, fields: Sequence[str], usual_field: str, allow_dirs: Sequence[str] = ()) -> str:
    """The path or id in a record: its named field, else `usual_field`, else its text.

    Raises RecordError for a path that `resolve_record_path` refuses, unless the record is an Argument.
    """
    name = fields[0] if fields else "text" if usual_field not in record.data and "text" in record.data else usual_field
    value: Any = field(record.data, name)
    if not isinstance(value, str | os.PathLike) or not value:
        raise RecordError(f"the field {name!r} holds no {usual_field}; name the right one with -f")
    named = str(os.fspath(value))
    if usual_field == "path" and not isinstance(record.data, Argument):
        resolve_record_path(named, allow_dirs)
    return named


def check_one_field(fields: Sequence[str]) -> None:
    if len(fields) > 1:
        raise UsageError("-f names one field here")
