"""One piece of work for each record, in order, and nothing bought twice."""

import base64
import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pipebee.core import jsonio
from pipebee.core.errors import RecordError
from pipebee.core.parallel import ordered_map
from pipebee.core.records import Batches, Record
from pipebee.llm.cache import Cache, Origin, keyer
from pipebee.llm.client import Client, NotSent
from pipebee.llm.mock import NO_MATCH
from pipebee.llm.models import Model
from pipebee.ops.engine import Engine, Outcomes, Save, Slot, Solver

T = TypeVar("T")

_PIECES_AT_ONCE = 8
_VERSION = 1  # of what is kept in the caches


class Job(list[str]):
    """The work for one record. The engine sees only its `names`, and does equal jobs once."""

    def __init__(self, work: Callable[[], Any], *names: str) -> None:
        super().__init__(names)
        self.work = work


class _Solver(Solver):
    def __init__(self, client: Client, model: Model) -> None:
        self.model = model
        self.identity: list[Any] = ["each", client.operation]
        self.jobs = client.jobs(model)

    def pack_limits(self) -> tuple[int, int]:
        return 1, 1

    def solve(self, slots: list[Slot], save: Save) -> None:
        for slot in slots:
            try:
                with contextlib.suppress(NotSent):
                    slot.answer = slot.item.work()
                    save([], Origin.ALONE)  # a job names files, which may change: it caches by their content
            except RecordError as error:
                slot.failure = str(error)


def each(client: Client, model: Model, batches: Batches, job_of: Callable[[Record], Job]) -> Outcomes:
    """Each record with the result of its job. Jobs are made in order, and done in threads."""
    return Engine(client, _Solver(client, model)).run(batches, job_of)


def in_pieces(client: Client, model: Model, work: Callable[[Any], T], pieces: Sequence[Any]) -> list[T]:
    """The result for each piece of one record, several at a time. A dry run counts them all."""

    def counted(piece: Any) -> list[T]:
        with contextlib.suppress(NotSent):
            return [work(piece)]
        return []

    if len(pieces) == 1:
        return [work(pieces[0])]
    ready = ordered_map(counted, pieces, min(_PIECES_AT_ONCE, client.jobs(model)))
    results = [result for some in ready for one in some for result in one]
    if client.settings.dry_run:
        raise NotSent
    return results


def key_of(client: Client, model: Model, *question: Any) -> bytes:
    return keyer(client.identity(model), client.operation, _VERSION)(jsonio.dumps(question))


def remembered(client: Client, key: bytes, ask: Callable[[], Any], cache: Cache | None = None) -> Any:
    """The cached answer, else that of `ask`, which is then cached."""
    cache = cache or client.cache
    with cache.single_flight(key):
        if known := cache.get([key]):
            client.totals.cached += 1
            return known[key]
        answer = ask()
        cache.put([(key, answer)])
        return answer


def remembered_bytes(client: Client, key: bytes, ask: Callable[[], bytes]) -> bytes:
    """Like `remembered`, in the cache for bulky things."""
    return base64.b64decode(remembered(client, key, lambda: base64.b64encode(ask()).decode(), client.vector_cache))


def scripted(client: Client, model: Model, text: str, meaning: str) -> str | None:
    """A mock's reply to `text`, or None where a real model may be asked."""
    reply = client.mock.answer(text, required=model.provider == "mock")
    if reply is NO_MATCH:
        return None
    if not isinstance(reply, str):
        raise RecordError(f"the mock's reply must be {meaning}")
    return reply
