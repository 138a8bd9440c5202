"""--seen: a file of the digests of records that successful runs have handled."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator

from pipebee.core.errors import UsageError, path_error
from pipebee.core.records import Batches, Entry, Record

PENDING_VARIABLE = "PIPEBEE_SEEN_PENDING"
"""A folder. If it is set, a run leaves its digests there, and whoever set it decides whether they count."""

_HEADER = "pipebee seen 1"


class SeenRecords:
    """Filters one run's input. Nothing is remembered before `commit`."""

    def __init__(self, path: str) -> None:
        self._path = os.path.abspath(path)
        self._known = _read(path)
        self._new: dict[str, None] = {}
        self._at_place: dict[str, list[str]] = {}
        self._failed: list[Record] = []
        self._has_read_all = False
        self.skipped = 0

    def unseen(self, batches: Batches) -> Iterator[list[Entry]]:
        for batch in batches:
            kept = [entry for entry in batch if not isinstance(entry, Record) or self._admit(entry)]
            if kept or not batch:  # an empty batch would say that the input has paused
                yield kept
        self._has_read_all = True

    def _admit(self, record: Record) -> bool:
        if (digest := _digest(record)) in self._known:
            self.skipped += 1
            return False
        self._new[digest] = None
        self._at_place.setdefault(record.place, []).append(digest)
        return True

    def note_failure(self, record: Record) -> None:
        """The record is to be tried again by the next run."""
        self._failed.append(record)

    def commit(self) -> None:
        """Remember the records that were handled. A run that stopped reading early cannot tell which those are."""
        for record in self._failed:  # an operator may have changed the record, but not where it came from
            for digest in [_digest(record)] if _digest(record) in self._new else self._at_place.get(record.place, ()):
                self._new.pop(digest, None)
        if not (self._has_read_all and self._new):
            return
        if folder := os.environ.get(PENDING_VARIABLE):
            from pipebee.core.files import write_atomically

            pending = json.dumps({"path": self._path, "digests": list(self._new)})
            write_atomically(os.path.join(folder, f"{os.urandom(8).hex()}.json"), pending.encode())
        else:
            _append(self._path, self._new)


def commit_pending(folder: str) -> None:
    """Remember what runs have left in `folder`."""
    for name in sorted(name for name in os.listdir(folder) if name.endswith(".json") and name[0] != "."):
        with open(os.path.join(folder, name)) as file:
            pending = json.load(file)
        _append(pending["path"], pending["digests"])


def _digest(record: Record) -> str:
    """Of the content. The line that the reader notes on a piece of text changes as its file grows."""
    is_located = record.raw is None and record.data.get("source") == record.source
    data = {name: value for name, value in record.data.items() if not (is_located and name == "line")}
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:32]


def _read(path: str) -> set[str]:
    """Also checks, before any work is done, that the file can be written."""
    try:
        if not os.path.exists(path):
            if not os.access(folder := os.path.dirname(path) or ".", os.W_OK):
                raise UsageError(
                    f"cannot be made in {folder}", place=path, remedy="name a folder that you can write to"
                )
            return set()
        with open(path, "r+", encoding="ascii", errors="replace") as file:
            if (first := file.readline(100).strip()) != _HEADER and os.path.getsize(path):
                is_newer = re.fullmatch(r"pipebee seen \d+", first)
                cause = "was written by a newer pipebee" if is_newer else "is not a file that --seen wrote"
                raise UsageError(cause, place=path, remedy="upgrade" if is_newer else "name a new file")
            return set(file.read().split())
    except OSError as error:
        raise path_error(path, error) from None


def _append(path: str, digests: Iterable[str]) -> None:
    import fcntl

    try:
        with open(path, "a", encoding="ascii") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            # Each line starts with its line break, so a write that was cut short spoils no later one.
            file.write(("" if os.path.getsize(path) else _HEADER) + "".join(f"\n{digest}" for digest in digests))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise path_error(path, error) from None
