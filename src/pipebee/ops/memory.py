"""Saving records to a memory, and recalling them."""

from collections.abc import Sequence

import numpy as np

from pipebee.core.errors import UsageError
from pipebee.core.records import Batches, Entry, Failure, Record, Stream, check_unused, gather, view
from pipebee.core.selection import checked
from pipebee.llm.client import Client
from pipebee.ops.embed import Embeddings, model_for, peek
from pipebee.ops.search import TOP
from pipebee.vectors.arrays import Vectors
from pipebee.vectors.memory import MemoryStore
from pipebee.vectors.saving import SavedInput

_QUERIES_AT_ONCE = 64


def _embeddings(
    store: MemoryStore, client: Client, first: Sequence[Entry], fields: Sequence[str], role: str
) -> Embeddings:
    """With no model named or carried, a memory goes on with the one that it began with."""
    model = model_for(client, first, fields, default=store.model())
    store.check_model(model.spec)
    return Embeddings(client, model, role)


def save(batches: Batches, store: MemoryStore, client: Client, *, fields: Sequence[str] = ()) -> Stream:
    """Store records, and yield the id of each once it is on disk. See SavedInput for what they replace."""
    first, batches = peek(checked(batches, fields))
    embeddings = _embeddings(store, client, first, fields, "document")
    saved = SavedInput(store)
    for outcomes in embeddings.of_records(batches, fields):
        entries = [outcome if isinstance(outcome, Failure) else saved.add(outcome[0]) for outcome in outcomes]
        for entry in entries:
            if isinstance(entry, Failure):
                saved.add_failed(entry.record)
        vectors = [outcome[1] for outcome in outcomes if not isinstance(outcome, Failure)]
        if vectors and not client.settings.dry_run:
            store.save(embeddings.model.spec, [e.data for e in entries if isinstance(e, Record)], np.stack(vectors))
        yield [e if isinstance(e, Failure) else Record({"id": e.data["id"]}, e.source, e.line) for e in entries]
    if not client.settings.dry_run:
        saved.finish(client.settings.report)


def nearest(store: MemoryStore, model: str, queries: Vectors, top: int | None, into: str | None) -> list[list[Record]]:
    """For each vector, the stored records nearest to it, with `score`."""
    name = into or "score"
    results = [
        [(Record(data, f"{store.path}, id {data['id']}"), score) for data, score in found]
        for found in store.recall(model, queries, top or TOP)
    ]
    for found in results:
        for record, _ in found:
            check_unused(record, [name])
    return [[record.adding({name: score}) for record, score in found] for found in results]


def recall(
    queries: Batches,
    store: MemoryStore,
    client: Client,
    *,
    top: int | None = None,
    fields: Sequence[str] = (),
    into: str | None = None,
    name_query: bool = False,
) -> Stream:
    """For each query, the nearest stored records. `name_query` adds `query` to each."""
    first, queries = peek(queries)
    embeddings = _embeddings(store, client, first, fields, "query")
    if not store.count():
        yield from gather(queries, [])
        return
    for outcomes in embeddings.of_records(queries, fields):
        yield [outcome for outcome in outcomes if isinstance(outcome, Failure)]
        answered = [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
        for start in range(0, len(answered), _QUERIES_AT_ONCE):
            if client.settings.dry_run:
                break
            asked, vectors = zip(*answered[start : start + _QUERIES_AT_ONCE], strict=True)
            for query, found in zip(
                asked, nearest(store, embeddings.model.spec, np.stack(vectors), top, into), strict=True
            ):
                named = {"query": view(query.data, fields)} if name_query else {}
                for each in found:
                    if named.keys() & each.data.keys():
                        raise UsageError(
                            f"the stored record {each.data['id']} has a field query; give QUERY as an argument"
                        )
                yield [Record({**named, **each.data}) for each in found]


def forget(batches: Batches, store: MemoryStore) -> Stream:
    """Remove the stored records that these name by `id` (or are the text of an id), and yield how many."""
    named: list[Record] = []
    yield from gather(batches, named)
    yield [
        Record(
            {"forgotten": store.forget([each.data if "id" in each.data else each.data.get("text") for each in named])}
        )
    ]
