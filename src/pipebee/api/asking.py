"""Asking a model: plainly, with tools, or in a conversation."""

import contextlib
import dataclasses
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, Unpack

from pipebee.api.items import Items, OnError, batches_of, running
from pipebee.api.scopes import RunOptions, check_positive, new_client
from pipebee.core import jsonio
from pipebee.llm import templates
from pipebee.llm.ask import Answer, Question, prompt_messages
from pipebee.llm.attachments import quotable
from pipebee.llm.client import Client, NotSent, drain
from pipebee.llm.conversations import Conversation, parse_messages
from pipebee.llm.schema import Schema
from pipebee.tools.attaching import attachments_of
from pipebee.tools.dialogue import Dialogue, wants_tools

Prompt = str | Sequence[dict[str, Any]]


class AskOptions(RunOptions, total=False):
    system: str
    schema: Any
    max_tokens: int | None
    temperature: float | None
    attachments: Any
    citations: bool
    thinking: bool
    template: str | None
    values: Mapping[str, Any]
    session: str | None
    tools: Sequence[Any]
    mcp: Sequence[str]
    skills: str | Sequence[str] | None
    working_dir: str | None
    servers: str | None
    attach: bool
    allow_hosts: Sequence[str]
    max_turns: int | None
    on_event: Callable[[dict[str, Any]], object]


def _listed(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [given]


def _client(options: Mapping[str, Any], dry_run: bool = False) -> Client:
    own_names = AskOptions.__annotations__.keys() - RunOptions.__annotations__.keys()
    return new_client("ai", {name: value for name, value in options.items() if name not in own_names}, dry_run)


def _ask(
    client: Client, prompt: Prompt, context: Any, options: Mapping[str, Any], stream: bool
) -> Generator[str, None, Answer]:
    get = options.get
    check_positive(max_tokens=get("max_tokens"), max_turns=get("max_turns"))
    schema = None if get("schema") is None else Schema.parse(get("schema"))
    question = Question((), get("system", ""), schema, get("max_tokens"), get("temperature"))
    question = dataclasses.replace(question, thinking=get("thinking", False), citations=get("citations", False))
    about = "" if context is None else jsonio.as_text(context)
    files = attachments_of(_listed(get("attachments") or ()), _listed(get("allow_hosts", ())))
    if question.citations and about.strip() and prompt:  # only an attachment can be quoted
        files, about = (*files, quotable("context", about)), ""
    if not isinstance(prompt, str):
        system, messages = parse_messages([*prompt, *([{"role": "user", "content": about}] if about else [])])
        question = dataclasses.replace(question, messages=messages, system=f"{question.system}\n\n{system}".strip())
    elif name := get("template"):
        saved = templates.load(name, client.config, get("values", {}))
        question = saved.question(question, "\n\n".join(filter(None, [prompt, about])), has_attachments=bool(files))
    else:
        question = dataclasses.replace(question, messages=prompt_messages(prompt, about))
    question = question.attaching(files)
    conversation = None if get("session") is None else Conversation(get("session"))
    dialogue = Dialogue(client, {}, conversation, get("max_turns"), get("on_event", lambda event: None))
    sources = list(_listed(get("tools", ())))
    if root := get("skills"):
        from pipebee.registry.offers import for_agent

        dialogue.briefing, skill_tools = for_agent(_listed(root), get("working_dir"), client.settings.report)
        sources += skill_tools
    named = sources, _listed(get("mcp", ())), get("servers")

    def answering() -> Generator[str, None, Answer]:
        with client, contextlib.ExitStack() as stack:
            if wants_tools(client, *named):
                from pipebee.tools.toolbox import toolbox

                hosts = _listed(get("allow_hosts", ()))
                dialogue.tools = stack.enter_context(toolbox(client, *named, hosts, attach=get("attach", True)))
            return (yield from dialogue.answer(question, stream=stream))

    return answering()


def ask(prompt: Prompt, context: Any = None, **options: Unpack[AskOptions]) -> Answer:
    """The answer to a prompt, or to a list of {"role", "content"} messages, with its model and cost."""
    return drain(_ask(_client(options), prompt, context, options, stream=False))


def ai(prompt: Prompt, context: Any = None, **options: Unpack[AskOptions]) -> Any:
    """The answer's text; with a schema, its checked value (an instance, for a pydantic model)."""
    answer, schema = ask(prompt, context, **options), options.get("schema")
    if schema is None:
        return answer.text if answer.data is None else answer.data
    return schema.model_validate_json(answer.text) if hasattr(schema, "model_validate") else answer.data


def ai_stream(prompt: Prompt, context: Any = None, **options: Unpack[AskOptions]) -> Generator[str, None, Answer]:
    """The answer's text, piece by piece as it is written."""
    return _ask(_client(options), prompt, context, options, stream=True)


def estimate(prompt: Prompt, context: Any = None, **options: Unpack[AskOptions]) -> dict[str, Any]:
    """The likely `input_tokens`, `output_tokens` and `usd` of asking, if the answer is not cached. Sends nothing."""
    client = _client({**options, "cache": False}, dry_run=True)
    with contextlib.suppress(NotSent):
        drain(_ask(client, prompt, context, options, stream=False))
    return {name: getattr(client.totals, name) for name in ("input_tokens", "output_tokens", "usd")}


def ai_requests(
    requests: Items, *, on_error: OnError | None = None, **options: Unpack[RunOptions]
) -> Generator[dict[str, Any], None, None]:
    """Each request, a prompt or a dict as `ai` reads them, with its answer and cost added. Streams, in order."""
    from pipebee.ops.requests import answer_requests

    if isinstance(requests, str | Mapping):
        raise TypeError("requests must be an iterable of prompts or dicts; for one, use ask")
    client = new_client("ai", options)
    batches = batches_of({"prompt": each} if isinstance(each, str) else each for each in requests)
    stream = answer_requests(
        batches, client, Question(()), lambda asked: drain(Dialogue(client).answer(asked)), with_usage=True
    )
    return running(client, stream, on_error)
