"""Files that are made: what they are called, and how they get there without harm to any other."""

import hashlib
import os
import re
import zlib
from collections.abc import Callable, Collection
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.files import locked, replacing
from pipebee.core.records import Record, field
from pipebee.core.state import state_path
from pipebee.core.template import Template
from pipebee.llm.client import Client
from pipebee.llm.types import NotSent
from pipebee.media.inputs import ending_of, kind_of, usual

_STEM_BYTES = 48
_NAME_BYTES = 240  # leaves room for the scratch file's longer name
_LOCKS = 32


def _name_part(value: Any) -> str:
    """A record's value can never lead out of the folder, hide a file or look like a flag."""
    return re.sub(r"^[.-]|[/\\\x00-\x1f\x7f\ud800-\udfff]", "_", jsonio.as_text(value)) or "_"


def _stem(words: str) -> str:
    return "-".join(re.findall(r"\w+", words[:200].lower())).encode()[:_STEM_BYTES].decode(errors="ignore").strip("-")


class Destination:
    """`output` is a folder or a file's name, either with `{field}`s. Without it, files go to the working folder.

    `endings` are the formats that may be asked for, the default first; with none, any name will do.
    """

    def __init__(
        self, client: Client, output: str | None, force: bool, endings: Collection[str] = (), format: str | None = None
    ) -> None:
        if output in ("", "-"):
            raise UsageError("-o names a file or a folder; standard output is for records")
        output = os.path.expanduser(output or "")
        self._client, self._force, self._endings = client, force, endings
        self._template = Template(output)
        self._is_folder = not output or output.endswith("/") or os.path.isdir(output)
        self._claims: dict[str, tuple[bytes, str]] = {}
        self._umask = os.umask(0o077)
        os.umask(self._umask)
        named = "" if self._is_folder else ending_of(output)
        self.ending = (format or named or next(iter(endings), "")).lower()
        if endings and not (self._is_folder or named):
            raise UsageError(f"-o {output}: end a file's name with .{self.ending}, or a folder's with /")
        if endings and self.ending not in endings:
            raise UsageError(f"this model cannot make .{self.ending} files; use {', '.join(endings)}")
        if endings and named and usual(named) != usual(self.ending):
            raise UsageError(f"-o {output} does not go with --format {format}")

    def claim(self, record: Record, key: bytes, words: str, number: int = 0, ending: str = "") -> str:
        """The path for what `key` stands for, which nothing else in this run may have."""
        path = self._template.fill({name: _name_part(field(record.data, name)) for name in self._template.fields})
        if self._is_folder:
            name = "-".join(filter(None, [_stem(words), key.hex()[:12]]))
            path = os.path.join(path, f"{name}.{ending or self.ending}".rstrip("."))
        elif number:
            stem, ending = os.path.splitext(path)
            path = f"{stem}-{number}{ending}"
        if any(len(os.fsencode(part)) > _NAME_BYTES for part in path.split("/")):
            raise RecordError("the file's name would be too long; use a shorter field in -o")
        if not self._is_folder:
            owner, place = self._claims.setdefault(os.path.realpath(path), (key, record.place))
            if owner != key:
                raise RecordError(f"{path} is taken by {place}; give -o a folder, or a {{field}} that differs")
        return path

    def fill(self, path: str, key: bytes, make: Callable[[], bytes]) -> str:
        """See that the claimed `path` holds what `make` gives, and return it. `make` is called only if need be.

        Where a model answers in another of the formats, the name gets the true ending.
        """
        client, receipt = self._client, hashlib.sha256(b"receipt" + key).digest()[:16]
        if done := self._made_before(path, receipt):
            client.totals.cached += 1
            return done
        self._check_free(path)
        self._prepare(path)
        content = make()
        if client.settings.dry_run:
            raise NotSent
        if self._endings and (kind := kind_of(content)) in self._endings and kind != usual(self.ending):
            path = f"{os.path.splitext(path)[0]}.{kind}"
        digest = hashlib.sha256(content).hexdigest()
        client.cache.put([(receipt, digest)])  # first, so that no file of ours is ever without one
        with locked(state_path(f"locks/output-{zlib.crc32(os.fsencode(os.path.realpath(path))) % _LOCKS}")):
            if _digest(path) != digest:
                self._check_free(path)
                with replacing(path) as scratch, open(scratch, "wb") as file:
                    os.fchmod(file.fileno(), 0o666 & ~self._umask)
                    file.write(content)
        return path

    def _made_before(self, path: str, receipt: bytes) -> str | None:
        """A name of our own making holds the key. Any other must hold what was written under that key."""
        if self._client.settings.refresh:
            return None
        others = [f"{os.path.splitext(path)[0]}.{each}" for each in self._endings if each != self.ending]
        there = [each for each in (path, *others) if os.path.isfile(each)]
        if self._is_folder or not there:
            return next(iter(there), None)
        digest = self._client.cache.get([receipt]).get(receipt)
        return next((each for each in there if digest and _digest(each) == digest), None)

    def _check_free(self, path: str) -> None:
        if os.path.exists(path) and not os.path.isfile(path):
            raise RecordError(f"{path} is not a plain file; name another with -o")
        if os.path.lexists(path) and not self._force:
            raise RecordError(f"{path} exists; name another file with -o, or replace it with --force")

    def _prepare(self, path: str) -> None:
        """Find out before paying whether the file can be written."""
        if not self._client.settings.dry_run:
            folder = os.path.dirname(os.path.realpath(path))
            try:
                os.makedirs(folder, exist_ok=True)
            except OSError as error:
                raise UsageError(f"{folder}: cannot be made ({error.strerror}); name another folder with -o") from None
            if not os.access(folder, os.W_OK | os.X_OK):
                raise UsageError(f"{folder}: cannot be written to; name another folder with -o")


def _digest(path: str) -> str | None:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
