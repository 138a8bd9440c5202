"""Where an answer comes from before a model is asked: a mock or the cache. Also how a dry run counts many calls."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pipebee.core.parallel import ordered_map
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.samples import vendor_setting
from pipebee.llm.types import NotSent

T = TypeVar("T")
R = TypeVar("R")

_NOTICE_SECONDS = 10.0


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

    def key_for_asking(self, key: bytes, temperature: float | None = None) -> bytes:
        """`key`, unless a temperature above 0 was asked for: then each call gives the key of another sample."""
        client, samples = self._client, self._cache.samples
        if not self.is_sampling(temperature):
            return key
        if vendor_setting(client.settings.options, "seed") is not None:
            return samples.seeded(key)
        if samples.use_up not in client.on_success and not client.settings.dry_run:
            client.on_success.append(samples.use_up)
        return samples.fresh(key)

    def is_sampling(self, temperature: float | None = None) -> bool:
        """Whether the vendor options, or else `temperature`, ask for a temperature above 0."""
        given = vendor_setting(self._client.settings.options, "temperature")
        return bool(given > 0 if isinstance(given, int | float) else temperature)

    @contextlib.contextmanager
    def entry(self, key: bytes) -> Iterator[CacheEntry]:
        """The entry for `key`. A value that the block sets is stored, and equal questions wait for it."""
        if self._client.settings.dry_run:
            yield CacheEntry(self.get(key))
            return
        with self._cache.single_flight(key, functools.partial(self._wait_for_other_run, time.monotonic())):
            known = self.get(key)
            entry = CacheEntry(known)
            yield entry
            if entry.value is not known:
                self.put(key, entry.value)

    def _wait_for_other_run(self, began: float, seconds: float) -> None:
        if time.monotonic() - began > _NOTICE_SECONDS:
            self._cache.warn("waiting for another run that is asking the same; --refresh would ask anyway")
        self._client.stop.sleep(seconds)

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
