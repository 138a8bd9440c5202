"""The workers that can serve one model, in place of a transport."""

import dataclasses
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pipebee.core import __version__, limits
from pipebee.core.config import Config
from pipebee.core.errors import PipebeeError, UsageError
from pipebee.llm.cluster import worker as remote
from pipebee.llm.cluster.link import Link, Lost, Silent
from pipebee.llm.sending.endpoint import Endpoint
from pipebee.llm.sending.throttle import Throttle
from pipebee.llm.spending.prices import ModelInfo, declared
from pipebee.llm.types import RateLimited, Reply, Request, TimedOut, Transient, Unreachable

_POLL_SECONDS = 0.1
_REFRESH_SECONDS = 1.0


@dataclass
class _Worker:
    """A worker with its own throttle, since each has a provider's limits to itself."""

    address: str
    details: remote.WorkerInfo
    throttle: Throttle
    in_flight: int = 0
    failures: int = 0
    rests_until: float = 0.0

    @property
    def load(self) -> float:
        """1 or more when it can take no request."""
        resting = self.throttle.hold_seconds() or time.monotonic() < self.rests_until
        return 1 if resting else self.in_flight / self.throttle.limit


def _price(info: ModelInfo) -> float:
    return info.tiers[0].input + info.tiers[0].output


class Cluster:
    """One run's connection to a cluster. `check` raises when the run is over, and `report` tells the user."""

    def __init__(self, address: str, config: Config, check: Callable[[], None], report: Callable[[str], None]) -> None:
        self._link = Link(address, config.get("cluster", "python"))
        self._check, self._report = check, report

    def serve(self, local: Endpoint, jobs: int | None) -> Endpoint:
        """An endpoint like `local` whose requests are sent by the workers, each with `jobs` in flight."""
        pool = WorkerPool(self._link, local.model.spec, jobs, self._check, self._report)
        info = pool.model_info(local.info, own_price=bool(declared(local.model, local.config)))
        return dataclasses.replace(local, info=info, jobs=min(pool.jobs, limits.MAX_JOBS), workers=pool)

    def close(self) -> None:
        self._link.close()


