"""ai-dedupe: drop records that repeat an earlier one."""

import click

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.operators import DedupeOptions


@command(
    examples=[
        "ai-dedupe tickets.jsonl",
        'ai-dedupe --groups "the same book, in any edition" -f title books.csv',
    ]
)
@click.argument("hint", required=False)
@flags.records(DedupeOptions, also="embed_model cluster")
def main(run: Run, options: DedupeOptions) -> int:
    """Keep the first of each group of records that mean the same. Streams.

    HINT says what counts as the same. Records come from FILES, else from standard input.
    """
    options.hint = run.hint_or_file(options.hint)
    return run.write(options.apply(run.read(), run.client))
