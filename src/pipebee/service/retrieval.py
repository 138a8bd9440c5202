"""Chunking, embedding and search: the options of each, and `apply`, which runs it on a stream of records."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

from pipebee.service.base import Flag, Options, listed, whole
from pipebee.service.options import EMBEDDING_MODEL, MODEL, As, OnError, RecordOptions, Top

if TYPE_CHECKING:
    from pipebee.core.records import Batches, Stream
    from pipebee.llm.client import Client, Settings


class ChunkOptions(Options):
    """The options of `ai-chunk`."""

    size: Annotated[int, Flag("--size N", "The most characters in a chunk (default 1000).", within=whole())] = 1000
    overlap: Annotated[
        int | None,
        Flag("--overlap N", "The most characters that a chunk repeats (default a tenth of the size).", within=whole(0)),
    ] = None
    sliding: Annotated[bool, Flag("--sliding", "Cut at exact sizes instead of between sentences.")] = False
    field: Annotated[str, Flag("-f --field NAME", "Cut this field instead of text.")] = "text"
    as_: As = None
    on_error: OnError | None = None

    def apply(self, batches: "Batches") -> "Stream":
        from pipebee.ops.chunk import chunk

        return chunk(
            batches, size=self.size, overlap=self.overlap, sliding=self.sliding, field=self.field, into=self.as_
        )


class VectorOptions(RecordOptions):
    """What the operations that only embed take. Here `model` is the embedding model."""

    model: Annotated[str | None, Flag("-m --model MODEL", EMBEDDING_MODEL, MODEL)] = None

    def settings(self) -> "Settings":
        return dataclasses.replace(super().settings(), model=None, embed_model=self.embed_model or self.model)


class EmbedOptions(VectorOptions):
    """The options of `ai-embed`."""

    as_: As = None

    def apply(self, batches: "Batches", client: "Client") -> "Stream":
        from pipebee.ops.embed import embed

        return embed(batches, client, fields=listed(self.fields), into=self.as_)


class RecallOptions(VectorOptions):
    """The options of `ai-memory recall`."""

    top: Top = None
    as_: As = None


class SearchOptions(RecallOptions):
    """The options of `ai-search`."""

    query: str = dataclasses.field(kw_only=False)

    def apply(self, batches: "Batches", client: "Client") -> "Stream":
        from pipebee.ops.search import search

        return search(batches, self.query, client, top=self.top, fields=listed(self.fields), into=self.as_)
