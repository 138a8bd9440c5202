"""A task answered through a provider's batches. Each round may take hours, so there are few."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pipebee.core.errors import RecordError
from pipebee.llm.batch.submitter import BatchRequest, BatchSubmitter
from pipebee.llm.cache import Origin
from pipebee.llm.client import Client
from pipebee.llm.types import BadReply, NotSent, Reply, Transient
from pipebee.ops.asker import Asker
from pipebee.ops.controls import LEAST_AGREEMENT, PER_PACK, Controls, agreement
from pipebee.ops.engine import UNANSWERED, Save, Slot, Solver
from pipebee.ops.pack_check import SMALLEST_PACK, packs, spread

_SPARE_TOKENS = 256  # where the budget is short, a first try gets this much more than twice its likely reply
_LEAST_ITEMS_TO_CHECK = 500
_SAMPLE_ITEMS = 100
_LEAST_COMPARISONS = 24


class BatchRounds:
    """The rounds are: a sample alone, full packs, small packs, and twice alone.

    There is no separate trial. A round's packs are used once the controls that they end with agree on the whole.
    """

    def __init__(self, client: Client, solver: Solver, asker: Asker, *, checks_packs: bool) -> None:
        self._client, self._asker, self._checks_packs = client, asker, checks_packs
        self._size, self._most_bytes = solver.pack_limits()
        self._only_alone = len(solver.origins) == 1
        self._save: Save = lambda slots, origin: None
        self._submitter = BatchSubmitter(client, solver.model)
        self._slots: dict[bytes, Slot] = {}
        self._controls = Controls()
        self._lone_answers: dict[bytes, Any] = {}
        self._problems: dict[bytes, RecordError] = {}

    def solve(self, slots: list[Slot], save: Save) -> None:
        """Fill in the slots."""
        self._save = save
        self._slots = {slot.key: slot for slot in slots}
        size = self._size
        if self._checks_packs and size > 1:
            self._round(slots, lambda _: ())  # first what an earlier run is waiting for
            if len(self._open()) >= _LEAST_ITEMS_TO_CHECK:
                self._sample()
            size = size if len(self._controls.answers) >= PER_PACK else 1
        small = (size + 3) // 4
        for tries, each in enumerate((size, small, 1, 1) if size > 1 else (1, 1, 1)):
            self._ask(self._open(), each, tries)
            if self._client.settings.dry_run:
                return
        for slot in self._open():
            slot.failure = str(self._problems.get(slot.key, "the batch ended without an answer"))

    def _open(self) -> list[Slot]:
        return [slot for slot in self._slots.values() if slot.is_open]

    def _sample(self) -> None:
        short = [slot for slot in self._open() if len(slot.encoded) <= self._most_bytes // SMALLEST_PACK]
        sample = spread(short, _SAMPLE_ITEMS - len(self._controls))
        self._ask(sample, 1, 0)
        if self._client.settings.dry_run:  # made-up answers, so that the packs are counted too
            for number, slot in enumerate(sample):
                self._controls.add(self._slots.pop(slot.key), number % 2)

    def _ask(self, slots: list[Slot], size: int, tries: int) -> None:
        def orders(keys: list[bytes]) -> Iterator[BatchRequest]:
            for pack in packs([self._slots[key] for key in keys], size, self._most_bytes):
                try:
                    yield self._order(pack, tries)
                except RecordError as error:
                    pack[0].failure = str(error)

        self._round(slots, orders)

    def _order(self, pack: list[Slot], tries: int) -> BatchRequest:
        asker = self._asker
        if len(pack) == 1:
            request, likely_tokens = asker.lone_request(pack[0], tries + 1)
        else:
            pack = [*pack, *self._controls.next_pair()] if self._checks_packs else pack
            request, likely_tokens = asker.pack_request(pack, is_retry=tries > 0)
        least = request.max_tokens if tries else 2 * likely_tokens + _SPARE_TOKENS
        return BatchRequest(
            tuple(slot.key for slot in pack), dataclasses.replace(request, min_tokens=least), likely_tokens
        )

    def _round(self, slots: list[Slot], orders: Callable[[list[bytes]], Iterable[BatchRequest]]) -> None:
        try:
            outcomes = self._submitter.start([slot.key for slot in slots], orders, alone=self._only_alone)
        except NotSent:
            return
        held: list[tuple[list[Slot], list[Any]]] = []
        comparisons: list[tuple[Any, Any]] = []
        try:
            for keys, outcome in outcomes:
                # An earlier run's pack may hold records that this one lacks. They are paid for, and go to the cache.
                pack = [self._slots.get(key) or Slot(None, b"", key) for key in keys]
                if isinstance(outcome, RecordError):
                    self._asker.note_error(outcome)
                if len(pack) == 1:
                    self._take_lone(pack[0], outcome)
                elif not self._checks_packs:
                    self._keep(pack, self._read(pack, outcome))
                elif compared := self._compare(pack, answers := self._read(pack, outcome)):
                    comparisons += compared
                    if all(lone == packed for lone, packed in compared):
                        held.append((pack[:-PER_PACK], answers[:-PER_PACK]))
                    if len(comparisons) >= _LEAST_COMPARISONS and agreement(comparisons) >= LEAST_AGREEMENT:
                        self._keep_all(held)
                        comparisons = comparisons[-_LEAST_COMPARISONS * 8 :]
        finally:
            if agreement(comparisons) >= LEAST_AGREEMENT:
                self._keep_all(held)

    def _take_lone(self, slot: Slot, outcome: Reply | RecordError) -> None:
        try:
            if isinstance(outcome, RecordError):
                raise outcome
            slot.answer = self._lone_answers[slot.key] = self._asker.read_lone(slot, outcome)
        except (BadReply, Transient) as error:
            self._problems[slot.key] = error
        except RecordError as error:
            slot.failure = str(error)
        else:
            self._save([slot], Origin.ALONE)
            if slot.encoded:
                self._controls.add(slot, slot.answer)

    def _read(self, pack: list[Slot], outcome: Reply | RecordError) -> list[Any]:
        with contextlib.suppress(BadReply):
            if isinstance(outcome, Reply):
                return self._asker.read_pack(len(pack), outcome)
        return [UNANSWERED] * len(pack)

    def _compare(self, pack: list[Slot], answers: list[Any]) -> list[tuple[Any, Any]]:
        """The lone and the packed answer of each control. Empty if the pack has no controls, or no answers."""
        keys = [slot.key for slot in pack[-PER_PACK:]]
        self._lone_answers |= self._client.cache.get([key for key in keys if key not in self._lone_answers])
        if not all(key in self._lone_answers for key in keys) or all(answer is UNANSWERED for answer in answers):
            return []
        return list(zip(map(self._lone_answers.get, keys), answers[-PER_PACK:], strict=True))

    def _keep_all(self, held: list[tuple[list[Slot], list[Any]]]) -> None:
        for pack, answers in held:
            self._keep(pack, answers)
        held.clear()

    def _keep(self, pack: list[Slot], answers: list[Any]) -> None:
        new = [slot.is_open and answer is not UNANSWERED for slot, answer in zip(pack, answers, strict=True)]
        for slot, answer in itertools.compress(zip(pack, answers, strict=True), new):
            slot.answer = answer
        self._save(
            list(itertools.compress(pack, new)), Origin.CHECKED_PACK if self._checks_packs else Origin.UNCHECKED_PACK
        )
