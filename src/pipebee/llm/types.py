"""What is sent to a model and what comes back, in no vendor's words."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pipebee.core.errors import RecordError


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model is told of it."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """`arguments` is the model's text where that was not a JSON object."""

    id: str
    name: str
    arguments: dict[str, Any] | str


@dataclass(frozen=True, slots=True)
class Message:
    """A turn of the "user" or the "assistant", or what a "tool" returned for the call `call_id`.

    `native` is the assistant's turn in its provider's own form, reasoning and signatures included, which
    is sent back untouched.
    """

    role: str
    text: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    is_error: bool = False
    native: Any = None


@dataclass(frozen=True, slots=True)
class Errand:
    """A call to another of a provider's routes, paced, paid for and retried like any request.

    `run` gets a function like `Transport.call`, and returns a Reply that holds its own cost: None if that is
    unknown, and then all of `worst_usd` counts as spent.
    """

    run: Callable[[Callable[..., Any]], "Reply"]
    worst_usd: float = 0.0


@dataclass(frozen=True, slots=True)
class Request:
    """One call. `max_tokens` may be lowered as far as `min_tokens` to fit a budget.

    `schema` asks the server to enforce a shape; the caller still describes and checks it. `plain` marks
    routine work, where a model should think little and sample nothing. To an embedding model, each
    message is a text to embed, its role is "query" or "document", and `max_tokens` is 0.
    """

    messages: tuple[Message, ...]
    max_tokens: int
    system: str = ""
    schema: dict[str, Any] | None = None
    temperature: float | None = None
    plain: bool = False
    min_tokens: int = 16
    timeout_seconds: float | None = None
    tools: tuple[ToolSpec, ...] = ()
    errand: Errand | None = None

    @property
    def texts(self) -> list[str]:
        return [self.system, *(message.text for message in self.messages)]


@dataclass(slots=True)
class Usage:
    """Token counts. `input_tokens` includes those read from and written to a provider's prompt cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    estimated: bool = False


@dataclass(slots=True)
class Reply:
    """`stop` is "done", "length", or why the model would not answer. `usd` is None at an unknown price."""

    text: str
    stop: str = "done"
    usage: Usage | None = None
    usd: float | None = 0.0
    vectors: list[Any] | None = None
    calls: tuple[ToolCall, ...] = ()
    native: Any = None


class BadReply(RecordError):
    """The reply is not a usable answer. Asking again may help."""


class CutOff(BadReply):
    """The reply reached its output limit."""


class Transient(RecordError):
    """A fault that may pass. The provider may have `billed` all the same, or have named a wait."""

    def __init__(self, message: str, *, billed: bool = False, wait_seconds: float | None = None) -> None:
        super().__init__(message)
        self.billed = billed
        self.wait_seconds = wait_seconds


class Unreachable(Transient):
    """No connection could be made."""


class TimedOut(Transient):
    """No whole reply came in the time allowed."""


class RateLimited(Transient):
    """The provider wants fewer requests."""


class Rejected(RecordError):
    """The provider will not take this request as it is, and did not charge for it."""


class Truncated(RecordError):
    """The server answered, but from only a part of the input."""


class MaybeTruncated(Truncated):
    """The input was counted at exactly a usual window size."""
