"""Keeping under the rate limits that a provider states, so that requests wait here instead of being refused."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

from pipebee.core import limits

# Each family of headers, by what it counts. "{}" is limit, remaining or reset.
_HEADERS = (
    ("requests", "x-ratelimit-{}-requests"),
    ("tokens", "x-ratelimit-{}-tokens"),
    ("requests", "anthropic-ratelimit-requests-{}"),
    ("tokens", "anthropic-ratelimit-input-tokens-{}"),
)
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_MINUTE = 60.0


@dataclass
class _Bucket:
    """An allowance that stood at `level` at the time `at`, and refills evenly."""

    limit: float
    level: float
    per_second: float
    at: float

    def wait_seconds(self, cost: float, now: float) -> float:
        self.level, self.at = min(self.limit, self.level + self.per_second * (now - self.at)), now
        return max(0.0, min(cost, self.limit) - self.level) / self.per_second


class Pacer:
    """Shared by all workers. It holds nothing back until the provider has stated a limit."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.most_request_tokens: int | None = None  # a larger request can never pass
        self._clock = clock
        self._buckets: dict[str, _Bucket] = {}
        self._counts_output_limit = False
        self._lock = threading.Lock()

    @property
    def is_active(self) -> bool:
        return bool(self._buckets)

    def read_headers(self, headers: Mapping[str, str]) -> None:
        stated = {name: value for name, value in headers.items() if "ratelimit" in name}
        for kind, name in _HEADERS if stated else ():
            with contextlib.suppress(KeyError, ValueError):
                limit, remaining = (float(stated[name.format(part)]) for part in ("limit", "remaining"))
                seconds = _seconds_until(stated.get(name.format("reset"), ""))
                if 0 <= remaining <= limit > 0:
                    per_second = (limit - remaining) / seconds if seconds > 0 and remaining < limit else limit / _MINUTE
                    with self._lock:
                        self._buckets[kind] = _Bucket(limit, remaining, per_second, self._clock())

    def read_refusal(self, message: str) -> None:
        """Learn from a 429. Voyage states its limits only there, as in "3 RPM and 10K TPM"."""
        with self._lock:
            self._counts_output_limit = True  # some providers do, and counting only the input was not enough
            for number, thousands, unit in re.findall(r"\b([1-9]\d{0,8})(K?) (RPM|TPM)\b", message):
                limit, kind = int(number) * (1000 if thousands else 1), "requests" if unit == "RPM" else "tokens"
                self._buckets.setdefault(kind, _Bucket(limit, limit, limit / _MINUTE, self._clock()))
                if kind == "tokens":
                    self.most_request_tokens = limit

    def take(self, input_tokens: int, max_tokens: int) -> float:
        """Count a request and return 0, or return the seconds until there is room for it."""
        with self._lock:
            costs, now = {"requests": 1, "tokens": input_tokens + max_tokens * self._counts_output_limit}, self._clock()
            seconds = max((bucket.wait_seconds(costs[kind], now) for kind, bucket in self._buckets.items()), default=0)
            if 0 < seconds <= limits.RETRY_AFTER_SECONDS:  # beyond that, the provider's refusal ends the run
                return seconds
            for kind, bucket in self._buckets.items():
                bucket.level = max(0, bucket.level - costs[kind])
            return 0


def _seconds_until(reset: str) -> float:
    """From a duration such as "6m0.5s" or a time such as "2027-01-04T18:00:00Z". Otherwise 0."""
    if "T" in reset:
        return datetime.fromisoformat(reset).timestamp() - time.time()
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(r"([\d.]+)(ms|s|m|h)", reset))
