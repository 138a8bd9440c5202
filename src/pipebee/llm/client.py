"""The one model client. Every request is paced, paid for, retried, checked and logged here."""

import contextlib
import dataclasses
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pipebee.core import limits
from pipebee.core.config import Config
from pipebee.core.errors import BudgetError, PipebeeError, RecordError, UsageError
from pipebee.llm import budget, catalog, history, models, prices, tokens
from pipebee.llm.budget import Budget, Hold, Ledger
from pipebee.llm.cache import caches
from pipebee.llm.mock import Mock
from pipebee.llm.models import Model
from pipebee.llm.replies import AnswerFilter, without_thinking
from pipebee.llm.throttle import Throttle
from pipebee.llm.totals import Totals
from pipebee.llm.types import CutOff, Errand, MaybeTruncated, Rejected, Reply, Request, Transient, Truncated, Usage

if TYPE_CHECKING:
    from pipebee.llm.transport import Transport

T = TypeVar("T")

ATTEMPTS = 10
_MORE_WORDS = "Read all of the input before you answer."

# Hints that a request can do without, by what a server says when it rejects them.
_HINTS: dict[str, tuple[str, Any]] = {
    "schema": ("schema|response_format|output_config|grammar", None),
    "plain": ("effort|reasoning|temperature|output_config", False),
}


@dataclass(frozen=True)
class Settings:
    """What a user can say about one run.

    `guard` is called before each request, and may raise. `report` takes a line for the user to read.
    """

    model: str | None = None
    embed_model: str | None = None
    config: str | None = None
    max_cost: float | None = None
    cache: bool = True
    refresh: bool = False
    jobs: int | None = None
    timeout: float | None = None
    dry_run: bool = False
    mock: Mock | None = None
    guard: Callable[[], None] = lambda: None
    report: Callable[[str], None] = lambda line: print(line, file=sys.stderr)
    progress: Callable[[], None] = lambda: None


class NotSent(Exception):
    """In a dry run, a request has been counted instead."""


@dataclass
class _Endpoint:
    facts: prices.Facts
    throttle: Throttle
    transport: "Transport | None" = None
    refused_hints: dict[str, Any] = field(default_factory=dict)


