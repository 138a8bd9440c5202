"""ai-reduce: fold records into one."""

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.operators import ReduceOptions


@command(
    examples=[
        'ai-reduce -r "list the main complaints" tickets.jsonl',
        'ai-reduce "summarize" --by subject tickets.jsonl',
    ]
)
@flags.leading("instruction")
@flags.records(ReduceOptions, also="cluster")
def main(run: Run, options: ReduceOptions) -> int:
    """Apply INSTRUCTION to all the records together, however many. Writes at the end.

    Records come from FILES, else from standard input.
    """
    from pipebee.ops.map import targets

    raw_fields = targets(options.parsed_schema, options.as_)
    return run.write(options.apply(run.read(), run.client), raw_fields)
