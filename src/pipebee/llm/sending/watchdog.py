"""Actions that are taken when a block of code runs for too long."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from pipebee.core.state import shared

_POLL_SECONDS = 0.05


class _Watchdog:
    """One thread for all alarms, since a timer for each would cost more than a quick request does."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._alarms: dict[object, tuple[float, Callable[[], None]]] = {}
        self._lock = threading.Lock()
        self._is_running = False

    def add(self, token: object, seconds: float, action: Callable[[], None]) -> None:
        with self._lock:
            self._alarms[token] = time.monotonic() + seconds, action
            if not self._is_running:
                threading.Thread(target=self._watch, name=self._name, daemon=True).start()
                self._is_running = True

    def remove(self, token: object) -> None:
        with self._lock:
            self._alarms.pop(token, None)

    def _watch(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                now = time.monotonic()
                for token in [token for token, (due, _) in self._alarms.items() if due <= now]:
                    with contextlib.suppress(OSError):
                        self._alarms.pop(token)[1]()
                if not self._alarms:
                    self._is_running = False
                    return


@contextlib.contextmanager
def alarm(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """Call `action`, which must not block, from another thread if the block is still running after `seconds`."""
    watchdog, token = shared(_Watchdog, "watchdog"), object()
    watchdog.add(token, seconds, action)
    try:
        yield
    finally:
        watchdog.remove(token)
