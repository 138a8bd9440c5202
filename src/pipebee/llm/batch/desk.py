"""One run's dealings with a batch service: what to send, what was sent before, and what has come back."""

import contextlib
import dataclasses
import functools
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from pipebee.core import jsonio, limits
from pipebee.core.errors import BudgetError, RecordError, UsageError
from pipebee.core.files import locked
from pipebee.core.text import count, dollars, public_address
from pipebee.llm import checks, features
from pipebee.llm.batch.jobs import Job, Jobs, Line
from pipebee.llm.batch.services import SERVICES, Service, Status
from pipebee.llm.budget import over_budget
from pipebee.llm.client import Client, NotSent
from pipebee.llm.models import Model
from pipebee.llm.providers import adapter_for, body_for
from pipebee.llm.replies import set_thinking_apart
from pipebee.llm.types import BadReply, NotFound, RateLimited, Rejected, Reply, Request, Transient, Unreachable

T = TypeVar("T")
Keys = tuple[bytes, ...]
Outcomes = Iterator[tuple[Keys, Reply | RecordError]]

_FIRST_POLL_SECONDS = 0.1
_LONGEST_POLL_SECONDS = 30.0
_ATTEMPTS_TO_SUBMIT = 4
_SECONDS_TO_FIND = 2.0
_SLIVER = 0.1  # a job is not worth its wait if under this share of the money is left, to buy this share of the rest
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError)


@dataclass(frozen=True)
class Order:
    """A request, and the cache keys of what it asks about. Its output may be lowered to `min_tokens`."""

    keys: Keys
    request: Request
    likely_tokens: int


def _explained(error: Exception) -> Transient:
    if isinstance(error, Transient):
        return error
    return Transient(str(error) if isinstance(error, RecordError) else "the service sent a malformed reply")


