"""The ordering of parallel runs, one for each record, so that their reads and effects are those of sequential runs.

An effect waits until every earlier run has had its effects and made its reads. A read waits for the earlier runs
that may change what it sees. Model calls wait for neither.
"""

import contextlib
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from pipebee.core import jsonio
from pipebee.core.parallel import ThreadPool
from pipebee.ss.language.nodes import Call, Const, Expression, Invocation, Operation, Register
from pipebee.ss.language.signatures import READS, WRITES
from pipebee.ss.vm.evaluate import evaluator
from pipebee.ss.vm.host import Host
from pipebee.ss.vm.machine import Machine, RunOutcome
from pipebee.ss.vm.scheduler import Future
from pipebee.ss.vm.values import as_path

_DEEPEST = 3  # how many assignments a path is followed through


class RunOrder:
    """The order of the runs, and what the program may write. The `unfinished` runs may yet read or have an effect."""

    def __init__(self, host: Host) -> None:
        program, self.host = host.program, host
        self.set_once = program.set_once()
        functions = program.functions
        calls = [each for each in program.instructions if isinstance(each, Call) and each.name not in functions]
        self.paths = [each.args[0] for each in calls if each.name in WRITES]
        self.paths += [each.path for each in program.outputs if each.path]
        self._tools = {each.name for each in calls if each.name.partition(".")[0] in host.import_kinds}
        self.uncalled = set(self._tools)
        self._prints = any(each.name == "print" for each in calls)
        self.unfinished: deque[OrderedMachine] = deque()
        self.lock = threading.RLock()
        self.ended = False

    @property
    def tools_may_write(self) -> bool:
        return not all(self.host.only_reads(name) for name in self._tools)

    @property
    def has_effects(self) -> bool:
        """Whether the program may have any effect."""
        return bool(self.paths) or self._prints or self.tools_may_write

    def wake(self) -> None:
        with self.lock:
            for run in self.unfinished:
                run.woken.notify_all()

    def end(self) -> None:
        """Stop every run that is waiting for another."""
        self.ended = True
        self.wake()

    def close(self) -> None:
        with self.lock:
            for run in self.unfinished:
                run.stop()
        self.end()


class OrderedMachine(Machine):
    """A machine whose reads and effects wait for earlier runs. Create them in the order of the records."""

    def __init__(self, order: RunOrder, inputs: dict[str, Any], name: str) -> None:
        super().__init__(order.host, inputs, name=name)
        self._order, self._inputs = order, inputs
        self._has_passed = self._is_first = self._awaits_turn = False
        self._waits = ThreadPool(2)  # its own, so that a later run's wait never takes the thread that this one needs
        self.woken = threading.Condition(order.lock)
        with order.lock:
            order.unfinished.append(self)

    def run(self) -> RunOutcome:
        with contextlib.closing(self._waits):
            return super().run()

    def before_call(self, call: Invocation, kind: str) -> None:
        """The wait is a task, so that the program goes on to its model calls."""
        order, scheduler, name = self._order, self.scheduler, call.name if isinstance(call, Call) else ""
        if name in order.uncalled:
            order.uncalled.discard(name)
            order.wake()  # its server may just have said which tools only read
        if self._is_first or (kind == "effect" and self._awaits_turn):
            return
        if kind == "effect":
            self._awaits_turn = True
            self._hold(self._is_free, [])
            return
        place = None
        if name in READS and order.paths:
            arguments = [self.whole(evaluator(each)(self)) for each in call.args]
            place = _place(as_path(arguments[0]) if arguments else ".")
        needs = [scheduler.last_effect] if scheduler.last_effect else []
        scheduler.last_effect = self._hold(lambda: self._may_read(place), needs) or scheduler.last_effect

    def program_ended(self) -> None:
        if self._order.has_effects:
            self.scheduler.wait_for_pool(self.host.tool_pool)
        self.pass_turn()

    def pass_turn(self) -> None:
        """Let later runs go ahead: this one will make no more reads and have no more effects."""
        with self._order.lock:
            self._has_passed, unfinished = True, self._order.unfinished
            while unfinished and unfinished[0]._has_passed:
                unfinished.popleft()
            self.woken.notify_all()
            if unfinished:  # waking all would cost more than a read that waits a little longer
                unfinished[0].woken.notify_all()

    def _hold(self, is_free: Callable[[], bool], needs: list[Future]) -> Future | None:
        """A task that ends once `is_free`, unless that is so already."""
        order = self._order

        def wait() -> None:
            with order.lock:
                self.woken.wait_for(lambda: order.ended or self._has_passed or is_free())
                if not (self._has_passed or is_free()):
                    self.stop()

        with order.lock:
            if is_free():
                return None
        return self.scheduler.start(wait, self._waits, needs)

    def _earlier(self) -> Iterator["OrderedMachine"]:
        for run in self._order.unfinished:
            if run is self:
                return
            if not run._has_passed:
                yield run

    def _is_free(self) -> bool:
        self._is_first = not any(self._earlier())
        return self._is_first

    def _may_read(self, place: str | None) -> bool:
        """With no `place`, it may see any file."""
        if self._order.tools_may_write or (self._order.paths and not place):
            return self._is_free()
        written = (each for run in self._earlier() for each in run._written) if place else ()
        return not any(place and (place.startswith(each) or each.startswith(place)) for each in written)

    @functools.cached_property
    def _written(self) -> list[str]:
        """The files that it may write. For a path that only the run will tell, the folder that it starts with."""
        texts = (self._known(path).partition("\0") for path in self._order.paths)
        return [_place(os.path.dirname(start) if cut else start) if start else "/" for start, cut, _ in texts]

    def _known(self, value: Expression, depth: int = 0, *, is_whole: bool = True) -> str:
        """The text of a path, with a NUL for each part that does not follow from the inputs."""
        match value:
            case Const(constant):
                return jsonio.as_text(constant)
            case Operation("text", parts):
                return "".join(self._known(part, depth, is_whole=False) for part in parts)
            case Register(name) if name in self._order.set_once and depth <= _DEEPEST:
                if assigned := self._order.set_once[name]:
                    return self._known(assigned, depth + 1, is_whole=is_whole)
                if name in self._inputs:
                    return (as_path if is_whole else jsonio.as_text)(self._inputs[name])
        return "\0"


def _place(path: str) -> str:
    """One spelling for a file or folder, which all that is inside it starts with."""
    try:
        return os.path.join(os.path.realpath(os.path.expanduser(path)), "")
    except ValueError:  # no path, as its call will say
        return "/"
