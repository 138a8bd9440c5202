"""Lets processes that want the same answer wait for one another, so that it is paid for once."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator, Sequence

from pipebee.core.state import shared

_POLL_SECONDS = 0.05


class Claims:
    """A claim on a cache key is a lock on one byte of a file. The kernel drops it however its process ends.

    Claims hold between processes, not between threads. Where the file cannot be locked, every claim is granted.
    """

    def __init__(self, path: str) -> None:
        self._path = path

    @contextlib.contextmanager
    def taken(self, keys: Sequence[bytes]) -> Iterator[set[bytes]]:
        """Claim what can be claimed now, and give the keys that another process holds."""
        busy = {key for key in keys if not self._lock(key, fcntl.LOCK_EX | fcntl.LOCK_NB)}
        try:
            yield busy
        finally:
            for key in keys:
                self._lock(key, fcntl.LOCK_UN)

    def wait(self, keys: Sequence[bytes], pause: Callable[[float], None]) -> None:
        """Return when each key has been free. Hold no claim meanwhile. `pause` may raise to end the wait."""
        for key in keys:
            while not self._lock(key, fcntl.LOCK_EX | fcntl.LOCK_NB):
                pause(_POLL_SECONDS)
            self._lock(key, fcntl.LOCK_UN)

    def _lock(self, key: bytes, command: int) -> bool:
        try:
            fcntl.lockf(shared(_open, self._path), command, 1, int.from_bytes(key[:7]))
        except (BlockingIOError, PermissionError):
            return not os.access(self._path, os.W_OK)
        except OSError:
            return True
        return True


def _open(path: str) -> int:
    return os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
