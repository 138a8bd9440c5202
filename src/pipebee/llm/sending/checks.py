"""Whether a reply can be used, and what to change in a request that could not be answered as it was."""

import dataclasses
import re
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import RecordError
from pipebee.llm.models import Model
from pipebee.llm.spending import tokens
from pipebee.llm.types import CutOff, MaybeTruncated, Rejected, Reply, Request, Truncated, Usage, WindowFull

# Hints that a request can do without, by what a server says when it rejects them.
_HINTS: dict[str, tuple[str, Any]] = {
    "cache_prompt": ("cache_control|prompt_cache", False),
    "top_tokens": ("logprob|log prob", 0),
    "skip_thinking": (r"chat_template_kwargs|thinking|extra (input|field)|unknown (field|name)|unrecognized", False),
    "schema": ("schema|response_format|output_config|grammar", None),
    "plain": ("effort|reasoning|thinking|temperature|output_config", False),
}
_LEAST_WIDENED_TOKENS = 8192
_ROOM_TO_ANSWER_TOKENS = 4096


def check_reply(model: Model, request: Request, reply: Reply) -> None:
    """Raise RecordError unless the reply is whole, and to the whole request."""
    if reply.usage and not reply.usage.estimated and not request.errand and not request.continuation:
        counted = reply.usage.input_tokens
        cut = tokens.was_truncated(request, counted)
        if cut or (model.provider in ("compat", "ollama") and tokens.fills_a_window(request, counted)):
            raise (Truncated if cut or not request.max_tokens else MaybeTruncated)(
                f"the server read only {counted:,} tokens and truncated the rest; "
                "raise its context window or cut the input up"
            )
    if reply.stop == "window":
        raise WindowFull("the reply was cut off when the context window filled")
    if reply.stop == "length" and not request.start_is_enough:
        raise cut_off(request)
    if reply.stop not in ("done", "length"):
        raise RecordError(f"the model did not answer ({reply.stop})")


def cut_off(request: Request) -> CutOff:
    limit = request.max_tokens + request.continued_tokens
    return CutOff(f"the reply was cut off at its limit of {limit:,} tokens; raise --max-tokens")


def refused_hint(request: Request, complaint: str) -> dict[str, Any]:
    """The change that takes out of `request` a hint which a server complains of, if there is one."""
    for name, (pattern, absent) in _HINTS.items():
        if getattr(request, name) and re.search(pattern, complaint, re.IGNORECASE):
            return {name: absent}
    return {}


def needs_wider_window(model: Model, error: RecordError) -> bool:
    """Whether `error` says that a request did not fit, on the one wire that lets a request size its window."""
    too_long = isinstance(error, Rejected) and "exceeds the context length" in str(error)
    return model.wire == "ollama" and (too_long or type(error) in (Truncated, WindowFull))


def wider_window(request: Request) -> int:
    """The next window to try, or 0. Each new size reloads the model, so there are few of them."""
    likely = tokens.estimate_input(request)
    window = max(_LEAST_WIDENED_TOKENS, 2 * request.window_tokens)
    while window < min(likely + min(request.max_tokens, _ROOM_TO_ANSWER_TOKENS), limits.OLLAMA_WINDOW_TOKENS):
        window *= 2
    return window if likely < window <= limits.OLLAMA_WINDOW_TOKENS else 0


def joined(first: Reply, rest: Reply) -> Reply:
    """One reply from two rounds."""
    counts = zip(*(dataclasses.astuple(reply.usage or Usage()) for reply in (first, rest)), strict=True)
    usage = Usage(*(sum(pair) for pair in counts))  # type: ignore[arg-type]
    usd = None if first.usd is None or rest.usd is None else first.usd + rest.usd
    sums = {name: getattr(first, name) + getattr(rest, name) for name in ("text", "thinking", "calls", "native")}
    return dataclasses.replace(rest, usage=usage, usd=usd, **sums)
