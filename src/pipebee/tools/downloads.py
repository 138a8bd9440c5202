"""Whole files from the web, under the same rules as pages."""

import contextlib
import time

import httpx2

from pipebee.core.errors import RecordError
from pipebee.core.limits import REDIRECTS
from pipebee.llm import limits
from pipebee.tools.web import Web, _ok


class Downloads(Web):
    def content(self, url: str) -> bytes:
        """What is at `url`, with text as UTF-8. Reading stops once it is too much to attach."""
        deadline = time.monotonic() + limits.DOWNLOAD_SECONDS
        with self._client(use_proxies=False) as client:
            address = httpx2.URL(url)
            for _ in range(REDIRECTS + 1):
                with contextlib.closing(self._get(client, address)) as response:
                    if not response.has_redirect_location:
                        return _whole(_ok(response), deadline)
                    address = address.join(response.headers["location"])
        raise RecordError(f"more than {REDIRECTS} redirects")


def _whole(response: httpx2.Response, deadline: float) -> bytes:
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > limits.ATTACHMENT_BYTES:
            return bytes(content)
        if time.monotonic() > deadline:
            raise RecordError(f"it did not all come within {limits.DOWNLOAD_SECONDS:g} s")
    if response.charset_encoding and response.headers["content-type"].startswith("text/"):
        return content.decode(response.encoding or "utf-8", errors="replace").encode()
    return bytes(content)
