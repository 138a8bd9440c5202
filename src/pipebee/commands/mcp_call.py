"""mcp-call: use an MCP server from the shell."""

import dataclasses
import os
from typing import TYPE_CHECKING, Any

import click

from pipebee.commands import flags
from pipebee.commands.base import command, say
from pipebee.commands.run import Run
from pipebee.service.options import ToolOptions

if TYPE_CHECKING:
    from pipebee.tools.mcp.servers import Server

env_option = click.option(
    "-e", "--env", multiple=True, metavar="NAME[=VALUE]", help="Give the child process this variable. Repeatable."
)


def variables_of(env: tuple[str, ...]) -> dict[str, str]:
    if unset := [name for name in env if "=" not in name and name not in os.environ]:
        raise click.UsageError(f"--env: {unset[0]} is not set")
    return {name: value if equals else os.environ[name] for name, equals, value in (e.partition("=") for e in env)}


@command(
    examples=[
        'mcp-call "stdio:mcp-serve tools.py"',
        'mcp-call "stdio:mcp-serve tools.py" add a=2 b=3',
        "mcp-call --servers servers.json notes count_words --each -j 8 tickets.jsonl",
    ]
)
@click.argument("server", required=False, metavar="SERVER")
@click.argument("words", nargs=-1, metavar="[TOOL [KEY=VALUE]...]")
@flags.each
@flags.jobs("Calls", "1; for a read-only TOOL, 16")
@flags.flag("--resources", help="List the resources.")
@flags.flag("--templates", help="List the resource templates.")
@click.option("--read", metavar="URI", help="Read a resource.")
@flags.flag("--prompts", help="List the prompts.")
@click.option("--prompt", metavar="NAME", help="Get a prompt, as a request for ai. It takes KEY=VALUE too.")
@flags.named(ToolOptions, "servers")
@flags.flag("--list-servers", help="List the servers of the configuration and of --servers.")
@click.option(
    "-H",
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="Send this header. $VARIABLE in it is expanded. Repeatable.",
)
@env_option
@click.option(
    "--root",
    "roots",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Offer the server this folder as a root. Repeatable.",
)
@click.option("--client-id", metavar="ID", help="A registered OAuth client. Its secret is MCP_CLIENT_SECRET.")
@flags.flag("--login", help="Sign in through a browser if the server asks.")
@flags.timeout
@flags.as_
@flags.streaming
@flags.config
@flags.verbose
def main(
    run: Run,
    server: str | None,
    words: tuple[str, ...],
    each: bool,
    resources: bool,
    templates: bool,
    read: str | None,
    prompts: bool,
    prompt: str | None,
    servers: str | None,
    list_servers: bool,
    roots: tuple[str, ...],
    client_id: str | None,
    headers: tuple[str, ...],
    env: tuple[str, ...],
    login: bool,
    as_: str | None,
) -> int:
    """List the tools of SERVER, or call one.

    SERVER is stdio:COMMAND, uvx://PACKAGE, npx://PACKAGE, an http(s) URL, or a name in --servers or the
    configuration. Each VALUE is converted to the type that the tool declares; KEY:=JSON is sent as it is.

    With --each, records come from the files named last, else from standard input. With no TOOL, each is
    {"tool", "arguments"}.
    """
    from pipebee.core.config import Config
    from pipebee.core.errors import RecordError
    from pipebee.tools import arguments, calls
    from pipebee.tools.mcp.connection import Connection
    from pipebee.tools.mcp.servers import OAuthClient, Servers

    known = Servers(Config(run.options.config), servers)
    if list_servers == (server is not None):
        raise click.UsageError("give either SERVER or --list-servers")
    if server is None:
        return run.show(known.describe())
    found = _with_extras(known.find(server), headers, env)
    oauth = OAuthClient(client_id, os.environ.get("MCP_CLIENT_SECRET", "")) if client_id else found.oauth
    found = dataclasses.replace(found, oauth=oauth, roots=(*found.roots, *map(os.path.abspath, roots)))
    lists = [
        name for name, wanted in [("resources", resources), ("templates", templates), ("prompts", prompts)] if wanted
    ]
    if len(lists) + bool(read) + bool(prompt) + each > 1 or (words and (lists or read)):
        raise click.UsageError("ask for one thing: a TOOL, a list, a resource or a prompt")
    if as_ and not each:
        raise click.UsageError("--as goes with --each")
    on_log = (lambda line: say(found.name, line)) if run.verbose else None
    progress = run.say if run.verbose or (os.isatty(2) and not each) else None
    with Connection(found, run.options.timeout, may_log_in=login, on_log=on_log, on_progress=progress) as connection:
        records: list[dict[str, Any]]
        if read:
            records = connection.read(read)
        elif prompt:
            records = [connection.prompt(prompt, arguments.from_words(words, arguments.all_text(words)))]
        elif lists:
            records = getattr(connection, lists[0])()
        else:
            tools = connection.tools()
            only_files = each and words and words[0] not in tools and (words[0] == "-" or os.path.exists(words[0]))
            tool = calls.named(tools, words[0]) if words and not only_files else None
            if not tool:
                run.files = words
            pairs = run.files_among(words[1:]) if each and tool else words[1:]
            given = arguments.from_words(pairs, tool.parameters) if tool else {}
            if each:
                called = calls.call_each(
                    run.read(), tools, tool, given, jobs=run.options.jobs, into=as_, before_call=run.output.check_open
                )
                return run.write(called)
            result = tool.call(calls.complete(given, tool)) if tool else None
            if result and result.is_error:
                raise RecordError(f"{words[0]}: {result.text}")
            records = [result.fields()] if result else [listed.describe() for listed in tools.values()]
        return run.show(records)


def _with_extras(server: "Server", headers: tuple[str, ...], env: tuple[str, ...]) -> "Server":
    if not all(":" in header for header in headers):
        raise click.UsageError("a header is 'NAME: VALUE'")
    more_headers = {name.strip(): os.path.expandvars(value) for name, _, value in (h.partition(":") for h in headers)}
    return dataclasses.replace(
        server, headers={**server.headers, **more_headers}, env={**server.env, **variables_of(env)}
    )
