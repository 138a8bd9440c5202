"""pipebee files: the files that are stored with a provider."""

from typing import TYPE_CHECKING

import click

from pipebee.commands import flags, media
from pipebee.commands.base import Decorator, Group
from pipebee.commands.run import Run
from pipebee.service.media import SaveOptions, TranscribeOptions
from pipebee.service.options import RecordOptions

if TYPE_CHECKING:
    from pipebee.core.records import Batches

_provider = flags.stack(
    click.option("-m", "--model", metavar="PROVIDER", help="The provider: anthropic, openai or compat."),
    flags.asking(without="options"),
)
_purpose = click.option("--purpose", metavar="NAME", help="OpenAI's purpose, such as batch or user_data.")
_ids = click.argument("ids", nargs=-1)


def _naming(what: str) -> Decorator:
    return flags.stack(flags.named(RecordOptions, "fields", f"The field that holds {what}."), flags.streaming)


def _ids_or_records(run: Run, ids: tuple[str, ...]) -> "Batches":
    return run.given([{"id": id} for id in ids]) if ids else run.read()


@click.group("files", cls=Group, examples=["pipebee files upload notes.md", "pipebee files list -m openai"])
def main() -> None:
    """Upload, list, get and delete files at Anthropic or OpenAI."""


@main.command(examples=["pipebee files upload -m anthropic notes.md photo.png"])
@click.argument("paths", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@_purpose
@flags.as_
@flags.named(TranscribeOptions, "allow_dirs")
@_naming("the file's path")
@_provider
def upload(
    run: Run,
    paths: tuple[str, ...],
    purpose: str | None,
    as_: str | None,
    fields: tuple[str, ...],
    allow_dirs: tuple[str, ...],
) -> int:
    """Upload PATHS, or the file that each record on standard input names.

    A file that was uploaded before, and is still there, is not sent again.
    """
    from pipebee.media.files import FileStore

    uploaded = FileStore(run.client).upload(
        media.paths_or_records(run, paths), purpose=purpose, fields=fields, into=as_, allow_dirs=allow_dirs
    )
    return run.write(uploaded, raw_fields=[as_ or "id"])


@main.command("list", examples=["pipebee files list -m openai --purpose batch"])
@_purpose
@flags.writing
@_provider
def list_files(run: Run, purpose: str | None) -> int:
    """Write a record for each stored file."""
    from pipebee.core.records import Record
    from pipebee.media.files import FileStore

    pages = FileStore(run.client).listed(purpose)
    return run.write(([Record(file) for file in page] for page in pages), raw_fields=["id"])


@main.command(examples=["pipebee files upload notes.md | pipebee files get -o downloads/"])
@_ids
@flags.named(SaveOptions, "output", "Download the content: a folder, or a name with {filename} or {id}.")
@flags.named(SaveOptions, "force")
@_naming("the id")
@_provider
def get(run: Run, ids: tuple[str, ...], output: str | None, force: bool, fields: tuple[str, ...]) -> int:
    """Describe the files IDS, or those of the records on standard input."""
    from pipebee.media.files import FileStore

    found = FileStore(run.client).get(_ids_or_records(run, ids), output=output, force=force, fields=fields)
    return run.write(found, raw_fields=["path" if output else "id"])


@main.command(examples=["pipebee files upload notes.md | pipebee files delete"])
@_ids
@_naming("the id")
@_provider
def delete(run: Run, ids: tuple[str, ...], fields: tuple[str, ...]) -> int:
    """Delete the files IDS, or those of the records on standard input."""
    from pipebee.media.files import FileStore

    return run.write(FileStore(run.client).delete(_ids_or_records(run, ids), fields=fields), raw_fields=["id"])
