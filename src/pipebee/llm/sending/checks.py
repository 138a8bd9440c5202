"""Whether a reply can be used, and how an unfinished one is continued."""

import dataclasses

from pipebee.core.errors import RecordError
from pipebee.llm.models import Model
from pipebee.llm.spending import tokens
from pipebee.llm.types import (
    CutOff,
    EmbeddingRequest,
    MaybeTruncated,
    Reply,
    Request,
    Transient,
    Truncated,
    Usage,
    WindowFull,
)

# Faults of one attempt, after which the same request may well be answered.
_TEMPORARY_STOPS = ("schema_enforcement_failed", "error", "abort", "insufficient_system_resource")


def check_reply(model: Model, request: Request, reply: Reply) -> None:
    """Raise RecordError unless the reply is whole, and answers the whole request."""
    if not request.continuation:
        check_input_was_read(model, request, reply.usage)
    if reply.stop in _TEMPORARY_STOPS:
        raise Transient(f"the model did not answer ({reply.stop})")
    if reply.stop == "window":
        raise WindowFull("the reply was cut off when the context window filled")
    if reply.stop != "length":
        check_answered(reply.stop)
    elif not request.start_is_enough:
        raise _cut_off(request)


def check_answered(stop: str) -> None:
    if stop != "done":
        raise RecordError(f"the model did not answer ({stop})")


def check_input_was_read(model: Model, request: Request | EmbeddingRequest, usage: Usage | None) -> None:
    """Raise Truncated if the server counted too few tokens, or MaybeTruncated if a retry could tell."""
    if usage is None or usage.estimated:
        return
    is_certain = tokens.was_truncated(request, usage.input_tokens)
    if is_certain or (model.vendor.may_truncate and tokens.fills_a_window(request, usage.input_tokens)):
        raise (Truncated if is_certain else MaybeTruncated)(
            f"the server read only {usage.input_tokens:,} tokens and truncated the rest",
            remedy="raise its context window or cut the input up",
        )


def _cut_off(request: Request) -> CutOff:
    limit = request.max_tokens + request.continued_tokens
    remedy = "raise --max-tokens"
    if request.served_window_tokens or request.most_output_tokens == limit:
        remedy += " as far as the server allows, or ask for less"
    return CutOff(f"the reply was cut off at its limit of {limit:,} tokens", remedy=remedy)


def continued(request: Request, so_far: Reply) -> Request:
    """The request for the rest of an unfinished reply. Raises CutOff if its output limit is used up."""
    written = max(request.continued_tokens + 1, so_far.usage.output_tokens if so_far.usage else 0)
    left = request.max_tokens + request.continued_tokens - written
    if left < 1:
        raise _cut_off(request)
    return dataclasses.replace(request, max_tokens=left, continuation=so_far.continuation, continued_tokens=written)


def joined(first: Reply, rest: Reply) -> Reply:
    """One reply from two rounds."""
    counts = zip(*(dataclasses.astuple(reply.usage or Usage()) for reply in (first, rest)), strict=True)
    usage = Usage(*(sum(pair) for pair in counts))  # type: ignore[arg-type]
    usd = None if first.usd is None or rest.usd is None else first.usd + rest.usd
    sums = {name: getattr(first, name) + getattr(rest, name) for name in ("text", "thinking", "calls", "native")}
    return dataclasses.replace(rest, usage=usage, usd=usd, **sums)
