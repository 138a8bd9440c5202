"""One HTTP exchange with a provider. Every way that it can go wrong becomes one of our errors, here."""

import contextlib
import functools
import itertools
import re
import ssl
import time
from collections.abc import Generator, Iterator, Mapping
from typing import IO, Any

import httpx2

from pipebee.core import __version__, jsonio, limits
from pipebee.core.errors import PipebeeError, RecordError, UsageError
from pipebee.core.state import shared
from pipebee.core.text import excerpt, public_address
from pipebee.llm.models import Model, is_loopback
from pipebee.llm.providers import body_for, chat_adapter, embedding_adapter, vendor_options
from pipebee.llm.types import (
    MALFORMED,
    EmbeddingRequest,
    NotFound,
    RateLimited,
    Rejected,
    Reply,
    Request,
    RouteReply,
    TimedOut,
    Transient,
    Unreachable,
)

_CONNECT_SECONDS = 5.0
_EVENT_STREAM = {"content-type": "text/event-stream"}
# The fault of one request, though the status (403, 429 or 500) blames the key or the server.
_THIS_REQUEST = (
    "too large to process|exceeds the context length|Request too large|flagged"
    "|input is not supported|[Uu]nsupported content|logprobs"
)
_OUT_OF_CREDIT = r'code": ?"\w*(insufficient_quota|spend_limit_reached)"|"Your credit balance is too low'


class _Connections:
    """Idle clients for one address, a connection each: one pool under many threads spends its time in a lock."""

    def __init__(self, base_url: str) -> None:
        self._idle: list[httpx2.Client] = []
        self._use_proxies = not is_loopback(base_url)
        # Loading the trusted certificates is slow, and a plain address has no use for them.
        secure = base_url.startswith("https")
        self._tls = httpx2.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    @contextlib.contextmanager
    def client(self) -> Iterator[httpx2.Client]:
        try:
            client = self._idle.pop()
        except IndexError:
            client = httpx2.Client(verify=self._tls, trust_env=self._use_proxies)
        try:
            yield client
        finally:
            self._idle.append(client)


