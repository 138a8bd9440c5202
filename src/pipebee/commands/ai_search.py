"""ai-search: find the records nearest to a query."""

from typing import Any

from pipebee.commands import options
from pipebee.commands.base import command


@command(
    examples=[
        'ai-search "lost card" --top 3 tickets.jsonl',
        'ai-chunk docs/*.md | ai-embed | ai-search -r "how long are responses cached?"',
    ]
)
@options.leading("query")
@options.top
@options.into
@options.records
@options.embedder
def main(query: str, **flags: Any) -> int:
    """Write the 10 records nearest in meaning to QUERY, with score. Holds only those.

    Records may come from ai-embed, or be embedded here. They come from FILES, else from standard input.
    """
    from pipebee.commands.run import Run
    from pipebee.ops.search import search

    with Run.of("ai-search", flags) as run:
        return run.write(search(run.read(), query, run.client, **flags))
