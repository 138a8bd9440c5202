"""ai-map: apply an instruction to each record."""

from typing import Any

import click

from pipebee.commands import options
from pipebee.commands.base import command


@command(
    examples=[
        'cat docs/*.md | ai-map "summarize"',
        'ai-map "translate {title} into French" --as title_fr books.csv',
        'ai-map "who wrote this?" --schema name:string,age:int letters.jsonl',
        "ai-map -t translate to=French tickets.jsonl",
    ]
)
@click.argument("instruction", required=False)
@options.template
@options.into
@options.schema
@options.max_tokens
@options.records
@options.attaching
@options.pack
@options.batch
@options.cluster
@options.model
def main(instruction: str | None, template: str | None, schema: str | None, **flags: Any) -> int:
    """Apply INSTRUCTION to each record. Streams.

    The answer replaces text. With --schema, text stays and the schema's fields are added. {name} in
    INSTRUCTION is that field of the record. Records come from FILES, else from standard input.
    """
    from pipebee.commands.run import Run
    from pipebee.llm.schema import Schema
    from pipebee.ops.map import targets, transform

    shape = None if schema is None else Schema.parse(schema)
    with Run.of("ai-map", flags) as run:
        if template:
            from pipebee.llm import templates

            values, run.files = templates.assignments([*filter(None, [instruction]), *run.files])
            saved = templates.load(template, run.client.config, values)
            instruction, shape, flags["values"] = saved.instruction, shape or saved.schema, saved.values
        elif instruction is None:
            raise click.UsageError("give an INSTRUCTION or a template")
        else:
            options.prose(instruction, "INSTRUCTION")
        flags["attaching"] = run.attaching(flags)
        mapped = transform(run.read(), instruction, run.client, schema=shape, **flags)
        return run.write(mapped, raw_fields=targets(shape, flags["into"]))
