"""The client: one run's settings, and the caches, budgets, log and endpoints that they select."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from pipebee.core.config import MEDIA_OPERATIONS, Config
from pipebee.core.errors import BudgetError, UsageError
from pipebee.llm import models, versions
from pipebee.llm.cache import caches
from pipebee.llm.mock import SCOPED_MOCK, Mock
from pipebee.llm.models import Model
from pipebee.llm.providers import vendor_options
from pipebee.llm.replies import drain
from pipebee.llm.sending import checks
from pipebee.llm.sending.calls import Call, ChatCall, R
from pipebee.llm.sending.endpoint import Endpoint
from pipebee.llm.sending.executor import ATTEMPTS, Executor
from pipebee.llm.sending.notices import Notices
from pipebee.llm.sending.stop import StopSignal
from pipebee.llm.spending import budget, prices
from pipebee.llm.spending.history import RequestLog
from pipebee.llm.types import Reply, Request

if TYPE_CHECKING:
    from pipebee.llm.cluster.pool import Cluster

_IN_BATCHES = ("ai", "filter", "map", "classify")
_ON_CLUSTERS = (*_IN_BATCHES, "sort", "dedupe", "reduce", "join")


@dataclass(frozen=True)
class Settings:
    """What a user can say about one run.

    `guard` is called before each request, and may raise. `report` takes a line for the user to read.
    `options` go into the body of each chat and media request.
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
        self._options = vendor_options.nested(settings.options or {})
        caching = settings.cache and config.get("ai", "cache")
        self.cache, self.vector_cache = caches(config, read=caching and not settings.refresh, write=caching)
        self.budgets = budget.RunBudgets(config, settings.max_cost)
        self.own_budgets = self.budgets.own
        self.log = RequestLog(operation, self.budgets, keep_text=config.get("ai", "history_text"))
        self.totals = self.log.totals
        self.stop = StopSignal(settings.guard)
        self.on_success: list[Callable[[], None]] = []
        self._notices = Notices(settings.report)
        self._executor = Executor(self.budgets, self.log, self.stop, self._notices, settings.dry_run)
        self._versions: dict[Model, object] = {}
        self._endpoints: dict[Model, Endpoint] = {}
        self._cluster: Cluster | None = None
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.stop.set()
        if isinstance(error, BudgetError):
            self.ledger.mark_stopped(error.budget_id)
        for step in self.on_success if error is None else ():
            step()
        for endpoint in list(self._endpoints.values()):
            endpoint.token_rates.save()
        if self._cluster:
            self._cluster.close()
        self.cache.close()
        self.vector_cache.close()

    @property
    def ledger(self) -> budget.Ledger:
        return self.budgets.ledger

    def share_budget(self, *, whole_process: bool = False) -> contextlib.AbstractContextManager[object]:
        """A block in which tools and child processes spend from this run's budget. See `budget.scope`."""
        return budget.scope(self.own_budgets, whole_process=whole_process)

    def check(self) -> None:
        """Raise if the run is over."""
        self.stop.check()

    def model(self, spec: str | None = None) -> Model:
        settings = self.settings
        model = models.choose(self.config, self.operation, spec or settings.model, elsewhere=bool(settings.cluster))
        if not (model.is_mock or self.mock.only):
            if settings.batch and not model.vendor.batch_price_factor:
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
        if self._runs_on_cluster(model):
            return self.endpoint(model).jobs
        return models.jobs(self.config, model, self.settings.jobs)

    def model_info(self, model: Model) -> prices.ModelInfo:
        return self.endpoint(model).info

    def identity(self, model: Model) -> list[object]:
        """What to key a cached answer on, besides the question."""
        options: list[object] = [self._options] if self._options and model.chats else []
        options += ["prefixed"] if model.is_prefixed else []
        context = self.config.of_provider(model.provider, "context")
        return [model.provider, model.name, model.wire, model.base_url, self._version(model), context, *options]

    def _version(self, model: Model) -> object:
        if self.mock.only or self._runs_on_cluster(model) or self.operation in MEDIA_OPERATIONS:
            return 0
        if model.vendor.prices_id and not self.model_info(model).free:  # a vendor's model, perhaps behind a proxy
            return 0
        with self._lock:
            if model not in self._versions:
                may_connect = not self.settings.dry_run
                self._versions[model] = versions.version(model, self.config, self.ledger.store, may_connect=may_connect)
            return self._versions[model]

    def execute(self, call: Call[R], attempts: int = ATTEMPTS) -> R:
        """The reply to a call that does not stream. See `Executor.execute`."""
        return drain(self._executor.execute(call, attempts))

    def send(self, model: Model, request: Request, *, attempts: int = ATTEMPTS, likely_tokens: int = 0) -> Reply:
        """The whole reply to a chat request."""
        return drain(self.exchange(model, request, stream=False, attempts=attempts, likely_tokens=likely_tokens))

    def exchange(
        self, model: Model, request: Request, *, stream: bool, attempts: int = ATTEMPTS, likely_tokens: int = 0
    ) -> Generator[str, None, Reply]:
        """Yield the text of a chat reply as it comes (if `stream`), and return the finished reply.

        A reply that the provider leaves unfinished is continued by further calls, each reserved and paid for.
        """
        if self.settings.batch:
            raise UsageError("this request cannot wait for a batch; leave out --batch to pay the full price")
        endpoint = self.endpoint(model)
        request, whole = endpoint.fit(request), None
        while True:
            call = ChatCall(endpoint, request, likely_tokens, stream=stream)
            reply = yield from self._executor.execute(call, attempts)
            if stream and reply.text and not call.has_streamed:  # the server sent it in one piece
                yield reply.text
            whole = checks.joined(whole, reply) if whole else reply
            if not whole.continuation:
                return whole
            request = checks.continued(request, whole)

    def endpoint(self, model: Model) -> Endpoint:
        with self._lock:
            if model not in self._endpoints:
                self._endpoints[model] = self._new_endpoint(model)
            return self._endpoints[model]

    def _runs_on_cluster(self, model: Model) -> bool:
        return bool(self.settings.cluster) and model.chats and not (model.is_mock or self.mock.only)

    def _new_endpoint(self, model: Model) -> Endpoint:
        settings, info = self.settings, prices.model_info(model, self.config, self.ledger.store)
        if settings.batch and model.chats:
            info = info.times(model.vendor.batch_price_factor or 1)
        jobs = models.jobs(self.config, model, settings.jobs)
        endpoint = Endpoint(
            model,
            self.config,
            info,
            jobs,
            settings.timeout,
            self._options,
            store=self.ledger.store,
            notices=self._notices,
        )
        if not (settings.cluster and self._runs_on_cluster(model)):
            return endpoint
        from pipebee.llm.cluster.pool import Cluster

        self._cluster = self._cluster or Cluster(settings.cluster, self.config, self.check, settings.report)
        return self._cluster.serve(endpoint, settings.jobs)
