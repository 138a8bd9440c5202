"""ai-speak: read text aloud into sound files."""

import click

from pipebee.commands import flags, media
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.media import SpeakOptions


@command(
    examples=[
        'ai-speak "The build is green." -o green.wav',
        'ai-speak --style "calm and slow" -o "calls/{id}.wav" tickets.jsonl',
        "ai-speak --split whole notes.md",
    ]
)
@click.argument("text", required=False)
@flags.records(SpeakOptions)
def main(run: Run, options: SpeakOptions, text: str | None) -> int:
    """Read TEXT, or each record, aloud, and write a record with the sound file's path. Streams.

    Without TEXT, records come from FILES, else from standard input. No file is replaced without --force, and one
    that is already made is not paid for again.
    """
    records = media.text_or_records(run, media.text_argument(run, text))
    return run.write(options.apply(records, run.client), raw_fields=[options.as_ or "path"])
