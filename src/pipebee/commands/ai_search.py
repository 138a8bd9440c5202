"""ai-search: find the records nearest to a query."""

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.retrieval import SearchOptions


@command(
    examples=[
        'ai-search "lost card" --top 3 tickets.jsonl',
        'ai-chunk docs/*.md | ai-embed | ai-search -r "how long are responses cached?"',
    ]
)
@flags.leading("query")
@flags.records(SearchOptions, without="options")
def main(run: Run, options: SearchOptions) -> int:
    """Write the 10 records nearest in meaning to QUERY, with score. Holds only those.

    Records may come from ai-embed, or be embedded here. They come from FILES, else from standard input.
    """
    return run.write(options.apply(run.read(), run.client))
