"""The solver for questions to a language model: it asks alone, or in packs as far as those have been checked."""

import functools
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from pipebee.core import limits
from pipebee.core.errors import BudgetError, RecordError, UsageError
from pipebee.core.parallel import ordered_map
from pipebee.llm.cache import Origin
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.replies import drain
from pipebee.llm.types import BadReply, NotSent, TimedOut
from pipebee.ops.asker import Asker
from pipebee.ops.engine import UNANSWERED, Engine, Save, Slot, Solver
from pipebee.ops.pack_check import SMALLEST_PACK, PackCheck, packs
from pipebee.ops.task import Task, room_bytes

T = TypeVar("T")


def engine_for(
    client: Client, task: Task, pack: int | None = None, placeholder: Callable[[Any], Any] | None = None
) -> Engine:
    """An engine that puts `task` to the run's language model."""
    return Engine(client, PackedSolver(client, client.model(), task, pack), placeholder=placeholder)


class PackedSolver(Solver):
    """With `pack`, packs have that size and are not checked. Missing answers are asked for again in smaller packs."""

    def __init__(self, client: Client, model: Model, task: Task, pack: int | None = None) -> None:
        if pack is not None and not 1 <= pack <= limits.MAX_PACK:
            raise UsageError(f"pack must be between 1 and {limits.MAX_PACK}")
        self.model = model
        self.identity = task.identity
        self.jobs = client.jobs(model)
        self.check_mock = task.check if task.takes_mocks else None
        self.asker = Asker(client, model, task)
        self._client, self._task = client, task
        self._forced_size = 1 if task.packing is None or (model.embedded and not pack) else pack
        self._pack_origin = Origin.UNCHECKED_PACK if self._forced_size else Origin.CHECKED_PACK
        if self._forced_size != 1:
            self.origins = tuple(dict.fromkeys((Origin.ALONE, Origin.CHECKED_PACK, self._pack_origin)))
        self._save: Save = lambda slots, origin: None
        self._counted: set[Slot] = set()  # by a dry run
        self._solving: set[int] = set()
        self._last_money = threading.RLock()

    @functools.cached_property
    def check(self) -> PackCheck | None:
        if self._forced_size:
            return None
        return PackCheck(self._client, self.model, self._task, self.asker, self.pack_bytes, self._sample)

    @property
    def pack_records(self) -> int:
        if self.check:
            return self.check.size if self.check.may_pack else 1
        return self._forced_size or 1

    @functools.cached_property
    def pack_bytes(self) -> int:
        if self._task.packing and not self._forced_size:
            return room_bytes(self._client, self.model, self._task.packing.tokens)
        context = self._client.model_info(self.model).context_tokens
        return context * 2 if context else limits.RECORD_BYTES

    def pack_limits(self) -> tuple[int, int]:
        return self.pack_records, self.pack_bytes

    def expect(self, slots: list[Slot]) -> None:
        if slots and self.check:
            self.check.expect(slots)

    def solve(self, slots: list[Slot], save: Save) -> None:
        self._save = save
        self._solving.add(threading.get_ident())
        try:
            while slots:
                size = self.check.prepare(slots) if self.check else self.pack_records
                slots = [slot for slot in slots if slot.is_open and slot not in self._counted]
                if size > 1:
                    self._once(slots, functools.partial(self._in_packs, size=size, is_retry=False))
                    return
                # Until the check is over, go a little at a time: one of these answers may be what it lacks.
                step = self._threads if self.check and self.check.is_waiting_for_controls else len(slots)
                self._each(self._alone_once, slots[:step])
                slots = slots[step:]
        finally:
            self._solving.discard(threading.get_ident())

    def batch_solver(self) -> Callable[[list[Slot], Save], None] | None:
        if not self._client.settings.batch:
            return None
        from pipebee.ops.batched import BatchRounds

        return BatchRounds(self._client, self, self.asker, checks_packs=bool(self.check)).solve

    @property
    def _threads(self) -> int:
        """One caller's share of the requests in flight."""
        return -(-self.jobs // max(1, len(self._solving)))

    def _each(self, work: Callable[[T], None], items: Iterable[T], threads: int = 0) -> None:
        if len(items := list(items)) == 1:
            work(items[0])
        else:
            drain(ordered_map(work, items, threads or self._threads))

    def _sample(self, slots: list[Slot]) -> None:
        self._each(self._alone_once, slots, self.jobs)
        if self.check and self._client.settings.dry_run:  # made-up answers, so that the packs are counted too
            self._counted.update(slots)
            for number, slot in enumerate(slots):
                self.check.add_control(slot, number % 2)

    def _once(self, slots: list[Slot], ask: Callable[[list[Slot]], None]) -> None:
        """Call `ask` with the slots that no other process has answered or is asking about, and wait for the rest."""
        if not (claims := self._client.cache.claims) or self._client.settings.dry_run:
            ask(slots)
            return
        while slots:
            with claims.taken(keys := [slot.key for slot in slots]) as busy:
                cached = self._client.cache.get(keys, self.origins)
                self._client.totals.cached += len(cached)
                for slot in slots if cached else ():
                    slot.answer = cached.get(slot.key, UNANSWERED)
                if mine := [slot for slot in slots if slot.is_open and slot.key not in busy]:
                    ask(mine)
            slots = [slot for slot in slots if slot.is_open and slot.key in busy]
            claims.wait([slot.key for slot in slots], self._client.stop.sleep)

    def _alone_once(self, slot: Slot) -> None:
        self._once([slot], lambda _: self._alone(slot))
        if self.check and slot.answer is not UNANSWERED:
            self.check.add_control(slot, slot.answer)

    def _alone(self, slot: Slot) -> None:
        try:
            slot.answer = self.asker.alone(slot)
        except NotSent:
            return
        except RecordError as error:
            slot.failure = str(error)
            return
        self._save([slot], Origin.ALONE)

    def _in_packs(self, slots: list[Slot], size: int, *, is_retry: bool) -> None:
        self._each(functools.partial(self._pack, is_retry=is_retry), packs(slots, size, self.pack_bytes))

    def _pack(self, slots: list[Slot], *, is_retry: bool) -> None:
        if len(slots) < (SMALLEST_PACK if self.check else 2):
            self._each(self._alone, slots)
            return
        half = (len(slots) + 1) // 2
        try:
            answers = self._trusted_answers(slots, is_retry)
        except NotSent:
            return
        except TimedOut:  # halving would wait out the timeout again at each step
            self._each(self._alone, slots, self.jobs)
            return
        except BudgetError:
            with self._last_money:  # smaller requests may still fit; take them in order
                for part in (slots[:half], slots[half:]):
                    self._pack(part, is_retry=is_retry)
            return
        for slot, answer in zip(slots, answers, strict=True):
            slot.answer = answer
        if answered := [slot for slot in slots if slot.answer is not UNANSWERED]:
            self._save(answered, self._pack_origin)
        if missing := [slot for slot in slots if slot.answer is UNANSWERED]:
            size = (half + 1) // 2 if is_retry else half
            self._in_packs(missing, min(size, self.pack_records), is_retry=True)

    def _trusted_answers(self, slots: list[Slot], is_retry: bool) -> list[Any]:
        """Each slot's answer from one request, or UNANSWERED."""
        check, unanswered = self.check, [UNANSWERED] * len(slots)
        controls, size = (check.controls.next_pair(), check.size) if check else ([], 0)
        try:
            answers = self.asker.pack([*slots, *controls], is_retry=is_retry)
        except BadReply:
            answers = [UNANSWERED] * (len(slots) + len(controls))
        except TimedOut:
            raise
        except RecordError:  # the server's fault or one record's, which says nothing of the pack's size
            return unanswered
        if not check:
            return answers
        is_trusted = check.accepts(len(slots), controls, answers[len(slots) :])
        if not is_retry:
            check.count(size, is_trusted)
        return answers[: len(slots)] if is_trusted else unanswered
