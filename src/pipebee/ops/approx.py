"""A filter that asks the model about only part of its input."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipebee.core.errors import PipebeeError, RecordError
from pipebee.core.records import Batches, Entry, Failure, Record, Stream, filled_view, gather, view, without_blanks
from pipebee.llm.client import Client
from pipebee.ops import cascade
from pipebee.ops.embed import Embeddings, model_for
from pipebee.ops.engine import written
from pipebee.ops.judging import ClosedQuestion, judge
from pipebee.ops.packed import engine_for
from pipebee.vectors.arrays import Indexes


def keep_approximately(
    batches: Batches,
    client: Client,
    question: ClosedQuestion,
    fields: Sequence[str],
    invert: bool,
    pack: int | None,
    target: float,
    seed: int,
) -> Stream:
    """The records to keep, with precision and recall of at least `target` at 95% confidence. Buffers."""
    records: list[Record] = []
    yield from gather(without_blanks(batches, fields), records)
    chunks = [list[Entry](records[start : start + 1024]) for start in range(0, len(records), 1024)]
    if len(records) < cascade.LEAST_ITEMS or client.settings.dry_run:
        outcomes = judge(client, question, lambda record: filled_view(record, fields), pack=pack)(chunks)
        yield from written(outcomes, lambda record, meets: record if meets != invert else None)
        why = "a dry run counts the most that may be asked" if client.settings.dry_run else "too few to sample"
        client.settings.report(f"approx: asked about {len(records):,} of {len(records):,} records ({why})")
        return

    embeddings = Embeddings(client, model_for(client, records[:1], fields, None if client.mock.only else "local"))
    records, vectors = [], []
    for embedded in embeddings.of_records(chunks, fields):
        yield [outcome for outcome in embedded if isinstance(outcome, Failure)]
        records += [outcome[0] for outcome in embedded if not isinstance(outcome, Failure)]
        vectors += [outcome[1] for outcome in embedded if not isinstance(outcome, Failure)]
    if not records:
        return
    engine = engine_for(client, question.task, pack)
    reasons: dict[int, str] = {}
    confirmed: list[int] = []

    def oracle(items: Indexes) -> Any:
        answers = engine.answers([view(records[item].data, fields) for item in items], partial=True)
        confirmed.extend(item for item, answer in zip(items.tolist(), answers, strict=True) if answer is (not invert))
        if engine.stopped_by:
            raise engine.stopped_by
        reasons.update(
            {item: str(a) for item, a in zip(items.tolist(), answers, strict=True) if isinstance(a, RecordError)}
        )
        return [cascade.FAILED if isinstance(answer, RecordError) else int(answer != invert) for answer in answers]

    hint = None if invert else embeddings.of_texts(question.topics)
    try:
        labels, asked = cascade.decide(np.stack(vectors), hint, oracle, target, seed)
    except PipebeeError:
        yield [records[item] for item in sorted(confirmed)]
        raise
    yield [
        Failure(record, reasons[item]) if label == cascade.FAILED else record
        for item, (record, label) in enumerate(zip(records, labels.tolist(), strict=True))
        if label != cascade.NO
    ]
    client.settings.report(f"approx: asked about {asked:,} of {len(records):,} records ({asked / len(records):.0%})")
