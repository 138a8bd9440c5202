"""What one run sends to a batch service: all that no earlier run has sent, as far as the budget goes."""

import contextlib
import dataclasses
import functools
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pipebee.core import jsonio, limits
from pipebee.core.errors import BudgetError, RecordError, UsageError
from pipebee.core.files import locked
from pipebee.core.text import count, dollars, public_address
from pipebee.llm.batch.jobs import BatchJob, JobLine, JobStore
from pipebee.llm.batch.outages import as_transient, retry_with_backoff
from pipebee.llm.batch.results import Keys, Outcomes, QueueFull, ResultCollector, WrongJob
from pipebee.llm.batch.services import SERVICES, BatchService
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.providers import body_for
from pipebee.llm.sending import corrections
from pipebee.llm.sending.calls import ChatCall
from pipebee.llm.spending.budget import over_budget
from pipebee.llm.types import MALFORMED, NotFound, NotSent, RateLimited, Rejected, Request, Transient, Unreachable

_ATTEMPTS_TO_SUBMIT = 4
_SECONDS_TO_FIND = 2.0
_LEAST_SHARE = (
    0.1  # a job is not worth its wait if under this share of the money is left, to buy this share of the rest
)


@dataclass(frozen=True)
class BatchRequest:
    """A request, and the cache keys of what it asks about. Its output may be lowered to `min_tokens`."""

    keys: Keys
    request: Request
    likely_tokens: int


