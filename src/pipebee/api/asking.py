"""Asking a model."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any, Unpack

from pipebee.api.scopes import RunOptions, check_positive, new_client
from pipebee.core import jsonio
from pipebee.llm import ask as asking
from pipebee.llm.ask import Answer, Question, prompt_messages
from pipebee.llm.client import drain
from pipebee.llm.schema import Schema
from pipebee.ops.requests import parse_messages

Prompt = str | Sequence[dict[str, str]]


class AskOptions(RunOptions, total=False):
    system: str
    schema: Any
    max_tokens: int | None
    temperature: float | None


def _ask(prompt: Prompt, context: Any, options: Mapping[str, Any], stream: bool) -> Generator[str, None, Answer]:
    rest = dict(options)
    system, schema = rest.pop("system", ""), rest.pop("schema", None)
    about = "" if context is None else jsonio.as_text(context)
    if isinstance(prompt, str):
        messages = prompt_messages(prompt, about)
    else:
        own_system, messages = parse_messages([*prompt, *([{"role": "user", "content": about}] if about else [])])
        system = "\n\n".join(filter(None, [system, own_system]))
    schema = None if schema is None else Schema.parse(schema)
    question = Question(messages, system, schema, rest.pop("max_tokens", None), rest.pop("temperature", None))
    check_positive(max_tokens=question.max_tokens)
    client = new_client("ai", rest)

    def answering() -> Generator[str, None, Answer]:
        with client:
            return (yield from asking.ask(client, question, stream=stream))

    return answering()


def ask(prompt: Prompt, context: Any = None, **options: Unpack[AskOptions]) -> Answer:
    """The answer to a prompt, or to a list of {"role", "content"} messages, with its model and cost."""
    return drain(_ask(prompt, context, options, stream=False))


def ai(prompt: Prompt, context: Any = None, **options: Unpack[AskOptions]) -> Any:
    """The answer's text; with a `schema`, its checked value (an instance, for a pydantic model)."""
    answer, schema = ask(prompt, context, **options), options.get("schema")
    if schema is None:
        return answer.text
    return schema.model_validate_json(answer.text) if hasattr(schema, "model_validate") else answer.data


def ai_stream(prompt: Prompt, context: Any = None, **options: Unpack[AskOptions]) -> Generator[str, None, Answer]:
    """The answer's text, piece by piece as it is written."""
    return _ask(prompt, context, options, stream=True)