class Desk:
    """A job is saved before it is sent, and marked as collected when its answers are safe: in the cache, or written."""

    def __init__(self, client: Client, model: Model) -> None:
        self._client, self._model, self._endpoint = client, model, client.endpoint(model)
        place = jsonio.as_text([model.spec, model.wire, public_address(model.base_url)])
        self._jobs = Jobs(client.ledger, place, client.began_at)
        self._used: set[str] = set()
        self._waiting: list[Job] = []
        self._unasked: set[bytes] = set()
        self._unsent: list[Order] = []
        self._orders: Iterator[Order] = iter(())
        self._unfit: list[tuple[Keys, RecordError]] = []
        self._hinted = Request((), 0)
        self._first_room = 0.0
        self._strangers: set[str] = set()

    def start(
        self,
        keys: list[bytes],
        orders: Callable[[list[bytes]], Iterable[Order]],
        *,
        alone: bool = False,
        request_of: Callable[[Keys], Request] = lambda keys: Request((), 0),
    ) -> Outcomes:
        """Send `orders` for the keys that no earlier run's job covers. The result waits, and yields the replies.

        Keys that get no outcome were not answered, and may be asked again. A job's request may also hold keys
        that are not wanted. `request_of` is for replies that can only be read beside their request.
        """
        self._unasked = set(keys)

        def plan() -> None:
            self._recall(alone)
            self._unsent, self._orders = [], self._fitted(orders([key for key in keys if key in self._unasked]))

        def outcomes() -> Outcomes:
            while self._waiting or self._unsent:
                if self._waiting:
                    yield from self._collect(self._waiting.pop(0), request_of)
                if self._unsent:
                    with self._turn():
                        plan()  # another run may have sent what we held back
                        self._submit()
            while self._unfit:
                yield self._unfit.pop()

        with self._turn():
            plan()
            if self._client.settings.dry_run:
                for order in self._orders:
                    self._client.totals.add_estimate(self._endpoint.facts, order.request, order.likely_tokens)
                raise NotSent
            self._first_room = 0.0
            with contextlib.suppress(BudgetError):  # another model's job may give some back before the next try
                self._submit()
        return outcomes()

    @functools.cached_property
    def _service(self) -> Service:
        return SERVICES[self._model.provider](self._model, self._endpoint.transport())

    def _turn(self) -> contextlib.AbstractContextManager[object]:
        """Two runs over the same input must not both find that nothing has been sent."""
        return locked(self._client.ledger.store.path + "-batches")

    def _recall(self, alone: bool) -> None:
        """Wait for the jobs of other runs that ask what we have yet to."""
        wanted = set(self._unasked)
        for job in self._jobs.all_but(self._used):
            lines = [(n, line) for n, line in job.lines.items() if len(line.keys) == 1 or not alone]
            job.lines = {n: line for n, line in lines if wanted.intersection(line.keys)}
            if not job.lines:
                continue
            if not self._client.settings.dry_run:
                if not (job.id or self._find(job)):
                    self._give_up(job)
                    continue
                self._client.settings.report(f"collecting batch {job.id}, which another run sent")
            self._await(job)

    def _await(self, job: Job) -> None:
        self._used.add(job.token)
        self._waiting.append(job)
        self._unasked.difference_update(*(line.keys for line in job.lines.values()))

    def _find(self, job: Job) -> bool:
        """Whether a job did start, though we never heard its id."""
        known = self._jobs.ids() | self._strangers
        for job_id in self._patiently(self._service.find, job.token, job.requests, job.created, most=_SECONDS_TO_FIND):
            if job_id not in known:
                self._jobs.name(job, job_id)
                return True
        return False

    def _give_up(self, job: Job) -> None:
        with self._client.ledger.store.transaction():
            self._jobs.settle(job, 0)
        self._jobs.forget(job)

    def _fitted(self, orders: Iterable[Order]) -> Iterator[Order]:
        for order in orders:
            try:
                request = dataclasses.replace(order.request, min_tokens=min(order.request.min_tokens, 16))
                request = self._client.fitted(self._model, request)
            except RecordError as error:
                self._unfit.append((order.keys, error))
                self._unasked.difference_update(order.keys)
                continue
            least = min(order.request.min_tokens, request.max_tokens)
            request = dataclasses.replace(request, min_tokens=least, **self._endpoint.refused_hints)
            yield dataclasses.replace(order, request=request)

    def _entry(self, request_id: str, request: Request) -> bytes:
        entry = self._service.entry(request_id, body_for(self._model, request, False))
        return bytes(memoryview(entry))  # orjson's own holds 4 KiB, however short it is

    def _next_orders(self) -> list[Order]:
        """As many as one job may hold, which stay in `_unsent`."""
        size, taken, left = 0, [], iter(self._unsent)
        for order in itertools.chain(left, self._orders):
            size += len(self._entry("", order.request))
            taken.append(order)
            if size >= limits.BATCH_BYTES or len(taken) == limits.BATCH_REQUESTS:
                break
        self._unsent = [*taken, *left]
        return taken

    def _submit(self) -> None:
        """Send all whose worst case the budget covers. The rest wait for what a job gives back."""
        client = self._client
        while orders := self._next_orders():
            tightest, room = client.ledger.tightest(client.ceilings())
            requests, usd = self._affordable([order.request for order in orders], room)
            if self._waiting and len(requests) < len(orders):
                return
            self._first_room = self._first_room or room
            if 0 < room < _SLIVER * self._first_room and len(requests) < _SLIVER * len(orders):
                raise over_budget(tightest, f"{dollars(room)} is left, too little for another batch")
            # With no lifetime, nobody waits for this reservation, as they would for a request in flight.
            hold = client.ledger.reserve(client.ceilings(), usd, 0, (0, 0), 0, client.check)
            lines = {n: Line(orders[n].keys, request.max_tokens) for n, request in enumerate(requests)}
            job = Job(os.urandom(8).hex(), "", time.time(), len(lines), lines)
            self._jobs.add(job, hold.budget_ids, hold.nano_usd)
            self._create(job, [self._entry(f"{job.token}-{n}", request) for n, request in enumerate(requests)])
            self._hinted = dataclasses.replace(requests[0], messages=())
            self._await(job)
            del self._unsent[: len(requests)]
            held_back = "; the rest wait, since the budget does not cover their worst case too"
            client.settings.report(
                f"sent batch {job.id} of {count(len(requests), 'request')}, which may take a day; "
                f"if this is stopped, run it again to collect it{held_back if len(requests) < len(orders) else ''}"
            )

    def _affordable(self, requests: list[Request], room: float) -> tuple[list[Request], float]:
        """The first that fit the budget, or else the very first, with output lowered if need be; their worst USD."""
        costs = [self._endpoint.worst_case(request) for request in requests]
        most_usd = sum(cost[0] + cost[1] * each.max_tokens for cost, each in zip(costs, requests, strict=True))
        if most_usd <= room:
            return requests, most_usd
        all_input_usd, all_token_usd = map(sum, zip(*costs, strict=True))
        share = int((room - all_input_usd) / all_token_usd) if all_token_usd else 0
        fitting: list[Request] = []
        total = 0.0
        for request, (input_usd, token_usd) in zip(requests, costs, strict=True):
            allowed = max(request.min_tokens, min(request.max_tokens, share))
            if total + input_usd + allowed * token_usd > room and (fitting or self._waiting):
                break
            total += input_usd + allowed * token_usd
            fitting.append(dataclasses.replace(request, max_tokens=allowed))
        return fitting, total

    def _create(self, job: Job, entries: list[bytes]) -> None:
        for attempt in itertools.count(1):
            try:
                self._jobs.name(job, self._service.create(entries, job.token))
                return
            except (Transient, *_MALFORMED) as error:
                fault = _explained(error)
                self._client.pause(min(fault.wait_seconds or 0.1 * 2**attempt, limits.RETRY_AFTER_SECONDS))
                if not isinstance(fault, Unreachable | RateLimited) and self._find(job):
                    return
                if attempt == _ATTEMPTS_TO_SUBMIT:
                    self._give_up(job)
                    raise UsageError(f"batches are unavailable: {fault}; run again later") from None
            except (Rejected, UsageError) as error:
                self._give_up(job)
                if not isinstance(error, Rejected | NotFound):
                    raise
                cause = str(error).partition("; check")[0]
                raise UsageError(f"batches are unavailable: {cause}; without --batch the full price applies") from None

    def _patiently(self, call: Callable[..., T], *arguments: Any, most: float = limits.BATCH_OUTAGE_SECONDS) -> T:
        """The result of a call that costs nothing. A wait of hours should outlast a broken connection."""
        started, seconds = time.monotonic(), _FIRST_POLL_SECONDS
        while True:
            try:
                return call(*arguments)
            except (Transient, Rejected, *_MALFORMED) as error:
                fault = _explained(error)
                if not isinstance(error, Transient) or time.monotonic() - started > most:
                    raise UsageError(f"batches are unavailable: {fault}; ours is saved, so run again later") from None
                seconds = min(2 * seconds, _LONGEST_POLL_SECONDS)
                self._client.pause(max(seconds, min(fault.wait_seconds or 0, limits.RETRY_AFTER_SECONDS)))

    def _ended(self, job: Job) -> Status:
        seconds = _FIRST_POLL_SECONDS
        while not (status := self._patiently(self._service.status, job.id)).ended:
            self._client.pause(seconds := min(1.3 * seconds, _LONGEST_POLL_SECONDS))
        return status

    def _collect(self, job: Job, request_of: Callable[[Keys], Request]) -> Outcomes:
        try:
            status = self._ended(job)
            results = self._patiently(self._download, job, status, request_of)
        except NotFound:
            self._jobs.forget(job)
            raise UsageError(f"{self._model.provider} no longer has batch {job.id}; run again to send anew") from None
        if results is None:
            self._strangers.add(job.id)
            self._jobs.name(job, "")
            if self._find(job):
                self._waiting.insert(0, job)
            else:
                self._give_up(job)
            return
        replies = [(request, reply) for request, reply in results.values() if isinstance(reply, Reply)]
        costs = [self._endpoint.price(*pair) for pair in replies]
        with self._client.ledger.store.transaction():  # so that no run, however it ends, logs a part of a job
            if self._jobs.settle(job, None if None in costs else sum(filter(None, costs))):
                for request, reply in replies:
                    self._client.totals.add(self._model, reply)
                    self._client.log(self._model, reply.stop, reply, time.time() - job.created, request)
        outcomes = [(line.keys, self._outcome(line, *results[n])) for n, line in job.lines.items() if n in results]
        yield from outcomes
        refusals = [str(outcome) for _, outcome in outcomes if isinstance(outcome, Rejected)]
        fault = status.fault or (refusals[0] if len(refusals) == job.requests > 2 else "")
        if self._client.cache.writes or fault:
            self._jobs.mark_collected(job)
        else:
            self._client.on_success.append(lambda: self._jobs.mark_collected(job))
        if fault:
            raise UsageError(f"batch {job.id} is incomplete: {fault}; run again to ask for the rest")

    def _download(
        self, job: Job, status: Status, request_of: Callable[[Keys], Request]
    ) -> dict[int, tuple[Request, Reply | RecordError]] | None:
        """The results by line, or None if they show that `_find` took another job for this one."""
        results: dict[int, tuple[Request, Reply | RecordError]] = {}
        is_ours = None
        for request_id, body in itertools.chain.from_iterable(map(self._service.results, status.results)):
            token, _, number = request_id.partition("-")
            is_ours = bool(is_ours) or token == job.token
            if token == job.token and body is not None:
                line = job.lines.get(int(number))
                request = request_of(line.keys) if line else Request((), 0)
                sent = dataclasses.replace(request, max_tokens=line.max_tokens) if line else request
                results[int(number)] = request, body if isinstance(body, RecordError) else self._parsed(body, sent)
        return None if is_ours is False else results

    def _parsed(self, body: Any, request: Request) -> Reply | RecordError:
        try:
            return dataclasses.replace(adapter_for(self._model).parse(body, request), native=None)
        except RecordError as error:
            return error
        except _MALFORMED:
            return Reply("", "the reply is malformed")

    def _outcome(self, line: Line, request: Request, result: Reply | RecordError) -> Reply | RecordError:
        if isinstance(result, Rejected):
            if hint := checks.refused_hint(self._hinted, str(result)):
                self._endpoint.refused_hints = {**self._endpoint.refused_hints, **hint}
                return BadReply(str(result))
            return result if not (lacking := features.refusal(self._model, request, str(result))) else Rejected(lacking)
        if isinstance(result, RecordError):
            return result
        if result.stop == "length" and line.max_tokens < request.max_tokens:
            return Transient(f"the reply was cut off at the {line.max_tokens:,} tokens that the budget left for it")
        try:
            checks.check_reply(self._model, dataclasses.replace(request, max_tokens=line.max_tokens), result)
        except RecordError as error:
            return error
        return set_thinking_apart(result)
