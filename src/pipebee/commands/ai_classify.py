"""ai-classify: give each record a label from a list."""

import click

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.operators import ClassifyOptions


@command(
    examples=[
        "ai-classify --into bug,billing,other tickets.jsonl",
        'ai-classify --into @labels.txt --multi "which teams must act?" < tickets.jsonl',
    ]
)
@click.argument("hint", required=False)
@flags.records(ClassifyOptions, also="batch cluster")
def main(run: Run, options: ClassifyOptions) -> int:
    """Add a label from a list to each record. Streams.

    HINT says what to go by. Records come from FILES, else from standard input.
    """
    options.hint = run.hint_or_file(options.hint)
    return run.write(options.apply(run.read(), run.client), raw_fields=[options.as_ or "label"])
