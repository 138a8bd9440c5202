"""Decides how many items may share a request, by comparing packed answers with lone ones.

1. A sample of the input is asked alone, which gives the controls.
2. A trial puts the controls in packs. If those disagree, it tries packs of half the size, and so on down to one.
3. Every later pack ends with two controls, and is discarded if they come back wrong. If that is common, packs shrink.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import BudgetError, RecordError
from pipebee.core.parallel import ordered_map
from pipebee.llm.cache import keyer
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.types import NotSent
from pipebee.ops.asker import Asker
from pipebee.ops.controls import LEAST_AGREEMENT, PER_PACK, Controls, agreement
from pipebee.ops.engine import UNANSWERED, Slot
from pipebee.ops.task import Task

LEAST_ITEMS = 100  # for fewer, the check would cost what packing saves
SAMPLE_ITEMS = 24
SMALLEST_PACK = 4

_SAMPLE_ITEMS_AFTER_TRIAL = 8
_LOOKAHEAD_ITEMS = 4096
_SCOUTING_ROUNDS = (2, 4, 8)  # packs in each
_TRIAL_TRIES = 2
_QUICK_SAMPLE_SECONDS = 3.0
_FAILURES_TO_SHRINK = 4


class PackCheck:
    """The pack size for one model and task in one run. Safe to share between threads.

    `solve_alone` answers and saves the slots that it is given, and offers them to `add_control`.
    """

    def __init__(
        self,
        client: Client,
        model: Model,
        task: Task,
        asker: Asker,
        room_bytes: int,
        solve_alone: Callable[[list[Slot]], None],
    ) -> None:
        assert task.packing
        self.controls = Controls()
        self._client, self._asker, self._solve_alone = client, asker, solve_alone
        self._jobs, self._room_bytes = client.jobs(model), room_bytes
        self._key = keyer(client.identity(model), task.identity)(b"pack size")
        remembered = client.cache.get([self._key]).get(self._key)
        self.size: int = remembered or task.packing.records
        self._unasked: dict[Slot, None] = {}  # in input order
        self._expected = self._passes = self._failures = 0
        self._is_sampled = self._sample_was_quick = self._has_controls = False
        self._trial_has_begun = bool(remembered)
        self._trial_has_ended = threading.Event()
        if remembered:
            self._trial_has_ended.set()
        self._lock = threading.Lock()

    @property
    def may_pack(self) -> bool:
        """False once it is clear that, for now, items go alone."""
        return self.size > 1 and not self.is_waiting_for_controls

    @property
    def is_waiting_for_controls(self) -> bool:
        """Whether every lone answer so far has been the same, so that no pack could be checked."""
        return self._is_sampled and not self._has_controls and len(self.controls.answers) < PER_PACK

    def expect(self, slots: list[Slot]) -> None:
        """Take note of items that will be asked about. The sample is drawn from them."""
        self._expected += len(slots)
        if not self._is_sampled and self.size > 1:
            room = max(0, _LOOKAHEAD_ITEMS - len(self._unasked))
            self._unasked |= dict.fromkeys(filter(self._is_short, slots[:room]))

    def add_control(self, slot: Slot, answer: Any) -> None:
        """Offer a lone answer. Once packing has begun none is taken, since it may be what spoiled a pack."""
        if self.size > 1 and not self._has_controls and self._is_short(slot):
            self.controls.add(slot, answer)

    def prepare(self, slots: list[Slot]) -> int:
        """The size of the packs for `slots`. The first caller samples and tries, and the others wait."""
        with self._lock:
            is_worthwhile = self._expected >= LEAST_ITEMS and len(slots) >= SMALLEST_PACK
            if is_worthwhile and self.size > 1 and not self._is_sampled:
                try:
                    self._sample()
                finally:  # after an error too, since the run's other items may be gone by the next call
                    self._is_sampled, self._unasked = True, {}
            for slot in slots if self._unasked else ():
                self._unasked.pop(slot, None)
            if not (is_worthwhile and self.may_pack):
                return 1
            begins_trial, self._trial_has_begun, self._has_controls = not self._trial_has_begun, True, True
        if begins_trial:
            self._try_sizes()
        elif not self._sample_was_quick:  # a slow server's time is not risked on packs that may be discarded
            self._trial_has_ended.wait()
        return self.size

    def accepts(self, count: int, controls: Sequence[Slot], answers: Sequence[Any]) -> bool:
        """Whether a pack of `count` items that gave its controls these answers can be used. Waits for the trial."""
        self._trial_has_ended.wait()
        return count <= self.size and [control.answer for control in controls] == list(answers)

    def count(self, size: int, passed: bool) -> None:
        """Count the outcome of a first try at `size`. Packs shrink when a quarter of them fail."""
        with self._lock:
            if size == self.size:
                self._passes += passed
                self._failures += not passed
                if self._failures >= _FAILURES_TO_SHRINK and 3 * self._failures >= self._passes:
                    self._passes = self._failures = 0
                    self._settle(smaller(size))

    def _settle(self, size: int) -> None:
        self.size = size
        if not self._client.settings.dry_run:
            self._client.cache.put([(self._key, size)])

    def _is_short(self, slot: Slot) -> bool:
        return len(slot.encoded) <= self._room_bytes // SMALLEST_PACK

    def _take(self, count: int) -> list[Slot]:
        taken = spread(list(self._unasked), count)
        for slot in taken:
            del self._unasked[slot]
        return taken

    def _sample(self) -> None:
        started = time.monotonic()
        wanted = _SAMPLE_ITEMS_AFTER_TRIAL if self._trial_has_begun else SAMPLE_ITEMS
        self._solve_alone(self._take(wanted - len(self.controls)))
        self._sample_was_quick = time.monotonic() - started < _QUICK_SAMPLE_SECONDS
        if len(self.controls.answers) == 1:
            self._find_another_answer()

    def _find_another_answer(self) -> None:
        """Where matches are rare, look for one in packs and confirm it alone. Failing that, make one up."""
        [usual] = self.controls.answers
        for count in _SCOUTING_ROUNDS:
            answers = self._packed_answers(self._take(count * self.size), self.size)
            unusual = [slot for slot, answer in answers if answer is not UNANSWERED and answer != usual]
            self._solve_alone(unusual[:SMALLEST_PACK])
            if len(self.controls.answers) > 1:
                return
        for item in self._asker.choices.examples(self.controls.mixed(1)[0].item) if self._asker.choices else ():
            example = Slot(item, jsonio.dumps_to_keep(item))
            with contextlib.suppress(RecordError):
                if (answer := self._asker.alone(example)) != usual:
                    self.controls.add(example, answer)
                    return

    def _try_sizes(self) -> None:
        size = self.size
        try:
            while size > 1 and not self._agrees_at(size):
                size = smaller(size)
            self._settle(size)
        except NotSent:
            pass  # a dry run counts on the best case
        except BaseException as error:
            self.size = 1
            if not isinstance(error, BudgetError):  # lone requests may still fit
                raise
        finally:
            self._trial_has_ended.set()

    def _agrees_at(self, size: int) -> bool:
        size += PER_PACK
        answers = self._packed_answers(self.controls.mixed(-(-SAMPLE_ITEMS // size) * size), size)
        if agreement([(control.answer, answer) for control, answer in answers]) < LEAST_AGREEMENT:
            return False
        self.controls.remove(control for control, answer in answers if answer != control.answer)
        return True

    def _packed_answers(self, slots: list[Slot], size: int) -> list[tuple[Slot, Any]]:
        def ask(pack: list[Slot]) -> list[Any]:
            answers = [UNANSWERED] * len(pack)
            for tries in range(_TRIAL_TRIES):
                with contextlib.suppress(RecordError):
                    if UNANSWERED not in (answers := self._asker.pack(pack, is_retry=tries > 0)):
                        break
            return answers

        replies = ordered_map(ask, packs(slots, size, self._room_bytes), self._jobs)
        return list(zip(slots, (answer for done in replies for answers in done for answer in answers), strict=True))


def smaller(size: int) -> int:
    """The next size to try. With its controls, a pack is half as long."""
    halved = (size + PER_PACK) // 2 - PER_PACK
    return halved if halved >= SMALLEST_PACK else 1


def spread(slots: list[Slot], count: int) -> list[Slot]:
    """Up to `count` slots, evenly spaced, since an input is often sorted by what is asked about."""
    count = min(count, len(slots))
    return [slots[index * len(slots) // count] for index in range(count)]


def packs(slots: list[Slot], most_items: int, most_bytes: int) -> Iterator[list[Slot]]:
    pack: list[Slot] = []
    size = 0
    for slot in slots:
        if pack and (len(pack) == most_items or size + len(slot.encoded) > most_bytes):
            yield pack
            pack, size = [], 0
        pack.append(slot)
        size += len(slot.encoded)
    if pack:
        yield pack
