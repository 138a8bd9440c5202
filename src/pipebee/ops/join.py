"""Pair records with those of a second input."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipebee.core.errors import RecordError
from pipebee.core.records import (
    Batches,
    Entry,
    Failure,
    Record,
    Stream,
    check_unused,
    is_blank,
    view,
    without_vector,
)
from pipebee.core.selection import checked
from pipebee.llm.client import Client
from pipebee.ops.criteria import pair_question_for
from pipebee.ops.embed import Embeddings, model_for, peek
from pipebee.ops.engine import Answered
from pipebee.ops.judging import fixed, required
from pipebee.ops.limit import first_results
from pipebee.ops.pairs import PairJudge, in_blocks, pair_task
from pipebee.vectors.arrays import Vectors, nearest

CANDIDATES = 8
TINY_THRESHOLD = 0.5


def join(
    batches: Batches,
    criterion: str,
    others: Batches,
    client: Client,
    *,
    left: bool = False,
    fields: Sequence[str] = (),
    other_fields: Sequence[str] = (),
    into: str | None = None,
    candidates: int | None = None,
    limit: int | None = None,
    pack: int | None = None,
    threshold: float | None = None,
) -> Stream:
    """A record for each pair that meets `criterion`: ours, with the other under `match`. Holds `others`; streams ours.

    With `left`, a record that has no pair is written once, with null there.
    """
    batches, others = checked(batches, fields), checked(others, other_fields)
    criterion = fixed(criterion, "criterion")
    pack_question = f"Each item is a pair, a and b. Criterion: {required(criterion, 'criterion')}"
    task = pair_task(pair_question_for(criterion), "", pack_question, "the pair meets the criterion")
    judge = PairJudge(client, task, pack, threshold, TINY_THRESHOLD)
    name = into or "match"
    left = left or client.settings.dry_run  # which finds no match, but must give the next stage records to count

    def joined() -> Stream:
        first, ours = peek(batches)
        if not first:
            return
        _check_names(first, name)
        first_others, theirs = peek(others)
        model = model_for(client, ([] if other_fields else first_others) + ([] if fields else first), ())
        embeddings = Embeddings(client, model)
        held: list[Answered] = []
        for outcomes in embeddings.of_records(theirs, other_fields):
            held += [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
            yield [outcome for outcome in outcomes if isinstance(outcome, Failure)]
        table = _Table(held, other_fields, judge, candidates or CANDIDATES)
        for block in in_blocks(embeddings.of_records(ours, fields), limit):
            answered = [outcome for outcome in block if not isinstance(outcome, Failure)]
            _check_names([record for record, _ in answered], name)
            found = iter(table.matches([(view(record.data, fields), vector) for record, vector in answered]))
            entries: list[Entry] = [*table.take_failures()]
            for outcome in block:
                if isinstance(outcome, Failure):
                    entries.append(outcome)
                elif isinstance(matches := next(found), RecordError):
                    entries.append(Failure(outcome[0], str(matches)))
                elif matches is not None:
                    entries += [outcome[0].adding({name: match}) for match in matches or ([None] if left else [])]
            yield entries
            if judge.stopped_by:
                raise judge.stopped_by

    return first_results(joined(), limit)


def _check_names(entries: Sequence[Entry], name: str) -> None:
    for entry in entries:
        if isinstance(entry, Record):
            check_unused(entry, [name])


class _Table:
    """The other input's records."""

    def __init__(self, held: list[Answered], fields: Sequence[str], judge: PairJudge, candidates: int) -> None:
        held = [(record, vector) for record, vector in held if not is_blank(view(record.data, fields))]
        self._records = [Record(without_vector(record.data), record.source, record.line) for record, _ in held]
        self._is_refused: dict[int, bool] = {}
        self._failures: list[Failure] = []
        self._items = [view(record.data, fields) for record, _ in held]
        self._vectors = np.stack([vector for _, vector in held]) if held else None
        self._judge = judge
        self._candidates = candidates

    def take_failures(self) -> list[Failure]:
        """Those of its own records that the model was found to refuse, each once."""
        failures, self._failures = self._failures, []
        return failures

    def _is_at_fault(self, other: int, error: RecordError) -> bool:
        if other not in self._is_refused:
            self._is_refused[other] = self._judge.is_refused(self._items[other])
            self._failures += [Failure(self._records[other], str(error))] if self._is_refused[other] else []
        return self._is_refused[other]

    def matches(self, ours: list[tuple[Any, Vectors]]) -> list[Any]:
        """For each (item, vector), its matches in their own order, a RecordError, or None after a stop.

        While matches turn up in the farther half of the nominees, twice as many are nominated, so a record
        with many matches does not lose them to the limit.
        """
        found: list[Any] = [[] for _ in ours]
        active = [index for index, (item, _) in enumerate(ours) if not is_blank(item)]
        asked, reach = 0, self._candidates
        while active and self._vectors is not None and asked < len(self._vectors):
            near = nearest(np.stack([ours[index][1] for index in active]), self._vectors, reach)
            nominees = [
                (index, other, cosine, place >= reach // 2)
                for index, each in zip(active, near, strict=True)
                for place, (other, cosine) in enumerate(each[asked:], asked)
            ]
            verdicts = self._judge(
                [(ours[index][0], self._items[other], cosine) for index, other, cosine, _ in nominees]
            )
            widening = set()
            for (index, other, _, is_far), verdict in zip(nominees, verdicts, strict=True):
                if isinstance(verdict, RecordError) and self._is_at_fault(other, verdict):
                    continue
                if verdict is None or isinstance(verdict, RecordError):
                    found[index] = verdict
                elif verdict and isinstance(found[index], list):
                    found[index].append(other)
                    widening |= {index} if is_far else set()
            active = [index for index in sorted(widening) if isinstance(found[index], list)]
            asked, reach = reach, 2 * reach
        return [
            [self._records[other].data for other in sorted(each)] if isinstance(each, list) else each for each in found
        ]
