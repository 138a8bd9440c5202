"""Getting the answer out of what a model wrote."""

import json
import re
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

from pipebee.core import jsonio
from pipebee.core.text import excerpt
from pipebee.llm.types import BadReply, Reply, Thought

T = TypeVar("T")

_THINKING = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_UNOPENED_END = re.compile(r"^[ \t]*</think>|</think>[ \t]*$", re.MULTILINE)


class AnswerFilter:
    """Drops a leading block of reasoning from text that arrives in pieces, unless that text is `resumed`.

    While it `withholds`, it passes nothing on, since any of the text may turn out to be reasoning.
    """

    def __init__(self, resumed: bool = False, withholds: bool = False) -> None:
        self.withholds = withholds
        self._resumed = resumed
        self._held = ""
        self._closing = ""
        self._thought = self.answering = False

    def feed(self, piece: str) -> str:
        """The part of the answer that `piece` makes certain."""
        if self.withholds:
            self._held += piece
            return ""
        if self.answering or self._resumed:
            self.answering = self.answering or bool(piece)
            return piece
        self._held += piece
        if self._closing:
            _, closed, rest = self._held.partition(self._closing)
            if not closed:
                self._held = self._held[-len(self._closing) :]
                return ""
            self._held, self._closing, self._thought = rest, "", True
        start = self._held.lstrip()
        for opening, closing in _THINKING.items():
            if start.startswith(opening):
                self._held, self._closing = "", closing
                return self.feed(start)
            if opening.startswith(start):
                return ""
        self.answering = True
        return start if self._thought else self._held.lstrip("\n")

    def finish(self) -> str:
        """What was held back in case it opened a block."""
        return "" if self.answering or self._closing else self._held.strip()


def without_thinking(text: str) -> str:
    answer = AnswerFilter()
    return answer.feed(text) + answer.finish()


def split_unopened_thinking(reply: Reply, prompt: Sequence[str]) -> bool:
    """Set apart reasoning whose opening tag was in the chat template, and say whether there was any.

    A tag that is quoted, in a sentence, in a block of code or from the prompt, belongs to the answer.
    """
    end = "</think>" in reply.text and not reply.thinking and _UNOPENED_END.search(reply.text)
    if not end or any("</think>" in text for text in prompt):
        return False
    before = reply.text[: end.start()]
    if "<think>" in before or before.count("```") % 2:
        return False
    reply.thinking, reply.text = before.strip(), reply.text[end.end() :].lstrip()
    return True


def set_thinking_apart(reply: Reply) -> Reply:
    reply.thinking, reply.text = reply.thinking or _thinking_in(reply.text), without_thinking(reply.text)
    return reply


def _thinking_in(text: str) -> str:
    """The leading block that `without_thinking` drops."""
    start = text.lstrip()
    blocks = (start[len(tag) :].partition(end)[0] for tag, end in _THINKING.items() if start.startswith(tag))
    return next(blocks, "").strip()


def filtered(
    pieces: Generator[str, None, Reply], shown: AnswerFilter | None, on_thought: Callable[[str], object] | None
) -> Generator[str, None, Reply]:
    """Of a reply's pieces, those that are its answer."""
    if shown is None:
        return drain(pieces)
    try:
        while True:
            piece = next(pieces)
            if isinstance(piece, Thought):
                shown.withholds = shown.withholds and not piece  # this server sends reasoning apart
                if piece and on_thought:
                    on_thought(piece)
            elif text := shown.feed(piece):
                yield text
    except StopIteration as end:
        reply: Reply = end.value
        return reply
    finally:
        pieces.close()


def drain(generator: Generator[Any, None, T]) -> T:
    """Run a generator for its return value."""
    try:
        while True:
            next(generator)
    except StopIteration as end:
        result: T = end.value
        return result


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) != len(pairs):
        raise ValueError("a key appears twice")
    return result


def _no_constant(name: str) -> None:
    raise ValueError(name)


# Numbers keep their spelling, since a bare 3.10 may be meant as text. A string may hold a raw line break.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_once_each, parse_float=jsonio.DECODER.parse_float, parse_constant=_no_constant, strict=False
)


def parse_json(text: str) -> Any:
    """The one JSON value in a reply, which may be fenced or have a sentence around it."""
    candidates = [text]
    if text.count("```") >= 2:
        candidates.append(text[text.index("```") + 3 : text.rindex("```")].removeprefix("json"))
    if starts := [at for at in (text.find("{"), text.find("[")) if at >= 0]:
        start = min(starts)
        candidates.append(text[start : text.rfind("}" if text[start] == "{" else "]") + 1])
    for candidate in candidates:
        try:
            value = _DECODER.decode(candidate)
            jsonio.check_depth(value)
        except (ValueError, RecursionError):
            continue
        return value
    raise BadReply(f'the reply is not valid JSON: "{excerpt(text)}"')
