"""ai-moderate: flag harmful text."""

from typing import Any

import click

from pipebee.commands import media, options
from pipebee.commands.base import command


@command(
    examples=[
        'ai-moderate "I will find you"',
        'ai-moderate --only clean tickets.jsonl | ai-map "draft a reply"',
    ]
)
@click.argument("text", required=False)
@click.option("--only", type=click.Choice(["flagged", "clean"]), help="Write just these records, unchanged.")
@options.into
@options.records
@options.pack
@options.model
def main(text: str | None, **flags: Any) -> int:
    """Add flagged, categories and scores to TEXT, or to each record. Streams.

    Without TEXT, records come from FILES, else from standard input.
    """
    from pipebee.commands.run import Run
    from pipebee.media.moderate import moderate

    with Run.of("ai-moderate", flags) as run:
        records = media.text_or_records(run, media.text_argument(run, text))
        shown = [] if flags["only"] else [flags["into"] or "flagged"]
        return run.write(moderate(records, run.client, **flags), raw_fields=shown)
