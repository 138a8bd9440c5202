"""ai-chunk: cut texts into chunks."""

from typing import Any

import click

from pipebee.commands import options
from pipebee.commands.base import command


@command(
    examples=[
        "ai-chunk --size 500 docs/*.md | ai-embed > index.jsonl",
    ]
)
@options.whole_number("--size", default=1000, help="The most characters in a chunk (default 1000).")
@options.whole_number(
    "--overlap", least=0, help="The most characters that a chunk repeats (default a tenth of the size)."
)
@options.flag("--sliding", help="Cut at exact sizes instead of between sentences.")
@click.option("-f", "--field", default="text", metavar="NAME", help="Cut this field instead of text.")
@options.into
@options.files
@options.reading
@options.writing
@options.failing
@options.verbose
def main(**flags: Any) -> int:
    """Cut each record's text into chunks, between sentences where it can. Streams; uses no model.

    A file of text or Markdown is one record. Each chunk gets chunk (its number), start and end (its
    offsets in characters).
    """
    from pipebee.commands.run import Run
    from pipebee.ops.chunk import chunk

    with Run.of("ai-chunk", flags) as run:
        return run.write(chunk(run.read(whole_text=True), **flags))
