"""What comes back from a batch service: waited for, paid for and checked."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

from pipebee.core.errors import RecordError, UsageError
from pipebee.llm.batch.jobs import BatchJob, JobLine, JobStore
from pipebee.llm.batch.outages import FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS, retry_with_backoff
from pipebee.llm.batch.services import BatchService, JobStatus
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.providers import chat_adapter, features
from pipebee.llm.replies import set_thinking_apart, split_unopened_thinking
from pipebee.llm.sending import checks, corrections
from pipebee.llm.types import MALFORMED, BadReply, NotFound, Rejected, Reply, Request, Transient

Keys = tuple[bytes, ...]
Outcomes = Iterator[tuple[Keys, Reply | RecordError]]


class WrongJob(Exception):
    """The results show that another job was taken for one whose id we never heard."""


class QueueFull(UsageError):
    """The job held more tokens than the account may have waiting, so none of it was run."""


class ResultCollector:
    """Collects finished jobs. One is marked as collected when its answers are safe: in the cache, or written.

    `hinted` is a request like those that were sent, and shows which hints a refusal may be about.
    """

    def __init__(
        self,
        client: Client,
        model: Model,
        service: BatchService,
        jobs: JobStore,
        hinted: Request,
        request_of: Callable[[Keys], Request],
    ) -> None:
        self._client, self._model, self._endpoint = client, model, client.endpoint(model)
        self._service, self._jobs = service, jobs
        self._hinted, self._request_of = hinted, request_of

    def _ended(self, job: BatchJob) -> JobStatus:
        seconds = FIRST_POLL_SECONDS
        while not (status := retry_with_backoff(self._client, self._service.status, job.id)).ended:
            self._client.stop.sleep(seconds := min(1.3 * seconds, LONGEST_POLL_SECONDS))
        return status

    def collect(self, job: BatchJob) -> Outcomes:
        """Wait for the job, settle its cost and yield its replies. Raises WrongJob if its id proves wrong."""
        try:
            status = self._ended(job)
            results = retry_with_backoff(self._client, self._download, job, status)
        except NotFound:
            self._jobs.forget(job)
            raise UsageError(f"{self._model.provider} no longer has batch {job.id}; run again to send anew") from None
        replies = [(request, reply) for request, reply in results.values() if isinstance(reply, Reply)]
        costs = [self._endpoint.price(*pair) for pair in replies]
        with self._client.ledger.store.transaction():  # so that no run, however it ends, logs a part of a job
            if self._jobs.settle(job, None if None in costs else sum(filter(None, costs))):
                for request, reply in replies:
                    self._client.log.add(self._model, reply.stop, reply, time.time() - job.created, request.texts)
        outcomes = [(line.keys, self._outcome(line, *results[n])) for n, line in job.lines.items() if n in results]
        yield from outcomes
        refusals = [str(outcome) for _, outcome in outcomes if isinstance(outcome, Rejected)]
        totals = self._client.totals
        # Once anything has been answered, now or in the cache, a refusal is about its record and not about the run.
        is_hopeless = len(refusals) == job.requests > 2 and not (totals.cached or totals.requests)
        fault = status.fault or (refusals[0] if is_hopeless else "")
        if self._client.cache.writes or fault:
            self._jobs.mark_collected(job)
        else:
            self._client.on_success.append(lambda: self._jobs.mark_collected(job))
        if status.is_too_large:
            raise QueueFull(f"batch {job.id} was refused: {fault}", remedy="run again when other batches have ended")
        if fault:
            raise UsageError(f"batch {job.id} is incomplete: {fault}; run again to ask for the rest")

    def _download(self, job: BatchJob, status: JobStatus) -> dict[int, tuple[Request, Reply | RecordError]]:
        """The results by line."""
        results: dict[int, tuple[Request, Reply | RecordError]] = {}
        is_ours = None
        for request_id, body in itertools.chain.from_iterable(map(self._service.results, status.results)):
            token, _, number = request_id.partition("-")
            is_ours = bool(is_ours) or token == job.token
            if token == job.token and body is not None:
                line = job.lines.get(int(number))
                request = self._request_of(line.keys) if line else Request((), 0)
                sent = dataclasses.replace(request, max_tokens=line.max_tokens) if line else request
                results[int(number)] = request, body if isinstance(body, RecordError) else self._parsed(body, sent)
        if is_ours is False:
            raise WrongJob
        return results

    def _parsed(self, body: Any, request: Request) -> Reply | RecordError:
        try:
            return dataclasses.replace(chat_adapter(self._model).parse(body, request), native=None)
        except RecordError as error:
            return error
        except MALFORMED:
            return Reply("", "the reply is malformed")

    def _outcome(self, line: JobLine, request: Request, result: Reply | RecordError) -> Reply | RecordError:
        if isinstance(result, Rejected):
            if hint := corrections.for_complaint(self._hinted, result.cause, stream=False):
                self._endpoint.known_corrections.add(hint, has_worked=False)
                return BadReply(str(result))
            unsupported = features.refusal(self._model, request, result.cause)
            return Rejected(unsupported.cause, remedy=unsupported.remedy) if unsupported else result
        if isinstance(result, RecordError):
            return result
        if result.stop == "length" and line.max_tokens < request.max_tokens:
            return Transient(f"the reply was cut off at the {line.max_tokens:,} tokens that the budget left for it")
        try:
            checks.check_reply(self._model, dataclasses.replace(request, max_tokens=line.max_tokens), result)
        except RecordError as error:
            return error
        split_unopened_thinking(result, request.texts)
        return set_thinking_apart(result)
