"""Embeddings of a stream of records, through the packing engine."""

import base64
import functools
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pipebee.core.errors import BudgetError, RecordError, UsageError
from pipebee.core.records import (
    VECTOR_FIELDS,
    Batches,
    Failure,
    Record,
    Stream,
    check_fields,
    check_unused,
    prose,
    view,
)
from pipebee.core.selection import checked
from pipebee.llm.cache import Origin
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.types import NotSent
from pipebee.ops.engine import Engine, Given, ItemOf, Outcomes, Save, Slot, Solver, written
from pipebee.vectors import embedders
from pipebee.vectors.arrays import Vectors, as_vector, unit

_PLACEHOLDER = np.ones(1, "<f4")


class _Solver(Solver):
    """A batch that is rejected is halved until only the text at fault fails."""

    def __init__(self, client: Client, model: Model, role: str) -> None:
        self.model = model
        self.identity: list[Any] = [role if model.wire else "", embedders.window_bytes(client, model)]
        self.jobs = client.jobs(model) if model.wire else min(os.cpu_count() or 1, client.settings.jobs or 16)
        self._client = client
        self._role = role

    def pack_limits(self) -> tuple[int, int]:
        return self.model.embedder.batch_texts, embedders.REQUEST_BYTES

    def solve(self, slots: list[Slot], save: Save) -> None:
        try:
            vectors = embedders.embed(self._client, self.model, [prose(slot.item) for slot in slots], self._role)
        except NotSent:
            return
        except (RecordError, BudgetError) as error:
            if len(slots) > 1:
                self.solve(slots[: len(slots) // 2], save)
                self.solve(slots[len(slots) // 2 :], save)
            elif isinstance(error, BudgetError):
                raise
            else:
                slots[0].failure = str(error)
            return
        for slot, vector in zip(slots, vectors.astype("<f4"), strict=True):
            slot.answer = base64.b64encode(vector.tobytes()).decode()
        save(slots, Origin.ALONE)

    def result(self, answer: Any) -> Any:
        return _decoded(answer)


@functools.lru_cache(maxsize=256)  # for input with many copies
def _decoded(answer: str) -> Vectors:
    return np.frombuffer(base64.b64decode(answer), "<f4")


def _engine(client: Client, solver: _Solver) -> Engine:
    """In a dry run every vector is the same, so that the requests that would follow are counted."""
    return Engine(client, solver, client.vector_cache, lambda item: base64.b64encode(_PLACEHOLDER.tobytes()).decode())


class _SimilaritySolver(_Solver):
    def __init__(
        self,
        client: Client,
        topics: Sequence[str],
        answer_of: Callable[[list[float]], Any],
        check: Callable[[Any], Any],
    ) -> None:
        super().__init__(client, client.embedder("local"), "document")
        self.check_mock, self._topics, self._answer_of = check, topics, answer_of

    @functools.cached_property
    def _targets(self) -> Vectors:
        return Embeddings(self._client, self.model).of_texts(self._topics)

    def result(self, answer: Any) -> Any:
        return self._answer_of((self._targets @ _decoded(answer)).tolist())


def similarity_engine(
    client: Client, topics: Sequence[str], answer_of: Callable[[list[float]], Any], check_mock: Callable[[Any], Any]
) -> Engine:
    """An engine that answers from an item's cosines with `topics`, by the embedded MiniLM."""
    return _engine(client, _SimilaritySolver(client, topics, answer_of, check_mock))


class Embeddings:
    """Unit vectors from one model. Queries are embedded as such where the model tells them apart."""

    def __init__(self, client: Client, model: Model, role: str = "document") -> None:
        self.model = model
        self._client = client
        self._engine = _engine(client, _Solver(client, model, role))
        self._width = 0

    def of_items(self, batches: Batches, text_of: ItemOf) -> Outcomes:
        """Each record with the vector of `text_of(record)`, which may also be a Given vector."""
        for outcomes in self._engine.run(batches, text_of):
            yield [each if isinstance(each, Failure) else (each[0], self._vector(*each)) for each in outcomes]

    def of_records(self, batches: Batches, fields: Sequence[str] = ()) -> Outcomes:
        """Each record with the vector that it carries, else that of its text. `fields` are always embedded anew."""
        check_fields(fields)

        def text_of(record: Record) -> Any:
            if fields or record.data.get("embedding") is None:
                return prose(view(record.data, fields))
            self._check_origin(record)
            return Given(unit(as_vector(record.data["embedding"])))

        return self.of_items(batches, text_of)

    def of_texts(self, texts: Sequence[str]) -> Vectors:
        """The vectors of a few texts, all or none."""
        answers = self._engine.answers(texts)
        for answer in answers:
            if isinstance(answer, RecordError):
                raise answer
        return np.stack([self._vector(None, answer) for answer in answers])

    def _check_origin(self, record: Record) -> None:
        origin = record.data.get("embedding_model")
        if origin is None and not self.model.chosen_by:
            raise UsageError(f"{record.place}: this embedding has no embedding_model; name the model that made it")
        if origin not in (None, self.model.spec):
            raise UsageError(
                f"{record.place}: vectors of {origin} and {self.model.spec} cannot be compared; "
                "embed everything with one model"
            )

    def _vector(self, record: Record | None, vector: Vectors) -> Vectors:
        if self._client.settings.dry_run and self.model.wire:  # cached vectors must go with the placeholders
            return _PLACEHOLDER
        self._width = self._width or len(vector)
        if len(vector) != self._width:
            cause = f"a vector is {len(vector)} wide and others {self._width}"
            raise UsageError(cause, place=record.place if record else "", remedy="use one model")
        return vector

    def expect_width(self, width: int) -> None:
        """Refuse vectors that could not be compared with some others, of this width."""
        self._width = width


def model_for(client: Client, records: Sequence[Any], fields: Sequence[str], default: str | None = None) -> Model:
    """The embedding model that was named for this run, else the one that made the vectors of `records`."""
    carried = (entry.data.get("embedding_model") for entry in records if isinstance(entry, Record) and not fields)
    origin = next((name for name in carried if isinstance(name, str)), None)
    return client.embedder(default=origin or default)


def peek(batches: Batches) -> tuple[list[Any], Batches]:
    """The first batch that holds a record, and all the batches again."""
    rest, seen = iter(batches), []
    for batch in rest:
        seen += batch
        if any(isinstance(entry, Record) for entry in batch):
            break
    return seen, itertools.chain([seen], rest)


def embed(batches: Batches, client: Client, *, fields: Sequence[str] = (), into: str | None = None) -> Stream:
    """Each record with `embedding` and `embedding_model` added, or `into` and that name with "_model". Streams."""
    batches = checked(batches, fields)
    names = (into, f"{into}_model") if into else VECTOR_FIELDS
    embeddings = Embeddings(client, client.embedder())

    def text_of(record: Record) -> str:
        check_unused(record, names)
        return prose(view(record.data, fields))

    def with_vector(record: Record, vector: Vectors) -> Record:
        return record.adding({names[0]: vector, names[1]: embeddings.model.spec})

    return written(embeddings.of_items(batches, text_of), with_vector)
