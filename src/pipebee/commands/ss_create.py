"""ss-create: have a model write a .ss script."""

from typing import Any

import click

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.scripts import CreateOptions


@command(
    examples=[
        'ss-create "answer a question in three bullet points" -o bullets.ss',
        'ss-create "route a support message" -c agents -c notes.md',
        'ss-create --edit bullets.ss "answer in French"',
    ]
)
@click.argument("description")
@flags.asking(CreateOptions)
def main(run: Run, options: CreateOptions, edit: str | None, output: str | None) -> int:
    """Have a model write the script that DESCRIPTION asks for, to standard output or a new file.

    The model is shown its errors until the script decodes. The script is never run: read it before you do so.
    A change that is saved is shown as a diff on standard error.
    """
    import difflib
    import os

    from pipebee.llm.types import NotSent
    from pipebee.ss.vm.host import to_stderr

    def show_retry(event: dict[str, Any]) -> None:
        if event["event"] == "retry":
            run.say(f"asking again: {event['problems'][0]}")

    options.output = output = "-" if run.dry_run or (output is None and edit is None) else output
    options.on_event = show_retry if run.verbose or os.isatty(2) else None
    try:
        old, new = options.create(run.client)
    except NotSent:
        return 0
    if output == "-":
        run.output.write_text("" if run.dry_run else new)
    elif edit:
        before, after = (each.removesuffix("\n").split("\n") for each in (old, new))
        diff = difflib.unified_diff(before, after, edit, output or edit, lineterm="")
        to_stderr("\n".join(diff) or f"ss-create: the model left {edit} as it was")
    return 0
