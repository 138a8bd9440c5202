"""ai-sort: order records by a criterion."""

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.operators import SortOptions


@command(
    examples=[
        'ai-sort "most urgent first" --top 10 tickets.jsonl',
    ]
)
@flags.leading("criterion")
@flags.records(SortOptions, also="cluster")
def main(run: Run, options: SortOptions) -> int:
    """Write the records best first by CRITERION, unchanged. Buffers.

    Records come from FILES, else from standard input.
    """
    return run.write(options.apply(run.read(), run.client))
