"""ai-memory: a store of records that are recalled by meaning."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from pipebee.commands import flags
from pipebee.commands.base import group
from pipebee.commands.run import Run
from pipebee.service.base import listed
from pipebee.service.options import StreamOptions
from pipebee.service.retrieval import RecallOptions, VectorOptions

if TYPE_CHECKING:
    from pipebee.vectors.memory import MemoryStore

_db = click.option(
    "--db",
    type=click.Path(readable=False, dir_okay=False),
    metavar="FILE",
    help="The memory (default: your own, in the state folder).",
)


@contextlib.contextmanager
def _opened(db: str | None, create: bool = True) -> Iterator["MemoryStore"]:
    from pipebee.vectors.memory import MemoryStore

    with contextlib.closing(
        MemoryStore(db or click.get_current_context().find_root().params["db"], create=create)
    ) as store:
        yield store


@group(examples=['ai-memory save tickets.jsonl && ai-memory recall "lost card" --top 1'])
@_db
def main(db: str | None) -> None:
    """Keep records in a SQLite file, and recall them by meaning."""


@main.command(examples=["ai-memory save --db notes.db notes.md"])
@_db
@flags.records(VectorOptions, without="options")
def save(run: Run, options: VectorOptions, db: str | None) -> int:
    """Store records, and write the id of each. Streams.

    A record replaces one of the same id; one with no id gets a digest of itself. The passages of a file
    replace those that were stored of it. Records may come from ai-embed. They come from FILES, else from
    standard input.
    """
    from pipebee.ops import memory

    with _opened(db) as store:
        return run.write(memory.save(run.read(), store, run.client, fields=listed(options.fields)), raw_fields=["id"])


@main.command(examples=['ai-memory recall --db notes.db --top 3 "stale entries"'])
@click.argument("query", required=False)
@_db
@flags.of(RecallOptions, StreamOptions, without="options")
def recall(run: Run, options: RecallOptions, query: str | None, db: str | None) -> int:
    """Write the 10 stored records nearest to QUERY, with score.

    With no QUERY, each record on standard input is one, and may bring its own embedding.
    """
    from pipebee.core.records import Batches, Record
    from pipebee.ops import memory

    with _opened(db, create=False) as store:
        queries: Batches = run.read() if query is None else [[Record({"text": query}, "QUERY", 1)]]
        fields = listed(options.fields)
        return run.write(
            memory.recall(
                queries, store, run.client, top=options.top, fields=fields, into=options.as_, name_query=query is None
            )
        )


@main.command(examples=["ai-memory forget 1 2", "ai-memory recall fees --top 1 | ai-memory forget"])
@click.argument("ids", nargs=-1, metavar="[ID]...")
@_db
def forget(run: Run, ids: tuple[str, ...], db: str | None) -> int:
    """Remove records by ID, else by the id of each record on standard input."""
    from pipebee.ops import memory

    with run, _opened(db, create=False) as store:
        if not ids:
            return run.write(memory.forget(run.read(), store))
        run.output.write_json([{"forgotten": store.forget(ids)}])
        return 0


@main.command(examples=["ai-memory count"])
@_db
def count(run: Run, db: str | None) -> None:
    """Show how many records are stored."""
    with _opened(db) as store:
        run.show([{"count": store.count()}])


@main.command(examples=["ai-memory clear --db notes.db"])
@_db
def clear(run: Run, db: str | None) -> None:
    """Remove every record."""
    with _opened(db) as store:
        run.show([{"forgotten": store.clear()}])
