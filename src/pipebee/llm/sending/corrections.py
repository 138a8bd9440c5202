"""What to change in a request that a server has rejected, and which changes a model is known to need."""

import dataclasses
import re
import threading
from collections.abc import Mapping
from typing import Any

from pipebee.llm.facts import Fact
from pipebee.llm.spending import tokens
from pipebee.llm.types import Request

_REMEMBER_SECONDS = 24 * 3600
# These hold for the model. A refused schema or a widened window says something only about one run's requests.
_LASTING = ("quirks", "top_tokens", "skip_thinking", "cache_prompt", "most_output_tokens", "served_window_tokens")
_LEAST_ROOM_TOKENS = 256
_TEMPLATE_TOKENS = 64

_OUTPUT_LIMITS = (
    r"supports at most (\d+) (?:completion|output) tokens",
    r"max_\w*tokens: \d+ > (\d+)",
    r"max_\w*tokens\W* (?:must be|should be) (?:less than or equal to|at most|<=) \W?(\d+)(?!\d*\. Given)",
    r"range of max_\w*tokens (?:is|should be) \[\d+, ?(\d+)\]",
)
_WINDOWS = (
    r"maximum context length (?:is|of) (\d+)",
    r"context (?:length|size|window) (?:is only|of) (\d+)",
    r"max_model_len\D{1,20}(\d+)",
    r"max_new_tokens\W* must be <= (\d+)",
    r"context limit: \d+ \+ \d+ > (\d+)",
)
_INPUT_COUNTS = (
    r"(\d+) (?:in the messages|of text input|tokens from the input)",
    r"(?:has|passed) (\d+) input tokens",
    r"Given: (\d+)",
    r"context limit: (\d+) \+",
)


class KnownCorrections:
    """The `changes` to the fields of a Request that one model at one address needs. Shared by all workers."""

    def __init__(self, fact: Fact | None) -> None:
        self._fact = fact
        self._lock = threading.Lock()
        stored = (fact.get(_REMEMBER_SECONDS) if fact else None) or {}
        self.changes: Mapping[str, Any] = merged({}, {name: stored[name] for name in _LASTING if name in stored})

    def add(self, changes: Mapping[str, Any], *, has_worked: bool = True) -> None:
        """Apply `changes` to later requests, and in later runs too once they have worked."""
        changes = {name: value for name, value in changes.items() if name != "max_tokens"}  # it fits one request
        with self._lock:
            before, self.changes = self.changes, merged(self.changes, changes)
            if self._fact and has_worked and self.changes != before:
                self._fact.put({name: self.changes[name] for name in _LASTING if name in self.changes})

    def doubt(self) -> None:
        """Have the next run find everything out afresh, in case the server has changed."""
        if self._fact:
            self._fact.put({})


def merged(known: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Both sets of changes. Quirks add up, and of two windows that requests needed the larger stays."""
    result = {**known, **changes}
    if "quirks" in changes:
        result["quirks"] = tuple(sorted({*known.get("quirks", ()), *changes["quirks"]}))
    if "window_tokens" in changes:
        result["window_tokens"] = max(changes["window_tokens"], known.get("window_tokens", 0))
    return result


def applied(request: Request, changes: Mapping[str, Any]) -> Request:
    """The request with `changes`, and an output limit that the server will take."""
    if not changes:
        return request
    request = dataclasses.replace(request, **merged({"quirks": request.quirks}, changes))
    limit = min(request.max_tokens, request.most_output_tokens or request.max_tokens)
    if request.served_window_tokens and (room := _likely_room(request, request.served_window_tokens)):
        limit = min(limit, room)
    return dataclasses.replace(request, max_tokens=limit)


def _likely_room(request: Request, window_tokens: int) -> int:
    """The output that fits beside the input, or 0 where there is so little that only the server can tell."""
    room = window_tokens - tokens.estimate_input(request) * 5 // 4 - _TEMPLATE_TOKENS
    return room if room >= _LEAST_ROOM_TOKENS else 0


def for_complaint(request: Request, complaint: str, *, stream: bool) -> dict[str, Any]:
    """The change that answers a server's complaint about `request`. Empty if there is none, or it has been made."""
    if _number(_OUTPUT_LIMITS + _WINDOWS, complaint):
        return _smaller_output(request, complaint)
    has_effort = not request.thinking and bool(request.plain or request.tools)
    # Whether the request can have the fault, what servers say of it, and the change. The vaguest come last.
    rules: tuple[tuple[object, str, dict[str, Any]], ...] = (
        (True, r"max_completion_tokens|(unsupported|unknown|unrecognized)[^.]*max_tokens", _quirk("other_limit_name")),
        (stream, "stream_options|include_usage", _quirk("no_stream_options")),
        (stream, r"\bstream(ing)?\b", _quirk("no_stream")),
        (request.temperature is not None or request.plain, "temperature", _quirk("no_temperature")),
        (request.top_tokens, "logprob|log prob", {"top_tokens": 0}),
        (has_effort and request.tools, r"tools.*reasoning_effort.* to \W?none", _quirk("tools_need_effort_none")),
        (has_effort, r"effort|thinking[ _]?level|\W(none|minimal|low)\W is not supported", _quirk("no_effort")),
        (request.cache_prompt, "cache_control|prompt_cache", {"cache_prompt": False}),
        (request.skip_thinking, "chat_template_kwargs|thinking|reasoning", {"skip_thinking": False}),
        (request.schema, "schema|response_format|output_config|grammar", {"schema": None}),
        (request.skip_thinking, "extra (input|field)|unknown (field|name)|unrecognized", {"skip_thinking": False}),
        (has_effort and request.plain, "reasoning|thinking|output_config", _quirk("no_effort")),
    )
    for applies, pattern, changes in rules:
        is_new = not set(changes.get("quirks", ())) & set(request.quirks)
        if applies and is_new and re.search(pattern, complaint, re.IGNORECASE):
            return changes
    return {}


def _quirk(name: str) -> dict[str, Any]:
    return {"quirks": (name,)}


def _smaller_output(request: Request, complaint: str) -> dict[str, Any]:
    if limit := _number(_OUTPUT_LIMITS, complaint):
        changes = {"most_output_tokens": limit}
    else:
        window, input_tokens = _number(_WINDOWS, complaint), _number(_INPUT_COUNTS, complaint)
        limit = window - input_tokens if input_tokens else _likely_room(request, window)
        changes = {"served_window_tokens": window, "max_tokens": limit}
    return changes if request.min_tokens <= limit < request.max_tokens else {}


def _number(patterns: tuple[str, ...], text: str) -> int:
    return next((int(found[1]) for pattern in patterns if (found := re.search(pattern, text, re.IGNORECASE))), 0)