class Client:
    """One run of one `operation`. Safe to share between threads; a context manager."""

    def __init__(self, operation: str, settings: Settings) -> None:
        self.operation = operation
        self.settings = settings
        self.config = config = Config(settings.config)
        self.mock = settings.mock or Mock()
        self.totals = Totals()
        caching = settings.cache and config.get("ai", "cache")
        self.cache, self.vector_cache = caches(config, read=caching and not settings.refresh, write=caching)
        outer, own = budget.inherited()[1], budget.SCOPED.get()
        if settings.max_cost is not None:
            own += (Budget.new(settings.max_cost, "--max-cost"),)
        self.own_budgets = own or (() if outer else (Budget.new(config.get("ai", "max_cost_run"), "ai.max_cost_run"),))
        self._budgets = tuple(dict.fromkeys((*outer, *self.own_budgets)))
        self._endpoints: dict[Model, _Endpoint] = {}
        self._lock = threading.RLock()
        self._ended = threading.Event()
        self._ending: PipebeeError = UsageError("the run has ended")
        self._ledger: Ledger | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._ended.set()
        if isinstance(error, BudgetError):
            self.ledger.mark_stopped(error.budget_id)
        self.cache.close()
        self.vector_cache.close()

    @property
    def ledger(self) -> Ledger:
        self._ledger = self._ledger or Ledger.open()
        return self._ledger

    @contextlib.contextmanager
    def lending(self, *, whole_process: bool = False) -> Iterator[None]:
        """Tools and child processes begun in the block spend from this run's budget.

        That follows the context, which a new thread lacks unless it is copied. A command, being one run, can
        lend to its `whole_process` instead.
        """
        with budget.scope(self.own_budgets) as environment:
            if whole_process:
                os.environ.update(environment)
            yield

    def model(self, spec: str | None = None) -> Model:
        return models.choose(self.config, self.operation, spec or self.settings.model)

    def embedder(self, spec: str | None = None, default: str | None = None) -> Model:
        default = default or ("mock" if self.mock.only else None)
        model = models.choose_embedder(self.config, spec or self.settings.embed_model, default)
        if self.mock.only and model.wire:
            raise UsageError(f"only mocks may answer, so {model.spec} cannot embed; use the embedding model mock")
        return model

    def jobs(self, model: Model) -> int:
        """How many requests may be in flight."""
        default = catalog.EMBEDDED_JOBS if model.embedded else limits.JOBS
        jobs: int = self.settings.jobs or self.config.get("ai", model.provider, "jobs") or default
        return min(jobs, limits.MAX_JOBS)

    def facts(self, model: Model) -> prices.Facts:
        return self._endpoint(model).facts

    def identity(self, model: Model) -> list[object]:
        """What to key a cached answer on, besides the question."""
        return [*model.identity, self.config.get("ai", model.provider, "context")]

    def log(self, model: Model, status: str, reply: Reply, seconds: float = 0, request: Request | None = None) -> None:
        keep = request is not None and self.config.get("ai", "history_text")
        texts = ("\n\n".join(filter(None, request.texts)), reply.text) if request and keep else None
        usage = reply.usage or Usage()
        history.add(self.ledger.store, self.operation, model.spec, status, usage, reply.usd, seconds, texts)

    def send(self, model: Model, request: Request, *, attempts: int = ATTEMPTS, likely_tokens: int = 0) -> Reply:
        """The whole reply. See `exchange`."""
        return drain(self.exchange(model, request, stream=False, attempts=attempts, likely_tokens=likely_tokens))

    def perform(self, model: Model, errand: Errand, *, attempts: int = ATTEMPTS) -> Reply:
        """Like `send`, for a call that is no chat and no embedding."""
        return self.send(model, Request((), 0, errand=errand), attempts=attempts)

    def exchange(
        self, model: Model, request: Request, *, stream: bool, attempts: int = ATTEMPTS, likely_tokens: int = 0
    ) -> Generator[str, None, Reply]:
        """Yield the answer's text as it comes (if `stream`), and return the finished reply.

        Raises RecordError if this request cannot be answered, and UsageError or BudgetError if no other
        could be. A dry run counts the request, with `likely_tokens` of output, and raises NotSent.
        """
        endpoint = self._endpoint(model)
        request = self._fitted(model, endpoint.facts, request)
        if self.settings.dry_run:
            self.totals.add_estimate(endpoint.facts, request, likely_tokens)
            raise NotSent
        attempt = 0
        while True:
            attempt += 1
            sent = dataclasses.replace(request, **endpoint.refused_hints) if endpoint.refused_hints else request
            sent_at, shown = time.monotonic(), AnswerFilter()
            try:
                return (yield from self._attempt(model, endpoint, sent, shown if stream else None))
            except Transient as error:
                try:
                    pause_seconds = endpoint.throttle.failed(error, sent_at, attempt, attempts)
                except UsageError as fatal:
                    raise self._end(fatal) from None
                if pause_seconds is None or shown.answering:  # text that is out cannot be taken back
                    raise
                self._ended.wait(pause_seconds)
            except MaybeTruncated:
                # With a few more words a true count would rise, and a truncated one stay where it is.
                if shown.answering or request.system.endswith(_MORE_WORDS):
                    raise
                request = dataclasses.replace(request, system=f"{request.system}\n{_MORE_WORDS}".lstrip())
            except Rejected as error:
                if not _drop_hint(endpoint, sent, str(error)):
                    raise
            except UsageError as fatal:
                raise self._end(fatal) from None

    def check(self) -> None:
        """Raise if the run is over."""
        if self._ended.is_set():
            raise self._ending
        self.settings.guard()

    def _end(self, error: PipebeeError) -> PipebeeError:
        with self._lock:
            if not self._ended.is_set():
                self._ending = error
                self._ended.set()
        return self._ending

    def _endpoint(self, model: Model) -> _Endpoint:
        with self._lock:
            if model not in self._endpoints:
                facts = prices.facts_of(model, self.config, self.ledger.store)
                self._endpoints[model] = _Endpoint(facts, Throttle(self.jobs(model)))
            return self._endpoints[model]

    def _transport(self, model: Model, endpoint: _Endpoint) -> "Transport":
        with self._lock:
            self.check()
            if endpoint.transport is None:
                from pipebee.llm.transport import Transport

                try:
                    if model.embedded:
                        from pipebee.llm import local

                        address, key = local.serve(model, endpoint.facts.context_tokens or 0, self.jobs(model))
                    else:
                        address, key = model.base_url, models.api_key(self.config, model)
                except UsageError as fatal:
                    raise self._end(fatal) from None
                endpoint.transport = Transport(model, address, key)
            return endpoint.transport

    def _fitted(self, model: Model, facts: prices.Facts, request: Request) -> Request:
        if seconds := request.timeout_seconds or self.settings.timeout:
            request = dataclasses.replace(request, timeout_seconds=min(seconds, limits.MAX_TIMEOUT_SECONDS))
        if facts.context_tokens is None or not request.max_tokens:
            return request
        needed = tokens.estimate_input(request)
        room = facts.context_tokens - needed
        if room < request.min_tokens:
            raise RecordError(
                f"about {needed:,} tokens is too long for {model.spec}, which takes {facts.context_tokens:,}; "
                "cut the input up or choose another model"
            )
        return request if room >= request.max_tokens else dataclasses.replace(request, max_tokens=room)

    def _attempt(
        self, model: Model, endpoint: _Endpoint, request: Request, shown: AnswerFilter | None
    ) -> Generator[str, None, Reply]:
        transport, throttle = self._transport(model, endpoint), endpoint.throttle
        throttle.enter(self.check)
        try:
            self._wait_out(throttle)
            hold = self._reserve(endpoint.facts, request)
            short_of_money = hold is not None and hold.max_tokens < request.max_tokens
            if hold and short_of_money:
                request = dataclasses.replace(request, max_tokens=hold.max_tokens)
            reply, status, started = Reply(""), "", time.monotonic()
            counted_usd: float | None = 0.0
            try:
                self._wait_out(throttle)
                status, counted_usd = "failed", None  # from here on the provider may charge
                pieces = transport.exchange(request, shown is not None)
                reply = yield from _filtered(pieces, shown)
                counted_usd = self._price(endpoint.facts, request, reply)
                status = reply.stop
                throttle.succeeded()
            except (Transient, Rejected, UsageError) as error:
                if not (isinstance(error, Transient) and error.billed):
                    counted_usd = 0.0
                raise
            finally:
                if hold:
                    self.ledger.settle(hold, counted_usd)
                if status:
                    self.totals.add(model, reply)
                    self.log(model, status, reply, time.monotonic() - started, request)
        finally:
            throttle.leave()
        if reply.stop == "length" and hold and short_of_money:
            raise budget.over_budget(hold.tightest, f"the answer was cut off at the {hold.max_tokens} tokens left")
        _check(model, request, reply)
        reply.text = without_thinking(reply.text)
        if shown and not shown.answering and reply.text:  # the server did not stream
            yield reply.text
        return reply

    def _wait_out(self, throttle: Throttle) -> None:
        self.check()
        while seconds := throttle.hold_seconds():
            self._ended.wait(min(seconds, 0.25))
            self.check()

    def _reserve(self, facts: prices.Facts, request: Request) -> Hold | None:
        if not request.errand.worst_usd if request.errand else facts.free:
            return None
        day = budget.today(self.config)
        if not any(each.is_default for each in self._budgets):  # the day's ceiling is replaced, but its total goes on
            day = dataclasses.replace(day, usd=float("inf"))
        input_usd, token_usd = facts.worst_case(tokens.most_input(request))
        input_usd = request.errand.worst_usd if request.errand else input_usd
        output = (min(request.min_tokens, request.max_tokens), request.max_tokens)
        seconds = request.timeout_seconds or limits.TIMEOUT_SECONDS
        return self.ledger.reserve([*self._budgets, day], input_usd, token_usd, output, seconds, self.check)

    def _price(self, facts: prices.Facts, request: Request, reply: Reply) -> float | None:
        """Put the cost on the reply, and return what to count against budgets: None for the worst case."""
        if request.errand:
            return reply.usd
        if reply.usage is None or not reply.usage.input_tokens:
            reply.usage = Usage(tokens.estimate_input(request), tokens.estimate(reply.text), estimated=True)
        usd = facts.usd(reply.usage)
        reply.usd = usd if facts.price_known else None
        return None if reply.usage.estimated else usd


