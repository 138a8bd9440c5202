"""Token counts without a tokenizer: a likely figure, and bounds on the true one."""

from collections.abc import Sequence

from pipebee.core import jsonio, limits
from pipebee.core.text import byte_length as byte_length
from pipebee.llm.types import EmbeddingRequest, Request

BYTES_PER_TOKEN = 4
_TEMPLATE_TOKENS = 64  # a chat template's own text
_MESSAGE_TOKENS = 8
_SCHEMA_TOKENS = 320  # the instructions that a provider adds to a schema
_CITING_TOKENS = 1024  # and those on how to cite
_TOOL_TOKENS = 80  # what a provider wraps a tool or a call in; its own instructions take eight times that
_COMMON_WINDOWS = (2048, 4096, 8192, 16384, 32768)
_SMALLEST_WINDOW = 512


def estimate(text: str) -> int:
    """A likely count."""
    return -(-byte_length(text) // BYTES_PER_TOKEN)


def estimate_input(request: Request | EmbeddingRequest) -> int:
    in_texts = sum(map(estimate, request.texts))
    if isinstance(request, EmbeddingRequest):
        return in_texts
    calls = [call for message in request.messages for call in message.calls]
    tools = len(jsonio.dumps([request.tools, calls])) // 4 if request.tools else 0
    return in_texts + tools + sum(each.likely_tokens for each in request.attachments)


def most_in_texts(texts: Sequence[str]) -> int:
    """A count that no tokenizer exceeds, since a token is at least one byte."""
    return _TEMPLATE_TOKENS + sum(byte_length(text) + _MESSAGE_TOKENS for text in texts)


def most_input(request: Request, context_tokens: int | None = None) -> int:
    """The same bound for all of a chat request, whose attachments at most fill the window."""
    schema = len(jsonio.dumps(request.schema)) + _SCHEMA_TOKENS if request.schema else 0
    attached = sum(each.most_tokens for each in request.attachments)
    added = _CITING_TOKENS * request.citations + request.continued_tokens
    added += min(attached, context_tokens or attached) + (len(jsonio.dumps(request.options)) if request.options else 0)
    return most_in_texts(request.texts) + added + schema + _tools(request)


def _tools(request: Request) -> int:
    if not request.tools:
        return 0
    turns = [message.native or message.calls for message in request.messages]
    return len(jsonio.dumps([request.tools, turns])) + _TOOL_TOKENS * (8 + len(request.tools) + len(turns))


def least_input(request: Request | EmbeddingRequest) -> int:
    """A count that tokenizers do not go under: three tokens for four words, or for a dozen ideographs."""
    words = 0
    for text in request.texts:
        runs = sum(len(text[start : start + limits.MIB].split()) for start in range(0, len(text), limits.MIB))
        words += max(min(text.count(" "), runs), (byte_length(text) - len(text)) // 6)
    return words * 3 // 4


def was_truncated(request: Request | EmbeddingRequest, reported_tokens: int) -> bool:
    """Whether a server counted so few input tokens that it must have dropped some."""
    return reported_tokens < estimate_input(request) and max(reported_tokens, _SMALLEST_WINDOW) < least_input(request)


def fills_a_window(request: Request | EmbeddingRequest, reported_tokens: int) -> bool:
    """Whether a count is a usual window size: a sign of truncation, or a coincidence."""
    at_a_limit = any(window - 1 <= reported_tokens <= window for window in _COMMON_WINDOWS)
    return at_a_limit and estimate_input(request) > _SMALLEST_WINDOW
