"""OAuth with a client that the user has registered."""

import contextlib
from urllib.parse import urlsplit

import httpx2
from mcp.client.oauth import RegisteredClient, ServerSettings

from pipebee.llm.models import is_loopback
from pipebee.tools.mcp.servers import Server


def registered_client(server: Server) -> ServerSettings:
    client = server.oauth
    assert client
    issuer = client.issuer or _issuer_of(server.url)
    return ServerSettings(
        client=RegisteredClient(issuer=issuer, client_id=client.id, client_secret=client.secret or None),
        scopes=client.scopes or None,
        redirect_uri=f"http://localhost:{client.callback_port}/callback" if client.callback_port else None,
        allow_fixed_redirect_uri=bool(client.callback_port),
    )


def _issuer_of(url: str) -> str:
    """The first authorization server in the server's metadata (RFC 9728), or else the server itself."""
    parts = urlsplit(url)
    origin = f"{parts.scheme}://{parts.netloc}"
    for path in dict.fromkeys((parts.path.rstrip("/"), "")):
        with contextlib.suppress(httpx2.HTTPError, ValueError, LookupError, TypeError):
            address = f"{origin}/.well-known/oauth-protected-resource{path}"
            return str(
                httpx2.get(address, timeout=10, trust_env=not is_loopback(url)).json()["authorization_servers"][0]
            )
    return origin
