"""ai-classify: give each record a label from a list."""

from typing import Any

import click

from pipebee.commands import options
from pipebee.commands.base import command


@command(
    examples=[
        "ai-classify --into bug,billing,other tickets.jsonl",
        'ai-classify --into @labels.txt --multi "which teams must act?" < tickets.jsonl',
    ]
)
@click.argument("hint", required=False)
@click.option(
    "--into",
    "labels",
    required=True,
    metavar="LABELS",
    help="a,b,c or @FILE, with a label a line. A description may follow ': '.",
)
@options.flag("--multi", help="Give each a list of all the labels that apply.")
@options.into
@options.audit
@options.records
@options.attaching
@options.pack
@options.threshold
@options.batch
@options.cluster
@options.model
def main(hint: str | None, labels: str, **flags: Any) -> int:
    """Add a label from a list to each record. Streams.

    HINT says what to go by. Records come from FILES, else from standard input.
    """
    from pipebee.commands.run import Run
    from pipebee.ops.classify import classify, parse_labels

    with Run.of("ai-classify", flags) as run:
        hint = run.hint_or_file(hint)
        flags["attaching"] = run.attaching(flags)
        labelled = classify(run.read(), parse_labels(labels), run.client, hint=hint, **flags)
        return run.write(labelled, raw_fields=[flags["into"] or "label"])
