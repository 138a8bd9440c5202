"""Runs a media operation over a stream of records: in threads, in order, and with equal work done once."""

import base64
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pipebee.core import jsonio
from pipebee.core.errors import BudgetError, PipebeeError, RecordError, UsageError
from pipebee.core.parallel import ordered_map
from pipebee.core.records import Batches, Entry, Failure, Record, Stream
from pipebee.llm.answers import Answers, ask_each
from pipebee.llm.cache import keyer
from pipebee.llm.client import Client
from pipebee.llm.mock import NO_MATCH
from pipebee.llm.models import Model
from pipebee.llm.types import NotSent

T = TypeVar("T")

_PIECES_AT_ONCE = 8
_VERSION = 1  # of what is kept in the caches
_REMEMBERED_WITHOUT_CACHE = 20_000
_HOPELESS_FAILURES = 256


@dataclass
class RecordWork(Generic[T]):
    """The work for one record, and then its outcome. Records whose work has the same `identity` share it."""

    run: Callable[[], T] | None
    identity: tuple[str, ...]
    outcome: T | RecordError | None = None


_Planned = tuple[Entry, RecordWork[Any] | None, bool]  # the last says whether it is the first to need that work


class MediaRunner:
    """One run of a media operation with one model."""

    def __init__(self, client: Client, model: Model) -> None:
        self.client, self.model = client, model
        self._known: dict[tuple[str, ...], RecordWork[Any]] = {}
        self._stopped_by: PipebeeError | None = None
        self._has_succeeded = False
        self._failures = 0

    def key(self, *question: Any) -> bytes:
        return keyer(self.client.identity(self.model), self.client.operation, _VERSION)(jsonio.dumps(question))

    def mocked(self, text: str, meaning: str) -> str | None:
        """A mock's reply to `text`, or None where the model may be asked. `meaning` is what the reply should be."""
        reply = Answers(self.client, self.model).mocked(text)
        if reply is NO_MATCH:
            return None
        if not isinstance(reply, str):
            raise RecordError(f"the mock's reply must be {meaning}")
        return reply

    def cached_bytes(self, key: bytes, ask: Callable[[], bytes]) -> bytes:
        answers = Answers(self.client, self.model, bulky=True)
        return base64.b64decode(answers.get_or_ask(key, lambda: base64.b64encode(ask()).decode()))

    def in_pieces(self, ask: Callable[[Any], T], pieces: Sequence[Any]) -> list[T]:
        """The answer for each piece of one record, several at a time."""
        return ask_each(ask, pieces, min(_PIECES_AT_ONCE, self.client.jobs(self.model)))

    def run(
        self, batches: Batches, plan: Callable[[Record], RecordWork[T]], result: Callable[[Record, T], Record]
    ) -> Stream:
        """The `result` of each record's work, with failures in their places. What was finished precedes a stop."""
        client, first_unanswered = self.client, ""
        is_cached = client.cache.reads and not client.settings.dry_run
        for finished in ordered_map(self._do, self._planned(batches, plan), client.jobs(self.model)):
            entries: list[Entry] = []
            for entry, work, is_first in finished:
                if work and is_first and (is_cached or len(self._known) > _REMEMBERED_WITHOUT_CACHE):
                    del self._known[work.identity]
                if isinstance(entry, Failure) or work is None:
                    entries.append(entry)
                elif isinstance(work.outcome, RecordError):
                    entries.append(Failure(entry, str(work.outcome)))
                elif work.outcome is not None:
                    entries.append(result(entry, work.outcome))
                else:
                    first_unanswered = first_unanswered or entry.place
            client.totals.finished += len(finished)
            yield entries
            client.settings.progress()
        if isinstance(stop := self._stopped_by, BudgetError):
            raise BudgetError(stop.cause, stop.budget_id, place=first_unanswered, remedy=stop.remedy)
        if stop:
            raise stop

    def _planned(self, batches: Batches, plan: Callable[[Record], RecordWork[T]]) -> Iterator[_Planned | None]:
        for batch in batches:
            self.client.totals.admitted += len(batch)
            # A whole batch is planned first, so that a record that shows the call to be wrong stops it unpaid.
            yield from [self._plan_one(entry, plan) for entry in batch]
            if not batch:
                yield None
            if self._stopped_by:
                return

    def _plan_one(self, entry: Entry, plan: Callable[[Record], RecordWork[T]]) -> _Planned:
        if isinstance(entry, Failure):
            return entry, None, False
        try:
            work = plan(entry)
        except RecordError as error:
            return Failure(entry, str(error)), None, False
        shared = self._known.setdefault(work.identity, work)
        return entry, shared, shared is work

    def _do(self, planned: _Planned) -> _Planned:
        _, work, is_first = planned
        if not (work and work.run and is_first) or self._stopped_by:
            return planned
        run, work.run = work.run, None  # only the outcome is kept for later records
        try:
            with contextlib.suppress(NotSent):
                work.outcome = run()
                self._has_succeeded = True
        except RecordError as error:
            work.outcome = RecordError(str(error))  # without the traceback, whose frames may hold a file's content
            self._failures += 1
            if self._failures >= _HOPELESS_FAILURES and not (self._has_succeeded or self._stopped_by):
                self._stopped_by = UsageError(
                    f"stopped after {self._failures} failures and no answer; the last: {error}"
                )
        except PipebeeError as error:
            self._stopped_by = self._stopped_by or error
        return planned
