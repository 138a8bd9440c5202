"""ss-vm: run a .ss program."""

import contextlib
import os
import threading
from typing import TYPE_CHECKING, Annotated, Any

import click

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.commands.ss_decode import showing_problems, strict
from pipebee.service.base import Flag, whole
from pipebee.service.options import As, MaxTokens, ModelOptions, StreamOptions

if TYPE_CHECKING:
    from pipebee.core.records import Batches, Stream
    from pipebee.ss.language.ir import Program


class VmOptions(ModelOptions):
    """The options of `ss-vm`."""

    program: Annotated[str | None, Flag("-p --program FILE", "A script, or its IR.", is_path=True)] = None
    inputs: Annotated[tuple[str, ...], Flag("--input NAME=VALUE", "Set an input by name. Repeatable.")] = ()
    each: Annotated[bool, Flag("--each", "With -p: run once for each input record, with its fields as inputs.")] = False
    registers: Annotated[bool, Flag("--registers", "Add the registers to the result.")] = False
    events: Annotated[bool, Flag("--events", "Print each call and result as a record; the last is the outcome.")] = (
        False
    )
    journal: Annotated[
        str | None,
        Flag("--journal FILE", "Keep the results of calls here, and go on from those that it has.", is_path=True),
    ] = None
    debug_port: Annotated[
        int | None,
        Flag("--debug-port N", "Wait for a debugger on this loopback port. 0 picks one.", within=whole(0, 65535)),
    ] = None
    max_tokens: MaxTokens = None
    as_: As = None


@command(
    examples=[
        'ss-decode agents/triage.ss | ss-vm "My card was charged twice"',
        "ss-vm -p agents/extract.ss --input folder=docs --journal extract.journal",
        "ss-vm -p agents/triage.ss --each < tickets.jsonl",
    ]
)
@click.argument("arguments", nargs=-1, metavar="[ARG]...")
@flags.named(VmOptions, "program inputs each registers events journal debug_port max_tokens")
@strict
@flags.of(VmOptions, StreamOptions)
def main(run: Run, options: VmOptions, arguments: tuple[str, ...], strict: bool) -> int:
    """Run the IR on standard input, or the program in a file, and write one record with its outputs.

    ARGs fill the script's inputs in order, and the first is also $prompt. Calls that do not depend on one
    another run at once; the outcome is that of -j 1.
    """
    from pipebee.core.source import Source
    from pipebee.ss.language import ir
    from pipebee.ss.vm.inputs import by_name

    if not options.program and (options.each or os.isatty(0)):
        raise click.UsageError("usage: ss-decode FILE | ss-vm [ARG]..., or ss-vm -p FILE [--each] [ARG]...")
    if not all("=" in each for each in options.inputs):
        raise click.UsageError("--input takes NAME=VALUE")
    if (options.as_ or run.rejects) and not options.each:
        raise click.UsageError("--as and --rejects go with --each")
    if options.each and options.debug_port is not None:
        raise click.UsageError("--debug-port is for one run, and cannot go with --each")
    if options.events and (run.raw or run.null or run.csv):
        raise click.UsageError("--events cannot go with --raw, -0 or --csv")
    with showing_problems("ss-vm"):
        if options.program:
            from pipebee.ss.language.decode import load

            program = load(options.program, None if strict else lambda: run.client)
        else:
            program = ir.read(Source(0, "stdin").text(), "stdin")
        if options.each and all(each.type != "file" for each in program.inputs):
            run.files = [word for word in arguments if word.endswith((".jsonl", ".csv", ".tsv"))]
            arguments = tuple(word for word in arguments if word not in run.files)
        given = by_name(program, arguments, dict(each.split("=", 1) for each in options.inputs))
        if run.dry_run:
            from pipebee.ss.vm.forecast import estimate

            runs = sum(map(len, run.read())) if options.each else 1
            run.say(f"dry run: {estimate(program, run.client, runs)}")
            run.dry_run = run.client.totals.requests > 0  # the summary has only vibe lines to add
            return 0
        return _run(run, options, program, given)


def _run(run: Run, options: VmOptions, program: "Program", given: dict[str, Any]) -> int:
    from pipebee.core.records import Record
    from pipebee.ss.vm.host import Host, to_stderr
    from pipebee.ss.vm.inputs import bind
    from pipebee.ss.vm.machine import Machine
    from pipebee.ss.vm.progress import Progress

    if options.registers and any(output.name == "registers" for output in program.outputs):
        raise click.UsageError("--registers would overwrite the output of that name")
    if any(imported.kind == "tools" for imported in program.imports.values()):
        run.output.redirect_stdout()
    inputs = None if options.each else bind(program, given)
    progress = Progress(run.say, each_call=not options.each) if run.verbose or os.isatty(2) else None

    writing = threading.RLock()

    def on_event(event: dict[str, Any]) -> None:
        if progress:
            progress(event)
        if options.events:
            with writing:
                run.output.write_json([event])

    def between_events(batches: "Batches") -> "Stream":
        for batch in batches:
            with writing:
                yield batch

    with Host(program, lambda: run.client, jobs=options.jobs, max_tokens=options.max_tokens, on_event=on_event) as host:
        if options.journal:
            host.keep_journal(options.journal, inputs)
        try:
            if inputs is None:
                from pipebee.ss.vm.each import run_each

                batches = run_each(run.read(), host, given, into=options.as_, with_registers=options.registers)
                with contextlib.closing(between_events(batches)) as stream:
                    return run.write(stream)
            if options.debug_port is None:
                outcome = Machine(host, inputs).run()
            else:
                from pipebee.ss.debug.attach import run_attached

                outcome = run_attached(host, inputs, options.debug_port, run.say)
            record = outcome.record(with_registers=options.registers)
            return run.write([[Record({"event": "done", **record} if options.events else record)]])
        finally:
            for line in progress.table(host.usage()) if progress else ():
                to_stderr(line)
