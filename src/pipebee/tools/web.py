"""Fetching and searching the web, with URLs that are not trusted."""

import contextlib
import ipaddress
import os
import socket
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

import httpx2

from pipebee.core import __version__, jsonio, limits
from pipebee.core.errors import RecordError
from pipebee.core.formats import html
from pipebee.core.formats.html import check_html_libraries as check_html_libraries
from pipebee.tools.tool import CUT_NOTE

BRAVE = "https://api.search.brave.com/res/v1/web/search"
DUCKDUCKGO = "https://html.duckduckgo.com/html/"

_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_TEXT_TYPES = ("text/", "json", "xml", "javascript", "yaml")
_DOCUMENT_TYPES = ("/pdf", "officedocument", "opendocument", "msword", "ms-excel", "ms-powerpoint", "epub")
_RESULTS = 8


def resolve(host: str) -> list[str]:
    return list(dict.fromkeys(str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)))


def is_public(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    if isinstance(parsed, ipaddress.IPv6Address):
        inner = parsed.ipv4_mapped or parsed.sixtofour
        if parsed in _NAT64:
            inner = ipaddress.IPv4Address(int(parsed) & 0xFFFFFFFF)
        if inner:
            return is_public(str(inner))
        if parsed.is_site_local or parsed.is_reserved:
            return False
    return parsed.is_global and not parsed.is_multicast


class Web:
    """An HTTP client that refuses private addresses, except those of `allowed_hosts`."""

    def __init__(
        self,
        allowed_hosts: Collection[str] = (),
        resolver: Callable[[str], list[str]] = resolve,
        transport: httpx2.BaseTransport | None = None,
    ) -> None:
        self._allowed_hosts = {host.lower() for host in allowed_hosts}
        self._resolver = resolver
        self._transport = transport

    def fetch_url(self, url: str) -> str:
        """Read a web page, a document or a text file at an http or https URL, as Markdown or plain text."""
        deadline = time.monotonic() + limits.FETCH_SECONDS
        with self._opened(url) as response:
            return _readable(response, deadline)

    def download(self, url: str) -> bytes:
        """What is at `url`, with text as UTF-8. Reading stops once it is too much to attach."""
        deadline, content = time.monotonic() + limits.DOWNLOAD_SECONDS, bytearray()
        with self._opened(url) as response:
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > limits.ATTACHMENT_BYTES:
                    return bytes(content)
                if time.monotonic() > deadline:
                    raise RecordError(f"it did not all come within {limits.DOWNLOAD_SECONDS:g} s")
        if response.charset_encoding and response.headers["content-type"].startswith("text/"):
            return content.decode(response.encoding or "utf-8", errors="replace").encode()
        return bytes(content)

    def web_search(self, query: str) -> list[dict[str, str]]:
        """Search the web. Gives the title, URL and a snippet of each of the top results."""
        with self._client(use_proxies=True) as client:
            if key := os.environ.get("BRAVE_SEARCH_API_KEY", "").strip():
                headers = {"x-subscription-token": key, "accept": "application/json"}
                body = jsonio.loads(_ok(client.get(BRAVE, params={"q": query}, headers=headers)).content)
                found = (body.get("web") or {}).get("results", [])[:_RESULTS]
                return [_result(html.parse(r["title"]), r["url"], html.parse(r.get("description", ""))) for r in found]
            page = html.parse(_ok(client.get(DUCKDUCKGO, params={"q": query})).text)
        results = []
        for block in page.css(".result:not(.result--ad)"):
            if link := block.css_first("a.result__a"):
                href = link.attributes.get("href") or ""
                target = parse_qs(urlsplit(href).query).get("uddg", [href])[0]
                results.append(_result(link, target, block.css_first(".result__snippet")))
        return results[:_RESULTS]

    @contextlib.contextmanager
    def _opened(self, url: str) -> Iterator[httpx2.Response]:
        with self._client(use_proxies=False) as client:
            address = httpx2.URL(url)
            for _ in range(limits.REDIRECTS + 1):
                with contextlib.closing(self._get(client, address)) as response:
                    if not response.has_redirect_location:
                        yield _ok(response)
                        return
                    address = address.join(response.headers["location"])
        raise RecordError(f"more than {limits.REDIRECTS} redirects")

    @contextlib.contextmanager
    def _client(self, use_proxies: bool) -> Iterator[httpx2.Client]:
        headers = {"user-agent": f"pipebee/{__version__}", "accept-encoding": "identity"}
        # A transport of our own turns proxies off; with one, the proxy would resolve names after our check.
        transport = self._transport or (None if use_proxies else httpx2.HTTPTransport())
        try:
            with httpx2.Client(headers=headers, timeout=limits.FETCH_SECONDS, transport=transport) as client:
                yield client
        except httpx2.LocalProtocolError:  # its text would show the header, and so the key
            raise RecordError("the request has a header that cannot be sent; check the key") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            raise RecordError(f"cannot fetch it: {error}") from None

    def _get(self, client: httpx2.Client, url: httpx2.URL) -> httpx2.Response:
        """Connect to the very address that was checked, so that a second look-up cannot give another."""
        if url.scheme not in ("http", "https") or not url.host:
            raise RecordError("only http and https URLs can be fetched")
        host = url.raw_host.decode()
        *others, last = addresses = self._resolver(host)
        if host not in self._allowed_hosts and not all(map(is_public, addresses)):
            raise RecordError(f"{host} has a private address", remedy="the user can permit it with --allow-host")

        def send(address: str) -> httpx2.Response:
            headers = {"host": url.netloc.decode(), "connection": "close"}
            pinned = url.copy_with(host=address)
            extensions = {"sni_hostname": host, "timeout": client.timeout.as_dict()}
            request = httpx2.Request("GET", pinned, headers={**client.headers, **headers}, extensions=extensions)
            return client.send(request, stream=True)

        for address in others:
            with contextlib.suppress(httpx2.ConnectError):
                return send(address)
        return send(last)


def _ok(response: httpx2.Response) -> httpx2.Response:
    if response.status_code != 200:  # DuckDuckGo turns programs away with a 202
        raise RecordError(f"the server answered {response.status_code} {response.reason_phrase}")
    return response


def _readable(response: httpx2.Response, deadline: float) -> str:
    kind = response.headers.get("content-type", "text/plain").lower()
    is_document = any(part in kind for part in _DOCUMENT_TYPES)
    if not (is_document or any(part in kind for part in _TEXT_TYPES)):
        raise RecordError(f"it is {kind}, not text")
    limit_bytes = limits.ATTACHMENT_BYTES if is_document else limits.FETCH_BYTES
    content, note = bytearray(), ""
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > limit_bytes or time.monotonic() > deadline:
            note = CUT_NOTE
            break
    del content[limit_bytes:]
    if is_document:
        if note:
            raise RecordError(f"the document is over {limit_bytes // limits.MIB} MiB, or came too slowly")
        return _document_text(bytes(content))
    if "html" in kind and not response.charset_encoding:
        return html.to_markdown(bytes(content)) + note
    text = content.decode(response.encoding or "utf-8", errors="replace")
    return (html.to_markdown(text) if "html" in kind else text) + note


def _document_text(data: bytes) -> str:
    from pipebee.core.formats import documents, pdf

    if data.lstrip().startswith(b"%PDF-"):
        return pdf.labelled_text(pdf.pages(data))
    if (text := documents.office_text(data)) is None:
        raise RecordError("it is not the document that the server says it is")
    return text


def _result(title: Any, url: str, snippet: Any) -> dict[str, str]:
    return {"title": title.text().strip(), "url": url, "snippet": snippet.text().strip() if snippet else ""}
