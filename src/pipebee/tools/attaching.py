"""From a path or a URL to an attachment. What the user types may be anywhere; what a record names may not."""

import os
import shlex
import stat
from collections.abc import Collection, Iterable, Sequence
from typing import Any
from urllib.parse import urlsplit

from pipebee.core import limits
from pipebee.core.config import Config
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.text import excerpt, public_address
from pipebee.llm.attachments import attachment, check_size
from pipebee.llm.types import Attachment
from pipebee.tools.folder import Folder


def attachments_of(given: Iterable[Any], hosts: Collection[str] = ()) -> tuple[Attachment, ...]:
    """The user's own: each a path, a URL, bytes, or - for standard input. Raises UsageError."""

    def load(each: Any) -> Attachment:
        if isinstance(each, bytes):
            return attachment("attachment", each)
        name = os.fsdecode(each)
        if _is_url(name):
            return _download(name, hosts, trusted=True)
        return _read("stdin", 0) if name == "-" else _read(name, os.path.expanduser(name))

    try:
        return _together(map(load, given))
    except RecordError as error:
        raise UsageError(str(error)) from None


class AttachmentLoader:
    """Loads what a record names: files that are not hidden, in the working folder or `folders`, and public URLs."""

    def __init__(self, config: Config, folders: Sequence[str] = (), hosts: Sequence[str] = ()) -> None:
        for folder in folders:
            if not os.path.isdir(folder):
                raise UsageError(f"--allow-dir: {folder} is not a folder")
        self._folders = [Folder(folder, "") for folder in (".", *folders)]
        self._hosts = [*hosts, *(config.get("tools", "allow_hosts") or ())]

    def __call__(self, names: Sequence[str]) -> tuple[Attachment, ...]:
        """Raises RecordError."""
        return _together(_download(name, self._hosts) if _is_url(name) else self._file(name) for name in names)

    def _file(self, name: str) -> Attachment:
        shown = excerpt(name, 200)
        try:
            path = os.path.realpath(name)
            inside = [folder for folder in self._folders if folder.holds(path)]
            if not inside:
                holder = shlex.quote(excerpt(os.path.dirname(path), 200))
                raise RecordError(f"{shown} is outside the working folder; to permit it, add --allow-dir {holder}")
            if all(folder.hides(path) for folder in inside):
                raise RecordError(f"{shown} is hidden; a record can name only a hidden folder that --allow-dir does")
            if not stat.S_ISREG(os.stat(path).st_mode):  # a pipe or a device might never end
                raise RecordError(f"{shown} is not a file")
        except (OSError, ValueError) as error:
            raise RecordError(f"{shown}: {getattr(error, 'strerror', 'not a path')}") from None
        return _read(name, path)


def _together(attachments: Iterable[Attachment]) -> tuple[Attachment, ...]:
    loaded, size = [], 0
    for each in attachments:
        check_size(each.name, size := size + len(each.data))
        loaded.append(each)
    return tuple(loaded)


def _is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def _read(name: str, source: str | int) -> Attachment:
    try:
        with open(source, "rb", closefd=isinstance(source, str)) as file:
            return attachment(name, file.read(limits.ATTACHMENT_BYTES + 1))
    except OSError as error:
        raise RecordError(f"{name}: {error.strerror}") from None


def _download(url: str, hosts: Collection[str], *, trusted: bool = False) -> Attachment:
    from pipebee.tools.web import Web

    name = public_address(url)  # its query may hold a secret, and the name goes to the model
    try:
        own_host = [urlsplit(url).hostname or ""] if trusted else []
        data = Web([*hosts, *own_host]).download(url)
    except (RecordError, ValueError) as error:
        raise RecordError(f"{excerpt(name, 200)}: {error}") from None
    return attachment(name, data)
