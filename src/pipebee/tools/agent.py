"""The agent loop: ask, run the tools that the model calls, and ask again."""

import contextvars
import dataclasses
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, suggest
from pipebee.core.parallel import ordered_map
from pipebee.llm.client import Client
from pipebee.llm.mock import NO_MATCH
from pipebee.llm.questions import LIKELY_TOKENS, TRIES, Answer, Question, checked, correction, request_for
from pipebee.llm.text_tool_calls import find_calls
from pipebee.llm.types import BadReply, Message, Reply, ToolCall, ToolSpec
from pipebee.tools.events import AgentEvent, CallEvent, ResultEvent, TurnEvent
from pipebee.tools.tool import Tool, ToolResult

OnEvent = Callable[[AgentEvent], object]

_PARALLEL_CALLS = 8


def run_agent(
    client: Client,
    question: Question,
    tools: Mapping[str, Tool],
    *,
    max_turns: int | None = None,
    on_event: OnEvent = lambda event: None,
) -> tuple[Answer, list[Message]]:
    """The answer, and the turns that led to it, itself included. Nothing here is cached.

    A tool's failure goes to the model. Running out of turns raises RecordError.
    """
    model = client.model(question.model)
    specs = tuple(ToolSpec(tool.name, tool.description, tool.parameters) for tool in tools.values())
    # Some servers cannot enforce a schema and call tools at once, so it is only described and checked.
    request = dataclasses.replace(request_for(model, question), tools=specs, schema=None)
    messages, answer, bad_replies = list(question.messages), Answer("", model.spec, **question.extras), 0
    last_turn = max_turns or limits.MAX_TURNS
    for turn in range(1, last_turn + 1):
        scripted = client.mock.answer(_latest(messages), required=model.provider == "mock")
        if scripted is NO_MATCH:
            asked = dataclasses.replace(request, messages=tuple(messages))
            reply = client.send(model, asked, likely_tokens=LIKELY_TOKENS)
        else:
            reply, answer.model = _scripted(scripted, len(messages)), "mock"
        answer.take(reply)
        on_event(TurnEvent(turn, reply, bool(question.thinking)))
        try:
            calls = reply.calls or find_calls(reply.text, tools, f"call_{len(messages)}")
            if not calls:
                checked(answer, question.schema)
                return answer, [*messages[len(question.messages) :], Message("assistant", answer.text)]
        except BadReply as error:
            if (bad_replies := bad_replies + 1) == TRIES:
                raise
            messages += correction(reply, error)
            continue
        if turn < last_turn:  # otherwise nobody would read the results
            messages.append(Message("assistant", reply.text, calls, native=reply.native if reply.calls else None))
            messages += _run_calls(client, tools, calls, on_event)
    raise RecordError(f"no answer after {last_turn} turns; raise --max-turns")


def _run_calls(
    client: Client, tools: Mapping[str, Tool], calls: tuple[ToolCall, ...], on_event: OnEvent
) -> list[Message]:
    with client.share_budget():
        context = contextvars.copy_context()

    def run(call: ToolCall) -> tuple[ToolCall, ToolResult]:
        client.check()
        if call.name not in tools:
            return call, ToolResult(f"there is no tool {call.name}; {suggest(call.name, tools)}", is_error=True)
        if not isinstance(call.arguments, dict):
            return call, ToolResult("the arguments are not a JSON object", is_error=True)
        return call, context.copy().run(tools[call.name].call, call.arguments)

    for call in calls:
        on_event(CallEvent(call))
    messages = []
    for call, result in itertools.chain.from_iterable(ordered_map(run, calls, client.settings.jobs or _PARALLEL_CALLS)):
        on_event(ResultEvent(call, result))
        messages.append(Message("tool", _for_model(result), call_id=call.id, is_error=result.is_error))
    return messages


def _for_model(result: ToolResult) -> str:
    text = result.text or ("" if result.structured is None else jsonio.as_text(result.structured))
    if len(text) > limits.TOOL_TEXT_CHARACTERS:
        text = f"{text[: limits.TOOL_TEXT_CHARACTERS]}\n[{len(text) - limits.TOOL_TEXT_CHARACTERS:,} more characters]"
    notes = [
        f"[{each['type']} {each.get('uri') or each.get('mimeType', '')}, not shown]" for each in result.attachments
    ]
    return "\n".join(filter(None, [text, *notes])) or "(no output)"


def _latest(messages: list[Message]) -> str:
    """What a mock rule is matched against: the last turn's tool results, else the last message."""
    results = list(itertools.takewhile(lambda message: message.role == "tool", reversed(messages)))
    return "\n".join(message.text for message in reversed(results or messages[-1:]))


def _scripted(value: Any, place: int) -> Reply:
    """A mock's {"tool", "arguments"}, or a list of them, is a turn of calls."""
    listed = value if isinstance(value, list) else [value]
    if not (listed and all(isinstance(each, dict) and "tool" in each for each in listed)):
        return Reply(jsonio.as_text(value))
    calls = (
        ToolCall(f"call_{place}_{n}", str(each["tool"]), each.get("arguments", {})) for n, each in enumerate(listed)
    )
    return Reply("", calls=tuple(calls))
