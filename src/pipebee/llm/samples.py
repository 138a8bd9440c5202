"""Numbers for the samples of a run, so that equal questions at a temperature get answers of their own.

The nth asking of a question is cached as its nth unused sample. A run that finishes uses its samples up, and one
that does not leaves them for the next, which therefore resumes.
"""

import collections
import contextlib
import hashlib
import itertools
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pipebee.llm.claims import Claims

_COUNTS_AT_ONCE = 256
_slots_here: set[bytes] = set()  # claims do not hold between the threads of a process
_slots_lock = threading.Lock()


def vendor_setting(options: Mapping[str, Any] | None, name: str) -> Any:
    """The value of the vendor option `name`, in whichever group it is given, or None."""
    for key, value in (options or {}).items():
        if key.rpartition(".")[2] == name:
            return value
        if isinstance(value, Mapping) and (found := vendor_setting(value, name)) is not None:
            return found
    return None


class Samples:
    """One run's samples. `get` and `put` reach the cache, which holds how many of each question's are used up.

    Equal commands that run at the same time each take a slot, and each slot has its own series of samples.
    """

    def __init__(
        self, get: Callable[[bytes], Any], put: Callable[[Sequence[tuple[bytes, Any]]], None], claims: Claims | None
    ) -> None:
        self.are_wanted_again = False
        self._get, self._put, self._claims = get, put, claims
        self._drawn: collections.Counter[bytes] = collections.Counter()
        self._numbered: dict[bytes, int] = {}
        self._slot: int | None = None
        self._held = contextlib.ExitStack()
        self._lock = threading.Lock()

    def seeded(self, key: bytes) -> bytes:
        """The key of this asking of a question, which is the same in every run."""
        with self._lock:
            self._drawn[key] += 1
            return _digest(b"seeded %d " % self._drawn[key] + key)

    def fresh(self, key: bytes) -> bytes:
        """The key of the next sample of a question that no finished run has had."""
        with self._lock:
            if self._slot is None:
                self._get(key)  # makes the cache's folder, where claims are kept
                self._slot = self._take_slot()
            series = _digest(b"samples %d " % self._slot + key)
            number = self._numbered[series] = (self._numbered.get(series) or self._get(series) or 0) + 1
            return _digest(b"%d " % number + series)

    def use_up(self) -> None:
        """Keep later runs from getting this one's samples, unless they `are_wanted_again`."""
        with self._lock:
            counts, self._numbered = [] if self.are_wanted_again else list(self._numbered.items()), {}
        for start in range(0, len(counts), _COUNTS_AT_ONCE):
            self._put(counts[start : start + _COUNTS_AT_ONCE])

    def close(self) -> None:
        with _slots_lock:
            self._held.close()

    def _take_slot(self) -> int:
        with _slots_lock:
            for slot in itertools.count():
                name = _digest(ascii((slot, sys.argv)).encode())
                if name in _slots_here:
                    continue
                if not (self._claims and self._held.enter_context(self._claims.taken([name]))):
                    break
                self._held.close()
            _slots_here.add(name)
            self._held.callback(_slots_here.discard, name)
            return slot


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
