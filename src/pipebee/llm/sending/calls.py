"""The kinds of call that the executor takes: chat, embeddings, and a provider's other routes."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any, Generic, TypeVar

from pipebee.core import limits
from pipebee.core.errors import RecordError
from pipebee.llm.providers import chat_adapter, features, vendor_options
from pipebee.llm.replies import AnswerFilter, filtered, set_thinking_apart, split_unopened_thinking
from pipebee.llm.sending import checks, corrections
from pipebee.llm.sending.endpoint import Endpoint
from pipebee.llm.spending import tokens
from pipebee.llm.types import (
    CutOff,
    EmbeddingRequest,
    Http,
    MaybeTruncated,
    Rejected,
    Reply,
    Request,
    RouteReply,
    TooLarge,
    Usage,
    WorstCase,
)

T = TypeVar("T")
R = TypeVar("R", bound=Reply | RouteReply[Any])

Estimate = tuple[Usage, float | None]
"""The likely usage of a call, and its cost in USD if the price is known."""

_MORE_WORDS = "Read all of the input before you answer."


class Call(abc.ABC, Generic[R]):
    """One request to an endpoint, whose reply is an `R`. `texts` is its prompt, for the history."""

    texts: Sequence[str] = ()

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.timeout_seconds = endpoint.timeout_seconds()

    @abc.abstractmethod
    def estimate(self) -> Estimate:
        """What a dry run counts."""

    @abc.abstractmethod
    def worst_case(self) -> WorstCase:
        """What is reserved before each attempt."""

    def prepare(self) -> None:
        """Get ready for an attempt, before anything is reserved. Raises UsageError if it cannot be sent."""
        self.endpoint.transport()

    @abc.abstractmethod
    def send(self, max_tokens: int | None) -> Generator[str, None, R]:
        """Send once, with no more output than `max_tokens` if the budget sets a limit."""

    @abc.abstractmethod
    def price(self, reply: R) -> float | None:
        """Put the cost on the reply, and return what to count against budgets: None for the worst case."""

    def status(self, reply: R) -> str:
        """How the history describes the outcome."""
        return reply.stop

    def check(self, reply: R) -> None:
        """Raise RecordError if the reply, which is paid for, cannot be used."""
        checks.check_answered(reply.stop)

    def correct(self, error: RecordError) -> bool:
        """Change the request so that `error` may not recur, and say whether to send it again."""
        return False

    @property
    def has_streamed(self) -> bool:
        """Whether the caller has been given text, which a retry could not take back."""
        return False


class ChatCall(Call[Reply]):
    """A request that has been fitted to its endpoint. A dry run counts `likely_tokens` of output."""

    def __init__(self, endpoint: Endpoint, request: Request, likely_tokens: int = 0, *, stream: bool = False) -> None:
        super().__init__(endpoint)
        self.timeout_seconds = request.timeout_seconds or limits.TIMEOUT_SECONDS
        self.texts = request.texts
        self._request = self._sent = request
        self._likely_tokens, self._stream = likely_tokens, stream
        self._filter = AnswerFilter()
        self._unproven: dict[str, Any] = {}  # corrections, which are remembered once they have worked

    def estimate(self) -> Estimate:
        usage = self.endpoint.token_rates.likely_usage(self._sent, self._likely_tokens)
        return usage, self.endpoint.info.known_usd(usage)

    def worst_case(self) -> WorstCase:
        return self.endpoint.worst_case(self._sent)

    def prepare(self) -> None:
        changes = corrections.merged(self.endpoint.corrections, self._unproven)
        self._sent = corrections.applied(self._request, changes)
        self._stream = self._stream and "no_stream" not in self._sent.quirks
        self._filter = AnswerFilter(bool(self._request.continuation), "unopened_thinking" in self._sent.quirks)
        self._sender = self.endpoint.sender(self._sent)
        self.texts = self._sent.texts

    def send(self, max_tokens: int | None) -> Generator[str, None, Reply]:
        if max_tokens is not None and max_tokens < self._sent.max_tokens:
            self._sent = dataclasses.replace(self._sent, max_tokens=max_tokens)
        pieces = self._sender.chat(self._sent, self._stream)
        return filtered(pieces, self._filter if self._stream else None, self._sent.on_thought)

    def price(self, reply: Reply) -> float | None:
        return self.endpoint.price(self._sent, reply)

    def status(self, reply: Reply) -> str:
        return "done" if reply.stop == "length" and self._sent.start_is_enough else reply.stop

    def check(self, reply: Reply) -> None:
        endpoint, sent = self.endpoint, self._sent
        checks.check_reply(endpoint.model, sent, reply)
        if not sent.continuation:
            if split_unopened_thinking(reply, sent.texts):
                self._note_unopened_thinking()
            set_thinking_apart(reply)
        if self._unproven:
            endpoint.known_corrections.add(self._unproven)
        if sent.temperature != sent.sent_temperature:
            endpoint.notices.say("temperature", f"{endpoint.model.spec} takes no temperature, so none was sent")
        endpoint.token_rates.learn(sent, reply)

    def _note_unopened_thinking(self) -> None:
        self._unproven = corrections.merged(self._unproven, {"quirks": ("unopened_thinking",)})
        if self.has_streamed:
            line = f"{self.endpoint.model.spec} began with unmarked reasoning; if any of it was printed, run this again"
            self.endpoint.notices.say("reasoning", line)

    def correct(self, error: RecordError) -> bool:
        model, sent = self.endpoint.model, self._sent
        if isinstance(error, MaybeTruncated):
            # With a few more words a true count would rise, and a truncated one stay where it is.
            self._request = dataclasses.replace(self._request, system=f"{sent.system}\n{_MORE_WORDS}".lstrip())
            return not (self.has_streamed or sent.system.endswith(_MORE_WORDS))
        changes = chat_adapter(model).correct(sent, error, not self.has_streamed)
        if isinstance(error, Rejected) and not changes:
            changes = corrections.for_complaint(sent, error.cause, stream=self._stream)
            if not changes and features.refuses_pdfs(sent, error.cause):
                self._request = features.without_pdfs(self._request)
                return True
            if not changes and (unsupported := features.refusal(model, sent, error.cause)):
                raise unsupported
        if isinstance(error, CutOff) and sent.max_tokens < self._request.max_tokens:
            self.endpoint.known_corrections.doubt()
        self._unproven = corrections.merged(self._unproven, changes)
        return bool(changes)

    @property
    def has_streamed(self) -> bool:
        return self._filter.answering


class EmbeddingCall(Call[RouteReply[list[Any]]]):
    """Texts to embed. The reply's value is the list of their vectors, as the server sent them."""

    def __init__(self, endpoint: Endpoint, request: EmbeddingRequest) -> None:
        super().__init__(endpoint)
        self.texts, self._request = request.texts, request

    def estimate(self) -> Estimate:
        usage = Usage(tokens.estimate_input(self._request))
        return usage, self.endpoint.info.known_usd(usage)

    def worst_case(self) -> WorstCase:
        return WorstCase(*self.endpoint.info.worst_case(tokens.most_in_texts(self.texts)))

    def prepare(self) -> None:
        super().prepare()
        most = self.endpoint.pacer.most_request_tokens
        if most and tokens.estimate_input(self._request) > most // 2:  # the true count may be twice the estimate
            raise TooLarge(f"the text is too long for a limit of {most:,} tokens a minute")

    def send(self, max_tokens: int | None) -> Generator[str, None, RouteReply[list[Any]]]:
        yield from ()
        return self.endpoint.transport().embed(self._request, self.timeout_seconds)

    def price(self, reply: RouteReply[list[Any]]) -> float | None:
        return self.endpoint.price(self._request, reply)

    def check(self, reply: RouteReply[list[Any]]) -> None:
        checks.check_input_was_read(self.endpoint.model, self._request, reply.usage)


