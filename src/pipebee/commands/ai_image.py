"""ai-image: make, edit and vary pictures."""

import click

from pipebee.commands import flags, media
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.base import listed
from pipebee.service.media import ImageOptions


@command(
    examples=[
        'ai-image "a bee on a copper pipe" -o poster.png',
        'ai-image "add a red hat" --edit photo.png --mask mask.png',
        "ai-image --vary photo.png --count 3 -o variations/",
        'ai-image "a cover for {title}" -o "covers/{title}.png" books.csv',
    ]
)
@click.argument("prompt", required=False)
@flags.records(ImageOptions)
def main(run: Run, options: ImageOptions, prompt: str | None) -> int:
    """Make a picture of PROMPT, or of each record, and write a record with its path. Streams.

    Records are read, from FILES or standard input, when there is no PROMPT, or when it or a picture's name
    holds a {field}. No file is replaced without --force, and one that is already made is not paid for again.
    """
    from pipebee.core.template import Template

    options.prompt = prompt = media.text_argument(run, prompt)
    texts = (prompt, options.edit, options.mask, options.vary, *listed(options.references))
    if any(Template(str(text)).fields for text in texts if text) or not (prompt or options.vary):
        records = media.text_or_records(run, "")
    elif run.files:
        raise click.UsageError("give one prompt, in quotes; to use records, put a {field} in it")
    else:
        records = run.given([{"text": prompt} if prompt else {}])
    return run.write(options.apply(records, run.client), raw_fields=[options.as_ or "path"])
