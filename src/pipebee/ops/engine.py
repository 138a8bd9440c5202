"""The packing engine: a stream of records in, each with its own answer out, in order.

Records that the caller, the cache or an equal record has not already answered are gathered into packs, and
a Solver answers the packs in parallel.
"""

import abc
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from pipebee.core import jsonio, limits
from pipebee.core.errors import BudgetError, PipebeeError, RecordError, UsageError
from pipebee.core.parallel import ordered_map
from pipebee.core.records import Batches, Entry, Failure, Record, Stream
from pipebee.llm.cache import Cache, Origin, keyer
from pipebee.llm.client import Client
from pipebee.llm.mock import NO_MATCH
from pipebee.llm.models import Model
from pipebee.llm.types import Attachment

UNANSWERED: Any = object()

_TRICKLE_SECONDS = 1.0
_SEGMENT_RECORDS = 4096
_SEGMENT_BYTES = 4 * limits.MIB
_RECORD_OVERHEAD_BYTES = 512
_REMEMBERED_WITHOUT_CACHE = 20_000
_HOPELESS_FAILURES = 256


class Slot:
    """One distinct item to be answered. `encoded` is its JSON. It ends with an answer, a failure or neither."""

    __slots__ = ("answer", "encoded", "failure", "item", "key")
    attachments: tuple[Attachment, ...] = ()

    def __init__(self, item: Any, encoded: bytes, key: bytes = b"") -> None:
        self.item = item
        self.encoded = encoded
        self.key = key
        self.answer = UNANSWERED
        self.failure = ""

    @property
    def is_open(self) -> bool:
        return self.answer is UNANSWERED and not self.failure


Save = Callable[[list[Slot], Origin], None]


class Solver(abc.ABC):
    """Answers packs. `identity` is all that shapes an answer besides its item.

    `origins` are those of the cached answers that it accepts, best first.
    """

    model: Model
    identity: list[Any]
    jobs: int
    origins: Sequence[Origin] = (Origin.ALONE,)

    @abc.abstractmethod
    def pack_limits(self) -> tuple[int, int]:
        """The most items, and the most bytes of them, to gather for the next call of `solve`."""

    def expect(self, slots: list[Slot]) -> None:  # noqa: B027
        """Take note of slots that will be given to `solve`."""

    @abc.abstractmethod
    def solve(self, slots: list[Slot], save: Save) -> None:
        """Fill in the slots. `save` takes newly answered ones."""


@runtime_checkable
class BatchSolver(Protocol):
    """A solver that can also work through a provider's batches."""

    def solve_all(self, slots: list[Slot], save: Save) -> None:
        """Like `solve`, for any number of slots, which it packs."""


@dataclass
class _Segment:
    """A stretch of the input, and the pack of new items among it."""

    entries: list[tuple[Entry, Slot | None]] = field(default_factory=list)
    pack: list[Slot] = field(default_factory=list)
    pack_bytes: int = 0
    size: int = 0


@dataclass(slots=True)
class Given:
    """In place of an item: its answer, which is already known. A RecordError makes it fail."""

    answer: Any


def _given(answer: Any) -> Slot:
    slot = Slot(None, b"")
    if isinstance(answer, RecordError):
        slot.failure = str(answer)
    else:
        slot.answer = answer
    return slot


