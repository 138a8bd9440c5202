"""Chunks, embeddings, search and memory."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, Unpack

from pipebee.api.items import Items, OnError, Options, batches_of, operate, results
from pipebee.api.operators import Dicts
from pipebee.api.scopes import check_positive
from pipebee.core.records import Record


def _embedding(options: Mapping[str, Any]) -> dict[str, Any]:
    """Here `model` is the embedding model."""
    rest = dict(options)
    return {"embed_model": rest.pop("model", None), **rest}


def ai_chunk(
    items: Items,
    *,
    size: int = 1000,
    overlap: int | None = None,
    sliding: bool = False,
    field: str = "text",
    as_: str | None = None,
    on_error: OnError | None = None,
) -> Dicts:
    """A dict for each chunk of each item, with `text`, `chunk`, `start` and `end`."""
    from pipebee.ops.chunk import chunk

    return results(
        chunk(batches_of(items), size=size, overlap=overlap, sliding=sliding, field=field, into=as_), on_error
    )


def ai_embed(items: Items, *, as_: str | None = None, **options: Unpack[Options]) -> Dicts:
    """Each item as a new dict with `embedding`, a list of floats of length 1, and `embedding_model`."""
    from pipebee.ops.embed import embed

    def result(record: Record) -> dict[str, Any]:
        name = as_ or "embedding"
        return {**record.data, name: record.data[name].tolist()}

    return operate("embed", embed, items, _embedding(options), result=result, into=as_)


def ai_search(
    items: Items, query: str, *, top: int | None = None, as_: str | None = None, **options: Unpack[Options]
) -> Dicts:
    """The `top` items nearest to `query`, as new dicts with `score`."""
    from pipebee.ops.search import search

    return operate("search", search, items, _embedding(options), query, top=top, into=as_)


class Memory:
    """The store that `ai-memory` uses. A context manager; `options` apply to every call."""

    def __init__(self, db: str | os.PathLike[str] | None = None, **options: Unpack[Options]) -> None:
        from pipebee.vectors.memory import Store

        self._store = Store(None if db is None else os.fspath(db))
        self._options = _embedding(options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    def save(self, items: Items) -> list[Any]:
        """Store the items now, and return their ids."""
        from pipebee.ops.memory import save

        return [saved["id"] for saved in operate("memory", save, items, self._options, self._store)]

    def recall(
        self, query: str | Sequence[float], *, top: int | None = None, as_: str | None = None
    ) -> list[dict[str, Any]]:
        """The `top` stored records nearest to a text, or to a vector of the store's model."""
        from pipebee.ops.memory import nearest, recall
        from pipebee.vectors.arrays import as_vector

        if isinstance(query, str):
            options = {**self._options, "fields": ()}
            return list(operate("memory", recall, [query], options, self._store, top=top, into=as_))
        check_positive(top=top)
        [found] = nearest(self._store, self._store.model() or "", as_vector(query)[None], top, as_)
        return [record.data for record in found]

    def forget(self, ids: Iterable[Any] | str | int) -> int:
        """Remove records, or ids, and return how many there were."""
        return self._store.forget([ids] if isinstance(ids, str | int | dict) else list(ids))

    def count(self) -> int:
        return self._store.count()

    def clear(self) -> int:
        return self._store.clear()
