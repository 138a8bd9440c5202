"""What all the bees of one run share: limits, events and the reason to stop."""

import queue
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.skep.engine import events
from pipebee.skep.engine.bees import Bee, Result, Spawn, Usage
from pipebee.skep.engine.keys import Roles, key_set, listing
from pipebee.skep.engine.views import Renderer

OnEvent = Callable[[dict[str, Any]], object]


@dataclass(frozen=True)
class Limits:
    """`turns` is for each bee, and the rest for the whole tree. The queen is at depth 0, and counts as a bee."""

    depth: int = limits.SKEP_DEPTH
    bees: int = limits.SKEP_BEES
    steps: int = limits.SKEP_STEPS
    turns: int = limits.BEE_TURNS
    jobs: int | None = None

    def __post_init__(self) -> None:
        ceilings = {"depth": limits.MAX_SKEP_DEPTH, "bees": limits.MAX_SKEP_BEES, "jobs": limits.MAX_JOBS}
        for name, value in vars(self).items():
            least, most = int(name != "depth"), ceilings.get(name, 10**9)
            if not (least <= value <= most if isinstance(value, int) else name == "jobs" and value is None):
                raise UsageError(f"the limit on {name} must be a whole number from {least} to {most:,}")


class TreeStopped(BaseException):
    """The run is over. This is not an Exception, so an action that catches Exception cannot swallow it."""


class Tree:
    """The state that the bees of one run share.

    A bee holds one of the `slots` only while it decides, so a parent that waits for its children holds none.
    `paid` returns the usage of the whole run, which includes spending that belongs to no single bee.
    """

    def __init__(
        self,
        bounds: Limits,
        roles: Roles,
        renderer: Renderer,
        context: Mapping[str, Any],
        on_event: OnEvent | None,
        paid: Callable[[], Usage],
    ) -> None:
        self.limits, self.roles, self.renderer = bounds, roles, renderer
        self.context: Mapping[str, Any] = _frozen(context)
        self.jobs = bounds.jobs or limits.JOBS
        self.slots: queue.SimpleQueue[None] = queue.SimpleQueue()  # a semaphore, at a tenth of the cost
        for _ in range(self.jobs):
            self.slots.put(None)
        self.error: BaseException | None = None
        self._on_event, self._paid = on_event, paid
        self._lock = threading.RLock()
        self._bees, self._steps = 1, 0
        self._started = time.monotonic()

    def emit(self, bee: Bee, event: events.BeeEvent) -> None:
        """Pass an event to `on_event` as a record, one at a time. If that raises, the run stops."""
        with self._lock:
            if self._on_event is None:
                return
            parent, seconds = bee.parent and bee.parent.id, int((time.monotonic() - self._started) * 1e4) / 1e4
            record = {"event": events.NAMES[type(event)], "bee": bee.id, "parent": parent, **vars(event)}
            record |= {"usage": vars(bee.usage).copy(), "seconds": seconds}
            try:
                self._on_event(record)
            except Exception as error:
                self.stop(error, silently=True)

    def stop(self, error: BaseException, *, silently: bool = False) -> bool:
        """End the run with `error`. Returns whether it was the first."""
        with self._lock:
            self._on_event = None if silently else self._on_event
            is_first, self.error = self.error is None, self.error or error
            return is_first

    def check(self) -> None:
        if self.error:
            raise TreeStopped

    def take_step(self) -> int:
        """Use up one of the tree's steps. Returns how many were left, including this one."""
        with self._lock:
            self._steps += 1
            return max(0, self.limits.steps - self._steps + 1)

    def charge(self, bee: Bee, usage: Usage) -> None:
        with self._lock:
            bee.usage += usage

    def admit(self, parent: Bee, spawns: Sequence[Spawn]) -> list[Bee]:
        """Create a child for each spawn, within the limits. If any is refused, none is created: raises RecordError."""
        key_sets = [parent.keys if spawn.keys is None else key_set(spawn.keys, self.roles) for spawn in spawns]
        for spawn, keys in zip(spawns, key_sets, strict=True):
            if lacking := keys - parent.keys:
                raise RecordError(f"a bee cannot give a key that it lacks: {listing(lacking)}")
            if not (isinstance(spawn.goal, str) and spawn.goal.strip()):
                raise RecordError("every bee needs a goal, as text")
        if parent.depth >= self.limits.depth:
            raise RecordError(f"the tree may be only {self.limits.depth} deep, so this bee can send none")
        with self._lock:
            if parent.result:
                raise RecordError("a bee that has resolved can send none")
            if len(spawns) > (room := self.limits.bees - self._bees):
                raise RecordError(f"the tree may have only {self.limits.bees:,} bees, and has room for {room:,} more")
            self._bees += len(spawns)
            for spawn, keys in zip(spawns, key_sets, strict=True):
                child = Bee(f"{parent.id}.{len(parent.children) + 1}", spawn.cell.name, spawn.goal, keys, parent)
                parent.children.append(child)
                self.emit(parent, events.SpawnEvent(child.id, child.cell, child.goal, sorted(keys)))
            return parent.children[-len(spawns) :]

    def resolve(self, bee: Bee, result: Result) -> None:
        with self._lock:
            bee.result = result
            if bee.parent:
                bee.parent.usage += bee.usage
            else:
                bee.usage = bee.usage.at_least(self._paid())
            self.emit(bee, events.ResolveEvent(result.outcome, result.summary, bee.steps))


def _frozen(value: Any) -> Any:
    """A copy in which no dict, list or set can be changed."""
    if isinstance(value, Mapping):
        return MappingProxyType({key: _frozen(item) for key, item in value.items()})
    if type(value) in (list, tuple):
        return tuple(map(_frozen, value))
    return frozenset(value) if isinstance(value, set) else value
