"""One HTTP exchange with a provider. Every way that it can go wrong becomes one of our errors, here."""

import contextlib
import itertools
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import IO, Any

import httpx2

from pipebee.core import __version__, jsonio, limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.state import shared
from pipebee.core.text import excerpt, public_address
from pipebee.llm.models import Model
from pipebee.llm.providers import body_for, chat_adapter, embedding_adapter, vendor_options
from pipebee.llm.sending import credentials, refusals
from pipebee.llm.sending.connections import Connections, proxy_variables
from pipebee.llm.sending.pacer import Pacer
from pipebee.llm.types import (
    MALFORMED,
    EmbeddingRequest,
    Reply,
    Request,
    RouteReply,
    TimedOut,
    Transient,
    Unreachable,
)

_EVENT_STREAM = {"content-type": "text/event-stream"}


class Transport:
    """Sends requests for one model. No error that it raises holds the key."""

    def __init__(self, model: Model, base_url: str, get_key: Callable[[], str], pacer: Pacer) -> None:
        self._model, self._pacer = model, pacer
        self._key_has_worked = False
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
        self._get_key, self._key = get_key, get_key()
        secrets = (self._key, self._url.password, *self._url.params.values())
        self._secrets = [secret for secret in secrets if len(secret) >= 4]
        self._connections = shared(Connections, base_url)
        self._set_headers()

    def _set_headers(self) -> None:
        self._headers = {"user-agent": f"pipebee/{__version__}", **credentials.headers(self._model, self._key)}
        self._json_headers = httpx2.Headers({"content-type": "application/json", **self._headers})

    def _renew_key(self) -> None:
        """A token may expire during a long run."""
        if (key := self._get_key()) != self._key:
            self._key, self._secrets = key, [*self._secrets, key]
            self._set_headers()

    def chat(self, request: Request, stream: bool) -> Generator[str, None, Reply]:
        """Send once. Yields text as it comes, if it comes as a stream, and returns the reply."""
        self._renew_key()
        seconds, adapter = request.timeout_seconds or limits.TIMEOUT_SECONDS, chat_adapter(self._model)
        content = jsonio.dumps(body_for(self._model, request, stream))
        deadline = time.monotonic() + seconds
        url = self._stream_url if stream else self._url
        with self._opened("POST", url, seconds, deadline, content=content, headers=self._json_headers) as response:
            start, chunks = _peeked(_chunks(response, deadline))
            if start.startswith((b"d", b"e", b"i", b"r", b":")):  # a field of an event, whatever the content type says
                events = self._events(chunks, response.request)
            elif "ndjson" in response.headers.get("content-type", ""):
                events = self._lines(chunks)
            else:
                return adapter.parse(self._checked(jsonio.loads(b"".join(chunks))), request)
            reply = yield from adapter.parse_stream(events, request)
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
        with self._opened("GET", url, seconds, None, headers=self._headers) as response:
            file.writelines(response.iter_bytes())

    @contextlib.contextmanager
    def _opened(
        self, method: str, url: httpx2.URL, seconds: float, deadline: float | None, **sent: Any
    ) -> Iterator[httpx2.Response]:
        with (
            self.translating_errors(seconds),
            self._connections.open(method, url, seconds, deadline, **sent) as response,
        ):
            self._pacer.read_headers(response.headers)
            if not response.is_success:
                refusal = self._refusal(response, _read(response, deadline or time.monotonic() + seconds))
                raise refusals.error_for(self._model, refusal, key_has_worked=self._key_has_worked)
            self._key_has_worked = True
            yield response

    @contextlib.contextmanager
    def translating_errors(self, seconds: float) -> Iterator[None]:
        try:
            yield
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            proxies = "" if self._model.on_this_machine else proxy_variables()
            route = f"{self._address} (with {proxies} set)" if proxies else self._address
            message = f"cannot reach {route}: {self._clean(str(error))}"
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise UsageError(message, remedy="name your network's CA certificates in SSL_CERT_FILE") from None
            raise Unreachable(message) from None
        except httpx2.TimeoutException:
            raise TimedOut(f"no whole reply within {seconds:g} s; raise --timeout", billed=True) from None
        except httpx2.HTTPError as error:
            raise Transient(
                f"the connection to {self._address} broke: {self._clean(str(error))}", billed=True
            ) from None
        except MALFORMED:
            raise Transient(f"{self._address} sent a malformed reply", billed=True) from None

    def _events(self, chunks: Iterator[bytes], request: httpx2.Request) -> Iterator[Any]:
        ended = itertools.chain(chunks, [b"\n\n"])  # some servers do not end their last event
        limited = httpx2.Response(200, headers=_EVENT_STREAM, content=ended, request=request)
        for event in httpx2.EventSource(limited, limits.REPLY_BYTES):
            if event.data.strip() and event.event != "ping":
                yield None if event.data.strip() == "[DONE]" else self._checked(jsonio.loads(event.data.encode()))

    def _lines(self, chunks: Iterator[bytes]) -> Iterator[Any]:
        held = bytearray()
        for chunk in itertools.chain(chunks, [b"\n"]):
            held += chunk
            if b"\n" in chunk:
                *lines, held = held.split(b"\n")
                yield from (self._checked(jsonio.loads(bytes(line))) for line in lines if line.strip())

    def _checked(self, body: Any) -> Any:
        """An error can follow a status of 200."""
        if not isinstance(body, dict):
            return body
        failed = body["response"] if body.get("type") == "response.failed" else body
        if failed.get("error") or "error" in (body.get("type"), body.get("object")):
            detail = self._clean(refusals.message_in(failed))
            raise refusals.error_while_answering(self._model, jsonio.as_text(failed.get("error") or failed), detail)
        return body

    def _refusal(self, response: httpx2.Response, content: bytes) -> refusals.Refusal:
        detail = text = content.decode(errors="replace")
        with contextlib.suppress(ValueError):
            detail = refusals.message_in(jsonio.loads(content))
        if response.status_code == 429:
            self._pacer.read_refusal(detail)
        detail = self._clean(detail) or response.reason_phrase
        return refusals.Refusal(response.status_code, response.headers, text, detail)

    def _clean(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return excerpt(text, 300).rstrip(".")


def _read(response: httpx2.Response, deadline: float) -> bytes:
    return b"".join(_chunks(response, deadline))


def _peeked(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes that are not white space, and all the chunks from there."""
    start = next(filter(None, (chunk.removeprefix(b"\xef\xbb\xbf").lstrip() for chunk in chunks)), b"")
    return start, itertools.chain([start], chunks)


def _chunks(response: httpx2.Response, deadline: float) -> Iterator[bytes]:
    size = 0
    for chunk in response.iter_bytes():
        size += len(chunk)
        if time.monotonic() > deadline:
            raise httpx2.ReadTimeout("too slow")
        if size > limits.REPLY_BYTES:
            raise RecordError(f"the reply is over the limit of {limits.REPLY_BYTES // limits.MIB} MiB; ask for less")
        yield chunk
    if time.monotonic() > deadline:  # a connection that was cut can look like the end of the body
        raise httpx2.ReadTimeout("too slow")
