"""The one model client. Every request is paced, paid for, retried, checked and logged here."""

import contextlib
import dataclasses
import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from pipebee.core import limits
from pipebee.core.config import Config
from pipebee.core.errors import BudgetError, PipebeeError, RecordError, UsageError
from pipebee.llm import catalog, models
from pipebee.llm.cache import caches
from pipebee.llm.mock import SCOPED_MOCK, Mock
from pipebee.llm.models import Model
from pipebee.llm.replies import AnswerFilter, filtered, set_thinking_apart
from pipebee.llm.replies import drain as drain
from pipebee.llm.sending import checks, features, vendor_options
from pipebee.llm.sending.endpoint import Endpoint
from pipebee.llm.sending.throttle import Throttle
from pipebee.llm.spending import budget, history, prices
from pipebee.llm.spending.budget import Budget, Hold, Ledger
from pipebee.llm.spending.totals import Totals
from pipebee.llm.types import Errand, MaybeTruncated, Rejected, Reply, Request, Transient, Usage

if TYPE_CHECKING:
    from pipebee.llm.cluster.link import Link

ATTEMPTS = 10
_IN_BATCHES = ("ai", "filter", "map", "classify")
_ON_CLUSTERS = (*_IN_BATCHES, "sort", "dedupe", "reduce", "join")
_MORE_WORDS = "Read all of the input before you answer."
_WINDOW_REMEDY = "set ai.ollama.context higher if the model can take more, or cut the input up"