class BatchSubmitter:
    """Sends one model's requests as batch jobs. A job is saved before it is sent, so that none is paid twice."""

    def __init__(self, client: Client, model: Model) -> None:
        self._client, self._model, self._endpoint = client, model, client.endpoint(model)
        place = jsonio.as_text([model.spec, model.wire, public_address(model.base_url)])
        self._jobs = JobStore(client.ledger, place, client.began_at)
        self._used: set[str] = set()
        self._waiting: list[BatchJob] = []
        self._unasked: set[bytes] = set()
        self._unsent: list[BatchRequest] = []
        self._items: Iterator[BatchRequest] = iter(())
        self._too_long: list[tuple[Keys, RecordError]] = []
        self._hinted = Request((), 0)
        self._first_room = 0.0
        self._most_requests: int | None = None  # once the provider has refused a job as too large
        self._foreign_ids: set[str] = set()

    def start(
        self,
        keys: list[bytes],
        items: Callable[[list[bytes]], Iterable[BatchRequest]],
        *,
        alone: bool = False,
        request_of: Callable[[Keys], Request] = lambda keys: Request((), 0),
    ) -> Outcomes:
        """Send `items` for the keys that no earlier run's job covers. The result waits, and yields the replies.

        Keys that get no outcome were not answered, and may be asked again. A job's request may also hold keys
        that are not wanted. `request_of` is for replies that can only be read beside their request.
        """
        self._unasked = set(keys)

        def plan() -> None:
            self._adopt_saved_jobs(alone)
            self._unsent, self._items = [], self._fitted(items([key for key in keys if key in self._unasked]))

        def outcomes() -> Outcomes:
            while self._waiting or self._unsent:
                was_refused = False
                if self._waiting:
                    job = self._waiting.pop(0)
                    try:
                        yield from self._collect(job, request_of)
                    except QueueFull as error:
                        self._shrink(job, error)
                        was_refused = True
                if self._unsent or was_refused:
                    with self._exclusive():
                        plan()  # another run may have sent what we held back
                        self._submit()
            while self._too_long:
                yield self._too_long.pop()

        with self._exclusive():
            plan()
            if self._client.settings.dry_run:
                for item in self._items:
                    call = ChatCall(self._endpoint, item.request, item.likely_tokens)
                    self._client.totals.add_estimate(*call.estimate(), call.worst_case().usd)
                raise NotSent
            self._first_room = 0.0
            with contextlib.suppress(BudgetError):  # another model's job may give some back before the next try
                self._submit()
        return outcomes()

    @functools.cached_property
    def _service(self) -> BatchService:
        return SERVICES[self._model.provider](self._model, self._endpoint.transport())

    def _exclusive(self) -> contextlib.AbstractContextManager[object]:
        """Two runs over the same input must not both find that nothing has been sent."""
        return locked(self._client.ledger.store.path + "-batches")

    def _adopt_saved_jobs(self, alone: bool) -> None:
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

    def _await(self, job: BatchJob) -> None:
        self._used.add(job.token)
        self._waiting.append(job)
        self._unasked.difference_update(*(line.keys for line in job.lines.values()))

    def _find(self, job: BatchJob) -> bool:
        """Whether a job did start, though we never heard its id."""
        known = self._jobs.ids() | self._foreign_ids
        sought = (job.token, job.requests, job.created)
        for job_id in retry_with_backoff(self._client, self._service.find, *sought, most=_SECONDS_TO_FIND):
            if job_id not in known:
                self._jobs.name(job, job_id)
                return True
        return False

    def _give_up(self, job: BatchJob) -> None:
        with self._client.ledger.store.transaction():
            self._jobs.settle(job, 0)
        self._jobs.forget(job)

    def _shrink(self, refused: BatchJob, error: QueueFull) -> None:
        """Ask again for what `refused` held, in jobs of half its size, one at a time."""
        if refused.requests == 1 and not self._waiting:
            raise error
        half = max(1, refused.requests // 2)
        self._most_requests = min(half, self._most_requests or half)
        self._unasked.update(*(line.keys for line in refused.lines.values()))
        self._client.settings.report(f"{error.cause}; sending {count(self._most_requests, 'request')} at a time")

    def _fitted(self, items: Iterable[BatchRequest]) -> Iterator[BatchRequest]:
        for item in items:
            try:
                request = dataclasses.replace(item.request, min_tokens=min(item.request.min_tokens, 16))
                request = self._endpoint.fit(request)
            except RecordError as error:
                self._too_long.append((item.keys, error))
                self._unasked.difference_update(item.keys)
                continue
            request = corrections.applied(request, self._endpoint.corrections)
            request = dataclasses.replace(request, min_tokens=min(item.request.min_tokens, request.max_tokens))
            yield dataclasses.replace(item, request=request)

    def _entry(self, request_id: str, request: Request) -> bytes:
        return self._service.entry(request_id, body_for(self._model, request, False))

    def _next_items(self) -> list[BatchRequest]:
        """As many as one job may hold, which stay in `_unsent`."""
        size, taken, left = 0, [], iter(self._unsent)
        for item in itertools.chain(left, self._items):
            size += len(self._entry("", item.request))
            taken.append(item)
            if size >= limits.BATCH_BYTES or len(taken) == (self._most_requests or limits.BATCH_REQUESTS):
                break
        self._unsent = [*taken, *left]
        return taken

    def _submit(self) -> None:
        """Send all whose worst case the budget covers. The rest wait for what a job gives back."""
        client = self._client
        while items := self._next_items():
            if self._most_requests and self._waiting:
                return
            tightest, room = client.ledger.tightest(client.budgets.ceilings())
            requests, usd = self._affordable([item.request for item in items], room)
            if self._waiting and len(requests) < len(items):
                return
            self._first_room = self._first_room or room
            if 0 < room < _LEAST_SHARE * self._first_room and len(requests) < _LEAST_SHARE * len(items):
                raise over_budget(tightest, f"{dollars(room)} is left, too little for another batch")
            # With no lifetime, nobody waits for this reservation, as they would for a request in flight.
            hold = client.ledger.reserve(client.budgets.ceilings(), usd, 0, (0, 0), 0, client.check)
            lines = {n: JobLine(items[n].keys, request.max_tokens) for n, request in enumerate(requests)}
            job = BatchJob(os.urandom(8).hex(), "", time.time(), len(lines), lines)
            self._jobs.add(job, hold.budget_ids, hold.nano_usd)
            self._create(job, [self._entry(f"{job.token}-{n}", request) for n, request in enumerate(requests)])
            self._hinted = dataclasses.replace(requests[0], messages=())
            self._await(job)
            del self._unsent[: len(requests)]
            held_back = "; the rest wait, since the budget does not cover their worst case too"
            client.settings.report(
                f"sent batch {job.id} of {count(len(requests), 'request')}, which may take a day; "
                f"if this is stopped, run it again to collect it{held_back if len(requests) < len(items) else ''}"
            )

    def _affordable(self, requests: list[Request], room: float) -> tuple[list[Request], float]:
        """The first that fit the budget, or else the very first, with output lowered if need be; their worst USD."""
        costs = [self._endpoint.worst_case(request) for request in requests]
        most_usd = sum(cost.usd for cost in costs)
        if most_usd <= room:
            return requests, most_usd
        all_input_usd = sum(cost.input_usd for cost in costs)
        all_token_usd = sum(cost.token_usd for cost in costs)
        share = int((room - all_input_usd) / all_token_usd) if all_token_usd else 0
        fitting: list[Request] = []
        total = 0.0
        for request, (input_usd, token_usd, _, _) in zip(requests, costs, strict=True):
            allowed = max(request.min_tokens, min(request.max_tokens, share))
            if total + input_usd + allowed * token_usd > room and (fitting or self._waiting):
                break
            total += input_usd + allowed * token_usd
            fitting.append(dataclasses.replace(request, max_tokens=allowed))
        return fitting, total

    def _create(self, job: BatchJob, entries: list[bytes]) -> None:
        for attempt in itertools.count(1):
            try:
                self._jobs.name(job, self._service.create(entries, job.token))
                return
            except (Transient, *MALFORMED) as error:
                fault = as_transient(error)
                self._client.stop.sleep(min(fault.wait_seconds or 0.1 * 2**attempt, limits.RETRY_AFTER_SECONDS))
                if not isinstance(fault, Unreachable | RateLimited) and self._find(job):
                    return
                if attempt == _ATTEMPTS_TO_SUBMIT:
                    self._give_up(job)
                    raise UsageError(f"batches are unavailable: {fault}; run again later") from None
            except (Rejected, UsageError) as error:
                self._give_up(job)
                if not isinstance(error, Rejected | NotFound):
                    raise
                remedy = "without --batch the full price applies"
                raise UsageError(f"batches are unavailable: {error.cause}", remedy=remedy) from None

    def _collect(self, job: BatchJob, request_of: Callable[[Keys], Request]) -> Outcomes:
        results = ResultCollector(self._client, self._model, self._service, self._jobs, self._hinted, request_of)
        try:
            yield from results.collect(job)
        except WrongJob:
            self._foreign_ids.add(job.id)
            self._jobs.name(job, "")
            if self._find(job):
                self._waiting.insert(0, job)
            else:
                self._give_up(job)
