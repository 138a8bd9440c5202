"""Which one server MCP_BEARER_TOKEN belongs to: that of MCP_BEARER_URL, or else the user's own `mcp-serve`."""

import contextlib
import os
from collections.abc import Iterator
from urllib.parse import urlsplit

from pipebee.core.errors import UsageError
from pipebee.core.files import locked
from pipebee.core.state import state_path
from pipebee.llm.models import is_loopback


def bearer_token() -> str:
    return os.environ.get("MCP_BEARER_TOKEN", "").strip()


@contextlib.contextmanager
def serving(host: str, port: int) -> Iterator[None]:
    """Tell this user's clients, for as long as the process lives, that the server at this address is ours."""
    with locked(_lock_path("127.0.0.1" if host == "0.0.0.0" else host, port)):
        yield


def token_for(url: str) -> str:
    """The token, if it belongs to the server at `url`."""
    if not (token := bearer_token()):
        return ""
    if named := os.environ.get("MCP_BEARER_URL", "").strip():
        if named.rstrip("/") != url.rstrip("/"):
            return ""
        if not (url.startswith("https") or is_loopback(url)):
            raise UsageError("MCP_BEARER_TOKEN would be sent in the clear", remedy="use https, or give --header")
        return token
    parts = urlsplit(url)
    if not (is_loopback(url) and os.path.exists(path := _lock_path(parts.hostname or "", parts.port or 80))):
        return ""
    with (
        locked(path + ".asking"),
        locked(path, wait=False) as is_free,
    ):  # one at a time, or a client would seem a server
        return "" if is_free else token


def _lock_path(host: str, port: int) -> str:
    return state_path(f"serving/{'127.0.0.1' if host == 'localhost' else host.strip('[]')}-{port}")
