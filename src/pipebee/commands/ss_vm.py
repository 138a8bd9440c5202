"""ss-vm: run a .ss program."""

import contextlib
import os
import threading
from typing import TYPE_CHECKING, Any

import click

from pipebee.commands import options
from pipebee.commands.base import command, say
from pipebee.commands.ss_decode import showing_problems, strict

if TYPE_CHECKING:
    from pipebee.commands.run import Run
    from pipebee.core.records import Batches, Stream
    from pipebee.ss.language.ir import Program


@command(
    examples=[
        'ss-decode agents/triage.ss | ss-vm "My card was charged twice"',
        "ss-vm -p agents/extract.ss --input folder=docs --journal extract.journal",
        "ss-vm -p agents/triage.ss --each < tickets.jsonl",
    ]
)
@click.argument("arguments", nargs=-1, metavar="[ARG]...")
@click.option("-p", "--program", "path", type=click.Path(readable=False), metavar="FILE", help="A script, or its IR.")
@click.option("--input", "named", multiple=True, metavar="NAME=VALUE", help="Set an input by name. Repeatable.")
@options.flag("--each", help="With -p: run once for each input record, with its fields as inputs.")
@options.flag("--registers", help="Add the registers to the result.")
@options.flag("--events", help="Print each call and result as a record; the last is the outcome.")
@click.option(
    "--journal",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Keep the results of calls here, and go on from those that it has.",
)
@options.whole_number(
    "--debug-port", least=0, most=65535, help="Wait for a debugger on this loopback port. 0 picks one."
)
@strict
@options.into
@options.reading
@options.writing
@options.failing
@options.model
def main(arguments: tuple[str, ...], path: str | None, named: tuple[str, ...], strict: bool, **flags: Any) -> int:
    """Run the IR on standard input, or the program in a file, and write one record with its outputs.

    ARGs fill the script's inputs in order, and the first is also $prompt. Calls that do not depend on one
    another run at once; the outcome is that of -j 1.
    """
    from pipebee.commands.run import Run
    from pipebee.core.source import Source
    from pipebee.ss.language import ir
    from pipebee.ss.vm.inputs import by_name

    run = Run.of("ss-vm", flags)
    if not path and (flags["each"] or os.isatty(0)):
        raise click.UsageError("usage: ss-decode FILE | ss-vm [ARG]..., or ss-vm -p FILE [--each] [ARG]...")
    if not all("=" in each for each in named):
        raise click.UsageError("--input takes NAME=VALUE")
    if (flags["into"] or run.rejects) and not flags["each"]:
        raise click.UsageError("--as and --rejects go with --each")
    if flags["each"] and flags["debug_port"] is not None:
        raise click.UsageError("--debug-port is for one run, and cannot go with --each")
    if flags["events"] and (run.raw or run.null or run.csv):
        raise click.UsageError("--events cannot go with --raw, -0 or --csv")
    with run, showing_problems("ss-vm"):
        if path:
            from pipebee.ss.language.decode import load

            program = load(path, None if strict else lambda: run.client)
        else:
            program = ir.read(Source(0, "stdin").text(), "stdin")
        if flags["each"] and all(each.type != "file" for each in program.inputs):
            run.files = [word for word in arguments if word.endswith((".jsonl", ".csv", ".tsv"))]
            arguments = tuple(word for word in arguments if word not in run.files)
        given = by_name(program, arguments, dict(each.split("=", 1) for each in named))
        if run.dry_run:
            from pipebee.ss.vm.forecast import estimate

            runs = sum(map(len, run.read())) if flags["each"] else 1
            say("ss-vm", f"dry run: {estimate(program, run.client, runs)}")
            run.dry_run = run.client.totals.requests > 0  # the summary has only vibe lines to add
            return 0
        return _run(run, program, given, **flags)


def _run(
    run: "Run",
    program: "Program",
    given: dict[str, Any],
    *,
    each: bool,
    registers: bool,
    events: bool,
    journal: str | None,
    into: str | None,
    debug_port: int | None,
) -> int:
    from pipebee.core.records import Record
    from pipebee.ss.vm.host import Host, to_stderr
    from pipebee.ss.vm.inputs import bind
    from pipebee.ss.vm.machine import Machine
    from pipebee.ss.vm.progress import Progress

    if registers and any(output.name == "registers" for output in program.outputs):
        raise click.UsageError("--registers would overwrite the output of that name")
    if any(imported["kind"] == "tools" for imported in program.having("IMPORT")):
        run.output.keep_to_ourselves()
    inputs = None if each else bind(program, given)
    progress = Progress(lambda line: say("ss-vm", line), each_call=not each) if run.verbose or os.isatty(2) else None

    writing = threading.RLock()

    def on_event(event: dict[str, Any]) -> None:
        if progress:
            progress(event)
        if events:
            with writing:
                run.output.write_json([event])

    def between_events(batches: "Batches") -> "Stream":
        for batch in batches:
            with writing:
                yield batch

    with Host(program, lambda: run.client, jobs=run.jobs, on_event=on_event) as host:
        if journal:
            host.keep_journal(journal, inputs)
        try:
            if inputs is None:
                from pipebee.ss.vm.each import run_each

                batches = run_each(run.read(), host, given, into=into, with_registers=registers)
                with contextlib.closing(between_events(batches)) as stream:
                    return run.write(stream)
            if debug_port is None:
                outcome = Machine(host, inputs).run()
            else:
                from pipebee.ss.debug.attaching import run_attached

                outcome = run_attached(host, inputs, debug_port, lambda line: say("ss-vm", line))
            record = outcome.record(with_registers=registers)
            return run.write([[Record({"event": "done", **record} if events else record)]])
        finally:
            for line in progress.table(host.usage()) if progress else ():
                to_stderr(line)
