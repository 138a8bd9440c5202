"""Where state is kept, and SQLite files that many threads and processes share."""

import contextlib
import fcntl
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from pipebee.core.errors import UsageError

T = TypeVar("T")

_BUSY_SECONDS = 60
_LONG_LOG_BYTES = 1 << 20
_opened: dict[tuple[int, Callable[[str], Any], str], Any] = {}
_opening = threading.RLock()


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


class Database:
    """A private SQLite file in WAL mode. Its format version is the number of `migrations` applied."""

    def __init__(self, path: str, migrations: Sequence[str], pragmas: str = "", application_id: int = 0) -> None:
        self.path = path
        self._application_id = application_id
        self._lock = threading.RLock()
        try:
            self._open(migrations, pragmas)
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}; set PIPEBEE_HOME to a folder that you can write") from None
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _open(self, migrations: Sequence[str], pragmas: str) -> None:
        os.makedirs(os.path.dirname(self.path), mode=0o700, exist_ok=True)
        # SQLite does not wait for a file that another process is switching to WAL, so openers take turns.
        folder = os.open(os.path.dirname(self.path), os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if not os.path.exists(self.path):
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._connection = sqlite3.connect(
                self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            [(version,)] = self._connection.execute("PRAGMA user_version")
            [(application_id,)] = self._connection.execute("PRAGMA application_id")
            is_new = not self._connection.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()
            if not is_new and (application_id != self._application_id or not version):
                raise UsageError(f"{self.path}: this database is for something else; name another file")
            if version > len(migrations):
                raise UsageError(f"{self.path}: written by a newer pipebee (format {version}); upgrade")
            self._connection.executescript(f"PRAGMA synchronous = NORMAL; {pragmas}; PRAGMA journal_mode = WAL")
            for number, script in enumerate(migrations[version:], version + 1):
                stamp = f"PRAGMA user_version = {number}; PRAGMA application_id = {self._application_id}"
                self._connection.executescript(f"BEGIN IMMEDIATE; {script}; {stamp}; COMMIT")
        finally:
            os.close(folder)

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run one statement and return its rows."""
        with self._lock:
            try:
                return self._connection.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._explain(error) from None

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
        with contextlib.suppress(FileNotFoundError):
            if os.path.getsize(self.path + "-wal") > _LONG_LOG_BYTES:
                self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def compact(self) -> None:
        """Give deleted rows' space back, and leave none of their content behind."""
        self.run("VACUUM")
        self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def _explain(self, error: sqlite3.Error) -> UsageError:
        damaged = not isinstance(error, sqlite3.OperationalError)
        remedy = "move the file away to start afresh" if damaged else "check the disk and PIPEBEE_HOME"
        return UsageError(str(error), place=self.path, remedy=remedy)
