"""ai-filter: keep the records that meet a criterion."""

from typing import Any

import click

from pipebee.commands import options
from pipebee.commands.base import command


@command(
    examples=[
        'cat docs/*.md | ai-filter "about caching"',
        'ai-filter -q "reports data loss" app.log && echo "look at the log"',
    ]
)
@click.argument("criterion")
@options.flag("--invert", help="Keep the records that do not meet it.")
@options.flag("-q", "--quiet", help="Print nothing; exit 0 at the first match, 1 if there is none.")
@options.records
@options.pack
@options.threshold
@options.model
def main(criterion: str, invert: bool, quiet: bool, pack: int | None, threshold: float | None, **flags: Any) -> int:
    """Keep the records that meet CRITERION, unchanged and in order. Streams.

    Records come from FILES, else from standard input.
    """
    from pipebee.commands.run import Run
    from pipebee.ops.filter import keep

    with Run("ai-filter", **flags) as run:
        kept = keep(
            run.read(),
            criterion,
            run.client,
            fields=run.fields,
            invert=invert,
            pack=pack,
            threshold=threshold,
            cautious=quiet,
        )
        return run.find_any(kept) if quiet else run.write(kept)
