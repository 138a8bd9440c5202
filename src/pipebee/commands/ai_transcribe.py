"""ai-transcribe: write down what is said in recordings."""

from typing import Any

import click

from pipebee.commands import media, options
from pipebee.commands.base import command


@command(
    examples=[
        "ai-transcribe -r call.wav",
        'ls *.wav | ai-transcribe --language en -o "{stem}.txt" | ai-map "list the decisions"',
    ]
)
@click.argument("recordings", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@click.option("--language", metavar="CODE", help="The language that is spoken, such as en.")
@click.option("--hint", metavar="WORDS", help="Names and terms that may come up, with commas between.")
@media.saving("Also save each transcript: a folder, or a name with {stem} or {field}s.")
@options.into
@media.naming("the recording's path")
@options.model
def main(recordings: tuple[str, ...], **flags: Any) -> int:
    """Write a record with the path and text of each recording. Streams.

    Without RECORDINGS, each record on standard input names one, in its path or its text.
    """
    from pipebee.commands.run import Run
    from pipebee.media.transcribe import transcribe

    with Run.of("ai-transcribe", flags) as run:
        records = media.paths_or_records(run, recordings, lists=True)
        return run.write(transcribe(records, run.client, **flags), raw_fields=[flags["into"] or "text"])
