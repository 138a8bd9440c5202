"""The signal that stops all of a run's requests."""

import threading
import time
from collections.abc import Callable

from pipebee.core.errors import PipebeeError, UsageError

_POLL_SECONDS = 0.25


class StopSignal:
    """Shared by a run's threads. `guard` is the caller's own check, which may also raise to stop the run."""

    def __init__(self, guard: Callable[[], None]) -> None:
        self._guard = guard
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._reason: PipebeeError = UsageError("the run has ended")

    def set(self, reason: PipebeeError | None = None) -> PipebeeError:
        """Stop the run, and return the first reason that was given."""
        with self._lock:
            if reason and not self._stopped.is_set():
                self._reason = reason
            self._stopped.set()
        return self._reason

    def check(self) -> None:
        """Raise if the run is over."""
        if self._stopped.is_set():
            raise self._reason
        self._guard()

    def sleep(self, seconds: float) -> None:
        """Wait, but raise as soon as the run is over."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._stopped.wait(min(left, _POLL_SECONDS))
            self.check()
