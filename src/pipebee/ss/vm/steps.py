"""Instructions as closures. Each does its work and returns the index of the next; END_OF_RUN ends the program."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pipebee.core.errors import RecordError
from pipebee.ss.language.ir import Instruction, Program, partners
from pipebee.ss.language.signatures import BUILT_IN, PURE
from pipebee.ss.language.tree import Expression
from pipebee.ss.values import as_list, is_true, shown
from pipebee.ss.vm import calls
from pipebee.ss.vm.builtin import FUNCTIONS
from pipebee.ss.vm.evaluate import Evaluate, applying, evaluator
from pipebee.ss.vm.work import Halted, Pending, detached

if TYPE_CHECKING:
    from pipebee.ss.vm.machine import Machine

Step = Callable[["Machine"], int]
END_OF_RUN = -1
_NO_MORE: Any = object()


def link(program: Program) -> list[Step]:
    return _Linker(program).steps()


class _Linker:
    def __init__(self, program: Program) -> None:
        self._code = program.instructions
        self._partners = partners(self._code)
        self._functions = {each["name"]: index for index, each in enumerate(self._code) if each["op"] == "DEF"}
        self._imports = {each["name"]: each["kind"] for each in program.having("IMPORT")}

    def steps(self) -> list[Step]:
        return [self._step(index, instruction) for index, instruction in enumerate(self._code)]

    def _step(self, index: int, instruction: Instruction) -> Step:
        op, to, following = instruction["op"], instruction.get("to", ""), index + 1
        partner = self._partners.get(index, 0)
        if op == "ASSIGN":
            return _assigning(to, evaluator(instruction["value"]), following)
        if "args" in instruction:
            return self._call(instruction, to, following)
        if op == "IF":
            return _branch(evaluator(instruction["value"]), following, partner + 1)
        if op == "LOOP":
            return _loop(evaluator(instruction["value"]), partner)
        if op == "RETURN":
            value = evaluator(instruction["value"])
            return lambda machine: machine.leave(value(machine))
        if op == "END" and self._code[partner]["op"] == "LOOP":
            return _next_item(self._code[partner]["to"], partner + 1, following)
        if op == "END" and self._code[partner]["op"] == "DEF":
            return lambda machine: machine.leave(None)
        target = END_OF_RUN if op == "HALT" else partner + 1 if op in ("ELSE", "DEF") else following
        return lambda machine: target

    def _call(self, instruction: Instruction, to: str, following: int) -> Step:
        name, named = instruction.get("name", ""), instruction.get("named", {})
        parts = [evaluator(each) for each in (*instruction["args"], *named.values())]
        if name in self._functions:
            start = self._functions[name]
            params = [*self._code[start]["params"][: len(instruction["args"])], *named]
            pairs = list(zip(params, parts, strict=True))
            return lambda m: m.enter(name, {param: part(m) for param, part in pairs}, to, following, start + 1)
        if name == "append":
            return _append(instruction["args"][0][1], parts[1], to, following)
        if name == "add" and len(parts) == 2:
            return _add(instruction["args"], to, _assigning(to, applying(FUNCTIONS[name], parts), following), following)
        if name in PURE:
            return _assigning(to, applying(FUNCTIONS[name], parts), following)
        start_call = calls.starter(instruction, "" if name in BUILT_IN else self._imports.get(name.split(".")[0], ""))
        return _assigning(to, lambda machine: start_call(machine, [part(machine) for part in parts]), following)


def _assigning(to: str, value: Evaluate, following: int) -> Step:
    is_named = to[:1] not in "0123456789"  # not a temporary, nor nothing
    to = to or "0"

    def step(machine: "Machine") -> int:
        machine.registers[to] = value(machine)
        if is_named:
            machine.assigned_last = to
        return following

    return step


def _add(operands: list[Expression], to: str, in_general: Step, following: int) -> Step:
    """Counting is what long loops do, so whole numbers in registers and constants take a short way."""
    if to[:1] in "0123456789" or any(each[0] not in ("reg", "const") for each in operands):
        return in_general
    # No register is called "", so looking that up gives the constant.
    (left, left_constant), (right, right_constant) = ((v, None) if op == "reg" else ("", v) for op, v in operands)

    def step(machine: "Machine") -> int:
        registers = machine.registers
        a, b = registers.get(left, left_constant), registers.get(right, right_constant)
        if type(a) is not int or type(b) is not int:
            return in_general(machine)
        registers[to] = a + b
        machine.assigned_last = to
        return following

    return step


def _append(name: str, item: Evaluate, to: str, following: int) -> Step:
    def evaluate(machine: "Machine") -> Any:
        value = detached(item(machine))
        items = machine.need(machine.registers.setdefault(name, []))
        if type(items) is not list:
            raise RecordError(f"%append: ${name} is {shown(machine.whole(items))}, not a list")
        items.append(value)
        machine.assigned_last = name
        return items

    return _assigning(to, evaluate, following)


def _branch(test: Evaluate, if_true: int, if_false: int) -> Step:
    def step(machine: "Machine") -> int:
        value = test(machine)
        return if_true if value is True or is_true(machine.need(value)) else if_false

    return step


def _loop(items: Evaluate, end: int) -> Step:
    def step(machine: "Machine") -> int:
        machine.loops.append(iter(as_list(machine.need(items(machine))).copy()))
        return end

    return step


def _next_item(to: str, body: int, following: int) -> Step:
    def step(machine: "Machine") -> int:
        item = next(machine.loops[-1], _NO_MORE)
        if item is _NO_MORE:
            machine.loops.pop()
            return following
        if machine.work.halted:
            raise Halted
        kind = type(item)
        machine.registers[to] = detached(item) if kind is list or kind is Pending else item
        return body

    return step
