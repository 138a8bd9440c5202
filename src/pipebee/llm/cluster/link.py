"""The connection to a Dask scheduler."""

import asyncio
import contextlib
import logging
import re
import time
import warnings
from collections.abc import Callable
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import UsageError, missing_extra
from pipebee.core.text import excerpt

_CONNECT_SECONDS = 5
_SILENT_SECONDS = 10  # a worker's heart beats every second or two


class Lost(Exception):
    """A worker did not answer. It may have done the work."""


class Silent(Lost):
    """A worker, or the scheduler, is still connected but gives no sign of life."""


class Link:
    """Calls functions on workers by name.

    These are not Dask tasks: Dask runs a dead worker's tasks again by itself, and the budget would not know.
    """

    def __init__(self, address: str, python: str | None) -> None:
        try:
            import dask.config
            import distributed
        except ImportError as error:
            raise missing_extra("cluster", error) from None
        for name in ("distributed", "distributed.client"):  # what goes wrong is reported in our words
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", module="distributed")
        dask.config.set({"distributed.comm.timeouts.connect": _CONNECT_SECONDS})
        self.address = address
        self._roster_asked_at = float("-inf")
        self._open = contextlib.ExitStack()
        target: Any = address
        try:
            if not _is_scheduler(address):
                from pipebee.llm.cluster import ssh

                target = self._open.enter_context(ssh.started(_hosts(address), python))
            connect: Any = distributed.Client  # which has no annotations
            self._client = connect(target, timeout=_CONNECT_SECONDS, set_as_default=False, name="pipebee")
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            self._open.close()
            raise UsageError(
                f"--cluster {address}: {excerpt(str(error), 200).rstrip('.')}; check that `dask scheduler` runs there"
            ) from None
        self._open.callback(self._client.close, 1)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._open.close()

    def workers(self) -> list[str]:
        try:
            return list(self._client.sync(self._client.scheduler.ncores, callback_timeout=_SILENT_SECONDS))
        except Exception:
            raise UsageError(f"--cluster {self.address}: the scheduler is gone; start it and run again") from None

    def call(self, worker: str, seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
        async def run() -> Any:
            answer, beat = asyncio.ensure_future(self._client.run(function, *arguments, workers=[worker])), None
            try:
                while not (await asyncio.wait([answer], timeout=_SILENT_SECONDS))[0]:
                    if beat == (beat := await self._last_beat(worker)):
                        raise TimeoutError
                return answer.result()
            finally:
                answer.cancel()

        try:
            return self._client.sync(run, callback_timeout=seconds + _CONNECT_SECONDS)[worker]
        except (ImportError, AttributeError):
            return UsageError("it does not have this version of pipebee; install that where Dask runs")
        except TimeoutError:
            raise Silent("it gives no sign of life") from None
        except OSError:
            raise Lost("the connection to it broke") from None
        except Exception as error:
            raise Lost(f"it failed: {excerpt(str(error), 200) or type(error).__name__}") from None

    async def _last_beat(self, worker: str) -> float | None:
        """When the scheduler last heard from a worker, by its own clock. Calls that wait share one question."""
        if time.monotonic() - self._roster_asked_at > 1:
            self._roster_asked_at = time.monotonic()
            self._roster = asyncio.ensure_future(asyncio.wait_for(self._client.scheduler.identity(), _SILENT_SECONDS))
        beat: float | None = (await asyncio.shield(self._roster))["workers"].get(worker, {}).get("last_seen")
        return beat


def _is_scheduler(address: str) -> bool:
    """HOST:N is a scheduler's port, unless N could be a number of jobs."""
    port = re.fullmatch(r"[^,@]*:(\d+)", address)
    return "://" in address or bool(port and int(port[1]) > limits.MAX_JOBS)


def _hosts(text: str) -> list[tuple[str, int | None]]:
    found = [re.fullmatch(r"([\w.@][\w.@-]*)(?::(\d{1,9}))?", part.strip()) for part in text.split(",")]
    hosts = [(host[1], int(host[2]) if host[2] else None) for host in found if host]
    if len(hosts) < len(found) or any(jobs is not None and not 1 <= jobs <= limits.MAX_JOBS for _, jobs in hosts):
        raise UsageError(f"--cluster takes tcp://HOST:PORT, or HOST:JOBS,HOST:JOBS with 1 to {limits.MAX_JOBS} jobs")
    return hosts
