"""The input of the media commands, which take arguments in place of records."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from pipebee.commands.run import Run

if TYPE_CHECKING:
    from pipebee.core.records import Batches

_RECORD_FILES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt")


def text_argument(run: Run, word: str | None) -> str:
    """The first argument, unless it names a file of records."""
    if word is not None and not word.strip():
        raise click.UsageError("the argument is empty")
    return run.hint_or_file(word)


def text_or_records(run: Run, text: str) -> "Batches":
    if text and run.files:
        raise click.UsageError("give one text, in quotes, or files of records")
    return run.given([{"text": text}]) if text else run.read()


def paths_or_records(run: Run, paths: Sequence[str], *, lists: bool = False) -> "Batches":
    """A record for each path, else those on standard input. With `lists`, the paths may be files of records."""
    from pipebee.media.inputs import Argument, check_named

    if not paths or list(paths) == ["-"] or (lists and all(path.lower().endswith(_RECORD_FILES) for path in paths)):
        run.files = paths
        return run.read()
    check_named(paths)
    return run.given([Argument(path=path) for path in paths], also=paths)