def mocking(client: Client, model: Model, check: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A function from an item to a mock's Given answer, made valid by `check`, or else to the item itself."""
    mock, required = client.mock, model.provider == "mock"

    def substitute(item: Any) -> Any:
        try:
            scripted = mock.answer(jsonio.as_text(item), required=required)
            return item if scripted is NO_MATCH else Given(check(scripted))
        except RecordError as error:
            return Given(error)

    return substitute if required or mock.only or mock.rules else lambda item: item


Answered = tuple[Record, Any]
Outcomes = Generator[list[Answered | Failure], None, None]
ItemOf = Callable[[Record], Any]


def written(outcomes: Outcomes, result: Callable[[Record, Any], Record | None]) -> Stream:
    """The `result` of each answered record unless that is None, with failures in their places."""
    for batch in outcomes:
        entries = (outcome if isinstance(outcome, Failure) else result(*outcome) for outcome in batch)
        yield [entry for entry in entries if entry is not None]


class Engine:
    """One solver's work for one run. It is used from one thread."""

    def __init__(self, client: Client, solver: Solver, cache: Cache | None = None) -> None:
        self._client = client
        self._solver = solver
        self._cache = cache or client.cache
        self._key = keyer(client.identity(solver.model), solver.identity)
        self._known: dict[bytes, Slot] = {}
        self.stopped_by: PipebeeError | None = None
        self._first_unanswered = ""
        self._failures_from_start: int | None = 0

    def answers(self, items: Sequence[Any], unsent: Callable[[Any], Any], *, partial: bool = False) -> list[Any]:
        """Each item's answer, or a RecordError. `unsent(item)` stands in for an answer that was not asked for.

        That happens in a dry run and, if `partial`, after a stop, which the caller then finds in `stopped_by`.
        """
        results: dict[int, Any] = {}
        try:
            for outcomes in self.run(_in_batches(len(items)), lambda record: items[record.line], name_place=False):
                for outcome in outcomes:
                    if isinstance(outcome, Failure):
                        results[outcome.record.line] = RecordError(outcome.reason)
                    else:
                        results[outcome[0].line] = outcome[1]
        except PipebeeError as error:
            if not (partial and error is self.stopped_by):
                raise
        return [results[index] if index in results else unsent(item) for index, item in enumerate(items)]

    def run(self, batches: Batches, item_of: ItemOf, *, name_place: bool = True, cautious: bool = False) -> Outcomes:
        """Yield each record with its answer, or its failure. After a stop, all that was finished comes first.

        `item_of` gives what the model sees of a record, or a Given answer. If it raises RecordError, that
        record fails.
        """
        segments = self._segments(batches, item_of)
        if self._client.settings.batch and isinstance(self._solver, BatchSolver):
            solved = self._solved_at_once(self._solver, [segment for segment in segments if segment])
        else:
            solved = ordered_map(self._solve, segments, self._solver.jobs, size=lambda s: s.size, cautious=cautious)
        for finished in solved:
            yield [outcome for segment in finished for outcome in self._outcomes(segment)]
            self._client.settings.progress()
        if name_place and isinstance(self.stopped_by, BudgetError):
            raise BudgetError(f"{self._first_unanswered}: {self.stopped_by}", self.stopped_by.budget_id)
        if self.stopped_by:
            raise self.stopped_by

    def _segments(self, batches: Batches, item_of: ItemOf) -> Iterator[_Segment | None]:
        segment = _Segment()
        waited_seconds = asked_at = 0.0
        try:
            for batch in batches:
                # A trickle of known records neither fills a pack nor pauses. Time that we held it up does not count.
                waited_seconds += time.monotonic() - asked_at
                most_items, most_bytes = self._solver.pack_limits()
                for entry, slot, is_new in self._admit(batch, item_of):
                    size = len(slot.encoded) if slot else 0
                    if is_new and segment.pack and segment.pack_bytes + size > most_bytes:
                        yield segment
                        segment = _Segment()
                    segment.entries.append((entry, slot))
                    segment.size += _RECORD_OVERHEAD_BYTES + size + _length(entry)
                    if slot and is_new:
                        waited_seconds = waited_seconds if segment.pack else 0
                        segment.pack.append(slot)
                        segment.pack_bytes += size
                    if self._is_full(segment, most_items):
                        yield segment
                        most_items, most_bytes = self._solver.pack_limits()
                        segment = _Segment()
                if segment.entries and not (batch and segment.pack and waited_seconds < _TRICKLE_SECONDS):
                    yield segment
                    segment = _Segment()
                if self.stopped_by:
                    break
                if not batch:
                    yield None
                asked_at = time.monotonic()
        except _Refused as refusal:
            raise refusal.error from None
        except Exception:
            yield segment  # the input broke off: what was read is still answered
            raise
        yield segment

    def _is_full(self, segment: _Segment, most_items: int) -> bool:
        return (
            len(segment.pack) >= most_items
            or len(segment.entries) >= _SEGMENT_RECORDS
            or segment.size >= _SEGMENT_BYTES
        )

    def _admit(self, batch: list[Entry], item_of: ItemOf) -> list[tuple[Entry, Slot | None, bool]]:
        """Each entry with its slot, and whether that still has to be asked."""
        self._client.totals.admitted += len(batch)
        admitted: list[tuple[Entry, Slot | None, bool]] = []
        new: list[bytes] = []
        for entry in batch:
            if isinstance(entry, Failure):
                admitted.append((entry, None, False))
                continue
            try:
                item = item_of(entry)
            except RecordError as error:
                admitted.append((Failure(entry, str(error)), None, False))
                continue
            except UsageError as error:
                raise _Refused(error) from None
            if type(item) is Given:
                admitted.append((entry, _given(item.answer), False))
                continue
            encoded = jsonio.dumps_to_keep(item)
            key = self._key(encoded)
            if is_new := key not in self._known:
                self._known[key] = Slot(item, encoded, key)
                new.append(key)
            admitted.append((entry, self._known[key], is_new))
        cached = self._cache.get(new, self._solver.origins)
        self._solver.expect([self._known[key] for key in new if key not in cached])
        if not cached:
            return admitted
        self._client.totals.cached += len(cached)
        for key, answer in cached.items():
            self._known.pop(key).answer = answer
        return [
            (entry, slot, is_new and slot is not None and slot.key not in cached) for entry, slot, is_new in admitted
        ]

    def _solve(self, segment: _Segment) -> _Segment:
        if segment.pack and not self.stopped_by:
            try:
                self._solver.solve(segment.pack, self._save)
            except PipebeeError as error:
                self.stopped_by = self.stopped_by or error
            self._watch_for_hopeless_run(segment.pack)
        return segment

    def _solved_at_once(self, solver: BatchSolver, segments: list[_Segment]) -> Generator[list[_Segment], None, None]:
        try:
            if slots := [slot for segment in segments for slot in segment.pack]:
                solver.solve_all(slots, self._save)
        except PipebeeError as error:
            self.stopped_by = error
        yield from ([segment] for segment in segments)

    def _save(self, slots: list[Slot], origin: Origin) -> None:
        self._failures_from_start = None
        self._cache.put([(slot.key, slot.answer) for slot in slots], origin)

    def _watch_for_hopeless_run(self, pack: list[Slot]) -> None:
        failures = [slot.failure for slot in pack if slot.failure]
        if failures and (so_far := self._failures_from_start) is not None:
            self._failures_from_start = so_far = so_far + len(failures)
            if so_far >= _HOPELESS_FAILURES and not self.stopped_by:
                self.stopped_by = UsageError(f"stopped after {so_far} failures and no answer; the last: {failures[-1]}")

    def _outcomes(self, segment: _Segment) -> Iterator[Answered | Failure]:
        in_cache = self._cache.reads and not self._client.settings.dry_run
        for slot in segment.pack:
            slot.item, slot.encoded = None, b""
            if in_cache or len(self._known) > _REMEMBERED_WITHOUT_CACHE:
                del self._known[slot.key]
        self._client.totals.finished += len(segment.entries)
        for entry, answered in segment.entries:
            if isinstance(entry, Failure):
                yield entry
            elif answered and answered.answer is not UNANSWERED:
                yield entry, answered.answer
            elif answered and answered.failure:
                yield Failure(entry, answered.failure)
            elif not self._first_unanswered:
                self._first_unanswered = entry.place


class _Refused(Exception):
    """A record shows that the call is wrong, so the pack that is being filled must not be paid for."""

    def __init__(self, error: UsageError) -> None:
        self.error = error


def _length(entry: Entry) -> int:
    record = entry.record if isinstance(entry, Failure) else entry
    if record.raw or record.source_length:
        return len(record.raw or b"") or record.source_length
    return sum(len(v) if type(v) is str else 32 * len(v) for v in record.data.values() if type(v) in (str, list, dict))


def _in_batches(count: int) -> Iterator[list[Entry]]:
    for start in range(0, count, _SEGMENT_RECORDS):
        yield [Record({}, line=index) for index in range(start, min(count, start + _SEGMENT_RECORDS))]
