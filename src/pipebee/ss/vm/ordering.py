"""Runs that overlap, one for each record, and yet touch the world as if one came after the other.

An effect waits until every earlier run has had its effects and made its reads. A read waits for the earlier runs
that may change what it sees. Model calls wait for neither.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from pipebee.core import jsonio
from pipebee.ss.language.signatures import READS, WRITES
from pipebee.ss.language.tree import Expression
from pipebee.ss.values import as_path
from pipebee.ss.vm.evaluate import evaluator
from pipebee.ss.vm.host import Host
from pipebee.ss.vm.machine import Machine
from pipebee.ss.vm.work import Lane, Task

_DEEPEST = 3  # how many assignments a path is followed through


class Turns:
    """What the runs share. `unfinished` are those that may yet read or have an effect, in order."""

    def __init__(self, host: Host) -> None:
        program, self.host = host.program, host
        self.fixed = program.fixed()
        functions = {each["name"] for each in program.having("DEF")}
        owners = {each["name"] for each in program.having("IMPORT")}
        calls = [each for each in program.having("CALL") if each["name"] not in functions]
        self.paths = [each["args"][0] for each in calls if each["name"] in WRITES]
        self.paths += [each.path for each in program.outputs if each.path]
        self._tools = {each["name"] for each in calls if each["name"].partition(".")[0] in owners}
        self.uncalled = set(self._tools)
        self._prints = any(each["name"] == "print" for each in calls)
        self.unfinished: deque[InTurn] = deque()
        self.lane = Lane(2 * host.jobs)  # a run may be waiting both to read and to have an effect
        self.lock = threading.RLock()
        self.ended = False

    @property
    def tools_may_write(self) -> bool:
        return not all(self.host.imports.only_reads(name) for name in self._tools)

    @property
    def matter(self) -> bool:
        """Whether the program may have any effect."""
        return bool(self.paths) or self._prints or self.tools_may_write

    def wake(self) -> None:
        with self.lock:
            for run in self.unfinished:
                run.woken.notify_all()

    def end(self) -> None:
        """A run that is waiting for another is stopped."""
        self.ended = True
        self.wake()

    def close(self) -> None:
        with self.lock:
            for run in self.unfinished:
                run.stop()
        self.end()
        self.lane.close()


class InTurn(Machine):
    """Make them in the order of the records."""

    def __init__(self, turns: Turns, inputs: dict[str, Any], name: str) -> None:
        super().__init__(turns.host, inputs, name=name)
        self._turns, self._inputs = turns, inputs
        self._has_passed = self._is_first = self._awaits_turn = False
        self.woken = threading.Condition(turns.lock)
        with turns.lock:
            turns.unfinished.append(self)

    def before_call(self, kind: str) -> None:
        """The wait is a task, so that the program goes on to its model calls."""
        turns, work, name = self._turns, self.work, self.instruction.get("name")
        if name in turns.uncalled:
            turns.uncalled.discard(name)
            turns.wake()  # its server may just have said which tools only read
        if self._is_first or (kind == "effect" and self._awaits_turn):
            return
        if kind == "effect":
            self._awaits_turn = True
            self._hold(self._is_free, [])
            return
        place = None
        if name in READS and turns.paths:
            arguments = [self.whole(evaluator(each)(self)) for each in self.instruction["args"]]
            place = _place(as_path(arguments[0]) if arguments else ".")
        needs = [work.last_effect] if work.last_effect else []
        work.last_effect = self._hold(lambda: self._may_read(place), needs) or work.last_effect

    def program_ended(self) -> None:
        if self._turns.matter:
            self.work.wait_for_lane(self.host.tool_lane)
        self.pass_turn()

    def pass_turn(self) -> None:
        """This run will touch nothing more."""
        with self._turns.lock:
            self._has_passed, unfinished = True, self._turns.unfinished
            while unfinished and unfinished[0]._has_passed:
                unfinished.popleft()
            self.woken.notify_all()
            if unfinished:  # waking all would cost more than a read that waits a little longer
                unfinished[0].woken.notify_all()

    def _hold(self, is_free: Callable[[], bool], needs: list[Task]) -> Task | None:
        """A task that ends once `is_free`, unless that is so already."""
        turns = self._turns

        def wait() -> None:
            with turns.lock:
                self.woken.wait_for(lambda: turns.ended or self._has_passed or is_free())
                if not (self._has_passed or is_free()):
                    self.stop()

        with turns.lock:
            if is_free():
                return None
        return self.work.start(wait, turns.lane, needs)

    def _earlier(self) -> Iterator["InTurn"]:
        for run in self._turns.unfinished:
            if run is self:
                return
            if not run._has_passed:
                yield run

    def _is_free(self) -> bool:
        self._is_first = not any(self._earlier())
        return self._is_first

    def _may_read(self, place: str | None) -> bool:
        """With no `place`, it may see any file."""
        if self._turns.tools_may_write or (self._turns.paths and not place):
            return self._is_free()
        written = (each for run in self._earlier() for each in run._written) if place else ()
        return not any(place and (place.startswith(each) or each.startswith(place)) for each in written)

    @functools.cached_property
    def _written(self) -> list[str]:
        """The files that it may write. For a path that only the run will tell, the folder that it starts with."""
        texts = (self._known(path).partition("\0") for path in self._turns.paths)
        return [_place(os.path.dirname(start) if cut else start) if start else "/" for start, cut, _ in texts]

    def _known(self, value: Expression, depth: int = 0, *, is_whole: bool = True) -> str:
        """The text of a path, with a NUL for each part that does not follow from the inputs."""
        op, *parts = value
        if op == "text":
            return "".join(self._known(part, depth, is_whole=False) for part in parts)
        if op == "reg" and parts[0] in self._turns.fixed and depth <= _DEEPEST:
            return self._known(self._turns.fixed[parts[0]], depth + 1, is_whole=is_whole)
        if op == "input" and parts[0] in self._inputs:
            return (as_path if is_whole else jsonio.as_text)(self._inputs[parts[0]])
        return jsonio.as_text(parts[0]) if op == "const" else "\0"


def _place(path: str) -> str:
    """One spelling for a file or folder, which all that is inside it starts with."""
    try:
        return os.path.join(os.path.realpath(os.path.expanduser(path)), "")
    except ValueError:  # no path, as its call will say
        return "/"
