"""HTTP connections to one address, each of which can be cut at a deadline."""

import contextlib
import functools
import os
import socket
import ssl
import time
from collections.abc import Iterator
from typing import Any

import httpx2

from pipebee.core.errors import UsageError
from pipebee.llm.models import is_loopback
from pipebee.llm.sending.watchdog import alarm

_CONNECT_SECONDS = 5.0
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")


class _Connection:
    """A client that is used by one thread at a time, and the socket that it last opened."""

    def __init__(self, client: httpx2.Client) -> None:
        self.client = client
        self._socket: socket.socket | None = None

    def trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")

    def cut(self) -> None:
        """Wake the thread that is reading or writing. A socket's own timeout starts again with every byte."""
        if self._socket:
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # below TLS, whose state is the reader's


class Connections:
    """Idle clients for one address, a connection each: one pool under many threads spends its time in a lock."""

    def __init__(self, base_url: str) -> None:
        self._idle: list[_Connection] = []
        self._use_proxies = not is_loopback(base_url)
        # Loading the trusted certificates is slow, and a plain address has no use for them.
        secure = base_url.startswith("https")
        self._tls = _trusted_certificates() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    @contextlib.contextmanager
    def open(
        self, method: str, url: httpx2.URL, seconds: float, deadline: float | None, **sent: Any
    ) -> Iterator[httpx2.Response]:
        """A response to read in the block. Raises httpx2.ReadTimeout at `deadline`, or after `seconds` of silence."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = _Connection(self._new_client())
        deadline, extensions = deadline or float("inf"), {"trace": connection.trace}
        try:
            with (
                alarm(deadline - time.monotonic(), connection.cut),
                connection.client.stream(method, url, timeout=_timeout(seconds), extensions=extensions, **sent) as got,
            ):
                yield got
        except (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError):
            if time.monotonic() < deadline:
                raise
            raise httpx2.ReadTimeout("too slow") from None
        finally:
            self._idle.append(connection)

    def _new_client(self) -> httpx2.Client:
        try:
            return httpx2.Client(verify=self._tls, trust_env=self._use_proxies)
        except (ValueError, httpx2.InvalidURL):  # its message would show the proxy's password
            remedy = "a proxy's address starts with http://, https://, socks5:// or socks5h://"
            raise UsageError("not a usable proxy setting", place=proxy_variables(), remedy=remedy) from None


def proxy_variables() -> str:
    """The names of the proxy variables that are set."""
    return ", ".join(name for name, value in os.environ.items() if value and name.upper() in _PROXY_VARIABLES)


def _trusted_certificates() -> ssl.SSLContext:
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        name = next((name for name in _CERTIFICATE_VARIABLES if os.environ.get(name)), "")
        cause = "holds no certificate" if isinstance(error, ssl.SSLError) else str(error.strerror)
        place = f"{name}={os.environ[name]}" if name else "the system's certificates"
        raise UsageError(cause, place=place, remedy="name a file of PEM certificates in SSL_CERT_FILE") from None


@functools.lru_cache(maxsize=8)
def _timeout(seconds: float) -> httpx2.Timeout:
    return httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
