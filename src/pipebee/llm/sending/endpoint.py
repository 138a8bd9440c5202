"""How one run reaches one model, and what it has learned about it."""

import dataclasses
import threading
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from pipebee.core import limits
from pipebee.core.config import Config
from pipebee.core.errors import RecordError
from pipebee.core.state import Database
from pipebee.llm.facts import Fact
from pipebee.llm.models import Model
from pipebee.llm.providers import chat_adapter, features, vendor_options
from pipebee.llm.sending import credentials
from pipebee.llm.sending.corrections import KnownCorrections
from pipebee.llm.sending.notices import Notices
from pipebee.llm.sending.pacer import Pacer
from pipebee.llm.sending.throttle import Throttle
from pipebee.llm.spending import tokens
from pipebee.llm.spending.prices import ModelInfo
from pipebee.llm.spending.token_rates import TokenRates
from pipebee.llm.types import EmbeddingRequest, Reply, Request, RouteReply, Usage, WorstCase

if TYPE_CHECKING:
    from pipebee.llm.sending.transport import Transport

_FIRST_JOBS = 4  # so that a paid run which is interrupted at once has little in flight
_FIRST_QUEUED_JOBS = 2
_LEAST_QUEUE_SECONDS = 1.0  # a shorter wait may be the network's


class ChatSender(Protocol):
    """What carries a chat request: this process's transport, or a cluster's workers."""

    def chat(self, request: Request, stream: bool) -> Generator[str, None, Reply]: ...


@dataclass
class Endpoint:
    """A model with the run's `timeout` and vendor `options`. With `workers`, chat requests are sent by them.

    What is learned about the model is kept in `store` for later runs.
    """

    model: Model
    config: Config
    info: ModelInfo
    jobs: int
    timeout: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    workers: ChatSender | None = None
    store: Database | None = None
    notices: Notices = field(default_factory=lambda: Notices(lambda line: None))

    def __post_init__(self) -> None:
        first = _FIRST_QUEUED_JOBS if self.model.vendor.queues else None if self.info.free else _FIRST_JOBS
        self.throttle = Throttle(self.jobs, first=first)
        self.pacer = Pacer()
        self.known_corrections = KnownCorrections(None if self.model.embedded else self._fact("corrections"))
        self.token_rates = TokenRates(self.model.traits, None if self.info.free else self._fact("token rates"))
        self._transport: Transport | None = None
        self._takes_attachments = False
        self._lock = threading.Lock()

    def _fact(self, topic: str) -> Fact | None:
        return Fact(self.store, topic, self.model) if self.store and self.model.chats else None

    @property
    def corrections(self) -> Mapping[str, Any]:
        """The changes to the fields of a Request that this model has been found to need."""
        return self.known_corrections.changes

    def transport(self) -> "Transport":
        """The connection from this process. An embedded model is started."""
        with self._lock:
            if self._transport is None:
                from pipebee.llm.sending.transport import Transport

                if self.model.embedded:
                    from pipebee.llm.embedded import local

                    address, key = local.serve(self.model, self.info.context_tokens or 0, self.jobs)
                    self._transport = Transport(self.model, address, lambda: key, self.pacer)
                else:
                    get_key = credentials.key_getter(self.config, self.model)
                    self._transport = Transport(self.model, self.model.base_url, get_key, self.pacer)
            return self._transport

    def sender(self, request: Request) -> ChatSender:
        """What will carry `request`. Raises UsageError if nothing can."""
        if self.workers:
            return self.workers
        transport = self.transport()
        if request.attachments and not self._takes_attachments:
            chat_adapter(self.model).check_attachments(self.model, transport.call)
            self._takes_attachments = True
        return transport

    def was_queued(self, reply: Reply | RouteReply[Any], seconds: float, timeout_seconds: float) -> bool:
        """Whether a reply that took `seconds` shows that the server has more requests than it serves at once."""
        if self.workers or self.model.embedded:  # their slots are known
            return False
        busy_seconds = reply.busy_seconds if isinstance(reply, Reply) else None
        if busy_seconds is None:
            return self.model.vendor.queues and seconds > timeout_seconds / 4
        return seconds - busy_seconds > min(max(busy_seconds, _LEAST_QUEUE_SECONDS), timeout_seconds / 4)

    def timeout_seconds(self, requested: float | None = None) -> float:
        seconds = requested or self.timeout
        return min(seconds, limits.MAX_TIMEOUT_SECONDS) if seconds else limits.TIMEOUT_SECONDS

    def fit(self, request: Request) -> Request:
        """The request with the run's settings, and with an output limit that fits the context window."""
        model, adapter = self.model, chat_adapter(self.model)
        if request.timeout_seconds or self.timeout:
            request = dataclasses.replace(request, timeout_seconds=self.timeout_seconds(request.timeout_seconds))
        if model.traits.quirks:
            request = dataclasses.replace(request, quirks=model.traits.quirks)
        if self.options:
            request = dataclasses.replace(request, options=vendor_options.for_chat(self.options, adapter.option_group))
        request = adapter.configure(request, self.config.of_provider(model.provider, "context"))
        request = features.prepared(model, request, adapter.lacks)
        window = request.fixed_window_tokens or self.info.context_tokens
        if window is None:
            return request
        needed = tokens.estimate_input(request)
        room = window - needed
        if room < request.min_tokens:
            raise RecordError(
                f"about {needed:,} tokens is too long for {model.spec}, which takes {window:,}",
                remedy="cut the input up or choose another model",
            )
        return request if room >= request.max_tokens else dataclasses.replace(request, max_tokens=room)

    def worst_case(self, request: Request) -> WorstCase:
        input_usd, token_usd = self.info.worst_case(tokens.most_input(request, self.info.context_tokens))
        return WorstCase(input_usd, token_usd, min(request.min_tokens, request.max_tokens), request.max_tokens)

    def price(self, request: Request | EmbeddingRequest, reply: Reply | RouteReply[Any]) -> float | None:
        """Put the cost of its tokens on the reply. Return what to count against budgets: None for the worst case."""
        if reply.usage is None or not reply.usage.input_tokens:
            output_tokens = tokens.estimate(reply.text) if isinstance(reply, Reply) else 0
            reply.usage = Usage(tokens.estimate_input(request), output_tokens, estimated=True)
        reply.usd = self.info.known_usd(reply.usage)
        return None if reply.usage.estimated else self.info.usd(reply.usage)
