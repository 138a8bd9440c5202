"""What is sent to a model and what comes back, in no vendor's words."""

import binascii
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from pipebee.core.errors import RecordError, UsageError

T = TypeVar("T")

Http = Callable[..., Any]
"""A function like `Transport.call`, which makes one HTTP request under a provider's address."""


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

    @property
    def object(self) -> dict[str, Any]:
        """The arguments, for a format that can hold only an object."""
        return self.arguments if isinstance(self.arguments, dict) else {}


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image, a PDF or a UTF-8 text, with the tokens that it is likely to take and the most that it can."""

    name: str
    media_type: str
    data: bytes = field(repr=False)
    digest: str
    likely_tokens: int
    most_tokens: int

    @property
    def kind(self) -> str:
        """One of image, pdf and text."""
        return "pdf" if self.media_type == "application/pdf" else self.media_type.partition("/")[0]

    @property
    def base64(self) -> str:
        return binascii.b2a_base64(self.data, newline=False).decode()


class Thought(str):
    """A piece of a stream that is reasoning, and no part of the answer."""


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
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True, slots=True)
class Request:
    """A chat request. `max_tokens` may be lowered as far as `min_tokens` to fit a budget.

    `schema` asks the server to enforce a shape; the caller still describes and checks it. `plain` marks
    routine work, where a model should think little and sample nothing.

    `skip_thinking` turns reasoning off where that can be done. `top_tokens` asks for the probabilities of so many
    candidates for the reply's first token. With `start_is_enough`, reaching `max_tokens` is no error.

    `thinking` asks for readable reasoning, which `on_thought` gets as it streams. The client fills in the fields
    from `options` on: `continuation` resumes a reply that has `continued_tokens` so far.

    `quirks` name the ways in which the model or its server departs from the wire format: `no_temperature`,
    `no_effort`, `no_stream`, `no_stream_options`, `other_limit_name`, `tools_need_effort_none`, and
    `unopened_thinking` for reasoning whose opening tag is in the chat template.
    """

    messages: tuple[Message, ...]
    max_tokens: int
    system: str = ""
    schema: dict[str, Any] | None = None
    temperature: float | None = None
    plain: bool = False
    skip_thinking: bool = False
    top_tokens: int = 0
    start_is_enough: bool = False
    min_tokens: int = 16
    timeout_seconds: float | None = None
    tools: tuple[ToolSpec, ...] = ()
    thinking: bool = False
    on_thought: Callable[[str], object] | None = None
    citations: bool = False
    cache_prompt: bool = True
    options: Mapping[str, Any] | None = None
    fixed_window_tokens: int = 0  # the context window that the user chose
    window_tokens: int = 0  # the one that requests were found to need
    continuation: str = ""
    continued_tokens: int = 0
    quirks: tuple[str, ...] = ()
    most_output_tokens: int = 0  # the highest limit that the server has said it takes
    served_window_tokens: int = 0  # the window that it has said it has

    @property
    def sent_temperature(self) -> float | None:
        return None if "no_temperature" in self.quirks else self.temperature

    @property
    def wants_low_effort(self) -> bool:
        return self.plain and "no_effort" not in self.quirks

    @property
    def attachments(self) -> list[Attachment]:
        return [each for message in self.messages for each in message.attachments]

    @property
    def texts(self) -> list[str]:
        return [self.system, *(message.text for message in self.messages)]


@dataclass(frozen=True, slots=True)
class EmbeddingRequest:
    """Texts to embed, in the `role` of "query" or "document"."""

    texts: tuple[str, ...]
    role: str


class WorstCase(NamedTuple):
    """The most that a call can cost: its input, and each token of an output limit that a budget may lower."""

    input_usd: float
    token_usd: float = 0.0
    min_tokens: int = 0
    max_tokens: int = 0

    @property
    def usd(self) -> float:
        return self.input_usd + self.max_tokens * self.token_usd


@dataclass(slots=True)
class Usage:
    """Token counts. `input_tokens` includes those read from and written to a provider's prompt cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    estimated: bool = False
    hour_write_tokens: int = 0  # those of `cache_write_tokens` that are kept for an hour, at a higher price


@dataclass(slots=True)
class Reply:
    """A chat reply. `stop` is "done", "length", or why there is no answer. `usd` is None at an unknown price."""

    text: str
    stop: str = "done"
    usage: Usage | None = None
    usd: float | None = 0.0
    calls: tuple[ToolCall, ...] = ()
    native: Any = None
    thinking: str = ""
    citations: tuple[dict[str, Any], ...] = ()
    continuation: str = ""  # the reply is unfinished, and this resumes it
    probabilities: dict[str, float] = field(default_factory=dict)  # of the candidates for its first token
    busy_seconds: float | None = None  # how long the server says that it worked on it


@dataclass
class RouteReply(Generic[T]):
    """The reply from a route other than chat. Its other fields mean what those of `Reply` do."""

    value: T
    stop: str = "done"
    usage: Usage | None = None
    usd: float | None = 0.0


MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
"""What reading a reply of the wrong shape raises."""


class NotSent(Exception):
    """In a dry run, a request has been counted instead of being sent."""


class BadReply(RecordError):
    """The reply is not a usable answer. Asking again may help."""


class CutOff(BadReply):
    """The reply reached its output limit."""


class WindowFull(CutOff):
    """The reply reached the end of the context window before its own limit."""


class Transient(RecordError):
    """A temporary error. The provider may have `billed` all the same, or have named a wait."""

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


class TooLarge(Rejected):
    """The request has more tokens than the account may use in a minute."""


class NotFound(UsageError):
    """The provider has no such route, model or thing. `status` is the HTTP status that said so."""

    def __init__(self, cause: str, *, remedy: str = "", status: int = 404) -> None:
        super().__init__(cause, remedy=remedy)
        self.status = status


class Truncated(RecordError):
    """The server answered, but from only a part of the input."""


class MaybeTruncated(Truncated):
    """The input was counted at exactly a usual window size."""
