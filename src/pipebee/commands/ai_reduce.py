"""ai-reduce: fold records into one."""

from typing import Any

import click

from pipebee.commands import options
from pipebee.commands.base import command


@command(
    examples=[
        'ai-reduce -r "list the main complaints" tickets.jsonl',
        'ai-reduce "summarize" --by subject tickets.jsonl',
    ]
)
@options.leading("instruction")
@click.option("--by", multiple=True, metavar="FIELD", help="Write one record for each value of this field. Repeatable.")
@options.into
@options.schema
@options.max_tokens
@options.records
@options.cluster
@options.model
def main(instruction: str, schema: str | None, **flags: Any) -> int:
    """Apply INSTRUCTION to all the records together, however many. Writes at the end.

    Records come from FILES, else from standard input.
    """
    from pipebee.commands.run import Run
    from pipebee.llm.schema import Schema
    from pipebee.ops.map import targets
    from pipebee.ops.reduce import reduce

    shape = None if schema is None else Schema.parse(schema)
    with Run.of("ai-reduce", flags) as run:
        folded = reduce(run.read(), instruction, run.client, schema=shape, **flags)
        return run.write(folded, raw_fields=targets(shape, flags["into"]))
