"""Asking a model: plainly, with tools, or in a conversation."""

import contextlib
import dataclasses
from collections.abc import Generator, Mapping
from typing import Any

from pipebee.api.items import Dicts, Items, batches_of, running
from pipebee.api.keywords import keywords, keywords_after
from pipebee.core import jsonio
from pipebee.llm.client import Client
from pipebee.llm.conversations import Conversation
from pipebee.llm.questions import Answer, Question
from pipebee.llm.replies import drain
from pipebee.llm.types import NotSent
from pipebee.service.asking import AskOptions, Prompt
from pipebee.service.options import ModelOptions, OnError
from pipebee.tools.dialogue import Dialogue


class _AskArguments(AskOptions):
    prompt: Prompt = dataclasses.field(kw_only=False)
    context: Any = dataclasses.field(default=None, kw_only=False)


class _RequestsArguments(ModelOptions):
    on_error: OnError | None = None


def _ask(client: Client, options: _AskArguments, stream: bool = False) -> Generator[str, None, Answer]:
    """A wrong question is refused now. It is sent when the generator is first read."""
    context = "" if options.context is None else jsonio.as_text(options.context)
    question = options.question(client, options.prompt, context, "context", options.load_attachments())
    conversation = None if options.session is None else Conversation(options.session)

    def answering() -> Generator[str, None, Answer]:
        with client, options.dialogue(client, conversation) as dialogue:
            return (yield from dialogue.answer(question, stream=stream))

    return answering()


@keywords(_AskArguments)
def ask(options: _AskArguments) -> Answer:
    """The answer to a prompt, or to a list of {"role", "content"} messages, with its model and cost."""
    return drain(_ask(options.client("ai"), options))


@keywords(_AskArguments)
def ai(options: _AskArguments) -> Any:
    """The answer's text; with a schema, its checked value (an instance, for a pydantic model)."""
    answer, schema = drain(_ask(options.client("ai"), options)), options.schema
    if schema is None:
        return answer.text if answer.data is None else answer.data
    return schema.model_validate_json(answer.text) if hasattr(schema, "model_validate") else answer.data


@keywords(_AskArguments)
def ai_stream(options: _AskArguments) -> Generator[str, None, Answer]:
    """The answer's text, piece by piece as it is written."""
    return _ask(options.client("ai"), options, stream=True)


@keywords(_AskArguments)
def estimate(options: _AskArguments) -> dict[str, Any]:
    """The likely `input_tokens`, `output_tokens` and `usd` of asking, if the answer is not cached. Sends nothing."""
    client = Client("ai", dataclasses.replace(options.settings(), cache=False, dry_run=True))
    with contextlib.suppress(NotSent):
        drain(_ask(client, options))
    return {name: getattr(client.totals, name) for name in ("input_tokens", "output_tokens", "usd")}


@keywords_after(_RequestsArguments)
def ai_requests(requests: Items, options: _RequestsArguments) -> Dicts:
    """Each request, a prompt or a dict as `ai` reads them, with its answer and cost added. Streams, in order."""
    from pipebee.ops.requests import answer_requests

    if isinstance(requests, str | Mapping):
        raise TypeError("requests must be an iterable of prompts or dicts; for one, use ask")
    client = options.client("ai")
    batches = batches_of({"prompt": each} if isinstance(each, str) else each for each in requests)
    stream = answer_requests(
        batches, client, Question(()), lambda asked: drain(Dialogue(client).answer(asked)), with_usage=True
    )
    return running(client, stream, options.on_error)
