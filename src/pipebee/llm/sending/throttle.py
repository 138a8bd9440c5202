"""When the next request to a provider may leave, and when to give the provider up."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable

from pipebee.core import limits
from pipebee.core.errors import UsageError
from pipebee.llm.types import RateLimited, TimedOut, Transient, Unreachable

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 3.0
_POLL_SECONDS = 0.1
_ATTEMPTS_TO_CONNECT = 4  # to a server that has never answered
_DOWN_FAILURES = 40
_DOWN_SECONDS = 15.0
_RATE_LIMITED_SECONDS = 90.0  # beyond any limit that is counted by the minute


class Throttle:
    """Shared by all workers. It allows `first` requests in flight, and at most `jobs`.

    Each success allows one more, which doubles them with every round. A 429 halves them, and a request that waited in
    the server's queue takes one away.
    """

    def __init__(self, jobs: int, clock: Callable[[], float] = time.monotonic, *, first: int | None = None) -> None:
        self._jobs = jobs
        self.limit = min(jobs, first or jobs)
        self._answers: deque[tuple[float, float]] = deque(maxlen=limits.MAX_JOBS)  # when each came, and its seconds
        self._clock = clock
        self._changed = threading.Condition()
        self._in_flight = self._failures = 0
        self._resume_at = self._slowed_at = self._failing_since = float("-inf")
        self._has_answered = False

    def enter(self, check: Callable[[], None]) -> None:
        """Wait for a place among the requests in flight. `check` may raise to end the wait."""
        with self._changed:
            while self._in_flight >= self.limit:
                self._changed.wait(_POLL_SECONDS)
                check()
            self._in_flight += 1

    def leave(self) -> None:
        with self._changed:
            self._in_flight -= 1
            self._changed.notify(max(0, self.limit - self._in_flight))

    def hold_seconds(self) -> float:
        """How much longer the provider has asked everyone to wait."""
        return max(0.0, self._resume_at - self._clock())

    def succeeded(self, seconds: float = 0.0, *, was_queued: bool = False) -> None:
        with self._changed:
            self._has_answered, self._failures = True, 0
            self._answers.append((self._clock(), seconds))
            self.limit = max(1, self.limit - 1) if was_queued else min(self._jobs, self.limit + 1)

    def shorten_queue(self, timeout_seconds: float) -> bool:
        """Say whether a request that has just timed out was waiting its turn, and if so send fewer from now on.

        It was if other answers took nearly as long. Beside a request that hangs, the others are quick.
        """
        with self._changed:
            now = self._clock()
            took = [seconds for at, seconds in self._answers if at > now - timeout_seconds]
            if max(took, default=0) < timeout_seconds / 2:
                return False
            self._jobs = min(self._jobs, max(1, len(took) // 2))
            self.limit = min(self.limit, self._jobs)
            return True

    def failed(self, error: Transient, sent_at: float, attempt: int, attempts: int) -> float | None:
        """Seconds to pause before trying again, or None to give this request up.

        Raises UsageError when it is the provider that should be given up.
        """
        with self._changed:
            now = self._clock()
            if not self._failures:
                self._failing_since = now
            self._failures += 1
            failing_seconds = now - self._failing_since
            if error.wait_seconds is not None:
                if error.wait_seconds > limits.RETRY_AFTER_SECONDS:
                    raise UsageError(f"{error}; it asks for a wait of {error.wait_seconds:.0f} s, so run again later")
                self._resume_at = max(self._resume_at, now + error.wait_seconds)
            if isinstance(error, RateLimited):
                if sent_at > self._slowed_at:  # requests that left together count once
                    self.limit, self._slowed_at = max(1, self.limit // 2), now
                if failing_seconds > _RATE_LIMITED_SECONDS:
                    raise UsageError(f"{error}; nothing has passed for {failing_seconds:.0f} s, so run again later")
            elif isinstance(error, Unreachable):
                if self._failures > 1 and attempt >= _ATTEMPTS_TO_CONNECT and not self._has_answered:
                    raise UsageError(f"{error}; check the address and that the server is running")
                if failing_seconds > _DOWN_SECONDS:
                    raise UsageError(f"{error}; run again when the server is back")
            elif self._failures >= _DOWN_FAILURES and failing_seconds > _DOWN_SECONDS:
                raise UsageError(f"{error}; the provider seems to be down, so run again later")
            elif attempt >= attempts or isinstance(error, TimedOut):
                return None
        pause = min(_FIRST_PAUSE_SECONDS * 2.0 ** min(attempt - 1, 10), _LONGEST_PAUSE_SECONDS)
        return pause * random.uniform(0.5, 1)
