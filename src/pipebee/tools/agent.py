"""The agent loop: ask, run the tools that the model calls, and ask again."""

import binascii
import contextlib
import contextvars
import dataclasses
import itertools
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, UsageError, suggest
from pipebee.core.parallel import ordered_map
from pipebee.llm.client import Client
from pipebee.llm.mock import NO_MATCH
from pipebee.llm.questions import LIKELY_TOKENS, TRIES, Answer, Question, checked, correction, request_for
from pipebee.llm.text_tool_calls import find_calls
from pipebee.llm.types import Attachment, BadReply, Message, Rejected, Reply, Request, Thought, ToolCall, ToolSpec
from pipebee.tools.events import AgentEvent, CallEvent, ResultEvent, TurnEvent
from pipebee.tools.tool import Tool, ToolResult

OnEvent = Callable[[AgentEvent], object]

_PARALLEL_CALLS = 8
_IMAGES = "These are the images in the tool results above."
_UNFINISHED = "the run stopped before this call returned, so it may or may not have acted"
_MAYBE_CALL = re.compile(r"\A\s*(?:[{\[`]|\Z)|<(?:[tfi|\uff5c]|\Z)|\[(?:TO|T?\Z)")  # a call that is written as text


class Agent:
    """One run of the loop. Nothing here is cached.

    `turns` holds what has been said and done so far. Every call in it has a result, however the run ends.
    """

    def __init__(self, client: Client, question: Question, tools: Mapping[str, Tool], on_event: OnEvent) -> None:
        self._client, self._question, self._tools, self._on_event = client, question, tools, on_event
        self._model = client.model(question.model)
        self._shown = ""
        self._sees_images = True
        self.turns: list[Message] = []

    def run(self, max_turns: int | None, *, stream: bool) -> Generator[str, None, Answer]:
        """Yield the answer's text and return the answer. With `stream`, what is said before a call is yielded too.

        A tool's failure goes to the model. Running out of turns raises RecordError.
        """
        client, question, model = self._client, self._question, self._model
        specs = tuple(ToolSpec(tool.name, tool.description, tool.parameters) for tool in self._tools.values())
        # Some servers cannot enforce a schema and call tools at once, so it is only described and checked.
        request = dataclasses.replace(request_for(model, question), tools=specs, schema=None)
        answer, bad_replies = Answer("", model.spec, **question.extras), 0
        streams = stream and not question.schema
        last_turn = max_turns or limits.MAX_TURNS
        for turn in range(1, last_turn + 1):
            messages, self._shown = [*question.messages, *self.turns], ""
            scripted = client.mock.answer(_latest(messages), required=model.provider == "mock")
            if scripted is NO_MATCH:
                reply = yield from self._ask(request, streams)
            else:
                reply, answer.model = _scripted(scripted, len(messages)), "mock"
            answer.take(reply)
            self._on_event(TurnEvent(turn, reply, bool(question.thinking)))
            try:
                calls = reply.calls or find_calls(reply.text, self._tools, f"call_{len(messages)}")
                if not calls:
                    checked(answer, question.schema)
                    self.turns.append(Message("assistant", answer.text))
                    if rest := answer.text.lstrip()[len(self._shown.lstrip()) :] if self._shown else answer.text:
                        yield rest
                    return answer
            except BadReply as error:
                if (bad_replies := bad_replies + 1) == TRIES:
                    raise
                self.turns += correction(reply, error)
                calls = ()
            if self._shown:
                yield "\n\n"
            if calls and turn < last_turn:  # otherwise nobody would read the results
                self.turns.append(Message("assistant", reply.text, calls, native=reply.native if reply.calls else None))
                self._run_calls(calls)
        raise RecordError(f"no answer after {last_turn} turns; raise --max-turns")

    def _ask(self, request: Request, stream: bool) -> Generator[str, None, Reply]:
        """The next reply. A model that refuses the tools' images is asked again without them."""
        try:
            return (yield from self._exchange(request, stream))
        except (Rejected, UsageError) as error:
            if not any(turn.attachments for turn in self.turns):
                raise
            self._client.settings.report(f"the tools' images are left out: {error}")
        self._sees_images = False
        self.turns = [turn for turn in self.turns if not turn.attachments]
        return (yield from self._exchange(request, stream))

    def _exchange(self, request: Request, stream: bool) -> Generator[str, None, Reply]:
        request, text = dataclasses.replace(request, messages=(*self._question.messages, *self.turns)), ""
        pieces = self._client.exchange(self._model, request, stream=stream, likely_tokens=LIKELY_TOKENS)
        with contextlib.closing(pieces):
            while True:
                try:
                    piece = next(pieces)
                except StopIteration as end:
                    reply: Reply = end.value
                    return reply
                text += "" if isinstance(piece, Thought) else piece
                doubt = _MAYBE_CALL.search(text, len(self._shown))
                if prose := text[len(self._shown) : doubt.start() if doubt else None]:
                    self._shown += prose
                    yield prose

    def _run_calls(self, calls: tuple[ToolCall, ...]) -> None:
        images: list[Attachment] = []
        finished = 0
        try:
            for call, result in self._results(calls):
                images += _images(call, result) if self._sees_images else []
                self.turns.append(Message("tool", _for_model(result), call_id=call.id, is_error=result.is_error))
                finished += 1
                self._on_event(ResultEvent(call, result))
        finally:
            self.turns += [Message("tool", _UNFINISHED, call_id=call.id, is_error=True) for call in calls[finished:]]
        if images:  # most providers take an image only from the user
            self.turns.append(Message("user", _IMAGES, attachments=tuple(images)))

    def _results(self, calls: tuple[ToolCall, ...]) -> Iterator[tuple[ToolCall, ToolResult]]:
        """In order. Neighbouring calls that only read run together, and any other runs alone."""
        client, tools = self._client, self._tools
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
            self._on_event(CallEvent(call))
        for only_reads, group in itertools.groupby(calls, lambda c: c.name in tools and tools[c.name].read_only):
            for together in [list(group)] if only_reads else [[call] for call in group]:
                yield from itertools.chain.from_iterable(
                    ordered_map(run, together, client.settings.jobs or _PARALLEL_CALLS)
                )


def _images(call: ToolCall, result: ToolResult) -> list[Attachment]:
    """The images of a result, less any that are damaged or too large."""
    from pipebee.llm.attachments import attachment

    images = []
    for block in result.attachments:
        part = block.get("resource", block)
        if str(part.get("mimeType")).startswith("image/"):
            with contextlib.suppress(ValueError, RecordError, UsageError):
                images.append(attachment(call.name, binascii.a2b_base64(part.get("data") or part.get("blob", ""))))
    return [image for image in images if image.kind == "image"]


def _for_model(result: ToolResult) -> str:
    text = result.text or ("" if result.structured is None else jsonio.as_text(result.structured))
    if len(text) > limits.TOOL_TEXT_CHARACTERS:
        text = f"{text[: limits.TOOL_TEXT_CHARACTERS]}\n[{len(text) - limits.TOOL_TEXT_CHARACTERS:,} more characters]"
    notes = [f"[{each['type']} {each.get('uri') or each.get('mimeType', '')}]" for each in result.attachments]
    return "\n".join(filter(None, [text, *notes])) or "(no output)"


def _latest(messages: list[Message]) -> str:
    """What a mock rule is matched against: the last turn's tool results, else the last message."""
    messages = [message for message in messages if message.text != _IMAGES]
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
