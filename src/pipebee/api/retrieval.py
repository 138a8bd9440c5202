"""Chunks, embeddings, search and memory."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Self

from pipebee.api.items import Dicts, Items, batches_of, operate, results
from pipebee.api.keywords import keywords_after
from pipebee.core.records import Batches, Record, Stream
from pipebee.llm.client import Client
from pipebee.service.base import Path, fspath, listed
from pipebee.service.retrieval import ChunkOptions, EmbedOptions, RecallOptions, SearchOptions, VectorOptions


@keywords_after(ChunkOptions)
def ai_chunk(items: Items, options: ChunkOptions) -> Dicts:
    """A dict for each chunk of each item, with `text`, `chunk`, `start` and `end`."""
    return results(options.apply(batches_of(items)), options.on_error)


@keywords_after(EmbedOptions)
def ai_embed(items: Items, options: EmbedOptions) -> Dicts:
    """Each item as a new dict with `embedding`, a list of floats of length 1, and `embedding_model`."""

    def result(record: Record) -> dict[str, Any]:
        name = options.as_ or "embedding"
        return {**record.data, name: record.data[name].tolist()}

    return operate("embed", options.apply, items, options, result)


@keywords_after(SearchOptions)
def ai_search(items: Items, options: SearchOptions) -> Dicts:
    """The `top` items nearest to `query`, as new dicts with `score`."""
    return operate("search", options.apply, items, options)


class _MemoryArguments(VectorOptions):
    db: Path | None = dataclasses.field(default=None, kw_only=False)


class Memory:
    """The store that `ai-memory` uses. A context manager; the options apply to every call."""

    @keywords_after(_MemoryArguments)
    def __init__(self, options: _MemoryArguments) -> None:
        from pipebee.vectors.memory import MemoryStore

        self._store = MemoryStore(fspath(options.db))
        self._options = options

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    def save(self, items: Items) -> list[Any]:
        """Store the items now, and return their ids."""
        from pipebee.ops.memory import save

        def saving(batches: Batches, client: Client) -> Stream:
            return save(batches, self._store, client, fields=listed(self._options.fields))

        return [saved["id"] for saved in operate("memory", saving, items, self._options)]

    def recall(
        self, query: str | Sequence[float], *, top: int | None = None, as_: str | None = None
    ) -> list[dict[str, Any]]:
        """The `top` stored records nearest to a text, or to a vector of the store's model."""
        from pipebee.ops.memory import nearest, recall
        from pipebee.vectors.arrays import as_vector

        def recalling(batches: Batches, client: Client) -> Stream:
            return recall(batches, self._store, client, top=top, into=as_)

        RecallOptions(top=top, as_=as_)  # refuses wrong values
        if isinstance(query, str):
            return list(operate("memory", recalling, [query], self._options))
        [found] = nearest(self._store, self._store.model() or "", as_vector(query)[None], top, as_)
        return [record.data for record in found]

    def forget(self, ids: Iterable[Any] | str | int) -> int:
        """Remove records, or ids, and return how many there were."""
        return self._store.forget([ids] if isinstance(ids, str | int | dict) else list(ids))

    def count(self) -> int:
        return self._store.count()

    def clear(self) -> int:
        return self._store.clear()
