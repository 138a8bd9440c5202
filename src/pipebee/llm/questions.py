"""Questions and answers, and how they become requests, cache entries and checked values."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import UsageError
from pipebee.llm.answers import Answers
from pipebee.llm.attachments import fingerprint
from pipebee.llm.cache import keyer
from pipebee.llm.client import Client
from pipebee.llm.mock import NO_MATCH
from pipebee.llm.models import Model
from pipebee.llm.replies import parse_json
from pipebee.llm.schema import Schema
from pipebee.llm.types import Attachment, BadReply, Message, Reply, Request

TRIES = 3
LIKELY_TOKENS = 400


@dataclass(frozen=True)
class Question:
    """A conversation to continue. Unset fields take the run's or the model's defaults."""

    messages: tuple[Message, ...]
    system: str = ""
    schema: Schema | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    model: str | None = None
    timeout_seconds: float | None = None
    thinking: bool = False
    citations: bool = False
    on_thought: Callable[[str], object] | None = None

    def attaching(self, attachments: Sequence[Attachment]) -> "Question":
        """The question with `attachments` on the user's last message."""
        if not attachments:
            return self
        messages = list(self.messages)
        last = max((at for at, message in enumerate(messages) if message.role == "user"), default=None)
        if last is None:
            raise UsageError("an attachment needs a message from the user")
        messages[last] = dataclasses.replace(messages[last], attachments=(*messages[last].attachments, *attachments))
        return dataclasses.replace(self, messages=tuple(messages))

    @property
    def extras(self) -> dict[str, Any]:
        """The fields that its answer has besides the usual ones, still empty."""
        return {name: empty for name, empty in (("thinking", ""), ("citations", [])) if getattr(self, name)}


@dataclass
class Answer:
    """An answer and what this call paid for it. `data` is the checked value when there was a schema.

    `thinking` and `citations` are None unless they were asked for.
    """

    text: str
    model: str
    usd: float | None = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    cached: bool = False
    data: Any = None
    thinking: str | None = None
    citations: list[dict[str, Any]] | None = None

    def fields(self, *, with_data: bool) -> dict[str, Any]:
        """The answer as a record."""
        shown = {"data": with_data, "thinking": self.thinking is not None, "citations": self.citations is not None}
        return {name: value for name, value in vars(self).items() if shown.get(name, True)}

    def take(self, reply: Reply) -> None:
        """Make `reply` the answer, and add what it cost."""
        self.text = reply.text
        if self.thinking is not None:
            self.thinking = "\n\n".join(filter(None, [self.thinking, reply.thinking.strip()]))
        if self.citations is not None:
            self.citations = list(reply.citations)
        self.usd = None if reply.usd is None or self.usd is None else self.usd + reply.usd
        if reply.usage:
            self.input_tokens += reply.usage.input_tokens
            self.output_tokens += reply.usage.output_tokens


def prompt_messages(prompt: str, context: str = "") -> tuple[Message, ...]:
    """A prompt, followed by what it is about."""
    text = "\n\n".join(part for part in (prompt, context) if part.strip())
    if not text:
        raise UsageError("the prompt is empty")
    return (Message("user", text),)


def scripted(client: Client, model: Model, question: Question) -> Answer | None:
    reply = Answers(client, model).mocked(question.messages[-1].text)
    if reply is NO_MATCH:
        return None
    return checked(Answer(jsonio.as_text(reply), "mock", **question.extras), question.schema)


def key_of(client: Client, model: Model, request: Request, question: Question) -> bytes:
    """The cache key for one asking of a question. See `Answers.key_for_asking`."""
    key = keyer(client.identity(model), request.system, request.max_tokens, request.temperature, *question.extras)(
        jsonio.dumps([[each.role, each.text, fingerprint(each.attachments).decode()] for each in request.messages])
    )
    return Answers(client, model).key_for_asking(key, request.temperature)


def cached(client: Client, model: Model, key: bytes, question: Question) -> Answer | None:
    stored = Answers(client, model).get(key)
    return from_stored(client, model, stored, question) if stored else None


def remember(client: Client, key: bytes, answer: Answer, question: Question) -> None:
    client.cache.put([(key, to_stored(answer, question))])


def from_stored(client: Client, model: Model, stored: dict[str, Any], question: Question) -> Answer:
    """The answer that a cache entry holds, which is counted as a hit."""
    Answers(client, model).count_hit(log=True)
    return checked(Answer(model=model.spec, cached=True, **stored), question.schema)


def to_stored(answer: Answer, question: Question) -> dict[str, Any]:
    return {name: getattr(answer, name) for name in ("text", *question.extras)}


def request_for(model: Model, question: Question) -> Request:
    system, schema = question.system, question.schema
    if schema and question.citations:
        raise UsageError("--citations cannot go with a schema")
    if schema:
        system = f"{system}\n\nReply with only a JSON value that fits this JSON Schema:\n{schema}".lstrip()
    return Request(
        question.messages,
        question.max_tokens or model.traits.answer_tokens,
        system,
        schema.portable if schema else None,
        question.temperature,
        timeout_seconds=question.timeout_seconds,
        thinking=question.thinking,
        on_thought=question.on_thought,
        citations=question.citations,
    )


def correction(reply: Reply, error: BadReply) -> tuple[Message, ...]:
    """The turns that tell a model what was wrong with its reply. An empty one is simply asked for again."""
    return (Message("assistant", reply.text), Message("user", f"Try again: {error}")) if reply.text.strip() else ()


def checked(answer: Answer, schema: Schema | None) -> Answer:
    """The answer, with its `data`. Raises BadReply."""
    if schema:
        answer.data = schema.check(parse_json(answer.text))
        answer.text = jsonio.dumps(answer.data).decode()
    elif not answer.text.strip() and answer.model != "mock":
        raise BadReply("the reply is empty")
    return answer
