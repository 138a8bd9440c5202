"""What the media commands share: flags, and taking arguments in place of records."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from pipebee.commands import options
from pipebee.commands.base import Decorator

if TYPE_CHECKING:
    from pipebee.commands.run import Run
    from pipebee.core.records import Batches

_RECORD_FILES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt")


def saving(help: str) -> Decorator:
    return options.stack(
        click.option("-o", "--output", type=click.Path(readable=False), metavar="PATH", help=help),
        options.flag("--force", help="Replace a file that is in the way."),
    )


def naming(what: str) -> Decorator:
    """The flags of a command whose records name a file."""
    field = click.option("-f", "--field", "fields", multiple=True, metavar="NAME", help=f"The field that holds {what}.")
    return options.stack(field, options.reading, options.writing, options.failing)


output = saving("A folder, or a file's name. Either may hold {field}s.")
format = click.option("--format", metavar="ENDING", help="The file format, if -o does not show it.")


def text_argument(run: "Run", word: str | None) -> str:
    """The first argument, unless it names a file of records."""
    if word is not None and not word.strip():
        raise click.UsageError("the argument is empty")
    return run.hint_or_file(word)


def text_or_records(run: "Run", text: str) -> "Batches":
    if text and run.files:
        raise click.UsageError("give one text, in quotes, or files of records")
    return run.given([{"text": text}]) if text else run.read()


def paths_or_records(run: "Run", paths: Sequence[str], *, lists: bool = False) -> "Batches":
    """A record for each path, else those on standard input. With `lists`, the paths may be files of records."""
    from pipebee.media.inputs import check_named

    if not paths or list(paths) == ["-"] or (lists and all(path.lower().endswith(_RECORD_FILES) for path in paths)):
        run.files = paths
        return run.read()
    check_named(paths)
    return run.given([{"path": path} for path in paths], also=paths)
