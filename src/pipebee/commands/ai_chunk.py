"""ai-chunk: cut texts into chunks."""

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.retrieval import ChunkOptions


@command(
    examples=[
        "ai-chunk --size 500 docs/*.md | ai-embed > index.jsonl",
    ]
)
@flags.records(ChunkOptions)
def main(run: Run, options: ChunkOptions) -> int:
    """Cut each record's text into chunks, between sentences where it can. Streams; uses no model.

    A file of text or Markdown is one record. Each chunk gets chunk (its number), start and end (its
    offsets in characters).
    """
    return run.write(options.apply(run.read(whole_text=True)))
