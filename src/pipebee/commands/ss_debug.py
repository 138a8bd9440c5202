"""ss-debug: debug .ss scripts from an editor."""

import dataclasses
import functools
import os
from typing import TYPE_CHECKING

import click

from pipebee.commands import flags
from pipebee.commands.base import command, say
from pipebee.commands.run import Run
from pipebee.commands.ss_decode import strict
from pipebee.service.options import ModelOptions

if TYPE_CHECKING:
    from pipebee.llm.client import Client


@command(
    examples=[r"""printf 'Content-Length: 49\r\n\r\n{"seq":1,"type":"request","command":"initialize"}' | ss-debug"""],
    summary=False,
)
@flags.whole_number("--port", least=0, most=65535, help="Serve editors on this loopback port. 0 picks one.")
@flags.whole_number("--max-tokens", help="The most tokens in one answer.")
@strict
@flags.asking()
def main(options: ModelOptions, port: int | None, max_tokens: int | None, strict: bool, dry_run: bool) -> None:
    """Speak the Debug Adapter Protocol, on standard input and output or on a port.

    An editor starts this command, or connects to ss-debug --port 4711, and names the script to launch. The
    model and budget flags hold for each run. To debug a run that is part of a pipeline, use ss-vm --debug-port.
    """
    from pipebee.ss.debug.launch import LaunchSession
    from pipebee.ss.debug.streams import stdio_transport
    from pipebee.ss.paths import anchor

    if dry_run:
        raise click.UsageError("a dry run has nothing to step through; use ss-vm --dry-run")
    options.config, options.model = anchor(options.config, options.model)

    def new_client(model: str | None, max_cost: float | None) -> "Client":

        ceiling = min((usd for usd in (max_cost, options.max_cost) if usd is not None), default=None)
        own = dataclasses.replace(options, model=model or options.model, max_cost=ceiling)
        return Run(name="ss-vm", say=functools.partial(say, "ss-vm"), options=own).client

    if port is not None:
        from pipebee.ss.debug.port import forked

        wire = forked(port, lambda line: say("ss-debug", line))
    elif os.isatty(0):
        raise click.UsageError("this command is for an editor to start; or give it a --port to connect to")
    else:
        wire = stdio_transport()
    LaunchSession(wire, new_client, jobs=options.jobs, max_tokens=max_tokens, strict=strict).serve()
