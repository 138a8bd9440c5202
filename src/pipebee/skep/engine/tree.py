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


class Stopped(BaseException):
    """The run is over. It is no Exception, so that an action which catches those does not carry on."""


class Tree:
    """Only deciding takes one of the `slots`, so a parent that waits for its children holds none.

    `paid` tells the whole run's usage, of which some is no one bee's.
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

    def emit(self, kind: str, bee: Bee, **fields: Any) -> None:
        """Events are handed over one at a time. If that fails, the run stops."""
        with self._lock:
            if self._on_event is None:
                return
            parent, seconds = bee.parent and bee.parent.id, int((time.monotonic() - self._started) * 1e4) / 1e4
            usage = vars(bee.usage).copy()
            event = {"event": kind, "bee": bee.id, "parent": parent, **fields, "usage": usage, "seconds": seconds}
            try:
                self._on_event(event)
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
            raise Stopped

    def take_step(self) -> int:
        """How many steps were left, this one included."""
        with self._lock:
            self._steps += 1
            return max(0, self.limits.steps - self._steps + 1)

    def charge(self, bee: Bee, usage: Usage) -> None:
        with self._lock:
            bee.usage += usage

    def admit(self, parent: Bee, orders: Sequence[Spawn]) -> list[Bee]:
        """The only way to a new bee. All are admitted, or none is and RecordError says why."""
        key_sets = [parent.keys if order.keys is None else key_set(order.keys, self.roles) for order in orders]
        for order, keys in zip(orders, key_sets, strict=True):
            if lacking := keys - parent.keys:
                raise RecordError(f"a bee cannot give a key that it lacks: {listing(lacking)}")
            if not (isinstance(order.goal, str) and order.goal.strip()):
                raise RecordError("every bee needs a goal, as text")
        if parent.depth >= self.limits.depth:
            raise RecordError(f"the tree may be only {self.limits.depth} deep, so this bee can send none")
        with self._lock:
            if parent.result:
                raise RecordError("a bee that has resolved can send none")
            if len(orders) > (room := self.limits.bees - self._bees):
                raise RecordError(f"the tree may have only {self.limits.bees:,} bees, and has room for {room:,} more")
            self._bees += len(orders)
            for order, keys in zip(orders, key_sets, strict=True):
                child = Bee(f"{parent.id}.{len(parent.children) + 1}", order.cell.name, order.goal, keys, parent)
                parent.children.append(child)
                self.emit("spawn", parent, child=child.id, cell=child.cell, goal=child.goal, keys=sorted(keys))
            return parent.children[-len(orders) :]

    def resolve(self, bee: Bee, result: Result) -> None:
        with self._lock:
            bee.result = result
            if bee.parent:
                bee.parent.usage += bee.usage
            else:
                bee.usage = bee.usage.at_least(self._paid())
            self.emit("resolve", bee, outcome=result.outcome, text=result.summary, steps=bee.steps)


def _frozen(value: Any) -> Any:
    """A copy in which no dict, list or set can be changed."""
    if isinstance(value, Mapping):
        return MappingProxyType({key: _frozen(item) for key, item in value.items()})
    if type(value) in (list, tuple):
        return tuple(map(_frozen, value))
    return frozenset(value) if isinstance(value, set) else value
