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
from pipebee.core.errors import PipebeeError, UsageError
from pipebee.llm.cluster import worker as remote
from pipebee.llm.cluster.link import Link, Lost, Silent
from pipebee.llm.sending.throttle import Throttle
from pipebee.llm.spending.prices import ModelInfo
from pipebee.llm.types import RateLimited, Reply, Request, TimedOut, Transient, Unreachable

_POLL_SECONDS = 0.1
_ROLL_CALL_SECONDS = 1.0


@dataclass
class _Worker:
    """Each is paced apart, since each has a provider's limits to itself."""

    address: str
    offer: remote.Offer
    throttle: Throttle
    in_flight: int = 0
    failures: int = 0
    rests_until: float = 0.0

    @property
    def load(self) -> float:
        """1 or more when it can take no request."""
        resting = self.throttle.hold_seconds() or time.monotonic() < self.rests_until
        return 1 if resting else self.in_flight / self.throttle.limit


def _price(facts: ModelInfo) -> float:
    return facts.tiers[0].input + facts.tiers[0].output


class Pool:
    """Workers may join and leave during a run. One that cannot reach the model is left out, and said to be."""

    def __init__(
        self, link: Link, spec: str, jobs: int | None, check: Callable[[], None], report: Callable[[str], None]
    ) -> None:
        self._link, self._check, self._report = link, check, report
        self._terms = remote.Terms(os.urandom(8).hex(), spec, jobs)
        self._workers: dict[str, _Worker] = {}
        self._left_out: dict[str, str] = {}
        self._losses: Counter[str] = Counter()
        self._changed = threading.Condition()
        self._calling_roll = threading.Lock()
        self._roll_called_at = float("-inf")
        self._staffed_at = time.monotonic()
        self._most_price = float("inf")
        self._call_roll()
        while not self._workers:
            time.sleep(_POLL_SECONDS)
            self._call_roll()
        self._offers = [worker.offer for worker in self._workers.values()]
        self.jobs = sum(offer.jobs for offer in self._offers)

    def facts(self, callers: ModelInfo, *, own_price: bool) -> ModelInfo:
        """The smallest window that anyone knows of, and the highest price, unless the caller has its own.

        From then on, a worker with a higher price is not taken in.
        """
        known = [callers, *(offer.facts for offer in self._offers)]
        dearest = max(known, key=_price)
        if not own_price:
            self._most_price = _price(dearest)
        window = min((facts.context_tokens for facts in known if facts.context_tokens), default=None)
        return dataclasses.replace(callers if own_price else dearest, context_tokens=window)

    def exchange(self, request: Request, stream: bool) -> Generator[str, None, Reply]:
        """Like `Transport.exchange`, but never a stream. What one worker was refused for free, another is given."""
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
            result: Reply | PipebeeError = self._link.call(worker.address, seconds, remote.send, self._terms, request)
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
            self._call_roll()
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

    def _call_roll(self) -> None:
        """Take in new workers. Raises UsageError once none can serve, and none is to be expected."""
        wait_seconds = _ROLL_CALL_SECONDS if self._workers else _POLL_SECONDS
        if time.monotonic() - self._roll_called_at < wait_seconds or not self._calling_roll.acquire(blocking=False):
            return
        try:
            present = self._link.workers()
            new = [address for address in present if address not in self._workers and address not in self._left_out]
            with ThreadPoolExecutor(limits.JOBS) as threads:
                refusals = list(threads.map(self._admit, new))
            if self._workers:
                self._staffed_at = time.monotonic()
                for address, cause in zip(new, refusals, strict=True):
                    if cause:
                        self._report(f"going on without the worker {address}: {cause}")
            elif present and all(address in self._left_out for address in present):
                raise UsageError(f"no worker can reach {self._terms.spec}; {present[0]}: {self._left_out[present[0]]}")
            elif time.monotonic() - self._staffed_at > limits.CLUSTER_WAIT_SECONDS:
                raise UsageError(f"the cluster has no workers; start one with: dask worker {self._link.address}")
        finally:
            self._roll_called_at = time.monotonic()
            self._calling_roll.release()

    def _admit(self, address: str) -> str:
        """Why a worker cannot serve, or "" if it now does or may yet."""
        try:
            offer = self._link.call(address, limits.TIMEOUT_SECONDS, remote.offer, self._terms)
        except Silent as error:
            offer = error
        except Lost:
            return ""
        if cause := self._objection(offer):
            self._left_out[address] = cause
        else:
            with self._changed:
                self._workers[address] = _Worker(address, offer, Throttle(offer.jobs))
                self._changed.notify_all()
        return cause

    def _objection(self, offer: remote.Offer | Exception) -> str:
        if not isinstance(offer, remote.Offer):
            return str(offer)
        if offer.version != __version__:
            return f"it has pipebee {offer.version}, not {__version__}"
        if _price(offer.facts) > self._most_price:
            return "its price is above the one that this run counts; run again to use it"
        return ""
