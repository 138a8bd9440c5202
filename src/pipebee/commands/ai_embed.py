"""ai-embed: add an embedding to each record."""

from typing import Any

from pipebee.commands import options
from pipebee.commands.base import command


@command(
    examples=[
        "ai-embed tickets.jsonl > index.jsonl",
    ]
)
@options.into
@options.records
@options.embedder
def main(**flags: Any) -> int:
    """Add embedding and embedding_model to each record. Streams.

    A long text is embedded in pieces and pooled. Records come from FILES, else from standard input.
    """
    from pipebee.commands.run import Run
    from pipebee.ops.embed import embed

    with Run.of("ai-embed", flags) as run:
        return run.write(embed(run.read(), run.client, **flags))
