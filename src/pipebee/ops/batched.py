"""Packs answered through batches. Each round may take hours, so there are few."""

import dataclasses
import functools
from collections.abc import Iterator

from pipebee.core.errors import RecordError
from pipebee.llm.batch.desk import Desk, Order
from pipebee.llm.client import Client, NotSent
from pipebee.llm.types import BadReply, Reply, Transient
from pipebee.ops.engine import UNANSWERED, Slot
from pipebee.ops.packed import PackedSolver, Save

_SPARE_TOKENS = 256  # where the budget is short, a first try gets this much more than twice its likely reply


def solve_in_batches(client: Client, solver: PackedSolver, slots: list[Slot], save: Save) -> None:
    """Fill in the slots: in full packs, then what is missing in small ones, and then twice alone."""
    desk, by_key = Desk(client, solver.model), {slot.key: slot for slot in slots}
    problems: dict[bytes, RecordError] = {}
    sizes = (solver.pack_records, (solver.pack_records + 3) // 4, 1, 1)

    def orders(keys: list[bytes], tries: int) -> Iterator[Order]:
        for pack in _packs([by_key[key] for key in keys], sizes[tries], solver.pack_bytes):
            try:
                request, likely_tokens = solver.request(pack, is_retry=tries > 0)
                least = request.max_tokens if tries else 2 * likely_tokens + _SPARE_TOKENS
                request = dataclasses.replace(request, min_tokens=least)
                yield Order(tuple(slot.key for slot in pack), request, likely_tokens)
            except RecordError as error:
                pack[0].failure = str(error)

    for tries in range(len(sizes)):
        keys = [slot.key for slot in slots if slot.answer is UNANSWERED and not slot.failure]
        try:
            outcomes = desk.start(keys, functools.partial(orders, tries=tries), alone=sizes[0] == 1)
        except NotSent:
            return
        for asked, outcome in outcomes:
            # An earlier run's pack may hold records that this one lacks. They are paid for, and go to the cache.
            pack = [by_key.get(key) or Slot(None, b"", key) for key in asked]
            if problem := solver.take(pack, outcome.text if isinstance(outcome, Reply) else outcome, save):
                problems |= dict.fromkeys(asked, problem)
                if len(pack) == 1 and pack[0].answer is UNANSWERED and not isinstance(problem, BadReply | Transient):
                    pack[0].failure = str(problem)
    for slot in slots:
        if slot.answer is UNANSWERED and not slot.failure:
            slot.failure = str(problems.get(slot.key, "the batch ended without an answer"))


def _packs(slots: list[Slot], most_records: int, most_bytes: int) -> Iterator[list[Slot]]:
    pack: list[Slot] = []
    size = 0
    for slot in slots:
        if pack and (len(pack) == most_records or size + len(slot.encoded) > most_bytes):
            yield pack
            pack, size = [], 0
        pack.append(slot)
        size += len(slot.encoded)
    if pack:
        yield pack
