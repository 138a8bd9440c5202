"""The state of a run that steps and expressions work on: registers, loops, the call stack and pending values."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pipebee.core import limits
from pipebee.core.errors import RecordError
from pipebee.core.parallel import ThreadPool
from pipebee.ss.errors import with_location
from pipebee.ss.language.ir import Program
from pipebee.ss.language.nodes import Invocation
from pipebee.ss.vm.scheduler import CallScheduler, Halted, Pending, awaited, detached, settled

END_OF_RUN = -1  # the index that a step returns to end the program
UNSET: Any = object()


class _Handler(NamedTuple):
    """A `try` that is running: where its `else` starts, and the function and the number of loops that it is in."""

    to: str
    start: int
    caller: "_Return | None"
    loops: int


class _Return(NamedTuple):
    """The saved state of a function's caller. `outer` is that of the caller's caller."""

    function: str
    line: int
    to: str
    following: int
    registers: dict[str, Any]
    loops: list[Iterator[Any]]
    assigned_last: str
    outer: "_Return | None"
    depth: int


class RunState:
    """The part of a machine that knows nothing of models, tools or files. Pure functions run in `pure_pool`."""

    def __init__(self, program: Program, inputs: dict[str, Any], pure_pool: ThreadPool) -> None:
        self.program, self._pure_pool = program, pure_pool
        self.registers = dict(inputs)
        self.loops: list[Iterator[Any]] = []
        self.assigned_last = ""
        self.has_pending = False
        self.handlers: list[_Handler] = []
        self.scheduler = CallScheduler()
        self._caller: _Return | None = None
        self._returned: Any = UNSET
        self._index = self._output_line = 0

    def call(self, call: Invocation, values: list[Any]) -> Any:
        """Start a call that reaches outside the program, and return its value, which may be pending."""
        raise NotImplementedError

    @functools.cached_property
    def lists(self) -> set[str]:
        return self.program.lists

    @property
    def line(self) -> int:
        return self._output_line or self.program.instructions[self._index].line

    @property
    def depth(self) -> int:
        """How many functions are running."""
        return self._caller.depth if self._caller else 0

    def need(self, value: Any) -> Any:
        """The value, once it is no longer pending. Its items still may be."""
        if type(value) is not Pending:
            return value
        ready = self.scheduler.wait(value.task)
        if type(ready) is list and value.live is None:
            value.live = ready.copy()
        return ready if value.live is None else value.live

    def whole(self, value: Any) -> Any:
        """The value, once no part of it is pending."""
        if not self.has_pending:
            return value
        value = detached(value)
        for task in awaited(value, []):
            self.scheduler.wait(task)
        return settled(value)

    def derive(self, function: Callable[..., Any], values: list[Any]) -> Any:
        """A pure function's value: now if it can be had or a `try` must see it fail, else pending."""
        if not self.has_pending:
            return detached(function(*values))
        values = [detached(value) for value in values]
        needs = awaited(values, [])
        for task in needs if self.handlers else ():
            self.scheduler.wait(task)
        if all(task.done for task in needs):
            return detached(function(*(settled(values) if needs else values)))
        return Pending(
            self.scheduler.start(self._with_location(lambda: function(*settled(values))), self._pure_pool, needs)
        )

    def enter(self, function: str, arguments: dict[str, Any], to: str, following: int, start: int) -> int:
        if self.scheduler.halted:
            raise Halted
        if (depth := self.depth + 1) > limits.SS_CALL_DEPTH:
            raise RecordError(
                f"calls are nested more than {limits.SS_CALL_DEPTH:,} deep; does %{function} ever return?"
            )
        saved = self.registers, self.loops, self.assigned_last
        self._caller = _Return(function, self.line, to, following, *saved, self._caller, depth)
        self.registers, self.loops = {**self.registers, **arguments}, []
        return start

    def begin_try(self, to: str, handler_start: int) -> None:
        self.handlers.append(_Handler(to, handler_start, self._caller, len(self.loops)))

    def catch(self, error: RecordError) -> int:
        """Leave the functions and loops that the innermost `try` has entered, and return the start of its `else`."""
        handler = self.handlers.pop()
        while (caller := self._caller) and caller is not handler.caller:
            self.registers, self.loops, self._caller = caller.registers, caller.loops, caller.outer
            self.assigned_last = caller.assigned_last
        del self.loops[handler.loops :]
        self.registers[handler.to] = str(error)
        return handler.start

    def leave(self, value: Any) -> int:
        while self.handlers and self.handlers[-1].caller is self._caller:
            self.handlers.pop()
        if (caller := self._caller) is None:
            self._returned = value
            return END_OF_RUN
        self.registers, self.loops, self._caller = caller.registers, caller.loops, caller.outer
        self.registers[caller.to or "0"] = value
        self.assigned_last = caller.assigned_last if caller.to[:1] in "0123456789" else caller.to
        return caller.following

    def _with_location(self, run: Callable[[], Any]) -> Callable[[], Any]:
        """`run`, for later, with its errors placed where the program is now."""
        line, caller = self.line, self._caller

        def located_run() -> Any:
            try:
                return run()
            except Exception as error:
                raise with_location(error, self.program.source, self._stack(line, caller)) from None

        return located_run

    @staticmethod
    def _stack(line: int, caller: _Return | None) -> list[tuple[str, int]]:
        stack = []
        while caller:
            stack.append((caller.function, line))
            line, caller = caller.line, caller.outer
        return [*stack, ("", line)]