def _filtered(pieces: Generator[str, None, Reply], shown: AnswerFilter | None) -> Generator[str, None, Reply]:
    if shown is None:
        return drain(pieces)
    try:
        while True:
            if text := shown.feed(next(pieces)):
                yield text
    except StopIteration as end:
        reply: Reply = end.value
        return reply
    finally:
        pieces.close()


def _check(model: Model, request: Request, reply: Reply) -> None:
    if reply.usage and not reply.usage.estimated and not request.errand:
        counted = reply.usage.input_tokens
        cut = tokens.was_truncated(request, counted)
        if cut or (model.provider in ("compat", "ollama") and tokens.fills_a_window(request, counted)):
            raise (Truncated if cut or not request.max_tokens else MaybeTruncated)(
                f"the server read only {counted:,} tokens and truncated the rest; "
                "raise its context window or cut the input up"
            )
    if reply.stop == "length":
        raise CutOff(f"the reply was cut off at its limit of {request.max_tokens:,} tokens; raise --max-tokens")
    if reply.stop != "done":
        raise RecordError(f"the model did not answer ({reply.stop})")


def _drop_hint(endpoint: _Endpoint, request: Request, complaint: str) -> bool:
    for name, (pattern, absent) in _HINTS.items():
        if getattr(request, name) and re.search(pattern, complaint, re.IGNORECASE):
            endpoint.refused_hints = {**endpoint.refused_hints, name: absent}
            return True
    return False


def drain(generator: Generator[Any, None, T]) -> T:
    """Run a generator for its return value."""
    try:
        while True:
            next(generator)
    except StopIteration as end:
        result: T = end.value
        return result
