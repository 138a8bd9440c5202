"""Access control: a request needs a loopback host name, the page's own origin and the token."""

import base64
import hashlib
import hmac
import re

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipebee.ss.web import static

_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, for a tunnel
_POLICY = "default-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; img-src data:; "
_HEADERS = {
    "content-security-policy": _POLICY + "script-src 'self'; style-src 'self'; connect-src 'self'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


def guarded(app: ASGIApp, token: str) -> ASGIApp:
    """There is no cookie, since a browser would send it to every other port of this machine as well."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (_refusal(Request(scope), token) or app)(scope, receive, send_with_headers)

    return guard


def _refusal(request: Request, token: str) -> Response | None:
    headers, path = request.headers, request.scope["path"]
    host = headers.get("host", "").lower()
    if not _HOST.fullmatch(host):
        return JSONResponse({"error": "this server answers only to 127.0.0.1 and localhost"}, 421)
    if headers.get("origin", f"http://{host}").lower() != f"http://{host}":
        return JSONResponse({"error": "pages from other origins may not use this server"}, 403)
    if path.startswith("/static/"):  # in the path, so that one module can import another
        given = path.split("/")[2]
    else:
        given = headers.get("authorization", "").rpartition(" ")[2] or request.query_params.get("token", "")
    if hmac.compare_digest(given.encode(errors="replace"), token.encode()):
        return None
    challenge = {"www-authenticate": "Bearer"}
    if path != "/":
        return JSONResponse({"error": "send the token that ss-web printed, as a bearer token"}, 401, challenge)
    page = static("locked.html")
    allowed = "; ".join(
        f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
        for tag, code in re.findall(r"<(script|style)>(.*?)</\1>", page, re.DOTALL)
    )
    return HTMLResponse(page, 401, {**challenge, "content-security-policy": _POLICY + allowed})
