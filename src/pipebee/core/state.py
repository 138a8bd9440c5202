"""Where state is kept, and SQLite files that many threads and processes share."""

import contextlib
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from pipebee.core.errors import UsageError

T = TypeVar("T")

_LOCK_SECONDS = 30.0
_NOTICE_SECONDS = 2.0
_POLL_SECONDS = (0.001, 0.02)
_LONG_LOG_BYTES = 1 << 20
_opened: dict[tuple[int, Callable[[str], Any], str], Any] = {}
_opening = threading.RLock()
_given_up: dict[str, float] = {}  # when the wait for each file's lock last ran out


class DamagedDatabase(UsageError):
    """A file that SQLite cannot make sense of."""


def state_path(name: str, *, disposable: bool = False) -> str:
    """The path of a state file: under PIPEBEE_HOME, else in the user's state or cache folder."""
    if home := os.environ.get("PIPEBEE_HOME"):
        return os.path.join(os.path.abspath(os.path.expanduser(home)), name)
    import platformdirs

    folder = platformdirs.user_cache_dir if disposable else platformdirs.user_state_dir
    return os.path.join(folder("pipebee"), name)


def shared(opener: Callable[[str], T], path: str) -> T:
    """This process's one `opener(path)`. A forked child opens its own."""
    key = (os.getpid(), opener, path)
    with _opening:
        if key not in _opened:
            _opened[key] = opener(path)
        opened: T = _opened[key]
        return opened


def delete_database(opener: Callable[[str], "Database"], path: str) -> None:
    """Remove a `shared` database and its log. The next use makes an empty one."""
    with _opening:
        if opened := _opened.pop((os.getpid(), opener, path), None):
            opened.close()
        for ending in ("-wal", "-shm", ""):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path + ending)


