"""ai-moderate: flag harmful text."""

import click

from pipebee.commands import flags, media
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.media import ModerateOptions


@command(
    examples=[
        'ai-moderate "I will find you"',
        'ai-moderate --only clean tickets.jsonl | ai-map "draft a reply"',
    ]
)
@click.argument("text", required=False)
@flags.records(ModerateOptions)
def main(run: Run, options: ModerateOptions, text: str | None) -> int:
    """Add flagged, categories and scores to TEXT, or to each record. Streams.

    Without TEXT, records come from FILES, else from standard input.
    """
    records = media.text_or_records(run, media.text_argument(run, text))
    return run.write(options.apply(records, run.client), raw_fields=[] if options.only else [options.as_ or "flagged"])
