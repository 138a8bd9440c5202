"""One adapter for each wire format. They only convert: sending, retrying and paying happen elsewhere."""

import importlib
from collections.abc import Generator, Iterable
from typing import Any, Protocol, cast

from pipebee.llm.models import Model
from pipebee.llm.sending import vendor_options
from pipebee.llm.types import Reply, Request


class Adapter(Protocol):
    """One that streams from another address also has `stream_url`, which is like `url`."""

    def url(self, address: str, model: Model) -> str: ...

    def headers(self, key: str) -> dict[str, str]: ...

    def body(self, model: Model, request: Request, stream: bool) -> dict[str, Any]: ...

    def parse(self, body: Any, request: Request) -> Reply: ...

    def parse_stream(self, events: Iterable[Any], request: Request) -> Generator[str, None, Reply | None]:
        """Yield text and Thoughts as they come. Return the reply, or None if the events end before it does."""


def adapter_for(model: Model) -> Adapter:
    return cast(Adapter, importlib.import_module(f"{__name__}.{model.wire}"))


def body_for(model: Model, request: Request, stream: bool) -> dict[str, Any]:
    """All that is sent: the adapter's body, with the user's options."""
    body = adapter_for(model).body(model, request, stream)
    return vendor_options.merged(body, request.options) if request.options else body
