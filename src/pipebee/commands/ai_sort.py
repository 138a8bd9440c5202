"""ai-sort: order records by a criterion."""

from typing import Any

from pipebee.commands import options
from pipebee.commands.base import command


@command(
    examples=[
        'ai-sort "most urgent first" --top 10 tickets.jsonl',
    ]
)
@options.leading("criterion")
@options.top
@options.records
@options.cluster
@options.model
def main(criterion: str, **flags: Any) -> int:
    """Write the records best first by CRITERION, unchanged. Buffers.

    Records come from FILES, else from standard input.
    """
    from pipebee.commands.run import Run
    from pipebee.ops.sort import sort

    with Run.of("ai-sort", flags) as run:
        return run.write(sort(run.read(), criterion, run.client, **flags))
