"""ai-join: pair records with those of a file."""

import click

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.core.split import FORMS
from pipebee.service.operators import JoinOptions


@command(
    examples=[
        'ai-join "b answers a" notes.md < tickets.jsonl',
        'ai-join --left "a is about the book b" --other-field title books.csv letters.jsonl',
    ]
)
@flags.leading("criterion")
@click.argument("file", type=click.Path(readable=False))
@flags.named(JoinOptions, "left other_fields")
@click.option("--other-split", type=click.Choice(FORMS), default="auto", metavar="FORM", help="Like --split, for FILE.")
@flags.records(JoinOptions, also="embed_model cluster")
def main(run: Run, options: JoinOptions, file: str, other_split: str) -> int:
    """Pair each record with those of FILE that meet CRITERION. Holds FILE, and streams the rest.

    Each pair is written as the record, with the one from FILE under match. CRITERION may call them a and
    b. Records come from FILES, else from standard input.
    """
    if file == "-" and "-" in (run.files or ["-"]):
        raise click.UsageError("standard input cannot be both sides of the join")
    others = run.reader([file], other_split)
    return run.write(options.apply(run.read(also=[file]), run.client, others))