class RouteCall(Call[RouteReply[T]]):
    """A call to one of a provider's other routes: media, stored files or the list of models.

    `run` makes the HTTP request and returns a reply that holds its own cost. If that is unknown, its usage at the
    rate for unknown prices counts as spent, or else all of `worst_usd`.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        run: Callable[[Http], RouteReply[T]],
        worst_usd: float = 0.0,
        estimate: Callable[[], Estimate] = lambda: (Usage(), 0.0),
    ) -> None:
        super().__init__(endpoint)
        self._run, self._worst_usd, self._estimate = run, worst_usd, estimate
        self._options = vendor_options.for_route(endpoint.options)

    def estimate(self) -> Estimate:
        return self._estimate()

    def worst_case(self) -> WorstCase:
        return WorstCase(self._worst_usd)

    def send(self, max_tokens: int | None) -> Generator[str, None, RouteReply[T]]:
        yield from ()
        transport, seconds = self.endpoint.transport(), self.timeout_seconds
        with transport.translating_errors(seconds):
            return self._run(functools.partial(transport.call, seconds=seconds, options=self._options))

    def price(self, reply: RouteReply[T]) -> float | None:
        info = self.endpoint.info
        return info.usd(reply.usage) if reply.usd is None and reply.usage and not info.price_known else reply.usd
