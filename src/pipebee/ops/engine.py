"""The engine: items in, each with its answer out, in order.

An item is answered by a mock, by the cache or by an equal item if it can be. The rest are gathered into packs, which
a Solver answers in parallel.
"""

import abc
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from pipebee.core import jsonio, limits
from pipebee.core.errors import BudgetError, PipebeeError, RecordError, UsageError
from pipebee.core.parallel import ordered_map
from pipebee.core.records import Batches, Entry, Failure, Record, Stream
from pipebee.llm.cache import Cache, Origin, keyer
from pipebee.llm.client import Client
from pipebee.llm.mock import NO_MATCH
from pipebee.llm.models import Model
from pipebee.llm.types import Attachment

T = TypeVar("T")

UNANSWERED: Any = object()
"""The answer of an item that was not asked about, in a dry run or after a stop."""

_TRICKLE_SECONDS = 1.0
_SEGMENT_ITEMS = 4096
_SEGMENT_BYTES = 4 * limits.MIB
_ITEM_OVERHEAD_BYTES = 512
_REMEMBERED_WITHOUT_CACHE = 20_000
_HOPELESS_FAILURES = 256


@dataclass(slots=True)
class Given:
    """In place of an item: its answer, which is already known. A RecordError makes it fail."""

    answer: Any


@dataclass(slots=True)
class WithFiles:
    """An item and its attachments, which `load` gives. Its answer is cached under their `fingerprint`."""

    item: Any
    fingerprint: bytes
    load: Callable[[], tuple[Attachment, ...]]


class Slot:
    """One distinct item to be answered. `encoded` is its JSON. It ends with an answer, a failure or neither."""

    __slots__ = ("answer", "encoded", "failure", "item", "key", "load_files")

    def __init__(self, item: Any, encoded: bytes, key: bytes = b"") -> None:
        self.item = item
        self.encoded = encoded
        self.key = key
        self.load_files: Callable[[], tuple[Attachment, ...]] = tuple
        self.answer = UNANSWERED
        self.failure = ""

    @property
    def is_open(self) -> bool:
        return self.answer is UNANSWERED and not self.failure


Save = Callable[[list[Slot], Origin], None]


class Solver(abc.ABC):
    """Answers packs of items. `identity` is all that shapes an answer besides its item and the model.

    `origins` are those of the cached answers that it accepts, best first. `check_mock` validates a mock's reply to
    an item; without it, mocks do not apply.
    """

    model: Model
    identity: list[Any]
    jobs: int
    origins: Sequence[Origin] = (Origin.ALONE,)
    check_mock: Callable[[Any], Any] | None = None

    @abc.abstractmethod
    def pack_limits(self) -> tuple[int, int]:
        """The most items, and the most bytes of them, to gather for the next call of `solve`."""

    def expect(self, slots: list[Slot]) -> None:  # noqa: B027
        """Take note of slots that will be given to `solve`."""

    @abc.abstractmethod
    def solve(self, slots: list[Slot], save: Save) -> None:
        """Fill in the slots. `save` takes newly answered ones."""

    def batch_solver(self) -> Callable[[list[Slot], Save], None] | None:
        """What takes all the slots at once, in place of `solve`, if this run goes through a provider's batches."""
        return None

    def result(self, answer: Any) -> Any:
        """What the caller gets for an answer as it is cached."""
        return answer


@dataclass
class _Segment(Generic[T]):
    """A stretch of the input, and the pack of new items among it."""

    entries: list[tuple[T, Slot | Given]] = field(default_factory=list)
    pack: list[Slot] = field(default_factory=list)
    pack_bytes: int = 0
    size: int = 0

    def is_full(self, most_items: int) -> bool:
        return len(self.pack) >= most_items or len(self.entries) >= _SEGMENT_ITEMS or self.size >= _SEGMENT_BYTES


Answered = tuple[Record, Any]
Outcomes = Generator[list[Answered | Failure], None, None]
ItemOf = Callable[[Record], Any]


