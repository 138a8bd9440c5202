"""Validated answers, keyed by a digest of everything that shaped them."""

import contextlib
import enum
import hashlib
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.config import Config
from pipebee.core.errors import UsageError
from pipebee.core.state import DamagedDatabase, Database, delete_database, shared, state_path
from pipebee.llm.claims import Claims
from pipebee.llm.samples import Samples

_MIGRATIONS = (
    "CREATE TABLE answers (key BLOB NOT NULL, alone INTEGER NOT NULL, value TEXT NOT NULL, UNIQUE (key, alone))",
)
# The keys come as one blob, so that one prepared statement serves any number of them.
_LOOK_UP = """
    WITH RECURSIVE keys (start) AS (SELECT 1 UNION ALL SELECT start + 16 FROM keys WHERE start + 16 < length(?1))
    SELECT group_concat(alone || hex(key) || value, char(10))
    FROM keys CROSS JOIN answers ON key = substr(?1, start, 16)
"""
_CHECK_SHARE = 64  # the size is checked each time this share of the limit has been written
_ROW_BYTES = 64
_LOCK_SECONDS = 5.0


class Origin(enum.IntEnum):
    """How an answer was got. The number is stored, in the column `alone`."""

    UNCHECKED_PACK = 0
    ALONE = 1
    CHECKED_PACK = 2


def keyer(*identity: Any) -> Callable[[bytes], bytes]:
    """A function from an item's bytes to its key, under everything else that shapes the answer."""
    seed = hashlib.sha256(jsonio.dumps(identity)).digest()
    sha256 = hashlib.sha256
    return lambda item: sha256(seed + item).digest()[:16]


def caches(config: Config, *, read: bool = True, write: bool = True) -> tuple["Cache", "Cache"]:
    """The caches of answers and of embeddings. Apart, so that bulky vectors never push out dear answers."""
    max_bytes = config.get("ai", "cache_max_mb") * limits.MIB
    return Cache("cache.db", max_bytes, read, write), Cache("vectors.db", max_bytes, read, write)


def _open(path: str) -> Database:
    # Keys are random, so each answer dirties an index page of its own. Small pages and rare checkpoints halve the cost.
    pragmas = "PRAGMA page_size = 1024; PRAGMA wal_autocheckpoint = 32000"
    remedy = "run `pipebee cache clear`, or move the file away"
    return Database(path, _MIGRATIONS, pragmas, lock_seconds=_LOCK_SECONDS, if_damaged=remedy)


class Cache:
    """The oldest answers go when the file passes `max_bytes`.

    Each statement takes one step: sqlite3 gives up the interpreter lock at every step, and getting it
    back from busy workers costs far more than the step.
    """

    def __init__(self, name: str, max_bytes: int, read: bool, write: bool) -> None:
        self.reads = read
        self.writes = write
        self._max_bytes = max_bytes
        self._unchecked_bytes = max_bytes
        self._has_written = False
        self._askers: weakref.WeakValueDictionary[bytes, threading.Lock] = weakref.WeakValueDictionary()
        self._askers_lock = threading.Lock()
        self._path = state_path(name, disposable=True)
        self.claims = Claims(f"{self._path}-claims") if read and write else None
        self.samples = Samples(self._get_even_if_refreshing, self.put, self.claims)

    @property
    def _db(self) -> Database:
        return shared(_open, self._path)

    @contextlib.contextmanager
    def single_flight(self, key: bytes, pause: Callable[[float], None]) -> Iterator[None]:
        """A lock under which equal questions, in any process, wait for the first one's answer to be cached.

        `pause` passes the time while another process is asking, and may raise.
        """
        with self._askers_lock:
            lock = self._askers.setdefault(key, threading.Lock()) if self.reads else contextlib.nullcontext()
        with lock:
            while self.claims and self._db:  # opening the file makes the folder, where claims are kept
                with self.claims.taken([key]) as busy:
                    if not busy:
                        yield
                        return
                self.claims.wait([key], pause)
            yield

    def get(self, keys: Sequence[bytes], origins: Sequence[Origin] = (Origin.ALONE,)) -> dict[bytes, Any]:
        """The known answers from any of `origins`. Where a key has several, the earliest origin wins."""
        return self._look_up(keys, origins) if self.reads and keys else {}

    def _get_even_if_refreshing(self, key: bytes) -> Any:
        return self._look_up([key], [Origin.ALONE]).get(key) if self.writes else None

    def _look_up(self, keys: Sequence[bytes], origins: Sequence[Origin]) -> dict[bytes, Any]:
        [(found,)] = self._db.run(_LOOK_UP, (b"".join(keys),))
        rows = found.split("\n") if found else []
        return {
            bytes.fromhex(row[1:33]): jsonio.loads(row[33:].encode())
            for digit in map("{:d}".format, reversed(origins))
            for row in rows
            if row[0] == digit
        }

    def put(self, answers: Sequence[tuple[bytes, Any]], origin: Origin = Origin.ALONE) -> None:
        """Store answers. They are paid for, so a cache that cannot take them is a warning and not an error."""
        if not (self.writes and answers):
            return
        try:
            self._put(answers, origin)
        except UsageError as error:
            self.warn(f"{error.cause}; answers are not being cached")

    def _put(self, answers: Sequence[tuple[bytes, Any]], origin: Origin) -> None:
        self._has_written = True
        values: list[Any] = []
        for key, answer in answers:
            text = jsonio.dumps(answer).decode()
            values += (key, text)
            self._unchecked_bytes += len(text) + _ROW_BYTES
        rows = ",".join([f"(?, {origin:d}, ?)"] * len(answers))
        if not self.reads:  # a refreshed answer also outdates those of other origins
            self._db.run(f"DELETE FROM answers WHERE key IN ({','.join('?' * len(answers))})", values[::2])
        self._db.run(f"INSERT OR REPLACE INTO answers VALUES {rows}", values)
        if self._unchecked_bytes > self._max_bytes // _CHECK_SHARE:
            self._unchecked_bytes = 0
            self._trim()

    def warn(self, message: str) -> None:
        self._db.warn(message)

    def close(self) -> None:
        self.samples.close()
        if self._has_written:
            self._db.shorten_log()

    def _used_bytes(self) -> int:
        [(size,)] = self._db.run(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(size)

    def _trim(self) -> None:
        while self._used_bytes() > self._max_bytes:
            [(first, last)] = self._db.run("SELECT (SELECT min(rowid) FROM answers), (SELECT max(rowid) FROM answers)")
            if first is None:
                return
            self._db.run("DELETE FROM answers WHERE rowid <= ?", [first + (last - first) // _CHECK_SHARE])

    def describe(self) -> dict[str, Any]:
        [(answers,)] = self._db.run("SELECT count(*) FROM answers")
        size_mb = round(self._used_bytes() / limits.MIB, 2)
        return {"path": self._path, "answers": answers, "mb": size_mb, "max_mb": self._max_bytes // limits.MIB}

    def clear(self) -> None:
        try:
            self._db.run("DELETE FROM answers")
            self._db.compact()
        except DamagedDatabase:
            delete_database(_open, self._path)
