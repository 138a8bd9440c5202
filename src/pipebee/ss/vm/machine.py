"""One run of a program. It goes ahead of its calls, and waits for a value only to decide something by it."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pipebee.core import jsonio, limits
from pipebee.core.errors import PipebeeError, RecordError, UsageError
from pipebee.ss.errors import Mistake, Stopped, placed
from pipebee.ss.language.ir import partners
from pipebee.ss.vm import calls
from pipebee.ss.vm.evaluate import evaluator
from pipebee.ss.vm.host import Host
from pipebee.ss.vm.inputs import output_value
from pipebee.ss.vm.steps import END_OF_RUN, Step
from pipebee.ss.vm.work import Halted, Pending, Work, awaited, detached, settled

_UNSET: Any = object()


class Frame(NamedTuple):
    """A function that is running; "" is the top level. It starts with a copy of its caller's registers."""

    function: str
    line: int
    registers: dict[str, Any]


class Outcome(NamedTuple):
    """What a run made. Its `registers` are those of the top level."""

    text: str
    outputs: dict[str, Any]
    registers: dict[str, Any]

    def record(self, *, with_registers: bool = False) -> dict[str, Any]:
        return {"text": self.text, **self.outputs, **({"registers": self.writable()} if with_registers else {})}

    def writable(self) -> dict[str, Any]:
        """The registers, for writing as JSON. Raises RecordError."""
        for name, value in self.registers.items():
            try:
                jsonio.check_depth(value)
            except ValueError as error:
                raise RecordError(f"${name} cannot be written: {error}") from None
        return self.registers


class _Return(NamedTuple):
    """How to go back to a caller, whose own is `outer`."""

    function: str
    line: int
    to: str
    following: int
    registers: dict[str, Any]
    loops: list[Iterator[Any]]
    assigned_last: str
    outer: "_Return | None"
    depth: int


