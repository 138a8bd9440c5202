"""The machine: one run of a program. It runs ahead of its calls, and waits for a value only to branch on it."""

import contextlib
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from pipebee.core import jsonio
from pipebee.core.errors import PipebeeError, RecordError, UsageError
from pipebee.ss.errors import SourceError, Stopped, with_location
from pipebee.ss.events import CallFailed, CallFinished, CallReplayed, CallStarted
from pipebee.ss.language.ir import partners
from pipebee.ss.language.nodes import Call, Def, Else, End, Halt, Import, Infer, Instruction, Invocation, Loop, Register
from pipebee.ss.vm import calls
from pipebee.ss.vm.evaluate import evaluator
from pipebee.ss.vm.host import Host
from pipebee.ss.vm.imported_scripts import inputs_for
from pipebee.ss.vm.inputs import output_value
from pipebee.ss.vm.scheduler import Halted, Pending, awaited, detached, settled
from pipebee.ss.vm.state import END_OF_RUN, UNSET, RunState
from pipebee.ss.vm.steps import Step
from pipebee.ss.vm.values import ModelText


class Frame(NamedTuple):
    """A function that is running; "" is the top level. It starts with a copy of its caller's registers."""

    function: str
    line: int
    registers: dict[str, Any]


class RunOutcome(NamedTuple):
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


