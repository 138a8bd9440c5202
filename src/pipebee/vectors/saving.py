"""The ids that one input's records get in a memory, and the older records that they replace."""

import functools
import hashlib
import os
from collections.abc import Callable
from typing import Any

from pipebee.core import jsonio
from pipebee.core.records import Record, without_vector
from pipebee.core.text import count, excerpt
from pipebee.vectors.memory import MemoryStore, chunk_numbers, key_of

_DIGEST_LENGTH = 16


class SavedInput:
    """A file or a record that is saved again replaces all that was stored of it, once the input has ended.

    The id of a file's passage begins with a digest of where the file is, so that equal names in two folders stay
    apart. Later chunks that come without their first are taken to continue an earlier input, and replace nothing.
    """

    def __init__(self, store: MemoryStore) -> None:
        self._store = store
        self._contents: dict[bytes, str] = {}
        self._ids: set[str] = set()
        self._files: set[str] = set()
        self._incomplete_ids: set[str] = set()
        self._incomplete_files: set[str] = set()
        self._first_clash, self._clashes = "", 0
        self._prefix = functools.cache(self._file_prefix)

    def add(self, record: Record) -> Record:
        """The record as it is stored. One with no id, or a blank one, gets a digest of itself."""
        data = without_vector(record.data)
        is_start = not any(chunk_numbers(data))
        if not _has_id(data):
            data.pop("id", None)
            file = _file_of(data)
            data = {"id": (self._prefix(file) if file else "") + _content_digest(data), **data}
            self._files.update([file] if file and is_start else [])
        elif is_start:
            self._ids.add(jsonio.as_text(data["id"]))
        key, content = key_of(data), _content_digest(data)
        if self._contents.get(key, content) != content:
            self._clashes += 1
            self._first_clash = self._first_clash or f"{record.place}, id {excerpt(jsonio.as_text(data['id']))}"
        self._contents[key] = content
        return Record(data, record.source, record.line)

    def add_failed(self, record: Record) -> None:
        """Keep the older records of its file or id, since the new ones are not all there."""
        if _has_id(record.data):
            self._incomplete_ids.add(jsonio.as_text(record.data["id"]))
        elif file := _file_of(record.data):
            self._incomplete_files.add(file)

    def finish(self, report: Callable[[str], None]) -> None:
        """Remove what the input has replaced, and `report` records of the input that replaced each other."""
        ids, files = self._ids - self._incomplete_ids, self._files - self._incomplete_files
        if files:  # a memory from 0.1.0 has passages whose id is the bare digest
            stored = self._store.from_sources(files, _DIGEST_LENGTH)
            ids |= {each["id"] for each in stored if _file_of(each) and each["id"] == _content_digest(each)}
        if ids or files:
            self._store.prune(ids, map(self._prefix, files), self._contents)
        if self._clashes:
            replaced = f"{count(self._clashes, 'record')} replaced an earlier one of this input with the same id"
            report(f"{replaced} (first at {self._first_clash}); give each its own id, or none")

    def _file_prefix(self, name: str) -> str:
        """Relative to the memory, so that a folder can be moved with both in it."""
        place = os.path.relpath(os.path.realpath(name), os.path.realpath(os.path.dirname(self._store.path)))
        return _digest(os.fsencode(place)) + "-"


def _has_id(data: dict[str, Any]) -> bool:
    return data.get("id") is not None and bool(jsonio.as_text(data["id"]).strip())


def _file_of(data: dict[str, Any]) -> str:
    """The file that a passage was read from, or "". A `source` that is only a word, such as "slack", is none."""
    name = data.get("source")
    is_passage = isinstance(name, str) and type(data.get("line")) is int
    return str(name) if is_passage and os.path.isfile(str(name)) else ""


def _content_digest(data: dict[str, Any]) -> str:
    """Without its id and its place in a file, so that text that has only moved is the same."""
    moving = ("line", "chunk", "start", "end") if "chunk" in data else ("line",) if "source" in data else ()
    return _digest(jsonio.dumps({name: value for name, value in data.items() if name not in ("id", *moving)}))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]
