"""pipebee files: the files that are stored with a provider."""

from typing import TYPE_CHECKING, Any

import click

from pipebee.commands import media, options
from pipebee.commands.base import Group

if TYPE_CHECKING:
    from pipebee.commands.run import Run
    from pipebee.core.records import Batches

_NAME = "pipebee files"
_provider = options.stack(
    click.option("-m", "--model", metavar="PROVIDER", help="The provider: anthropic, openai or compat."),
    options.spending,
)
_purpose = click.option("--purpose", metavar="NAME", help="OpenAI's purpose, such as batch or user_data.")
_ids = click.argument("ids", nargs=-1)


def _ids_or_records(run: "Run", ids: tuple[str, ...]) -> "Batches":
    return run.given([{"id": id} for id in ids]) if ids else run.read()


@click.group("files", cls=Group, examples=["pipebee files upload notes.md", "pipebee files list -m openai"])
def main() -> None:
    """Upload, list, get and delete files at Anthropic or OpenAI."""


@main.command(examples=["pipebee files upload -m anthropic notes.md photo.png"])
@click.argument("paths", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@_purpose
@options.into
@media.naming("the file's path")
@_provider
def upload(paths: tuple[str, ...], **flags: Any) -> int:
    """Upload PATHS, or the file that each record on standard input names.

    A file that was uploaded before, and is still there, is not sent again.
    """
    from pipebee.commands.run import Run
    from pipebee.media.files import Store

    with Run.of(_NAME, flags) as run:
        uploaded = Store(run.client).upload(media.paths_or_records(run, paths), **flags)
        return run.write(uploaded, raw_fields=[flags["into"] or "id"])


@main.command("list", examples=["pipebee files list -m openai --purpose batch"])
@_purpose
@options.writing
@_provider
def list_files(purpose: str | None, **flags: Any) -> int:
    """Write a record for each stored file."""
    from pipebee.commands.run import Run
    from pipebee.core.records import Record
    from pipebee.media.files import Store

    with Run.of(_NAME, flags) as run:
        pages = Store(run.client).listed(purpose)
        return run.write(([Record(file) for file in page] for page in pages), raw_fields=["id"])


@main.command(examples=["pipebee files upload notes.md | pipebee files get -o downloads/"])
@_ids
@media.saving("Download the content: a folder, or a name with {filename} or {id}.")
@media.naming("the id")
@_provider
def get(ids: tuple[str, ...], **flags: Any) -> int:
    """Describe the files IDS, or those of the records on standard input."""
    from pipebee.commands.run import Run
    from pipebee.media.files import Store

    with Run.of(_NAME, flags) as run:
        found = Store(run.client).get(_ids_or_records(run, ids), **flags)
        return run.write(found, raw_fields=["path" if flags["output"] else "id"])


@main.command(examples=["pipebee files upload notes.md | pipebee files delete"])
@_ids
@media.naming("the id")
@_provider
def delete(ids: tuple[str, ...], **flags: Any) -> int:
    """Delete the files IDS, or those of the records on standard input."""
    from pipebee.commands.run import Run
    from pipebee.media.files import Store

    with Run.of(_NAME, flags) as run:
        return run.write(Store(run.client).delete(_ids_or_records(run, ids), **flags), raw_fields=["id"])
