"""ss-web: edit and run .ss scripts in a browser."""

import os

import click

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.commands.ss_decode import strict


@command(
    examples=["ss-web agents --print-openapi > openapi.json", "ss-web --print-client > ss-client.mjs"], summary=False
)
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False), metavar="[DIR]")
@flags.whole_number("--port", least=0, most=65535, default=5555, help="The port (default 5555); 0 picks one.")
@flags.flag("--git", help="Commit each script that is saved.")
@flags.flag("--print-openapi", help="Print the description of the HTTP interface, and do not serve.")
@flags.flag("--print-client", help="Print the JavaScript client, and do not serve.")
@flags.whole_number("--max-tokens", help="The most tokens in one answer, in a run or in the chat.")
@strict
@flags.asking(without="dry_run")
def main(
    run: Run,
    folder: str,
    port: int,
    git: bool,
    print_openapi: bool,
    print_client: bool,
    strict: bool,
    max_tokens: int | None,
) -> None:
    """Serve a page, on 127.0.0.1, to write, edit and run the scripts in DIR.

    Start it as `ss-web DIR`, and open the address that it prints. Every request needs the token in that address;
    set SS_WEB_TOKEN to choose it. Scripts run in DIR, and each run has a budget of its own.
    """
    from pipebee.ss import web
    from pipebee.ss.paths import anchor

    run.options.config, run.options.model = anchor(run.options.config, run.options.model)
    if print_client:
        run.output.write_text(web.static("client.js"))
    elif print_openapi:
        from pipebee.ss.web.protocol import openapi

        run.output.write_json([openapi(f"http://127.0.0.1:{port}")])
    else:
        from pipebee.ss.web.server import serve

        serve(
            folder,
            port,
            run.client.settings,
            commits=git,
            strict=strict,
            max_tokens=max_tokens,
            verbose=run.verbose or os.isatty(2),
            on_listening=lambda url: run.say(f"listening at {url}"),
        )
