"""Lines that tell the user why a run is slow, or what was changed for it."""

import threading
import time
from collections.abc import Callable

_REPEAT_SECONDS = 300.0


class Notices:
    """Many requests meet the same trouble at once, so each topic is reported at most once in five minutes."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._said_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def say(self, topic: str, line: str) -> None:
        with self._lock:
            now = time.monotonic()
            if now - self._said_at.get(topic, float("-inf")) < _REPEAT_SECONDS:
                return
            self._said_at[topic] = now
        self._report(line)

    def say_in_background(self, topic: str, line: str) -> None:
        """For a caller that must not wait for a full pipe."""
        threading.Thread(target=self.say, args=(topic, line), daemon=True).start()