class Machine:
    """`run` it once; `stop` it from any thread.

    `on_statement(machine)` is called before each statement, and `on_error(machine, error)` where one fails.
    Either makes calls go one at a time, so `line`, `frames` and `evaluate` show no pending value.
    `name` tells this run from others in a journal and in events.
    """

    def __init__(
        self,
        host: Host,
        inputs: dict[str, Any],
        *,
        name: str = "",
        on_statement: Callable[["Machine"], object] | None = None,
        on_error: Callable[["Machine", PipebeeError], object] | None = None,
    ) -> None:
        self.host, self.name = host, name
        self.registers = dict(inputs)
        self.loops: list[Iterator[Any]] = []
        self.assigned_last = ""
        self.has_pending = False
        self.work = Work()
        self._on_statement, self._on_error = on_statement, on_error
        self._in_turn = host.jobs == 1 or bool(on_statement or on_error)
        self._caller: _Return | None = None
        self._returned: Any = _UNSET
        self.calls = self._index = 0
        self._output_line = 0

    def run(self) -> Outcome:
        """Raises RunError, or UsageError, BudgetError or Stopped."""
        try:
            try:
                self._execute(self._watched() if self._on_statement else self.host.steps)
                outputs = self._outputs()
                self.program_ended()
            except Exception as error:
                self.work.finish()  # whatever went wrong earlier in the program comes first
                raise placed(error, self.host.program.source, self._stack(self.line, self._caller)) from None
            self.work.finish()
            return self._outcome(outputs)
        except PipebeeError as error:
            if self._on_error and not isinstance(error, Stopped):
                self._on_error(self, error)
            raise
        finally:
            self.work.stop()

    def stop(self) -> None:
        self.work.stop()

    def before_call(self, kind: str) -> None:
        """For a subclass: a read or an effect is about to be started."""

    def program_ended(self) -> None:
        """Every call has been started. A server is slow to exit, so let it while the model is still at work."""
        if self.has_pending and any(self.host.program.having("IMPORT")):
            self.work.wait_for_lane(self.host.tool_lane)
            self.host.imports.close()

    @property
    def instruction(self) -> dict[str, Any]:
        return self.host.program.instructions[self._index]

    @property
    def line(self) -> int:
        line: int = self._output_line or self.instruction["line"]
        return line

    @property
    def depth(self) -> int:
        """How many functions are running."""
        return self._caller.depth if self._caller else 0

    def frames(self) -> list[Frame]:
        """The call stack, innermost first."""
        tables, caller = [self.registers], self._caller
        while caller:
            tables.append(caller.registers)
            caller = caller.outer
        stack = self._stack(self.line, self._caller)
        return [Frame(*place, _visible(table)) for place, table in zip(stack, tables, strict=True)]

    def evaluate(self, text: str, frame: int = 0) -> Any:
        """From a hook: the value of an expression without calls, in one of the `frames`. Raises PipebeeError."""
        from pipebee.ss.language.parser import parse_expression

        try:
            expression, statement = parse_expression(text)
        except Mistake as mistake:
            raise UsageError(str(mistake)) from None
        if statement.calls:
            raise UsageError("a call cannot be evaluated here")
        own, self.registers = self.registers, self.frames()[frame].registers
        try:
            return evaluator(expression)(self)
        finally:
            self.registers = own

    def need(self, value: Any) -> Any:
        """The value, once it is no longer pending. Its items still may be."""
        if type(value) is not Pending:
            return value
        ready = self.work.wait(value.task)
        if type(ready) is list and value.live is None:
            value.live = ready.copy()
        return ready if value.live is None else value.live

    def whole(self, value: Any) -> Any:
        """The value, once no part of it is pending."""
        if not self.has_pending:
            return value
        value = detached(value)
        for task in awaited(value, []):
            self.work.wait(task)
        return settled(value)

    def derive(self, function: Callable[..., Any], values: list[Any]) -> Any:
        """A pure function's value: now if it can be had, else pending."""
        if not self.has_pending:
            return detached(function(*values))
        values = [detached(value) for value in values]
        needs = awaited(values, [])
        if all(task.done for task in needs):
            return detached(function(*(settled(values) if needs else values)))
        return Pending(self.work.start(self._placed(lambda: function(*settled(values))), self.host.pure_lane, needs))

    def call(self, label: str, values: list[Any], planner: Callable[[], calls.Plan]) -> Any:
        """Start a call that reaches outside, unless the journal has its result."""
        host, work = self.host, self.work
        self.calls += 1
        about = {"id": self.calls, "name": label, "line": self.line, **({"run": self.name} if self.name else {})}
        if host.journal and (known := host.journal.known.get((self.name, self.calls), _UNSET)) is not _UNSET:
            host.emit({"event": "result", **about, "value": known, "replayed": True})
            return detached(known)
        plan, values = planner(), [detached(value) for value in values]
        needs = awaited(values, []) if self.has_pending else []
        has_pending = bool(needs)

        def run() -> Any:
            return self._perform(plan, about, settled(values) if has_pending else values)

        if plan.kind != "model":
            self.before_call(plan.kind)
        if plan.quick and work.is_idle and not work.halted:
            return detached(run())
        needs += [work.last_effect] if plan.kind == "read" and work.last_effect else []
        lane = host.model_lane if plan.kind == "model" else host.tool_lane
        task = work.start(self._placed(run), lane, needs, is_effect=plan.kind == "effect")
        if plan.kind == "effect" and label != "%print":  # nothing can read what is printed
            work.last_effect = task
        if self._in_turn:
            return detached(work.wait(task))
        self.has_pending = True
        return Pending(task)

    def enter(self, function: str, arguments: dict[str, Any], to: str, following: int, start: int) -> int:
        if self.work.halted:
            raise Halted
        if (depth := self.depth + 1) > limits.SS_CALL_DEPTH:
            raise RecordError(
                f"calls are nested more than {limits.SS_CALL_DEPTH:,} deep; does %{function} ever return?"
            )
        saved = self.registers, self.loops, self.assigned_last
        self._caller = _Return(function, self.line, to, following, *saved, self._caller, depth)
        self.registers, self.loops = {**self.registers, **arguments}, []
        return start

    def leave(self, value: Any) -> int:
        if (caller := self._caller) is None:
            self._returned = value
            return END_OF_RUN
        self.registers, self.loops, self._caller = caller.registers, caller.loops, caller.outer
        self.registers[caller.to or "0"] = value
        self.assigned_last = caller.assigned_last if caller.to[:1] in "0123456789" else caller.to
        return caller.following

    def _execute(self, steps: list[Step]) -> None:
        index = 0
        while index != END_OF_RUN:
            self._index = index
            index = steps[index](self)

    def _watched(self) -> list[Step]:
        """The steps, with the hook before the first of each statement."""

        def watching(step: Step) -> Step:
            def watched(machine: "Machine") -> int:
                if self._on_statement and not self.work.halted:
                    self._on_statement(self)
                if self.work.halted:
                    raise Halted
                return step(machine)

            return watched

        def looping(start: int, begin: Step, advance: Step) -> tuple[Step, Step]:
            """A loop's first step and its last, which goes back to the `for` line after each pass."""
            watched = watching(advance)

            def first(machine: "Machine") -> int:
                begin(machine)
                return advance(machine)

            def last(machine: "Machine") -> int:
                self._index = start
                return watched(machine)

            return first, last

        steps, code = list(self.host.steps), self.host.program.instructions
        for start, end in partners(code).items():
            if code[start]["op"] == "LOOP":
                steps[start], steps[end] = looping(start, steps[start], steps[end])
        for index in statement_starts(code).values():
            steps[index] = watching(steps[index])
        return steps

    def _perform(self, plan: calls.Plan, about: dict[str, Any], values: list[Any]) -> Any:
        host, details, started = self.host, {"kind": plan.kind}, time.monotonic()
        host.emit({"event": "call", **about, **details, "arguments": values})
        try:
            value = plan.run(values, details)
        except RecordError as error:
            host.emit({"event": "failure", **about, **details, "error": str(error)})
            raise RecordError(f"{about['name']}: {error}") from None
        if host.journal:
            host.journal.add(self.name, about["id"], value, is_effect=plan.kind == "effect")
        host.emit(
            {"event": "result", **about, **details, "value": value, "seconds": round(time.monotonic() - started, 3)}
        )
        return value

    def _placed(self, run: Callable[[], Any]) -> Callable[[], Any]:
        """`run`, for later, with its errors placed where the program is now."""
        line, caller = self.line, self._caller

        def placed_run() -> Any:
            try:
                return run()
            except Exception as error:
                raise placed(error, self.host.program.source, self._stack(line, caller)) from None

        return placed_run

    @staticmethod
    def _stack(line: int, caller: _Return | None) -> list[tuple[str, int]]:
        stack = []
        while caller:
            stack.append((caller.function, line))
            line, caller = caller.line, caller.outer
        return [*stack, ("", line)]

    def _outputs(self) -> dict[str, Any]:
        """No file is written unless every output has a value."""
        outputs = {}
        for output in self.host.program.outputs:
            self._output_line = output.line
            outputs[output.name] = detached(evaluator(["reg", output.name])(self))
        for output in self.host.program.outputs:
            self._output_line = output.line
            if output.path:
                write = calls.starter({"op": "CALL", "name": "write"}, "")
                write(self, [evaluator(output.path)(self), outputs[output.name]])
        return outputs

    def _outcome(self, outputs: dict[str, Any]) -> Outcome:
        try:
            registers = {name: self.whole(value) for name, value in _visible(self.registers).items()}
            outputs = {
                each.name: output_value(each, self.whole(outputs[each.name])) for each in self.host.program.outputs
            }
            last = registers.get(self.assigned_last, "") if self._returned is _UNSET else self.whole(self._returned)
            main = next(iter(outputs.values()), last)
            jsonio.check_depth([main, *outputs.values()])
            return Outcome("" if main is None else jsonio.as_text(main), outputs, registers)
        except (ValueError, RecursionError):
            raise placed(RecursionError(), self.host.program.source, [("", self.line)]) from None


def statement_starts(instructions: list[dict[str, Any]]) -> dict[int, int]:
    """From each line at which `on_statement` is called, to the index of its first instruction."""
    starts: dict[int, int] = {}
    for index, instruction in enumerate(instructions):
        if instruction["op"] not in ("ELSE", "END", "DEF", "IMPORT", "HALT"):
            starts.setdefault(instruction["line"], index)
    return starts


def _visible(registers: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in registers.items() if name[0] not in "0123456789"}
