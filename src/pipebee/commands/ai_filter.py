"""ai-filter: keep the records that meet a criterion."""

from typing import Any

import click

from pipebee.commands import options
from pipebee.commands.base import command


@command(
    examples=[
        'cat docs/*.md | ai-filter "about caching"',
        'ai-filter -q "reports data loss" app.log && echo "look at the log"',
        'ls *.png | ai-filter -a text -r "shows a bee"',
    ]
)
@options.leading("criterion")
@options.flag("--invert", help="Keep the records that do not meet it.")
@options.flag("-q", "--quiet", help="Print nothing; exit 0 at the first match, 1 if there is none.")
@click.option(
    "--approx",
    type=options.Number(0.5, 1),
    metavar="TARGET",
    help="Ask about only part of the input, keeping precision and recall of at least TARGET, such as 0.9. Buffers.",
)
@options.whole_number("--seed", least=0, default=0, help="With --approx: which random sample to draw.")
@options.audit
@options.records
@options.attaching
@options.pack
@options.threshold
@options.embed_model
@options.batch
@options.cluster
@options.model
def main(criterion: str, quiet: bool, **flags: Any) -> int:
    """Keep the records that meet CRITERION, unchanged and in order. Streams.

    Records come from FILES, else from standard input.
    """
    from pipebee.commands.run import Run
    from pipebee.ops.filter import keep

    with Run.of("ai-filter", flags) as run:
        flags["attaching"] = run.attaching(flags)
        kept = keep(run.read(), criterion, run.client, cautious=quiet, **flags)
        return run.find_any(kept) if quiet else run.write(kept)
