"""ai-join: pair records with those of a file."""

from typing import Any

import click

from pipebee.commands import options
from pipebee.commands.base import command
from pipebee.core.split import FORMS


@command(
    examples=[
        'ai-join "b answers a" notes.md < tickets.jsonl',
        'ai-join --left "a is about the book b" --other-field title books.csv letters.jsonl',
    ]
)
@options.leading("criterion")
@click.argument("file", type=click.Path(readable=False))
@options.flag("--left", help="Also write the records that have no match.")
@click.option("--other-field", "other_fields", multiple=True, metavar="NAME", help="Like -f, for the records of FILE.")
@click.option("--other-split", type=click.Choice(FORMS), default="auto", metavar="FORM", help="Like --split, for FILE.")
@options.into
@options.candidates
@options.records
@options.pack
@options.threshold
@options.embed_model
@options.cluster
@options.model
def main(criterion: str, file: str, other_split: str, **flags: Any) -> int:
    """Pair each record with those of FILE that meet CRITERION. Holds FILE, and streams the rest.

    Each pair is written as the record, with the one from FILE under match. CRITERION may call them a and
    b. Records come from FILES, else from standard input.
    """
    from pipebee.commands.run import Run
    from pipebee.core.reader import Reader
    from pipebee.ops.join import join

    with Run.of("ai-join", flags) as run:
        if file == "-" and "-" in (run.files or ["-"]):
            raise click.UsageError("standard input cannot be both sides of the join")
        others = Reader([file], other_split, run.encoding)
        return run.write(join(run.read(also=[file]), criterion, others, run.client, **flags))