class WorkerPool:
    """The workers for one model, which may join and leave. One that cannot reach it is left out and reported."""

    def __init__(
        self, link: Link, spec: str, jobs: int | None, check: Callable[[], None], report: Callable[[str], None]
    ) -> None:
        self._link, self._check, self._report = link, check, report
        self._run = remote.RunSettings(os.urandom(8).hex(), spec, jobs)
        self._workers: dict[str, _Worker] = {}
        self._left_out: dict[str, str] = {}
        self._losses: Counter[str] = Counter()
        self._changed = threading.Condition()
        self._refreshing = threading.Lock()
        self._refreshed_at = float("-inf")
        self._had_workers_at = time.monotonic()
        self._most_price = float("inf")
        self._refresh()
        while not self._workers:
            time.sleep(_POLL_SECONDS)
            self._refresh()
        self._details = [worker.details for worker in self._workers.values()]
        self.jobs = sum(details.jobs for details in self._details)

    def model_info(self, callers: ModelInfo, *, own_price: bool) -> ModelInfo:
        """The smallest window that anyone knows of, and the highest price, unless the caller has its own.

        From then on, a worker with a higher price is not taken in.
        """
        known = [callers, *(details.model_info for details in self._details)]
        costliest = max(known, key=_price)
        if not own_price:
            self._most_price = _price(costliest)
        window = min((info.context_tokens for info in known if info.context_tokens), default=None)
        return dataclasses.replace(callers if own_price else costliest, context_tokens=window)

    def chat(self, request: Request, stream: bool) -> Generator[str, None, Reply]:
        """Like `Transport.chat`, but never a stream. What one worker was refused for free, another is given."""
        yield from ()
        request = dataclasses.replace(request, on_thought=None)
        while True:
            worker, sent_at = self._take(), time.monotonic()
            try:
                return self._send(worker, request)
            except (RateLimited, Unreachable, UsageError) as error:
                self._pace(worker, error, sent_at)
            except Transient as error:
                self._pace(worker, error, sent_at)
                error.wait_seconds = None
                raise
            finally:
                with self._changed:
                    worker.in_flight -= 1
                    self._changed.notify()

    def _send(self, worker: _Worker, request: Request) -> Reply:
        seconds = request.timeout_seconds or limits.TIMEOUT_SECONDS
        try:
            result: Reply | PipebeeError = self._link.call(worker.address, seconds, remote.send, self._run, request)
        except Lost as error:
            self._drop(worker.address, str(error), for_good=isinstance(error, Silent))
            raise Transient(f"the worker {worker.address} was lost", billed=True) from None
        if isinstance(result, PipebeeError):
            raise result
        worker.failures = 0
        worker.throttle.succeeded()
        return result

    def _pace(self, worker: _Worker, error: PipebeeError, sent_at: float) -> None:
        if isinstance(error, TimedOut):
            return
        try:
            if not isinstance(error, Transient):
                raise error
            worker.failures += 1
            pause_seconds = worker.throttle.failed(error, sent_at, worker.failures, worker.failures + 1)
            worker.rests_until = time.monotonic() + (pause_seconds or 0)
        except UsageError as fatal:
            self._drop(worker.address, str(fatal))

    def _take(self) -> _Worker:
        while True:
            self._check()
            self._refresh()
            with self._changed:
                worker = min(self._workers.values(), key=lambda each: each.load, default=None)
                if worker and worker.load < 1:
                    worker.in_flight += 1
                    return worker
                self._changed.wait(_POLL_SECONDS)

    def _drop(self, address: str, cause: str, *, for_good: bool = True) -> None:
        with self._changed:
            was_in = self._workers.pop(address, None) is not None
            self._losses[address] += was_in
            if for_good or self._losses[address] > 2:
                self._left_out[address] = cause
        if was_in and self._workers:
            self._report(f"going on without the worker {address}: {cause}")

    def _refresh(self) -> None:
        """Take in new workers. Raises UsageError once none can serve, and none is to be expected."""
        wait_seconds = _REFRESH_SECONDS if self._workers else _POLL_SECONDS
        if time.monotonic() - self._refreshed_at < wait_seconds or not self._refreshing.acquire(blocking=False):
            return
        try:
            present = self._link.workers()
            new = [address for address in present if address not in self._workers and address not in self._left_out]
            with ThreadPoolExecutor(limits.JOBS) as threads:
                refusals = list(threads.map(self._admit, new))
            if self._workers:
                self._had_workers_at = time.monotonic()
                for address, cause in zip(new, refusals, strict=True):
                    if cause:
                        self._report(f"going on without the worker {address}: {cause}")
            elif present and all(address in self._left_out for address in present):
                raise UsageError(f"no worker can reach {self._run.spec}; {present[0]}: {self._left_out[present[0]]}")
            elif time.monotonic() - self._had_workers_at > limits.CLUSTER_WAIT_SECONDS:
                raise UsageError(f"the cluster has no workers; start one with: dask worker {self._link.address}")
        finally:
            self._refreshed_at = time.monotonic()
            self._refreshing.release()

    def _admit(self, address: str) -> str:
        """Why a worker cannot serve, or "" if it now does or may yet."""
        try:
            details = self._link.call(address, limits.TIMEOUT_SECONDS, remote.describe, self._run)
        except Silent as error:
            details = error
        except Lost:
            return ""
        if cause := self._why_unusable(details):
            self._left_out[address] = cause
        else:
            with self._changed:
                self._workers[address] = _Worker(address, details, Throttle(details.jobs))
                self._changed.notify_all()
        return cause

    def _why_unusable(self, details: remote.WorkerInfo | Exception) -> str:
        if not isinstance(details, remote.WorkerInfo):
            return str(details)
        if details.version != __version__:
            return f"it has pipebee {details.version}, not {__version__}"
        if _price(details.model_info) > self._most_price:
            return "its price is above the one that this run counts; run again to use it"
        return ""