class Engine:
    """One solver's work for one run. It is used from one thread.

    In a dry run, `placeholder(item)` stands in for each answer, for a caller whose later requests depend on them.
    """

    def __init__(
        self,
        client: Client,
        solver: Solver,
        cache: Cache | None = None,
        placeholder: Callable[[Any], Any] | None = None,
    ) -> None:
        self._client = client
        self._solver = solver
        self._cache = cache or client.cache
        self._key = keyer(client.identity(solver.model), solver.identity)
        self._is_dry_run = client.settings.dry_run
        self._placeholder = placeholder if self._is_dry_run else None
        mock = client.mock
        self._check_mock = solver.check_mock if mock.rules or mock.only or solver.model.is_mock else None
        self._known: dict[bytes, Slot] = {}
        self._failures_from_start: int | None = 0
        self.stopped_by: PipebeeError | None = None

    def mocked(self, item: Any) -> Given | None:
        """A mock's answer for an item, if one applies."""
        if not self._check_mock:
            return None
        try:
            reply = self._client.mock.answer(jsonio.as_text(item), required=self._solver.model.is_mock)
            return None if reply is NO_MATCH else Given(self._check_mock(reply))
        except RecordError as error:
            return Given(error)

    def stream(
        self,
        batches: Iterable[Sequence[T]],
        item_of: Callable[[T], Any],
        *,
        size: Callable[[T], int] = lambda entry: 0,
    ) -> Generator[list[tuple[T, Any]], None, None]:
        """Yield each entry with its answer, a RecordError or UNANSWERED. An error that stops the run is left in
        `stopped_by`, and all that was finished still comes.

        `item_of` gives what the model sees of an entry, or a Given answer, or raises RecordError. `size` is the
        memory that an entry holds.
        """
        segments = self._segments(batches, item_of, size)
        if solve_all := self._solver.batch_solver():
            solved: Iterable[list[_Segment[T]]] = self._solved_at_once(solve_all, list(filter(None, segments)))
        else:
            solved = ordered_map(self._solve, segments, self._solver.jobs, size=lambda s: s.size)
        for finished in solved:
            yield [outcome for segment in finished for outcome in self._outcomes(segment)]
            self._client.settings.progress()

    def answers(self, items: Sequence[Any], *, partial: bool = False) -> list[Any]:
        """Each item's answer, a RecordError or UNANSWERED. A stop is raised, unless a `partial` result will do."""
        batches = (items[start : start + _SEGMENT_ITEMS] for start in range(0, len(items), _SEGMENT_ITEMS))
        answers = [answer for outcomes in self.stream(batches, lambda item: item) for _, answer in outcomes]
        if self.stopped_by and not partial:
            raise self.stopped_by
        return answers + [UNANSWERED] * (len(items) - len(answers))

    def run(self, batches: Batches, item_of: ItemOf) -> Outcomes:
        """Like `stream`, for records: each with its answer, or its failure. A stop is raised at the end."""

        def item_or_failure(entry: Entry) -> Any:
            return Given(None) if isinstance(entry, Failure) else item_of(entry)

        return self.as_outcomes(self.stream(batches, item_or_failure, size=entry_bytes))

    def as_outcomes(self, answered: Iterable[list[tuple[Entry, Any]]]) -> Outcomes:
        """A stream of entries and their answers as `run` gives it."""
        first_unanswered = ""
        for batch in answered:
            outcomes: list[Answered | Failure] = []
            for entry, answer in batch:
                if isinstance(entry, Failure):
                    outcomes.append(entry)
                elif isinstance(answer, RecordError):
                    outcomes.append(Failure(entry, str(answer)))
                elif answer is not UNANSWERED:
                    outcomes.append((entry, answer))
                elif not first_unanswered:
                    first_unanswered = entry.place
            yield outcomes
        if isinstance(self.stopped_by, BudgetError):
            raise BudgetError(str(self.stopped_by), self.stopped_by.budget_id, place=first_unanswered)
        if self.stopped_by:
            raise self.stopped_by

    def _segments(
        self, batches: Iterable[Sequence[T]], item_of: Callable[[T], Any], size: Callable[[T], int]
    ) -> Iterator[_Segment[T] | None]:
        segment = _Segment[T]()
        waited_seconds = asked_at = 0.0
        try:
            for batch in batches:
                # A trickle of known items neither fills a pack nor pauses. Time that we held it up does not count.
                waited_seconds += time.monotonic() - asked_at
                admitted = self._admit(batch, item_of)
                most_items, most_bytes = self._solver.pack_limits()
                for entry, slot, new in admitted:
                    item_bytes = len(new.encoded) if new else 0
                    if new and segment.pack and segment.pack_bytes + item_bytes > most_bytes:
                        yield segment
                        segment = _Segment()
                    segment.entries.append((entry, slot))
                    segment.size += _ITEM_OVERHEAD_BYTES + item_bytes + size(entry)
                    if new:
                        waited_seconds = waited_seconds if segment.pack else 0
                        segment.pack.append(new)
                        segment.pack_bytes += item_bytes
                    if segment.is_full(most_items):
                        yield segment
                        segment = _Segment()
                        most_items, most_bytes = self._solver.pack_limits()
                if segment.entries and not (batch and segment.pack and waited_seconds < _TRICKLE_SECONDS):
                    yield segment
                    segment = _Segment()
                if self.stopped_by:
                    break
                if not batch:
                    yield None
                asked_at = time.monotonic()
        except _WrongCall as wrong:
            raise wrong.error from None
        except Exception:
            yield segment  # the input broke off: what was read is still answered
            raise
        yield segment

    def _admit(self, batch: Sequence[T], item_of: Callable[[T], Any]) -> list[tuple[T, Slot | Given, Slot | None]]:
        """Each entry with what holds its answer, and that slot again if it still has to be asked."""
        self._client.totals.admitted += len(batch)
        new: dict[bytes, Slot] = {}
        admitted: list[tuple[T, Slot | Given]] = []
        for entry in batch:
            try:
                admitted.append((entry, self._slot_for(item_of(entry), new)))
            except RecordError as error:
                admitted.append((entry, Given(error)))
            except UsageError as error:
                raise _WrongCall(error) from None
        cached = self._cache.get(list(new), self._solver.origins)
        self._client.totals.cached += len(cached)
        if cached:
            self._failures_from_start = None
        for key, answer in cached.items():
            new.pop(key).answer = answer
        self._known |= new
        self._solver.expect(list(new.values()))
        return [(entry, slot, new.pop(slot.key, None) if type(slot) is Slot else None) for entry, slot in admitted]

    def _slot_for(self, item: Any, new: dict[bytes, Slot]) -> Slot | Given:
        if type(item) is Given:
            return item
        files = item if type(item) is WithFiles else None
        item = files.item if files else item
        if self._check_mock and (given := self.mocked(item)):
            return given
        encoded = jsonio.dumps_to_keep(item)
        key = self._key(encoded + b"\n" + files.fingerprint if files else encoded)
        if not (slot := self._known.get(key) or new.get(key)):
            slot = new[key] = Slot(item, encoded, key)
            if files:
                slot.load_files = files.load
        return slot

    def _solve(self, segment: _Segment[T]) -> _Segment[T]:
        if segment.pack and not self.stopped_by:
            try:
                self._solver.solve(segment.pack, self._save)
            except PipebeeError as error:
                self.stopped_by = self.stopped_by or error
            self._watch_for_hopeless_run(segment.pack)
        return segment

    def _solved_at_once(
        self, solve_all: Callable[[list[Slot], Save], None], segments: list[_Segment[T]]
    ) -> list[list[_Segment[T]]]:
        try:
            if slots := [slot for segment in segments for slot in segment.pack]:
                solve_all(slots, self._save)
        except PipebeeError as error:
            self.stopped_by = error
        return [[segment] for segment in segments]

    def _save(self, slots: list[Slot], origin: Origin) -> None:
        self._failures_from_start = None
        self._cache.put([(slot.key, slot.answer) for slot in slots], origin)

    def _watch_for_hopeless_run(self, pack: list[Slot]) -> None:
        failures = [slot.failure for slot in pack if slot.failure]
        if failures and (so_far := self._failures_from_start) is not None:
            self._failures_from_start = so_far = so_far + len(failures)
            if so_far >= _HOPELESS_FAILURES and not self.stopped_by:
                self.stopped_by = UsageError(f"stopped after {so_far} failures and no answer; the last: {failures[-1]}")

    def _outcomes(self, segment: _Segment[T]) -> Iterator[tuple[T, Any]]:
        is_in_cache = self._cache.reads and not self._is_dry_run
        for slot in segment.pack:
            if self._placeholder and slot.is_open:
                slot.answer = self._placeholder(slot.item)
            if not self.stopped_by:  # after a stop, a solver that looked ahead may still be reading it
                slot.item, slot.encoded, slot.load_files = None, b"", tuple
            if is_in_cache or len(self._known) > _REMEMBERED_WITHOUT_CACHE:
                del self._known[slot.key]
        self._client.totals.finished += len(segment.entries)
        for entry, slot_or_given in segment.entries:
            answer = slot_or_given.answer
            if type(slot_or_given) is Slot and answer is not UNANSWERED:
                answer = self._solver.result(answer)
            elif type(slot_or_given) is Slot and slot_or_given.failure:
                answer = RecordError(slot_or_given.failure)
            yield entry, answer


class _WrongCall(Exception):
    """An entry shows that the call is wrong, so the pack that is being filled must not be paid for."""

    def __init__(self, error: UsageError) -> None:
        self.error = error


def written(outcomes: Outcomes, result: Callable[[Record, Any], Record | None]) -> Stream:
    """The `result` of each answered record unless that is None, with failures in their places."""
    for batch in outcomes:
        entries = (outcome if isinstance(outcome, Failure) else result(*outcome) for outcome in batch)
        yield [entry for entry in entries if entry is not None]


def entry_bytes(entry: Entry) -> int:
    """Roughly the memory that a record holds."""
    record = entry.record if isinstance(entry, Failure) else entry
    if record.raw or record.source_length:
        return len(record.raw or b"") or record.source_length
    return sum(len(v) if type(v) is str else 32 * len(v) for v in record.data.values() if type(v) in (str, list, dict))
