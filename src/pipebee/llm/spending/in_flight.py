"""The paid requests that a process has in flight, which it waits for briefly before it exits.

One that is abandoned stays counted at its worst case, and its answer has to be bought again.
"""

import os
import threading
import time
import weakref

from pipebee.core import shutdown
from pipebee.core.errors import UsageError

_ASSUMED_SECONDS = 4.0
_NOTICE_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 5.0
_CACHING_SECONDS = 0.5
_POLL_SECONDS = 0.01


class InFlight:
    """The open reservations of one ledger, by id. Safe to share between threads."""

    def __init__(self) -> None:
        self._sent_at: dict[int, float] = {}
        self._senders: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
        self._patience_seconds = _ASSUMED_SECONDS
        self._is_exiting = False
        self._lock = threading.Lock()
        shutdown.register(self.wait)

    def check(self) -> None:
        """Raise if no request may start."""
        if self._is_exiting:
            raise UsageError("the process is ending")

    def add(self, hold_id: int) -> None:
        with self._lock:
            self._sent_at[hold_id] = time.monotonic()
            self._senders.add(threading.current_thread())

    def remove(self, hold_id: int) -> None:
        with self._lock:
            if (sent_at := self._sent_at.pop(hold_id, None)) is not None:
                self._patience_seconds = max(self._patience_seconds, 2 * (time.monotonic() - sent_at))

    def wait(self) -> None:
        """Let the requests end and their answers be cached. One that is already overdue is not waited for."""
        if not self._seconds_until_overdue():
            return
        self._is_exiting = True
        if not self._end_within(_NOTICE_SECONDS):
            if os.isatty(2):
                os.write(2, b"pipebee: waiting a moment for answers that are paid for; Ctrl-C leaves now\n")
            self._end_within(_LONGEST_WAIT_SECONDS - _NOTICE_SECONDS)
        with self._lock:
            self._sent_at.clear()
            workers = [thread for thread in self._senders if thread.daemon]
        deadline = time.monotonic() + (0 if shutdown.is_hurried else _CACHING_SECONDS)
        for worker in workers:  # the pool of a run that has ended is closed, so each ends with its job
            worker.join(max(0, deadline - time.monotonic()))
        self._is_exiting = False  # a later exit handler may have something to ask

    def _end_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._seconds_until_overdue() and not shutdown.is_hurried:
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def _seconds_until_overdue(self) -> float:
        with self._lock:
            if not self._sent_at:
                return 0.0
            return max(0.0, max(self._sent_at.values()) + self._patience_seconds - time.monotonic())
