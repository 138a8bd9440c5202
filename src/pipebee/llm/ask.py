"""One question, one answer: from a mock, the cache or the model."""

import dataclasses
from collections.abc import Generator

from pipebee.llm.answers import Answers
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.questions import (
    LIKELY_TOKENS,
    TRIES,
    Answer,
    Question,
    checked,
    correction,
    from_stored,
    key_of,
    request_for,
    scripted,
    to_stored,
)
from pipebee.llm.types import BadReply, NotSent, Request


def ask(client: Client, question: Question, *, stream: bool = False) -> Generator[str, None, Answer]:
    """Yield the answer's text, in pieces if `stream`, and return the answer.

    With a schema nothing is yielded until the answer has been checked.
    """
    if client.settings.batch:
        from pipebee.llm.batch.questions import ask_all

        [result], stop = ask_all(client, [question])
        if not isinstance(result, Answer):
            raise result or stop or NotSent()
        yield result.text
        return result
    model = client.model(question.model)
    if answer := scripted(client, model, question):
        yield answer.text
        return answer
    request, stream = request_for(model, question), stream and not question.schema
    with Answers(client, model).entry(key_of(client, model, request, question)) as entry:
        if entry.value:
            answer = from_stored(client, model, entry.value, question)
        else:
            answer = yield from _from_model(client, model, request, question, stream)
            entry.value = to_stored(answer, question)
    if answer.cached or not stream:
        yield answer.text
    return answer


def _from_model(
    client: Client, model: Model, request: Request, question: Question, stream: bool
) -> Generator[str, None, Answer]:
    answer, tries = Answer("", model.spec, **question.extras), 0
    while True:
        tries += 1
        reply = yield from client.exchange(model, request, stream=stream, likely_tokens=LIKELY_TOKENS)
        answer.take(reply)
        try:
            return checked(answer, question.schema)
        except BadReply as error:
            if tries == TRIES:
                raise
            request = dataclasses.replace(request, messages=(*request.messages, *correction(reply, error)))
