"""MCP from Python."""

import sys
from typing import TYPE_CHECKING, Any

from pipebee.core.config import Config

if TYPE_CHECKING:
    from pipebee.tools.mcp.connection import Connection


def connect(
    server: str,
    *,
    servers: str | None = None,
    config: str | None = None,
    timeout: float | None = None,
    login: bool = False,
) -> "Connection":
    """A connection to a server, as `mcp-call` names one. Use it as a context manager."""
    from pipebee.tools.mcp.connection import Connection
    from pipebee.tools.mcp.servers import Servers

    return Connection(Servers(Config(config), servers).find(server), timeout, may_log_in=login)


def serve(*sources: Any, name: str = "pipebee", http: str | None = None) -> None:
    """Serve functions, modules, files or Tools as `mcp-serve` does, until the client goes."""
    from pipebee.tools.mcp.server import ToolServer
    from pipebee.tools.toolbox import offered

    offers = [offer for source in sources for offer in offered(source)]
    ToolServer(name, offers).serve(http, lambda url: print(f"listening at {url}", file=sys.stderr))
