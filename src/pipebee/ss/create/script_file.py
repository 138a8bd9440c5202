"""Script files. One is read with its version, and saved only if it is still at that version."""

import contextlib
import hashlib
import os
from codecs import BOM_UTF8
from typing import NamedTuple

from pipebee.core import limits
from pipebee.core.errors import UsageError, path_error
from pipebee.core.files import locked, write_atomically
from pipebee.core.state import state_path
from pipebee.ss.language.decode import plain


class Conflict(UsageError):
    """The file is not the one that the new text was made from. `change` says what happened to it."""

    def __init__(self, name: str, change: str) -> None:
        super().__init__(f"{name} {change}")
        self.change = change


class SavedScript(NamedTuple):
    """A script as read. `text` has LF line ends and no byte-order mark. A missing file has no `version`."""

    text: str
    version: str | None


def read(path: str) -> SavedScript:
    data = _content(path)
    try:
        if b"\0" not in data:
            return SavedScript(plain(data.decode()), _version(data))
    except UnicodeDecodeError:
        pass
    raise UsageError(f"{path}: not UTF-8; save it as UTF-8")


def check(path: str, version: str | None) -> bytes:
    """The file's content, if it is still at `version` and can be written."""
    if version is None and os.path.lexists(path):
        raise Conflict(path, "is there already; choose another name, or edit it")
    if version is not None and not os.path.exists(path):
        raise Conflict(path, "has been removed since it was read, so it was not saved")
    data = b"" if version is None else _content(path)
    if version not in (None, _version(data)):
        raise Conflict(path, "has changed since it was read, so it was left as it is")
    folder = os.path.dirname(os.path.realpath(path))
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    if not (os.path.basename(path) and os.path.isdir(folder)):
        raise UsageError(f"{path or 'the empty name'} cannot be a file")
    if not (os.access(folder, os.W_OK) and (version is None or os.access(path, os.W_OK))):
        raise UsageError(f"{path}: Permission denied")
    return data


def save(path: str, text: str, version: str | None) -> str:
    """Write the file atomically, with the line ends, mark and mode that it had. Returns the new version."""
    if "\0" in text:
        line = plain(text).partition("\0")[0].count("\n") + 1
        raise UsageError(f"not saved: line {line} has a NUL character; remove it, or write \\u0000")
    with locked(state_path("scripts.lock")), contextlib.ExitStack() as undo:
        old = check(path, version)
        data = plain(text).encode(errors="backslashreplace")
        if old.partition(b"\n")[0].endswith(b"\r"):
            data = data.replace(b"\n", b"\r\n")
        data = BOM_UTF8 * old.startswith(BOM_UTF8) + data
        _check_size(path, data)
        if version is None:  # this claims the name, and gives the file the usual mode
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            open(path, "x").close()
            undo.callback(os.unlink, path)
        if data != old:
            write_atomically(path, data)
        undo.pop_all()
    return _version(data)


def _content(path: str) -> bytes:
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError(f"{path} is not a file")
    try:
        with open(path, "rb") as file:
            data = file.read(limits.SS_EDITED_BYTES + 1)
    except OSError as error:
        raise path_error(path, error) from None
    _check_size(path, data)
    return data


def _check_size(path: str, data: bytes) -> None:
    if len(data) > limits.SS_EDITED_BYTES:
        raise UsageError(f"{path}: over the limit of {limits.SS_EDITED_BYTES >> 20} MiB for editing")


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
