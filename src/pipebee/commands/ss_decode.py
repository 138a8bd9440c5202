"""ss-decode: compile a .ss script."""

import contextlib
import functools
from collections.abc import Iterator

import click

from pipebee.commands import flags
from pipebee.commands.base import command, say
from pipebee.commands.run import Run

strict = flags.flag("--strict", help="Refuse vibe lines, and so never ask a model to read the script.")


@contextlib.contextmanager
def showing_problems(name: str) -> Iterator[None]:
    """Print each problem of a script, with its line and a caret, and exit."""
    from pipebee.core.writer import Output
    from pipebee.ss.errors import DecodeError

    try:
        yield
    except DecodeError as error:
        for problem in error.problems:
            say(name, str(problem))
            Output(2).write_text(f"{problem.excerpt()}\n")
        raise click.exceptions.Exit(error.exit_status) from None


@command(
    examples=[
        'ss-decode agents/triage.ss | ss-vm "My card was charged twice"',
        "ss-decode --check agents/extract.ss",
        "ss-decode --disassemble agents/triage.ss",
    ],
    summary=False,
)
@click.argument("file", default="-", type=click.Path(readable=False, allow_dash=True))
@flags.flag("--check", help="Write no IR. Report errors, and warn of model calls in loops.")
@flags.flag("--connect", help="With --check: start the script's servers and Python files, to check the names of tools.")
@flags.flag("--disassemble", help="Print the IR for people.")
@strict
@flags.asking()
def main(run: Run, file: str, check: bool, connect: bool, disassemble: bool, strict: bool) -> int:
    """Compile the script in FILE, else on standard input, to the IR that ss-vm runs.

    A model is asked only to rewrite vibe lines, which are prose in place of a statement.
    """
    import os

    from pipebee.core.source import Source
    from pipebee.ss.language.decode import decode, load

    if connect and not check:
        raise click.UsageError("--connect goes with --check")
    if file == "-" and os.isatty(0):
        raise click.UsageError("name a script, or pipe one in")
    with contextlib.ExitStack() as stack, showing_problems("ss-decode"):
        with_summary = functools.cache(lambda: stack.enter_context(run))  # a run that asks nothing says nothing
        if run.dry_run or run.verbose:
            with_summary()
        client = None if strict else lambda: with_summary().client
        program = decode(Source(0, "stdin").text(), "stdin", ".", client) if file == "-" else load(file, client)
        if check:
            from pipebee.ss.vm.forecast import loop_warnings
            from pipebee.ss.vm.host import Host
            from pipebee.ss.vm.tool_check import check_tools

            with Host(program, lambda: run.client) as host:
                for warning in check_tools(host, connect=connect):
                    run.say(warning)
            for warning in loop_warnings(program, run.client):
                run.say(warning)
        if disassemble:
            from pipebee.ss.language.listing import disassemble as listing

            run.output.write_text("".join(f"{line}\n" for line in listing(program)))
        elif not (check or run.dry_run):
            run.output.write_json(program.records())
    return 0
