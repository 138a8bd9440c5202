"""ai-image: make, edit and vary pictures."""

from typing import Any

import click

from pipebee.commands import media, options
from pipebee.commands.base import command

_picture = click.Path(readable=False)


@command(
    examples=[
        'ai-image "a bee on a copper pipe" -o poster.png',
        'ai-image "add a red hat" --edit photo.png --mask mask.png',
        "ai-image --vary photo.png --count 3 -o variations/",
        'ai-image "a cover for {title}" -o "covers/{title}.png" books.csv',
    ]
)
@click.argument("prompt", required=False)
@click.option("--edit", type=_picture, metavar="FILE", help="Change this picture as the prompt says.")
@click.option("--mask", type=_picture, metavar="FILE", help="With --edit: a PNG, transparent where it may change.")
@click.option("--vary", type=_picture, metavar="FILE", help="Make a variation of this picture. Needs no prompt.")
@click.option(
    "--reference", "references", type=_picture, multiple=True, metavar="FILE", help="A picture to go by. Repeatable."
)
@options.whole_number("--count", default=1, help="How many pictures for each prompt.")
@click.option("--size", metavar="SIZE", help="WIDTHxHEIGHT; for gemini also 16:9 or 2K.")
@click.option("--quality", metavar="LEVEL", help="low, medium, high, xhigh or max.")
@options.flag("--transparent", help="Leave the background transparent.")
@media.format
@media.output
@options.into
@options.records
@options.model
def main(prompt: str | None, **flags: Any) -> int:
    """Make a picture of PROMPT, or of each record, and write a record with its path. Streams.

    Records are read, from FILES or standard input, when there is no PROMPT, or when it or a picture's name
    holds a {field}. No file is replaced without --force, and one that is already made is not paid for again.
    """
    from pipebee.commands.run import Run
    from pipebee.core.template import Template
    from pipebee.media.image import draw

    with Run.of("ai-image", flags) as run:
        prompt = media.text_argument(run, prompt)
        texts = (prompt, flags["edit"], flags["mask"], flags["vary"], *flags["references"])
        if any(Template(text).fields for text in texts if text) or not (prompt or flags["vary"]):
            records = media.text_or_records(run, "")
        elif run.files:
            raise click.UsageError("give one prompt, in quotes; to use records, put a {field} in it")
        else:
            records = run.given([{"text": prompt} if prompt else {}])
        return run.write(draw(records, run.client, prompt=prompt, **flags), raw_fields=[flags["into"] or "path"])