class Transport:
    """Sends requests for one model. No error that it raises holds the key."""

    def __init__(self, model: Model, base_url: str, key: str) -> None:
        self._model = model
        adapter = chat_adapter(model) if model.chats else embedding_adapter(model)
        address, mark, query = base_url.partition("?")
        self._base, self._query = address, mark + query
        try:
            self._url = httpx2.URL(adapter.url(address, model) + mark + query)
            self._stream_url = self._url
            if stream_url := getattr(adapter, "stream_url", None):
                self._stream_url = httpx2.URL(stream_url(address, model)).copy_merge_params(self._url.params)
        except httpx2.InvalidURL:
            raise UsageError(f"{model.provider}: its address is not a valid URL") from None
        self._address = public_address(base_url)
        secrets = (key, self._url.password, *self._url.params.values())
        self._secrets = [secret for secret in secrets if len(secret) >= 4]
        self._connections = shared(_Connections, base_url)
        self._headers = {"user-agent": f"pipebee/{__version__}", **adapter.headers(key)}
        self._json_headers = httpx2.Headers({"content-type": "application/json", **self._headers})

    def chat(self, request: Request, stream: bool) -> Generator[str, None, Reply]:
        """Send once. Yields text as it comes, if it comes as a stream, and returns the reply."""
        seconds = request.timeout_seconds or limits.TIMEOUT_SECONDS
        content = jsonio.dumps(body_for(self._model, request, stream))
        deadline = time.monotonic() + seconds
        url = self._stream_url if stream else self._url
        with self._opened("POST", url, seconds, deadline, content=content, headers=self._json_headers) as response:
            kind = response.headers.get("content-type", "")
            events = self._events if "text/event-stream" in kind else self._lines if "ndjson" in kind else None
            if events is None:
                return chat_adapter(self._model).parse(self._checked(jsonio.loads(_read(response, deadline))), request)
            reply = yield from chat_adapter(self._model).parse_stream(events(response, deadline), request)
        if reply is None:
            raise Transient("the reply ended before it was complete", billed=True)
        return reply

    def embed(self, request: EmbeddingRequest, seconds: float) -> RouteReply[list[Any]]:
        adapter, deadline = embedding_adapter(self._model), time.monotonic() + seconds
        content = jsonio.dumps(adapter.body(self._model, request))
        with self._opened("POST", self._url, seconds, deadline, content=content, headers=self._json_headers) as got:
            return adapter.parse(self._checked(jsonio.loads(_read(got, deadline))), request)

    def call(
        self,
        method: str,
        path: str,
        *,
        seconds: float,
        headers: Mapping[str, str] | None = None,
        options: Mapping[str, Any] | None = None,
        **sent: Any,
    ) -> httpx2.Response:
        """The whole response from `path` under the provider's address. `sent` are httpx2's arguments.

        The user's `options` join a body that is JSON or a form.
        """
        for body in ("json", "data") if options else ():
            if isinstance(sent.get(body), dict):
                sent[body] = vendor_options.merged(sent[body], options)
        url = httpx2.URL(self._base + path + self._query).copy_merge_params(sent.pop("params", {}))
        deadline = time.monotonic() + seconds
        with self._opened(method, url, seconds, deadline, headers={**self._headers, **(headers or {})}, **sent) as got:
            kind = {"content-type": got.headers.get("content-type", "")}
            return httpx2.Response(got.status_code, headers=kind, content=_read(got, deadline))

    def download(self, path: str, file: IO[bytes]) -> None:
        """Like a GET through `call`, for a body of any size."""
        url, seconds = httpx2.URL(self._base + path + self._query), limits.TIMEOUT_SECONDS
        with self._opened("GET", url, seconds, time.monotonic() + seconds, headers=self._headers) as response:
            file.writelines(response.iter_bytes())

    @contextlib.contextmanager
    def _opened(
        self, method: str, url: httpx2.URL, seconds: float, deadline: float, **sent: Any
    ) -> Iterator[httpx2.Response]:
        with (
            self.translating_errors(seconds),
            self._connections.client() as client,
            client.stream(method, url, timeout=_timeout(seconds), **sent) as response,
        ):
            if not response.is_success:
                raise self._refusal(response, _read(response, deadline))
            yield response

    @contextlib.contextmanager
    def translating_errors(self, seconds: float) -> Iterator[None]:
        try:
            yield
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise Unreachable(f"cannot reach {self._address}: {self._clean(str(error))}") from None
        except httpx2.TimeoutException:
            raise TimedOut(f"no whole reply within {seconds:g} s; raise --timeout", billed=True) from None
        except httpx2.HTTPError as error:
            raise Transient(
                f"the connection to {self._address} broke: {self._clean(str(error))}", billed=True
            ) from None
        except MALFORMED:
            raise Transient(f"{self._address} sent a malformed reply", billed=True) from None

    def _events(self, response: httpx2.Response, deadline: float) -> Iterator[Any]:
        # Through `_chunks`, since keep-alive comments are no events but must not outlast the deadline.
        limited = httpx2.Response(
            200, headers=_EVENT_STREAM, content=_chunks(response, deadline), request=response.request
        )
        for event in httpx2.EventSource(limited, limits.REPLY_BYTES):
            if event.data:
                yield None if event.data == "[DONE]" else self._checked(jsonio.loads(event.data.encode()))

    def _lines(self, response: httpx2.Response, deadline: float) -> Iterator[Any]:
        held = bytearray()
        for chunk in itertools.chain(_chunks(response, deadline), [b"\n"]):
            held += chunk
            if b"\n" in chunk:
                *lines, held = held.split(b"\n")
                yield from (self._checked(jsonio.loads(bytes(line))) for line in lines if line.strip())

    def _checked(self, body: Any) -> Any:
        """An error can follow a status of 200."""
        if body.get("error") or body.get("type") == "error":
            raise Transient(f"{self._model.provider} failed while answering: {self._message(body)}", billed=True)
        return body

    def _refusal(self, response: httpx2.Response, content: bytes) -> PipebeeError:
        status, text = response.status_code, content.decode(errors="replace")
        try:
            detail = self._message(jsonio.loads(content))
        except ValueError:
            detail = self._clean(text)
        message = f"{self._model.provider} answered {status}: {detail or response.reason_phrase}"
        if status != 401 and re.search(_THIS_REQUEST, detail):
            return Rejected(message)
        if status in (401, 403) or "API_KEY_INVALID" in text:
            return UsageError(message, remedy="check the key (`pipebee doctor` shows where it comes from)")
        if status == 402 or re.search(_OUT_OF_CREDIT, text):
            return UsageError(message, remedy="check the account's credit and limits")
        if status in (404, 405) or status < 400:
            remedy = f"check the model ({self._model.name}) and the address ({self._address})"
            return NotFound(message, remedy=remedy, status=status)
        should_retry = response.headers.get("x-should-retry")
        if should_retry == "true" or (should_retry != "false" and (status in (408, 409, 429) or status >= 500)):
            kind = RateLimited if status == 429 else Transient
            return kind(message, wait_seconds=_retry_after(response.headers, text))
        return Rejected(message)

    def _message(self, body: Any) -> str:
        while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
            body = inner
        return self._clean(jsonio.as_text(body))

    def _clean(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return excerpt(text, 300).rstrip(".")


@functools.lru_cache(maxsize=8)
def _timeout(seconds: float) -> httpx2.Timeout:
    return httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))


def _read(response: httpx2.Response, deadline: float) -> bytes:
    return b"".join(_chunks(response, deadline))


def _chunks(response: httpx2.Response, deadline: float) -> Iterator[bytes]:
    size = 0
    for chunk in response.iter_bytes():
        size += len(chunk)
        if time.monotonic() > deadline:
            raise httpx2.ReadTimeout("too slow")
        if size > limits.REPLY_BYTES:
            raise RecordError(f"the reply is over the limit of {limits.REPLY_BYTES // limits.MIB} MiB; ask for less")
        yield chunk


def _retry_after(headers: httpx2.Headers, body: str) -> float | None:
    from email.utils import parsedate_to_datetime

    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with contextlib.suppress(ValueError):
            return max(0.0, float(headers.get(name, "")) * scale)
    with contextlib.suppress(ValueError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    delay = re.search(r'"retryDelay": ?"(\d+(\.\d+)?)s"', body)  # where Gemini says it
    return float(delay[1]) if delay else None