class Machine(RunState):
    """One run of a program. `run` it once; `stop` it from any thread.

    `on_statement(machine)` is called before each statement, and `on_error(machine, error)` where one fails.
    Either makes calls go one at a time, so `line`, `frames` and `evaluate` show no pending value.
    `name` tells this run from others in a journal and in events.
    After a run, `value` is what a caller gets: its only output, an object of several, or else what it returned.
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
        super().__init__(host.program, inputs, host.pure_pool)
        self.host, self.name = host, name
        self._on_statement, self._on_error = on_statement, on_error
        self._is_sequential = host.jobs == 1 or bool(on_statement or on_error)
        self._calls = 0
        self.value: Any = None
        self._nested: set[Machine] = set()
        self._is_stopped = False

    def run(self) -> RunOutcome:
        """Run the program to its end. Raises RunError, or UsageError, BudgetError or Stopped."""
        try:
            try:
                self._execute(self._watched() if self._on_statement else self.host.steps)
                outputs = self._outputs()
                self.program_ended()
            except Exception as error:
                self.scheduler.finish()  # whatever went wrong earlier in the program comes first
                raise with_location(error, self.program.source, self._stack(self.line, self._caller)) from None
            self.scheduler.finish()
            return self._outcome(outputs)
        except PipebeeError as error:
            if self._on_error and not isinstance(error, Stopped):
                self._on_error(self, error)
            raise
        finally:
            self.stop()

    def stop(self) -> None:
        self._is_stopped = True
        self.scheduler.stop()
        for machine in self._nested.copy():
            machine.stop()

    def known_registers(self) -> dict[str, Any]:
        """After a run that failed: the top level's registers, less those whose values never came or are too deep."""
        known = {}
        for name, value in self.frames()[-1].registers.items():
            with contextlib.suppress(ValueError, RecursionError):
                held = detached(value)
                if all(task.done for task in awaited(held, [])):
                    jsonio.check_depth(ready := settled(held))
                    known[name] = ready
        return known

    def before_call(self, call: Invocation, kind: str) -> None:
        """For a subclass: a read or an effect is about to be started."""

    def program_ended(self) -> None:
        """Every call has been started. A server is slow to exit, so let it exit while the model works."""
        if self.has_pending and self.host.import_kinds and not self.host.importers:  # an imported script may run again
            self.scheduler.wait_for_pool(self.host.tool_pool)
            self.host.imports.close()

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
        except SourceError as error:
            raise UsageError(str(error)) from None
        if statement.calls:
            raise UsageError("a call cannot be evaluated here")
        own, self.registers = self.registers, self.frames()[frame].registers
        try:
            return evaluator(expression)(self)
        finally:
            self.registers = own

    def call(self, call: Invocation, values: list[Any]) -> Any:
        """Start a call that reaches outside, unless the journal has its result."""
        host, scheduler = self.host, self.scheduler
        if not isinstance(call, Call):
            label = call.op.lower()
        elif call.name in host.instruction_names:
            return host.imports.instructions(call.name.partition(".")[0])
        else:
            label = f"%{call.name}"
        self._calls += 1
        number, line = self._calls, self.line
        if host.journal and (known := host.journal.known.get((self.name, number), UNSET)) is not UNSET:
            if isinstance(known, RecordError):
                raise known
            host.emit(CallReplayed(number, label, line, self.name, known))
            is_answer = isinstance(known, str) and (label == "infer" or label[1:] in host.skills)
            return ModelText(known) if is_answer else detached(known)
        if isinstance(call, Call) and call.name in host.scripts:
            plan = self._plan_script(call, number)
        else:
            plan = calls.plan_call(call, host, scheduler, self.name, number)
        values = [detached(value) for value in values]
        needs = awaited(values, []) if self.has_pending else []
        has_pending, is_tried = bool(needs), bool(self.handlers)

        def run() -> Any:
            """Under a `try`, a failure is the task's value, so that it does not halt the scheduler."""
            try:
                return self._perform(plan, number, label, line, settled(values) if has_pending else values)
            except RecordError as error:
                if not is_tried:
                    raise
                if host.journal:
                    host.journal.add_failure(self.name, number, error)
                return error

        if plan.kind != "model":
            self.before_call(call, plan.kind)
        if plan.quick and scheduler.is_idle and not scheduler.halted:
            return _unless_failed(run())
        needs += [scheduler.last_effect] if plan.kind == "read" and scheduler.last_effect else []
        pool = (
            host.model_pool(call.model if isinstance(call, Infer) else "") if plan.kind == "model" else host.tool_pool
        )
        task = scheduler.start(self._with_location(run), pool, needs, is_effect=plan.kind == "effect")
        if plan.kind == "effect" and label != "%print":  # nothing can read what is printed
            scheduler.last_effect = task
        if self._is_sequential or is_tried:
            return _unless_failed(scheduler.wait(task))
        self.has_pending = True
        return Pending(task)

    def _plan_script(self, call: Call, number: int) -> calls.Plan:
        """An imported script runs in a machine of its own, which keeps its calls in the same journal."""
        host = self.host.scripts[call.name]

        def run(values: list[Any], details: calls.Details) -> Any:
            machine = Machine(host, inputs_for(call, host.program, values), name=f"{self.name}/{number}")
            self._nested.add(machine)
            try:
                if self._is_stopped:
                    machine.stop()
                machine.run()
            finally:
                self._nested.discard(machine)
            return machine.value

        return calls.Plan("effect" if host.has_effects else "read", run, is_journaled=False)

    def _execute(self, steps: list[Step]) -> None:
        index = 0
        while index != END_OF_RUN:
            self._index = index
            try:
                index = steps[index](self)
            except RecordError as error:
                if not self.handlers:
                    raise
                index = self.catch(error)

    def _watched(self) -> list[Step]:
        """The steps, with the hook before the first of each statement."""

        def watching(step: Step) -> Step:
            def watched(machine: RunState) -> int:
                if self._on_statement and not self.scheduler.halted:
                    self._on_statement(self)
                if self.scheduler.halted:
                    raise Halted
                return step(machine)

            return watched

        def looping(start: int, begin: Step, advance: Step) -> tuple[Step, Step]:
            """A loop's first step and its last, which goes back to the `for` line after each pass."""
            watched = watching(advance)

            def first(machine: RunState) -> int:
                begin(machine)
                return advance(machine)

            def last(machine: RunState) -> int:
                self._index = start
                return watched(machine)

            return first, last

        steps, code = list(self.host.steps), self.program.instructions
        for start, end in partners(code).items():
            if isinstance(code[start], Loop):
                steps[start], steps[end] = looping(start, steps[start], steps[end])
        for index in statement_starts(code).values():
            steps[index] = watching(steps[index])
        return steps

    def _perform(self, plan: calls.Plan, number: int, label: str, line: int, values: list[Any]) -> Any:
        host, details, started = self.host, calls.Details(), time.monotonic()
        about = number, label, line, self.name
        host.emit(CallStarted(*about, plan.kind, values))
        try:
            value = plan.run(values, details)
        except RecordError as error:
            host.emit(CallFailed(*about, plan.kind, str(error)))
            raise RecordError(str(error), place=label) from None
        if host.journal and plan.is_journaled:
            host.journal.add(self.name, number, value, is_effect=plan.kind == "effect")
        host.emit(CallFinished(*about, plan.kind, details, value, round(time.monotonic() - started, 3)))
        return value

    def _outputs(self) -> dict[str, Any]:
        """No file is written unless every output has a value."""
        outputs = {}
        for output in self.program.outputs:
            self._output_line = output.line
            outputs[output.name] = detached(evaluator(Register(output.name))(self))
        for output in self.program.outputs:
            self._output_line = output.line
            if output.path:
                self.call(Call([], "write"), [evaluator(output.path)(self), outputs[output.name]])
        return outputs

    def _outcome(self, outputs: dict[str, Any]) -> RunOutcome:
        try:
            registers = {name: self.whole(value) for name, value in _visible(self.registers).items()}
            outputs = {each.name: output_value(each, self.whole(outputs[each.name])) for each in self.program.outputs}
            last = registers.get(self.assigned_last, "") if self._returned is UNSET else self.whole(self._returned)
            main = next(iter(outputs.values()), last)
            jsonio.check_depth([main, *outputs.values()])
            self.value = outputs if len(outputs) > 1 else main
            return RunOutcome("" if main is None else jsonio.as_text(main), outputs, registers)
        except (ValueError, RecursionError):
            raise with_location(RecursionError(), self.program.source, [("", self.line)]) from None


def statement_starts(instructions: list[Instruction]) -> dict[int, int]:
    """From each line at which `on_statement` is called, to the index of its first instruction."""
    starts: dict[int, int] = {}
    for index, instruction in enumerate(instructions):
        if not isinstance(instruction, Else | End | Def | Import | Halt):
            starts.setdefault(instruction.line, index)
    return starts


def _unless_failed(result: Any) -> Any:
    if isinstance(result, RecordError):
        raise result
    return detached(result)


def _visible(registers: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in registers.items() if name[0] not in "0123456789"}
