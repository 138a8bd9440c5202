"""JSON Lines of whole requests, answered in parallel."""

import dataclasses
import functools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.parallel import ordered_map
from pipebee.core.records import Batches, Entry, Failure, Record
from pipebee.llm.client import Client
from pipebee.llm.conversations import parse_messages
from pipebee.llm.questions import Answer, Question, prompt_messages
from pipebee.llm.schema import Schema
from pipebee.llm.types import Attachment, NotSent

_Job = tuple[Entry, Question | None]
_USAGE_FIELDS = ("usd", "input_tokens", "output_tokens", "cached")

# A record's key: the Question field that it sets, and the types that it may have.
_SETTINGS: dict[str, tuple[str, tuple[type, ...]]] = {
    "system": ("system", (str,)),
    "model": ("model", (str,)),
    "schema": ("schema", (str, dict)),
    "max_tokens": ("max_tokens", (int,)),
    "temperature": ("temperature", (int, float)),
    "timeout": ("timeout_seconds", (int, float)),
}


def answer_requests(
    batches: Batches,
    client: Client,
    defaults: Question,
    answer_one: Callable[[Question], Answer],
    *,
    attachments: Sequence[Attachment] = (),
    with_usage: bool = False,
) -> Generator[list[Entry], None, None]:
    """Each request with `text` added, `data` too if it had a schema, and failures in their places.

    Streams, unless the run is a batch.
    """

    def jobs() -> Iterator[_Job | None]:
        for batch in batches:
            client.totals.admitted += len(batch)
            yield from [_prepare(entry, client, defaults, attachments, with_usage) for entry in batch]
            if not batch:
                yield None

    def finished(job: _Job, result: Answer | RecordError | None) -> Entry | None:
        entry, question = job
        if question is None or isinstance(entry, Failure):
            return entry
        if not isinstance(result, Answer):
            return None if result is None else Failure(entry, str(result))
        return entry.adding({name: getattr(result, name) for name in _added(question, with_usage)})

    def answer(job: _Job) -> Entry | None:
        try:
            return finished(job, answer_one(job[1]) if job[1] else None)
        except RecordError as error:
            return finished(job, error)
        except NotSent:
            return None

    def size(job: _Job) -> int:
        return sum(len(m.text) + sum(len(a.data) for a in m.attachments) for m in job[1].messages) if job[1] else 0

    if client.settings.batch:
        from pipebee.llm.batch.questions import ask_all

        every = [job for job in jobs() if job]
        results, stop = ask_all(client, [question for _, question in every if question])
        in_order = iter(results)
        yield [entry for job in every if (entry := finished(job, next(in_order) if job[1] else None))]
        if stop:
            raise stop
        return
    for answered in ordered_map(answer, jobs(), client.jobs(client.model()), size=size):
        client.totals.finished += len(answered)
        client.settings.progress()
        yield [entry for entry in answered if entry]


def _added(question: Question, with_usage: bool) -> list[str]:
    names = ["text", *(["data"] if question.schema else []), *question.extras]
    return [*names, *([] if question.model else ["model"]), *_USAGE_FIELDS] if with_usage else names


def _prepare(entry: Entry, client: Client, defaults: Question, files: Sequence[Attachment], with_usage: bool) -> _Job:
    if isinstance(entry, Failure):
        return entry, None
    try:
        question = _question(entry, defaults).attaching(files)
        if question.citations and question.schema:
            raise UsageError("--citations cannot go with a schema")
        if question.model:
            client.model(question.model)
    except UsageError as error:
        return Failure(entry, str(error)), None
    for name in _added(question, with_usage)[1:]:
        if entry.data.get(name) is not None:
            raise UsageError(f"{entry.place}: the answer would overwrite the field {name!r}; rename that field")
    return entry, question


def _question(record: Record, defaults: Question) -> Question:
    data = record.data
    settings: dict[str, Any] = {}
    for key, (name, types) in _SETTINGS.items():
        if (value := data.get(key)) is not None:
            value = float(value) if isinstance(value, float) else value
            if type(value) not in types or (int in types and not (value > 0 or (key == "temperature" and value == 0))):
                raise UsageError(f"{key} cannot be {jsonio.dumps(value).decode()[:40]}")
            settings[name] = _schema(jsonio.as_text(value)) if key == "schema" else value
    if isinstance(data.get("prompt"), str) and "messages" not in data:
        return dataclasses.replace(defaults, messages=prompt_messages(data["prompt"]), **settings)
    if "prompt" in data or "messages" not in data:
        raise UsageError('a request needs either "prompt" (a string) or "messages"; to work on records, use ai-map')
    system, messages = parse_messages(data["messages"])
    if system:
        settings["system"] = "\n\n".join(filter(None, [settings.get("system"), system]))
    return dataclasses.replace(defaults, messages=messages, **settings)


@functools.lru_cache(maxsize=64)
def _schema(text: str) -> Schema:
    return Schema.parse(text, files=False)  # a record may be a stranger's, so it cannot name a file
