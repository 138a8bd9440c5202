"""One adapter for each wire format. Adapters only convert: sending, retrying and paying happen elsewhere.

The module that a catalogue row names as its `wire` defines `CHAT`, and also `EMBEDDINGS` if it can embed.
"""

import functools
import importlib
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any

from pipebee.core.errors import RecordError
from pipebee.llm.models import Model
from pipebee.llm.providers import vendor_options
from pipebee.llm.types import EmbeddingRequest, Http, Reply, Request, RouteReply


@dataclass(frozen=True)
class ChatAdapter:
    """The functions that speak one chat format. Those with a default are hooks for a vendor's quirks."""

    url: Callable[[str, Model], str]
    headers: Callable[[str], dict[str, str]]
    body: Callable[[Model, Request, bool], dict[str, Any]]
    parse: Callable[[Any, Request], Reply]
    parse_stream: Callable[[Iterable[Any], Request], Generator[str, None, Reply | None]]
    """Yields text and Thoughts as they come. Returns the reply, or None if the events end before it does."""
    stream_url: Callable[[str, Model], str] | None = None
    lacks: tuple[str, ...] = ("citations",)
    """The features that the format has no way to ask for."""
    option_group: vendor_options.OptionGroup | None = None
    models_path: Callable[[str], str] = lambda address: "/models"
    models_cursor: str = "after"
    configure: Callable[[Request, int | None], Request] = lambda request, context_tokens: request
    """Applies the configured context window to a request, where a request can choose its window."""
    check_attachments: Callable[[Model, Http], None] = lambda model, http: None
    """Raises UsageError before the first request with attachments, if the server would silently drop them."""
    correct: Callable[[Request, RecordError, bool], dict[str, Any]] = lambda request, error, may_retry: {}
    """The fields to change in a failed request before it is sent again. Changes that work are remembered.

    It may instead raise the error with a remedy, and must not return changes unless `may_retry`.
    """


@dataclass(frozen=True)
class EmbeddingAdapter:
    """The functions that speak one embedding format."""

    url: Callable[[str, Model], str]
    headers: Callable[[str], dict[str, str]]
    body: Callable[[Model, EmbeddingRequest], dict[str, Any]]
    parse: Callable[[Any, EmbeddingRequest], RouteReply[list[Any]]]


@functools.cache
def _module(wire: str) -> Any:
    return importlib.import_module(f"{__name__}.{wire.removesuffix('_embeddings')}")


def chat_adapter(model: Model) -> ChatAdapter:
    adapter: ChatAdapter = _module(model.wire).CHAT
    return adapter


def embedding_adapter(model: Model) -> EmbeddingAdapter:
    adapter: EmbeddingAdapter = _module(model.wire).EMBEDDINGS
    return adapter


def body_for(model: Model, request: Request, stream: bool) -> dict[str, Any]:
    """All that is sent: the adapter's body, with the user's options."""
    body = chat_adapter(model).body(model, request, stream)
    return vendor_options.merged(body, request.options) if request.options else body
