"""One question, one answer: from a mock, the cache or the model."""

import dataclasses
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import UsageError
from pipebee.llm.cache import keyer
from pipebee.llm.client import Client
from pipebee.llm.mock import NO_MATCH
from pipebee.llm.models import Model
from pipebee.llm.replies import parse_json
from pipebee.llm.schema import Schema
from pipebee.llm.types import BadReply, Message, Reply, Request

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


@dataclass
class Answer:
    """An answer and what this call paid for it. `data` is the checked value when there was a schema."""

    text: str
    model: str
    usd: float | None = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    cached: bool = False
    data: Any = None

    def fields(self, *, with_data: bool) -> dict[str, Any]:
        """The answer as a record."""
        return {name: value for name, value in vars(self).items() if name != "data" or with_data}

    def take(self, reply: Reply) -> None:
        """Make `reply` the answer, and add what it cost."""
        self.text = reply.text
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


def ask(client: Client, question: Question, *, stream: bool = False) -> Generator[str, None, Answer]:
    """Yield the answer's text, in pieces if `stream`, and return the answer.

    With a schema nothing is yielded until the answer has been checked.
    """
    model = client.model(question.model)
    scripted = client.mock.answer(question.messages[-1].text, required=model.provider == "mock")
    if scripted is not NO_MATCH:
        answer = checked(Answer(jsonio.as_text(scripted), "mock"), question.schema)
        yield answer.text
        return answer
    request, stream = request_for(model, question), stream and not question.schema
    key = keyer(client.identity(model), request.system, request.max_tokens, request.temperature)(
        jsonio.dumps([[message.role, message.text] for message in request.messages])
    )
    with client.cache.sole_asker(key):
        if known := client.cache.get([key], alone=True):
            client.totals.cached += 1
            if not client.settings.dry_run:
                client.log(model, "cached", Reply(""))
            answer = checked(Answer(known[key], model.spec, cached=True), question.schema)
        else:
            answer = yield from _from_model(client, model, request, question.schema, stream)
            client.cache.put([(key, answer.text)], alone=True)
    if answer.cached or not stream:
        yield answer.text
    return answer


def request_for(model: Model, question: Question) -> Request:
    system, schema = question.system, question.schema
    if schema:
        system = f"{system}\n\nReply with only a JSON value that fits this JSON Schema:\n{schema}".lstrip()
    return Request(
        question.messages,
        question.max_tokens or model.traits.answer_tokens,
        system,
        schema.portable if schema else None,
        question.temperature,
        timeout_seconds=question.timeout_seconds,
    )


def _from_model(
    client: Client, model: Model, request: Request, schema: Schema | None, stream: bool
) -> Generator[str, None, Answer]:
    answer, tries = Answer("", model.spec), 0
    while True:
        tries += 1
        reply = yield from client.exchange(model, request, stream=stream, likely_tokens=LIKELY_TOKENS)
        answer.take(reply)
        try:
            return checked(answer, schema)
        except BadReply as error:
            if tries == TRIES:
                raise
            request = dataclasses.replace(request, messages=(*request.messages, *correction(reply, error)))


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
