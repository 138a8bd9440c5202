"""Calls to a batch service that may be down for a while."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from pipebee.core import limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.llm.client import Client
from pipebee.llm.types import MALFORMED, Rejected, Transient

T = TypeVar("T")

FIRST_POLL_SECONDS = 0.1
LONGEST_POLL_SECONDS = 30.0


def as_transient(error: Exception) -> Transient:
    if isinstance(error, Transient):
        return error
    return Transient(str(error) if isinstance(error, RecordError) else "the service sent a malformed reply")


def retry_with_backoff(
    client: Client, call: Callable[..., T], *arguments: Any, most: float = limits.BATCH_OUTAGE_SECONDS
) -> T:
    """The result of a call that costs nothing. A wait of hours should outlast a broken connection."""
    started, seconds = time.monotonic(), FIRST_POLL_SECONDS
    while True:
        try:
            return call(*arguments)
        except (Transient, Rejected, *MALFORMED) as error:
            fault = as_transient(error)
            if not isinstance(error, Transient) or time.monotonic() - started > most:
                raise UsageError(f"batches are unavailable: {fault}; ours is saved, so run again later") from None
            seconds = min(2 * seconds, LONGEST_POLL_SECONDS)
            client.stop.sleep(max(seconds, min(fault.wait_seconds or 0, limits.RETRY_AFTER_SECONDS)))
