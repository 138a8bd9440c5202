"""ai-dedupe: drop records that repeat an earlier one."""

from typing import Any

import click

from pipebee.commands import options
from pipebee.commands.base import command


@command(
    examples=[
        "ai-dedupe tickets.jsonl",
        'ai-dedupe --groups "the same book, in any edition" -f title books.csv',
    ]
)
@click.argument("hint", required=False)
@options.flag("--groups", help="Keep every record, and add the number of its group.")
@options.into
@options.candidates
@options.records
@options.pack
@options.threshold
@options.embed_model
@options.cluster
@options.model
def main(hint: str | None, **flags: Any) -> int:
    """Keep the first of each group of records that mean the same. Streams.

    HINT says what counts as the same. Records come from FILES, else from standard input.
    """
    from pipebee.commands.run import Run
    from pipebee.ops.dedupe import dedupe

    with Run.of("ai-dedupe", flags) as run:
        hint = run.hint_or_file(hint)
        return run.write(dedupe(run.read(), run.client, hint=hint, **flags))
