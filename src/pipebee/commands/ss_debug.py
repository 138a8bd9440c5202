"""ss-debug: debug .ss scripts from an editor."""

import os
from typing import TYPE_CHECKING, Any

import click

from pipebee.commands import options
from pipebee.commands.base import command, say
from pipebee.commands.ss_decode import strict

if TYPE_CHECKING:
    from pipebee.llm.client import Client


@command(
    examples=[r"""printf 'Content-Length: 49\r\n\r\n{"seq":1,"type":"request","command":"initialize"}' | ss-debug"""]
)
@options.whole_number("--port", least=0, most=65535, help="Serve editors on this loopback port. 0 picks one.")
@strict
@options.model
def main(port: int | None, strict: bool, **flags: Any) -> None:
    """Speak the Debug Adapter Protocol, on standard input and output or on a port.

    An editor starts this command, or connects to ss-debug --port 4711, and names the script to launch. The
    model and budget flags hold for each run. To debug a run that is part of a pipeline, use ss-vm --debug-port.
    """
    from pipebee.ss.debug.launching import Launching
    from pipebee.ss.debug.streams import standard_wire
    from pipebee.ss.moving import anchor

    if flags["dry_run"]:
        raise click.UsageError("a dry run has nothing to step through; use ss-vm --dry-run")
    flags["config"], flags["model"] = anchor(flags["config"], flags["model"])

    def new_client(model: str | None, max_cost: float | None) -> "Client":
        from pipebee.commands.run import Run

        ceiling = min((usd for usd in (max_cost, flags["max_cost"]) if usd is not None), default=None)
        own = {"model": model or flags["model"], "max_cost": ceiling, "verbose": False}  # no progress bar
        return Run.of("ss-vm", flags | own).client

    if port is not None:
        from pipebee.ss.debug.port import forked

        wire = forked(port, lambda line: say("ss-debug", line))
    elif os.isatty(0):
        raise click.UsageError("this command is for an editor to start; or give it a --port to connect to")
    else:
        wire = standard_wire()
    Launching(wire, new_client, jobs=flags["jobs"], strict=strict).serve()
