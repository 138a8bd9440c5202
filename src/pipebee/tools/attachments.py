"""Loading attachments from paths and URLs. The user may name any, but a record only permitted ones."""

import os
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
from pipebee.tools.folder import resolve_record_path


def attachments_of(given: Iterable[Any], hosts: Collection[str] = ()) -> tuple[Attachment, ...]:
    """Load what the user named: each a path, a URL, bytes, or - for standard input. Raises UsageError."""

    def load(each: Any) -> Attachment:
        if isinstance(each, bytes):
            return attachment("attachment", each)
        name = os.fsdecode(each)
        if _is_url(name):
            return _download(name, hosts, trusted=True)
        return _read("stdin", 0) if name == "-" else _read(name, os.path.expanduser(name))

    try:
        return _within_size_limit(map(load, given))
    except RecordError as error:
        raise UsageError.wrapping(error) from None


class AttachmentLoader:
    """Loads what a record names: files that are not hidden, in the working folder or `folders`, and public URLs."""

    def __init__(self, config: Config, folders: Sequence[str] = (), hosts: Sequence[str] = ()) -> None:
        for folder in folders:
            if not os.path.isdir(folder):
                raise UsageError(f"--allow-dir: {folder} is not a folder")
        self._folders = folders
        self._hosts = [*hosts, *(config.get("tools", "allow_hosts") or ())]

    def __call__(self, names: Sequence[str]) -> tuple[Attachment, ...]:
        """The attachments of one record. Raises RecordError if any cannot be loaded, or they are too large."""
        return _within_size_limit(_download(name, self._hosts) if _is_url(name) else self._file(name) for name in names)

    def _file(self, name: str) -> Attachment:
        shown, path = excerpt(name, 200), resolve_record_path(name, self._folders)
        try:
            if not stat.S_ISREG(os.stat(path).st_mode):  # a pipe or a device might never end
                raise RecordError(f"{shown} is not a file")
        except OSError as error:
            raise RecordError(f"{shown}: {error.strerror}") from None
        return _read(name, path)


def _within_size_limit(attachments: Iterable[Attachment]) -> tuple[Attachment, ...]:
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
        remedy = "name a file" if isinstance(error, IsADirectoryError) else ""
        raise RecordError(str(error.strerror), place=name, remedy=remedy) from None


def _download(url: str, hosts: Collection[str], *, trusted: bool = False) -> Attachment:
    from pipebee.tools.web import Web

    name = public_address(url)  # its query may hold a secret, and the name goes to the model
    try:
        own_host = [urlsplit(url).hostname or ""] if trusted else []
        data = Web([*hosts, *own_host]).download(url)
    except (RecordError, ValueError) as error:
        raise RecordError(f"{excerpt(name, 200)}: {error}") from None
    return attachment(name, data)
