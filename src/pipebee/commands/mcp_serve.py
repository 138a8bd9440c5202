"""mcp-serve: offer Python functions and commands as an MCP server."""

import os
from typing import Any

import click

from pipebee.commands import flags
from pipebee.commands.base import command, say


def check_client(http: str | None) -> None:
    """Refuse to speak MCP to a person."""
    if http is None and os.isatty(0):
        raise click.UsageError('this is for an MCP client to start, as in: mcp-call "stdio:COMMAND"; or give it --http')


@command(examples=["mcp-serve tools.py --print-config", 'mcp-call "stdio:mcp-serve commands.toml read_file"'])
@click.argument("sources", nargs=-1, required=True, metavar="FILE...")
@flags.http
@click.option("--name", help="The server's name (default: the first file's).")
@flags.flag("--print-config", help="Print the stanza that makes a desktop client use this server.")
@flags.allow_host
def main(
    sources: tuple[str, ...], http: str | None, name: str | None, print_config: bool, allow_hosts: tuple[str, ...]
) -> None:
    """Serve tools over MCP, on standard input and output or over HTTP.

    A FILE is Python with functions marked @pipebee.tool, @pipebee.resource or @pipebee.prompt, TOML that
    declares commands, a .ss script, or a built-in tool's name. If MCP_BEARER_TOKEN is set, HTTP clients must send
    it; any HOST but loopback needs it.
    """
    from pipebee.tools.toolbox import offered

    name = name or os.path.splitext(os.path.basename(sources[0]))[0]
    offers: list[Any] = []
    for source in sources:
        if source.endswith(".ss"):
            from pipebee.ss.tool import script_tool

            offers.append(script_tool(source))
        else:
            offers += offered(source, allow_hosts)
    if print_config:
        import json

        from pipebee.core.process import suite_folder

        paths = [os.path.abspath(source) if "." in source else source for source in sources]
        hosts = [f"--allow-host={host}" for host in allow_hosts]
        entry = {"command": os.path.join(suite_folder(), "mcp-serve"), "args": [*paths, *hosts]}
        if http:
            entry = {"type": "http", "url": f"http://{http if ':' in http else f'127.0.0.1:{http}'}/mcp"}
        click.echo(json.dumps({"mcpServers": {name: entry}}, indent=2))
        return
    check_client(http)
    from pipebee.tools.mcp.server import ToolServer

    ToolServer(name, offers).serve(http, lambda url: say("mcp-serve", f"listening at {url}"))
