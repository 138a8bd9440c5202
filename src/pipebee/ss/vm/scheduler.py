"""The scheduler, which runs a program's calls in parallel with the outcome that they would have one at a time.

A task starts when the tasks whose values it uses have succeeded. A read also waits for the last effect before
it that it could see, and an effect for every task before it. Of several failures, the first in the program counts.
"""

import contextvars
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from pipebee.core import limits
from pipebee.core.parallel import ThreadPool
from pipebee.ss.errors import Stopped


class Future:
    """A task that will run in `pool` once it has no `blockers`, and then have a `value` or an `error`."""

    __slots__ = ("blockers", "dependents", "done", "error", "is_effect", "order", "pool", "run", "value")

    def __init__(self, run: Callable[[], Any], pool: ThreadPool, is_effect: bool) -> None:
        self.run: Callable[[], Any] | None = run
        self.pool, self.is_effect = pool, is_effect
        self.order = next(_orders)
        self.blockers = 0
        self.dependents: list[Future] = []
        self.done = False
        self.value: Any = None
        self.error: BaseException | None = None


_orders = itertools.count()


class Halted(Exception):
    """An earlier task has failed, or the run was stopped, so the program need go no further."""


class CallScheduler:
    """The tasks of one run. Only the program's own thread starts them and waits."""

    def __init__(self) -> None:
        self.halted = False
        self.last_effect: Future | None = None  # what a read must wait for
        self._changed = threading.Condition()
        self._open: deque[Future] = deque()  # from the first that has not succeeded
        self._last_wanted = float("inf")
        self._stopped = False

    @property
    def is_idle(self) -> bool:
        return not self._open

    def start(
        self, run: Callable[[], Any], pool: ThreadPool, needs: Iterable[Future], *, is_effect: bool = False
    ) -> Future:
        context = contextvars.copy_context()
        task = Future(lambda: context.run(run), pool, is_effect)
        with self._changed:
            while len(self._open) >= limits.SS_PENDING_CALLS and not self.halted:
                self._changed.wait()
            if self.halted:
                raise Halted
            task.blockers = 1 + (is_effect and bool(self._open))
            for earlier in needs:
                if not earlier.done:
                    task.blockers += 1
                    earlier.dependents.append(task)
            self._open.append(task)
            self._unblock(task)
        return task

    def wait(self, task: Future) -> Any:
        if not task.done:
            with self._changed:
                self._changed.wait_for(lambda: task.done or self.halted)
            if not task.done:
                raise Halted
        return task.value

    def wait_for_pool(self, pool: ThreadPool) -> None:
        with self._changed:
            tasks = [task for task in self._open if task.pool is pool]
        for task in tasks:
            self.wait(task)

    def finish(self) -> None:
        """Wait until every task has succeeded, or raise the error of the first that did not."""
        with self._changed:
            self._changed.wait_for(lambda: self._stopped or not self._open or self._open[0].error)
            if self._stopped:
                raise Stopped("the run was stopped")
            if self._open and (error := self._open[0].error):
                raise error

    def stop(self) -> None:
        """From any thread: start nothing more, and wait for nothing."""
        with self._changed:
            self._stopped = self.halted = True
            self._last_wanted = -1
            self._changed.notify_all()

    def _unblock(self, task: Future) -> None:
        task.blockers -= 1
        if not task.blockers:
            task.pool.submit(lambda: self._run(task), task.order)

    def _run(self, task: Future) -> None:
        run, task.run = task.run, None
        if run is None or task.order > self._last_wanted:
            return
        failure = None
        try:
            task.value = run()
        except BaseException as error:
            failure = error
        with self._changed:
            if failure:
                task.error, self.halted = failure, True
                self._last_wanted = min(self._last_wanted, task.order)
            else:
                task.done = True
                while task.dependents:
                    self._unblock(task.dependents.pop())
                if self._open[0] is task:
                    while self._open and self._open[0].done:
                        self._open.popleft()
                    if self._open and self._open[0].is_effect:
                        self._unblock(self._open[0])
            self._changed.notify_all()


class Pending:
    """A task's value, in a register or inside another value. `live` is the list that `%append` has since changed."""

    __slots__ = ("live", "task")

    def __init__(self, task: Future) -> None:
        self.task = task
        self.live: list[Any] | None = None


def detached(value: Any) -> Any:
    """The value as it is now, safe from a later `%append`. That changes only lists that a register holds directly."""
    if type(value) is Pending:
        return Pending(value.task) if value.live is None else value.live.copy()
    return value.copy() if type(value) is list else value


def awaited(value: Any, tasks: list[Future]) -> list[Future]:
    """`tasks`, with those added that a detached value waits for."""
    kind = type(value)
    if kind is Pending:
        tasks.append(value.task)
    elif kind is list or kind is dict:
        for item in value if kind is list else value.values():
            if type(item) is not str:
                awaited(item, tasks)
    return tasks


def settled(value: Any) -> Any:
    """A detached value whose tasks are done, as plain JSON."""
    kind = type(value)
    if kind is list:
        return [settled(item) for item in value]
    if kind is dict:
        return {name: settled(item) for name, item in value.items()}
    return value.task.value if kind is Pending else value
