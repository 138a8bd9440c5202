"""ai-speak: read text aloud into sound files."""

from typing import Any

import click

from pipebee.commands import media, options
from pipebee.commands.base import command


@command(
    examples=[
        'ai-speak "The build is green." -o green.wav',
        'ai-speak --style "calm and slow" -o "calls/{id}.wav" tickets.jsonl',
        "ai-speak --split whole notes.md",
    ]
)
@click.argument("text", required=False)
@click.option("--voice", metavar="NAME", help="One of the provider's voices.")
@click.option("--style", metavar="WORDS", help="How to say it.")
@click.option("--speed", type=options.Number(0.25, 4), metavar="FACTOR", help="For compat: from 0.25 to 4.")
@media.format
@media.output
@options.into
@options.records
@options.model
def main(text: str | None, **flags: Any) -> int:
    """Read TEXT, or each record, aloud, and write a record with the sound file's path. Streams.

    Without TEXT, records come from FILES, else from standard input. No file is replaced without --force, and one
    that is already made is not paid for again.
    """
    from pipebee.commands.run import Run
    from pipebee.media.speak import speak

    with Run.of("ai-speak", flags) as run:
        records = media.text_or_records(run, media.text_argument(run, text))
        return run.write(speak(records, run.client, **flags), raw_fields=[flags["into"] or "path"])
