"""ai-embed: add an embedding to each record."""

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.retrieval import EmbedOptions


@command(
    examples=[
        "ai-embed tickets.jsonl > index.jsonl",
    ]
)
@flags.records(EmbedOptions, without="options")
def main(run: Run, options: EmbedOptions) -> int:
    """Add embedding and embedding_model to each record. Streams.

    A long text is embedded in pieces and pooled. Records come from FILES, else from standard input.
    """
    return run.write(options.apply(run.read(), run.client))