@dataclass(frozen=True)
class Settings:
    """What a user can say about one run.

    `guard` is called before each request, and may raise. `report` takes a line for the user to read.
    `options` go into the body of each chat request and errand.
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
    guard: Callable[[], None] = lambda: None
    report: Callable[[str], None] = lambda line: print(line, file=sys.stderr)
    progress: Callable[[], None] = lambda: None
    options: Mapping[str, Any] | None = None
    batch: bool = False
    cluster: str | None = None


class NotSent(Exception):
    """In a dry run, a request has been counted instead."""


class Client:
    """One run of one `operation`. Safe to share between threads; a context manager."""

    def __init__(self, operation: str, settings: Settings) -> None:
        if settings.batch and settings.cluster:
            raise UsageError("--batch cannot go with --cluster")
        for name, operations in (("batch", _IN_BATCHES), ("cluster", _ON_CLUSTERS)):
            if getattr(settings, name) and operation not in operations:
                raise UsageError(f"{name} is for {', '.join(operations)}, and not for {operation}")
        self.operation = operation
        self.settings = settings
        self.began_at = time.time()
        self.config = config = Config(settings.config)
        self.mock = SCOPED_MOCK.get() or Mock()
        self.totals = Totals()
        self._options = vendor_options.nested(settings.options or {})
        caching = settings.cache and config.get("ai", "cache")
        self.cache, self.vector_cache = caches(config, read=caching and not settings.refresh, write=caching)
        outer, own = budget.inherited()[1], budget.SCOPED.get()
        if settings.max_cost is not None:
            own += (Budget.new(settings.max_cost, "--max-cost"),)
        self.own_budgets = own or (() if outer else (Budget.new(config.get("ai", "max_cost_run"), "ai.max_cost_run"),))
        self._budgets = tuple(dict.fromkeys((*outer, *self.own_budgets)))
        self._endpoints: dict[Model, Endpoint] = {}
        self._link: Link | None = None
        self.on_success: list[Callable[[], None]] = []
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
        for step in self.on_success if error is None else ():
            step()
        if self._link:
            self._link.close()
        self.cache.close()
        self.vector_cache.close()

    @property
    def ledger(self) -> Ledger:
        self._ledger = self._ledger or Ledger.open()
        return self._ledger

    @contextlib.contextmanager
    def share_budget(self, *, whole_process: bool = False) -> Iterator[None]:
        """Tools and child processes begun in the block spend from this run's budget.

        That follows the context, which a new thread lacks unless it is copied. A command, being one run, can
        lend to its `whole_process` instead.
        """
        with budget.scope(self.own_budgets) as environment:
            if whole_process:
                os.environ.update(environment)
            yield

    def model(self, spec: str | None = None) -> Model:
        settings = self.settings
        model = models.choose(self.config, self.operation, spec or settings.model, elsewhere=bool(settings.cluster))
        if model.provider != "mock" and not self.mock.only:
            if settings.batch and model.provider not in catalog.BATCH_PRICE_FACTORS:
                raise UsageError(f"{model.spec} has no batches; use anthropic or openai, or leave out --batch")
            if settings.cluster and not model.chosen_by:
                raise UsageError("--cluster needs a model to ask its workers for; name one with -m")
        return model

    def embedder(self, spec: str | None = None, default: str | None = None) -> Model:
        default = default or ("mock" if self.mock.only else None)
        model = models.choose_embedder(self.config, spec or self.settings.embed_model, default)
        if self.mock.only and model.wire:
            raise UsageError(f"only mocks may answer, so {model.spec} cannot embed; use the embedding model mock")
        return model

    def jobs(self, model: Model) -> int:
        """How many requests may be in flight."""
        if self._is_elsewhere(model):
            return self.endpoint(model).jobs
        default = catalog.EMBEDDED_JOBS if model.embedded else limits.JOBS
        jobs: int = self.settings.jobs or self.config.get("ai", model.provider, "jobs") or default
        return min(jobs, limits.MAX_JOBS)

    def model_info(self, model: Model) -> prices.ModelInfo:
        return self.endpoint(model).facts

    def identity(self, model: Model) -> list[object]:
        """What to key a cached answer on, besides the question."""
        options = [self._options] if self._options and model.wire in models.WIRES else []
        return [*model.identity, self.config.get("ai", model.provider, "context"), *options]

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
        if self.settings.batch and model.wire in models.WIRES:
            raise UsageError("this request cannot wait for a batch; leave out --batch to pay the full price")
        endpoint, request = self.endpoint(model), self.fitted(model, request)
        if self.settings.dry_run:
            self.totals.add_estimate(endpoint.facts, request, likely_tokens)
            raise NotSent
        reply = yield from self._round(model, endpoint, request, stream, attempts)
        while reply.continuation:  # each round is reserved and paid for like a request of its own
            written = max(request.continued_tokens + 1, reply.usage.output_tokens if reply.usage else 0)
            if (left := request.max_tokens + request.continued_tokens - written) < 1:
                raise checks.cut_off(request)
            request = dataclasses.replace(
                request, max_tokens=left, continuation=reply.continuation, continued_tokens=written
            )
            reply = checks.joined(reply, (yield from self._round(model, endpoint, request, stream, attempts)))
        return reply

    def _round(
        self, model: Model, endpoint: Endpoint, request: Request, stream: bool, attempts: int
    ) -> Generator[str, None, Reply]:
        attempt, may_widen = 0, not request.window_tokens
        if may_widen and endpoint.window_tokens:
            request = dataclasses.replace(request, window_tokens=endpoint.window_tokens)
        while True:
            attempt += 1
            sent = dataclasses.replace(request, **endpoint.refused_hints) if endpoint.refused_hints else request
            sent_at, shown = time.monotonic(), AnswerFilter(resumed=bool(request.continuation))
            try:
                reply = yield from self._attempt(model, endpoint, sent, shown if stream else None)
                endpoint.window_tokens = max(endpoint.window_tokens, request.window_tokens)
                return reply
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
            except RecordError as error:
                if checks.needs_wider_window(model, error):
                    if shown.answering or not (may_widen and (window := checks.wider_window(request))):
                        raise type(error)(f"{error}; {_WINDOW_REMEDY}") from None
                    request = dataclasses.replace(request, window_tokens=window)
                elif not isinstance(error, Rejected):
                    raise
                elif hint := checks.refused_hint(sent, str(error)):
                    endpoint.refused_hints = {**endpoint.refused_hints, **hint}
                elif lacking := features.refusal(model, sent, str(error)):
                    raise self._end(lacking) from None
                else:
                    raise
            except UsageError as fatal:
                raise self._end(fatal) from None

    def check(self) -> None:
        """Raise if the run is over."""
        if self._ended.is_set():
            raise self._ending
        self.settings.guard()

    def pause(self, seconds: float) -> None:
        """Wait, but raise as soon as the run is over."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._ended.wait(min(left, 0.25))
            self.check()

    def _end(self, error: PipebeeError) -> PipebeeError:
        with self._lock:
            if not self._ended.is_set():
                self._ending = error
                self._ended.set()
        return self._ending

    def endpoint(self, model: Model) -> Endpoint:
        with self._lock:
            if model not in self._endpoints:
                self._endpoints[model] = self._new_endpoint(model)
            return self._endpoints[model]

    def fitted(self, model: Model, request: Request) -> Request:
        return self.endpoint(model).fitted(request, self.settings.timeout, self._options)

    def _is_elsewhere(self, model: Model) -> bool:
        """Whether its requests leave from a cluster. Embeddings never do."""
        is_chat = model.wire in models.WIRES and model.provider != "mock"
        return bool(self.settings.cluster) and is_chat and not self.mock.only

    def _new_endpoint(self, model: Model) -> Endpoint:
        settings, facts = self.settings, prices.model_info(model, self.config, self.ledger.store)
        if settings.batch and model.wire in models.WIRES:
            facts = facts.times(catalog.BATCH_PRICE_FACTORS.get(model.provider, 1))
        if not (settings.cluster and self._is_elsewhere(model)):
            return Endpoint(model, self.config, facts, self.jobs(model))
        from pipebee.llm.cluster.link import Link
        from pipebee.llm.cluster.pool import Pool

        self._link = self._link or Link(settings.cluster, self.config.get("cluster", "python"))
        pool = Pool(self._link, model.spec, settings.jobs, self.check, settings.report)
        facts = pool.facts(facts, own_price=bool(prices.declared(model, self.config)))
        return Endpoint(model, self.config, facts, min(pool.jobs, limits.MAX_JOBS), pool)

    def _attempt(
        self, model: Model, endpoint: Endpoint, request: Request, shown: AnswerFilter | None
    ) -> Generator[str, None, Reply]:
        self.check()
        transport, throttle = endpoint.sender(request), endpoint.throttle
        throttle.enter(self.check)
        try:
            self._wait_out(throttle)
            hold = self._reserve(endpoint, request)
            short_of_money = hold is not None and hold.max_tokens < request.max_tokens
            if hold and short_of_money:
                request = dataclasses.replace(request, max_tokens=hold.max_tokens)
            reply, status, started = Reply(""), "", time.monotonic()
            counted_usd: float | None = 0.0
            try:
                self._wait_out(throttle)
                status, counted_usd = "failed", None  # from here on the provider may charge
                pieces = transport.exchange(request, shown is not None)
                reply = yield from filtered(pieces, shown, request.on_thought)
                counted_usd = endpoint.price(request, reply)
                status = "done" if reply.stop == "length" and request.start_is_enough else reply.stop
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
        checks.check_reply(model, request, reply)
        if not request.continuation:
            set_thinking_apart(reply)
        if shown and not shown.answering and reply.text:  # the server did not stream
            yield reply.text
        return reply

    def _wait_out(self, throttle: Throttle) -> None:
        self.check()
        while seconds := throttle.hold_seconds():
            self.pause(seconds)

    def ceilings(self) -> list[Budget]:
        """Every budget that a request counts against."""
        day = budget.today(self.config)
        if not any(each.is_default for each in self._budgets):  # the day's ceiling is replaced, but its total goes on
            day = dataclasses.replace(day, usd=float("inf"))
        return [*self._budgets, day]

    def _reserve(self, endpoint: Endpoint, request: Request) -> Hold | None:
        if not request.errand.worst_usd if request.errand else endpoint.facts.free:
            return None
        output = (min(request.min_tokens, request.max_tokens), request.max_tokens)
        seconds = request.timeout_seconds or limits.TIMEOUT_SECONDS
        return self.ledger.reserve(self.ceilings(), *endpoint.worst_case(request), output, seconds, self.check)
