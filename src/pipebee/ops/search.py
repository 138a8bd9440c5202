"""The records nearest to a query."""

from collections.abc import Sequence

import numpy as np

from pipebee.core.records import Batches, Entry, Failure, Record, Stream, check_unused, without_vector
from pipebee.core.selection import checked
from pipebee.llm.client import Client
from pipebee.ops.embed import Embeddings, model_for, peek
from pipebee.ops.judging import required
from pipebee.vectors.arrays import best, cosine

TOP = 10


def search(
    batches: Batches,
    query: str,
    client: Client,
    *,
    top: int | None = None,
    fields: Sequence[str] = (),
    into: str | None = None,
) -> Stream:
    """The `top` records by cosine, with `score` and without their vectors. Holds only those."""
    return _search(checked(batches, fields), required(query, "query"), client, top or TOP, fields, into or "score")


def _search(batches: Batches, query: str, client: Client, top: int, fields: Sequence[str], name: str) -> Stream:
    def checked(batch: list[Entry]) -> list[Entry]:
        for entry in batch:
            if isinstance(entry, Record):
                check_unused(entry, [name])
        return batch

    first, batches = peek(map(checked, batches))
    if not any(isinstance(entry, Record) for entry in first):
        yield first
        return
    embeddings = Embeddings(client, model_for(client, first, fields))
    target = Embeddings(client, embeddings.model, "query").of_texts([query])
    embeddings.expect_width(target.shape[1])
    leaders: list[Record] = []
    scores = np.empty(0, np.float32)
    for outcomes in embeddings.of_records(batches, fields):
        yield [outcome for outcome in outcomes if isinstance(outcome, Failure)]
        if answered := [outcome for outcome in outcomes if not isinstance(outcome, Failure)]:
            leaders += [Record(without_vector(record.data), record.source, record.line) for record, _ in answered]
            scores = np.concatenate([scores, np.stack([vector for _, vector in answered]) @ target[0]])
            if len(leaders) > 2 * top:
                kept = np.sort(best(scores, top))
                leaders, scores = [leaders[place] for place in kept], scores[kept]
    yield [leaders[place].adding({name: cosine(scores[place])}) for place in best(scores, top)]