class Database:
    """A private SQLite file in WAL mode. Its format version is the number of `migrations` applied.

    One that cannot be written is opened for reading. A statement waits `lock_seconds` for another program's lock.
    `if_damaged` is the remedy to suggest.
    """

    def __init__(
        self,
        path: str,
        migrations: Sequence[str],
        pragmas: str = "",
        application_id: int = 0,
        *,
        lock_seconds: float = _LOCK_SECONDS,
        if_damaged: str = "move the file away to start afresh",
    ) -> None:
        self.path = path
        self._application_id, self._lock_seconds, self._if_damaged = application_id, lock_seconds, if_damaged
        self._lock = threading.RLock()
        self._warnings: set[str] = set()
        try:
            self._connection = _connect(path)
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}; set PIPEBEE_HOME to a folder that you can write") from None
        except sqlite3.Error as error:
            raise self._explain(error) from None
        try:
            self._prepare(migrations, pragmas)
        except BaseException:
            self._connection.close()
            raise

    def _prepare(self, migrations: Sequence[str], pragmas: str) -> None:
        is_current = self._version(len(migrations)) == len(migrations)
        if not _is_writable(self.path):
            if not is_current:
                raise UsageError(f"{self.path}: is read-only and of an older format; open it once where it is writable")
            return
        for statement in _statements(f"PRAGMA synchronous = NORMAL; {pragmas}; PRAGMA journal_mode = WAL"):
            self.run(statement)
        if is_current:
            return
        with self.transaction():  # another process may have got here first
            for script in migrations[self._version(len(migrations)) :]:
                for statement in _statements(script):
                    self.run(statement)
            self.run(f"PRAGMA user_version = {len(migrations)}")
            self.run(f"PRAGMA application_id = {self._application_id}")

    def _version(self, newest: int) -> int:
        [(version, application_id, has_tables)] = self.run(
            "SELECT user_version, application_id, EXISTS (SELECT 1 FROM sqlite_master)"
            " FROM pragma_user_version, pragma_application_id"
        )
        if has_tables and (application_id != self._application_id or not version):
            raise UsageError(f"{self.path}: this database is for something else; name another file")
        if version > newest:
            raise UsageError(f"{self.path}: written by a newer pipebee (format {version}); upgrade")
        return int(version)

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run one statement and return its rows."""
        with self._lock:
            began = time.monotonic()
            while True:
                try:
                    return self._connection.execute(sql, parameters).fetchall()
                except sqlite3.Error as error:
                    if not (_code(error) == sqlite3.SQLITE_BUSY and self._wait_for_lock(began)):
                        raise self._explain(error) from None

    def _wait_for_lock(self, began: float) -> bool:
        """Pause, or return False to give up. While a lock stays, only the first statement waits it out."""
        now = time.monotonic()
        waited_seconds = now - began
        if waited_seconds > self._lock_seconds or now - _given_up.get(self.path, -_LOCK_SECONDS) < _LOCK_SECONDS:
            if waited_seconds > self._lock_seconds:
                _given_up[self.path] = now
            return False
        if waited_seconds > _NOTICE_SECONDS:
            self.warn(f"another program has locked it; waiting up to {self._lock_seconds:.0f} s")
        time.sleep(min(max(waited_seconds / 2, _POLL_SECONDS[0]), _POLL_SECONDS[1]))
        return True

    def warn(self, message: str) -> None:
        """Say something about the file on standard error, once."""
        with self._lock:
            if message not in self._warnings:
                self._warnings.add(message)
                with contextlib.suppress(OSError):
                    print(f"pipebee: {self.path}: {message}\n", end="", file=sys.stderr, flush=True)

    @contextlib.contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """Make the statements run in the block one atomic write, or a read of one moment."""
        with self._lock:
            try:
                self.run("BEGIN IMMEDIATE" if write else "BEGIN")
                yield
                self.run("COMMIT")
            except BaseException as error:
                self._connection.rollback()
                if isinstance(error, sqlite3.Error):
                    raise self._explain(error) from None
                raise

    def blob(self, table: str, column: str, row: int, *, write: bool = False) -> sqlite3.Blob:
        """One value, to read or change in place. Use it within a transaction."""
        return self._connection.blobopen(table, column, row, readonly=not write)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def shorten_log(self) -> None:
        """Fold a long write-ahead log into the file, or every later command would start by reading it."""
        with contextlib.suppress(FileNotFoundError, UsageError):
            if os.path.getsize(self.path + "-wal") > _LONG_LOG_BYTES:
                self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def compact(self) -> None:
        """Give deleted rows' space back, and leave none of their content behind."""
        self.run("VACUUM")
        began = time.monotonic()
        while self.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0] and self._wait_for_lock(began):
            pass  # a checkpoint reports a lock in its result, not as an error

    def _explain(self, error: sqlite3.Error) -> UsageError:
        if not isinstance(error, sqlite3.OperationalError):
            return DamagedDatabase(str(error), place=self.path, remedy=self._if_damaged)
        remedies = {
            sqlite3.SQLITE_BUSY: "end the program that holds the lock",
            sqlite3.SQLITE_READONLY: "make it and its folder writable",
        }
        remedy = remedies.get(_code(error), "check the disk and PIPEBEE_HOME")
        return UsageError(str(error), place=self.path, remedy=remedy)


def _code(error: sqlite3.Error) -> int:
    """SQLite's primary result code."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _is_writable(path: str) -> bool:
    return os.access(path, os.W_OK) and os.access(os.path.dirname(os.path.realpath(path)), os.W_OK)


def _connect(path: str) -> sqlite3.Connection:
    """A connection that does not wait for locks: SQLite's own wait is silent, and skips a switch to WAL."""
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    with _opening:  # closing a descriptor would drop the locks of another thread's connection
        if not os.path.exists(path):
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    if _is_writable(path):
        return sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    import pathlib

    # A reader of a WAL file makes two more files beside it, unless it is told that there is no log to read.
    real = pathlib.Path(path).resolve()
    has_log = os.path.exists(f"{real}-wal") and os.path.getsize(f"{real}-wal") > 0
    uri = f"{real.as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
    return sqlite3.connect(uri, timeout=0, isolation_level=None, check_same_thread=False, uri=True)


def _statements(script: str) -> Iterator[str]:
    """The statements of a script, one by one, since `executescript` would end the transaction."""
    statement = ""
    for piece in script.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
