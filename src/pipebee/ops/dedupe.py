"""Group the records that mean the same."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pipebee.core import jsonio
from pipebee.core.errors import RecordError
from pipebee.core.records import Batches, Entry, Failure, Record, Stream, check_unused, is_blank, view
from pipebee.core.selection import checked
from pipebee.llm.client import Client
from pipebee.ops.criteria import pair_question_for
from pipebee.ops.embed import Embeddings, model_for, peek
from pipebee.ops.engine import Answered
from pipebee.ops.judging import fixed
from pipebee.ops.limit import first_results
from pipebee.ops.pairs import PairJudge, in_blocks, pair_task
from pipebee.ops.task import Task
from pipebee.vectors import arrays

CANDIDATES = 4
TINY_THRESHOLD = 0.95
_LEAST_COSINE = 0.3  # under this, two texts share not even a topic
_PACK_QUESTION = (
    "Each item is a pair, a and b. Are they duplicates: the same thing, or the same meaning, however worded or spelt?"
)
_DIFFERENCES = "A different number, id, date or person, or a negation, makes them different."


def dedupe(
    batches: Batches,
    client: Client,
    *,
    hint: str = "",
    groups: bool = False,
    fields: Sequence[str] = (),
    into: str | None = None,
    candidates: int | None = None,
    limit: int | None = None,
    pack: int | None = None,
    threshold: float | None = None,
) -> Stream:
    """The first record of each group, unchanged; or with `groups`, all with their group's number. Streams."""
    batches, hint = checked(batches, fields), fixed(hint, "hint")
    judge = PairJudge(client, _task(hint.strip()), pack, threshold, TINY_THRESHOLD)
    name = (into or "group") if groups else None
    return first_results(
        _deduped(batches, client, _Groups(judge, candidates or CANDIDATES), fields, name, limit), limit
    )


def _task(hint: str) -> Task:
    guidance = _DIFFERENCES + (f"\nAbove all: {hint}" if hint else "")
    names_sameness = hint.lower().startswith(("same ", "the same "))
    question = pair_question_for(hint) if names_sameness else "Do A and B mean the same thing?"
    return pair_task(question, guidance, f"{_PACK_QUESTION}\n{guidance}", "duplicates")


def _deduped(
    batches: Batches, client: Client, groups: "_Groups", fields: Sequence[str], name: str | None, limit: int | None
) -> Stream:
    first, batches = peek(batches)
    for entry in first:
        if name and isinstance(entry, Record):
            check_unused(entry, [name])
    embeddings = Embeddings(client, model_for(client, first, fields))
    numbers: dict[int, int] = {}
    for block in in_blocks(embeddings.of_records(batches, fields), limit):
        answered = [outcome for outcome in block if not isinstance(outcome, Failure)]
        for record, _ in answered:
            check_unused(record, [name] if name else [])
        leaders = iter(groups.place(answered, fields))
        entries: list[Entry] = []
        for outcome in block:
            if isinstance(outcome, Failure):
                entries.append(outcome)
            elif isinstance(leader := next(leaders), RecordError):
                entries.append(Failure(outcome[0], str(leader)))
            elif leader is not None:
                is_first = leader not in numbers
                number = numbers.setdefault(leader, len(numbers) + 1)
                if name or is_first:
                    entries.append(outcome[0].adding({name: number}) if name else outcome[0])
        yield entries
        if groups.judge.stopped_by:
            raise groups.judge.stopped_by


class _Groups:
    """Distinct items in order of arrival, each with its group's first item, its leader.

    An item joins a group only on a yes against the leader itself, so one wrong verdict misplaces one item
    and can never chain two groups together.
    """

    def __init__(self, judge: PairJudge, candidates: int) -> None:
        self.judge = judge
        self._candidates = candidates
        self._numbers: dict[bytes, int] = {}
        self._blank_numbers = itertools.count(-1, -1)
        self._is_refused = functools.cache(lambda number: judge.is_refused(self._items[number]))
        self._items: list[Any] = []
        self._vectors = arrays.Growing()
        self._leaders: dict[int, int | RecordError] = {}

    def place(self, answered: list[Answered], fields: Sequence[str]) -> list[int | RecordError | None]:
        """The leader of each record, or None if the run was stopped before that was known."""
        start, numbers, vectors = len(self._items), [], []
        for record, vector in answered:
            item = view(record.data, fields)
            if is_blank(item):  # nothing says that it is like another, so it is a group of its own
                numbers.append(number := next(self._blank_numbers))
                self._leaders[number] = number
                continue
            numbers.append(self._numbers.setdefault(jsonio.dumps_to_keep(item), len(self._items)))
            if numbers[-1] == len(self._items):
                self._items.append(item)
                vectors.append(vector)
        if vectors:
            self._vectors.add(np.stack(vectors))
            self._settle(self._nominate(start))
        return [self._leaders.get(number) for number in numbers]

    def _nominate(self, start: int) -> dict[int, list[int]]:
        """For each new item, the nearest earlier ones."""
        rows = self._vectors.rows
        found = arrays.nearest(rows[start:], rows, self._candidates, earlier=True)
        return {
            number: [other for other, cosine in near if cosine >= _LEAST_COSINE]
            for number, near in enumerate(found, start)
        }

    def _settle(self, nearest: dict[int, list[int]]) -> None:
        """Decide items in order. Those that wait on an earlier one ask meanwhile about its likeliest leader."""
        verdicts: dict[tuple[int, int], Any] = {}
        while nearest:
            wanted: list[tuple[int, int]] = []
            likely: dict[int, int] = {}
            for number, neighbours in list(nearest.items()):
                guesses = (self._leaders.get(other, likely.get(other)) for other in neighbours)
                said = {leader: verdicts.get((number, leader)) for leader in guesses if isinstance(leader, int)}
                likely[number] = choice = next((leader for leader, same in said.items() if same is True), number)
                unasked = [(number, leader) for leader, same in said.items() if same is None]
                if choice in self._leaders:
                    self._leaders[number] = choice
                elif choice == number and not unasked and all(other in self._leaders for other in neighbours):
                    self._leaders[number] = next(
                        (same for same in said.values() if isinstance(same, RecordError)), number
                    )
                else:
                    wanted += unasked if choice == number else []
                    continue
                del nearest[number]
            if self.judge.stopped_by:
                return
            rows = self._vectors.rows
            pairs = [
                (self._items[leader], self._items[number], float(rows[leader] @ rows[number]))
                for number, leader in wanted
            ]
            for (number, leader), same in zip(wanted, self.judge(pairs), strict=True):
                # A leader that the model refuses has been kept, and must not make its neighbours fail.
                verdicts[number, leader] = False if isinstance(same, RecordError) and self._is_refused(leader) else same
