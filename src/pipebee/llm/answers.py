"""Where an answer comes from before a model is asked: a mock or the cache. Also how a dry run counts many calls."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pipebee.core.parallel import ordered_map
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.types import NotSent

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class CacheEntry:
    """A cached JSON value, or None if there is none yet."""

    value: Any


class Answers:
    """The mocked and cached answers of one model. Large values are kept apart, in the `bulky` cache."""

    def __init__(self, client: Client, model: Model, *, bulky: bool = False) -> None:
        self._client, self._model = client, model
        self._cache = client.vector_cache if bulky else client.cache

    def mocked(self, text: str) -> Any:
        """A mock's reply to `text`, or NO_MATCH where the model may be asked."""
        return self._client.mock.answer(text, required=self._model.is_mock)

    def get(self, key: bytes) -> Any:
        return self._cache.get([key]).get(key)

    def put(self, key: bytes, value: Any) -> None:
        self._cache.put([(key, value)])

    def count_hit(self, *, log: bool = False) -> None:
        """Count an answer that came from the cache, and with `log` also add it to the history."""
        self._client.totals.cached += 1
        if log and not self._client.settings.dry_run:
            self._client.log.add_cached(self._model)

    @contextlib.contextmanager
    def entry(self, key: bytes) -> Iterator[CacheEntry]:
        """The entry for `key`. A value that the block sets is stored, and equal questions wait for it."""
        with self._cache.single_flight(key):
            known = self.get(key)
            entry = CacheEntry(known)
            yield entry
            if entry.value is not known:
                self.put(key, entry.value)

    def get_or_ask(self, key: bytes, ask: Callable[[], Any]) -> Any:
        """The cached value, or else that of `ask`, which is then cached."""
        with self.entry(key) as entry:
            if entry.value is None:
                entry.value = ask()
            else:
                self.count_hit()
            return entry.value


def ask_each(ask: Callable[[T], R], pieces: Sequence[T], workers: int = 1) -> list[R]:
    """The answer to each piece of one input. A dry run counts them all before it raises NotSent."""

    def answered(piece: T) -> list[R]:
        with contextlib.suppress(NotSent):
            return [ask(piece)]
        return []

    batches = ordered_map(answered, pieces, workers) if min(workers, len(pieces)) > 1 else [list(map(answered, pieces))]
    answers = [answer for batch in batches for found in batch for answer in found]
    if len(answers) < len(pieces):
        raise NotSent
    return answers
