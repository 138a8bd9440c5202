"""ai-map: apply an instruction to each record."""

import click

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.asking import AskOptions
from pipebee.service.operators import MapOptions


@command(
    examples=[
        'cat docs/*.md | ai-map "summarize"',
        'ai-map "translate {title} into French" --as title_fr books.csv',
        'ai-map "who wrote this?" --schema name:string,age:int letters.jsonl',
        "ai-map -t translate to=French tickets.jsonl",
    ]
)
@click.argument("instruction", required=False)
@flags.named(AskOptions, "template")
@flags.records(MapOptions, also="batch cluster")
def main(run: Run, options: MapOptions, instruction: str | None, template: str | None) -> int:
    """Apply INSTRUCTION to each record. Streams.

    The answer replaces text. With --schema, text stays and the schema's fields are added. {name} in
    INSTRUCTION is that field of the record. Records come from FILES, else from standard input.
    """
    from pipebee.ops.map import targets

    schema, values = options.parsed_schema, None
    if template:
        from pipebee.llm import templates

        given, run.files = templates.assignments([*filter(None, [instruction]), *run.files])
        saved = templates.load(template, run.client.config, given)
        options.instruction, options.parsed_schema, values = saved.instruction, schema or saved.schema, saved.values
    elif instruction is None:
        raise click.UsageError("give an INSTRUCTION or a template")
    else:
        flags.prose(instruction, "INSTRUCTION")
    mapped = options.apply(run.read(), run.client, values)
    return run.write(mapped, raw_fields=targets(options.parsed_schema, options.as_))
