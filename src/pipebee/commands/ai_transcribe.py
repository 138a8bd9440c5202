"""ai-transcribe: write down what is said in recordings."""

import click

from pipebee.commands import flags, media
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.media import TranscribeOptions
from pipebee.service.options import StreamOptions


@command(
    examples=[
        "ai-transcribe -r call.wav",
        'ls *.wav | ai-transcribe --language en -o "{stem}.txt" | ai-map "list the decisions"',
    ]
)
@click.argument("recordings", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@flags.of(TranscribeOptions, StreamOptions)
def main(run: Run, options: TranscribeOptions, recordings: tuple[str, ...]) -> int:
    """Write a record with the path and text of each recording. Streams.

    Without RECORDINGS, each record on standard input names one, in its path or its text.
    """
    records = media.paths_or_records(run, recordings, lists=True)
    return run.write(options.apply(records, run.client), raw_fields=[options.as_ or "text"])
