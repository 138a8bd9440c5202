"""ai-filter: keep the records that meet a criterion."""

from pipebee.commands import flags
from pipebee.commands.base import command
from pipebee.commands.run import Run
from pipebee.service.operators import FilterOptions


@command(
    examples=[
        'cat docs/*.md | ai-filter "about caching"',
        'ai-filter -q "reports data loss" app.log && echo "look at the log"',
        'ls *.png | ai-filter -a text -r "shows a bee"',
    ]
)
@flags.leading("criterion")
@flags.named(FilterOptions, "invert")
@flags.flag("-q", "--quiet", help="Print nothing; exit 0 at the first match, 1 if there is none.")
@flags.records(FilterOptions, also="embed_model batch cluster")
def main(run: Run, options: FilterOptions, quiet: bool) -> int:
    """Keep the records that meet CRITERION, unchanged and in order. Streams.

    Records come from FILES, else from standard input.
    """
    if quiet:
        options.limit = 1
    kept = options.apply(run.read(), run.client)
    return run.find_any(kept) if quiet else run.write(kept)
