"""The checks behind `pipebee doctor --check`: each thing that commands ask of a model, tried for real."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from pipebee.core.errors import PipebeeError, RecordError, UsageError
from pipebee.core.records import Failure, Record
from pipebee.core.text import excerpt
from pipebee.llm import survey
from pipebee.llm.ask import ask
from pipebee.llm.client import Client, Settings
from pipebee.llm.questions import Question, prompt_messages
from pipebee.llm.replies import drain
from pipebee.llm.schema import Schema
from pipebee.llm.types import Message, Request, ToolSpec
from pipebee.ops.map import transform
from pipebee.vectors import embedders

Finding = tuple[str, str]

_MOST_USD = 0.25  # for each check
_ANSWER_TOKENS = 200
_CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Spain": "Madrid"}
_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def try_model(config_path: str | None, spec: str | None) -> Iterator[dict[str, Any]]:
    """One record a check, with what it cost. Nothing comes from the cache."""
    checks: dict[str, Callable[[Client], Finding]] = {
        "streaming": _streaming,
        "schema": _schema,
        "tool call": _tool_call,
        "pack": _pack,
        "embedding": _embedding,
    }
    for name, check in checks.items():
        usd: float | None = 0.0
        started = time.monotonic()
        try:
            with Client("ai", Settings(spec, config=config_path, cache=False, max_cost=_MOST_USD)) as client:
                survey.check_live(client, client.model())
                try:
                    status, text = check(client)
                finally:
                    usd = client.totals.usd
        except PipebeeError as error:
            status, text = "problem", str(error)
        latency_ms = round((time.monotonic() - started) * 1000)
        yield {"check": name, "status": status, "text": text, "latency_ms": latency_ms, "usd": usd}


def _output_limit(client: Client) -> int:
    return _ANSWER_TOKENS + max(client.model().traits.thinking_tokens, 0 if client.model().embedded else 2048)


def _streaming(client: Client) -> Finding:
    request = Request(prompt_messages("Count from one to twenty, in words."), _output_limit(client), plain=True)
    pieces = list(client.exchange(client.model(), request, stream=True))
    if not "".join(pieces).strip():
        raise RecordError("the reply is empty")
    return ("ok", f"the reply came in {len(pieces)} pieces") if len(pieces) > 1 else ("note", "it came in one piece")


def _schema(client: Client) -> Finding:
    messages = prompt_messages("Name the capital of France.")
    answer = drain(ask(client, Question(messages, schema=Schema(_CITY), max_tokens=_output_limit(client))))
    return "ok", f"{excerpt(answer.text)} fits the schema"


def _tool_call(client: Client) -> Finding:
    """Two turns, since a provider may take the tools and then refuse its own call when that is sent back."""
    model, tools = client.model(), (ToolSpec("get_weather", "The weather in a city now.", _CITY),)
    asked = prompt_messages("Use the tool to find the weather in Oslo, then tell me.")
    reply = client.send(model, Request(asked, _output_limit(client), tools=tools))
    if not reply.calls:
        raise RecordError(f'{model.spec} called no tool, and said "{excerpt(reply.text)}"')
    results = (Message("tool", "Snow, -4 C.", call_id=call.id) for call in reply.calls)
    turns = (*asked, Message("assistant", reply.text, reply.calls, native=reply.native), *results)
    client.send(model, Request(turns, _output_limit(client), tools=tools))
    return "ok", f"it called {excerpt(reply.calls[0].name)} and took the result"


def _pack(client: Client) -> Finding:
    countries = [Record({"text": country}, "check", line) for line, country in enumerate(_CAPITALS, 1)]
    answered = transform([[*countries]], "Name this country's capital.", client, into="city", pack=len(countries))
    for entry in (entry for batch in answered for entry in batch):
        if isinstance(entry, Failure):
            raise RecordError(entry.reason)
        country, city = entry.data["text"], str(entry.data["city"])
        if _CAPITALS[country].casefold() not in city.casefold():
            raise RecordError(f'in a pack, the capital of {country} came back as "{excerpt(city)}"')
    if client.totals.requests > 1:
        return "note", f"{len(countries)} records were answered rightly, but took {client.totals.requests} requests"
    return "ok", f"{len(countries)} records were answered rightly in one request"


def _embedding(client: Client) -> Finding:
    """With the embedding model that the user has named, else with the default of the model's own provider."""
    provider = client.model().vendor
    has_default = provider.embedder and (provider.embedder.default_model != "default")
    model = client.embedder(default=client.model().provider if has_default else None)
    try:
        near, far = embedders.embed(client, model, ["Bees make honey.", "The train was late."], "document")
        [query] = embedders.embed(client, model, ["Where does honey come from?"], "query")
    except UsageError as error:
        raise UsageError.wrapping(error, model.spec) from None
    if query @ near <= query @ far:
        raise RecordError(f"{model.spec} put an unrelated text closer than a related one")
    return "ok", f"{model.spec} gives vectors of {len(query):,} numbers"
