"""Getting the answer out of what a model wrote."""

import json
from typing import Any

from pipebee.core import jsonio
from pipebee.core.text import excerpt
from pipebee.llm.types import BadReply

_THINKING = {"<think>": "</think>", "<thinking>": "</thinking>"}


class AnswerFilter:
    """Drops a leading block of reasoning from text that arrives in pieces."""

    def __init__(self) -> None:
        self._held = ""
        self._closing = ""
        self._thought = self.answering = False

    def feed(self, piece: str) -> str:
        """The part of the answer that `piece` makes certain."""
        if self.answering:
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


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) != len(pairs):
        raise ValueError("a key appears twice")
    return result


def _no_constant(name: str) -> None:
    raise ValueError(name)


_DECODER = json.JSONDecoder(object_pairs_hook=_once_each, parse_constant=_no_constant)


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
