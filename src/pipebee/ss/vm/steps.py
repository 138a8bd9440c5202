"""The linker, which compiles instructions to closures. Each step does its work and returns the index of the next."""

from collections.abc import Callable
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError
from pipebee.ss.language.ir import Program, partners
from pipebee.ss.language.nodes import (
    NULL,
    Assign,
    Break,
    Call,
    Const,
    Continue,
    Def,
    Else,
    End,
    Expression,
    Fail,
    Halt,
    If,
    Invocation,
    Loop,
    Register,
    Return,
    Try,
)
from pipebee.ss.language.signatures import PURE
from pipebee.ss.vm.builtin import FUNCTIONS
from pipebee.ss.vm.evaluate import Evaluate, applying, evaluator
from pipebee.ss.vm.scheduler import Halted, Pending, detached
from pipebee.ss.vm.state import END_OF_RUN, RunState
from pipebee.ss.vm.values import as_list, is_true, shown

Step = Callable[[RunState], int]
_NO_MORE: Any = object()


def link(program: Program) -> list[Step]:
    """The step for each instruction."""
    code, partner, functions = program.instructions, partners(program.instructions), program.functions
    bodies = {each.name: index + 1 for index, each in enumerate(code) if isinstance(each, Def)}
    imports, tries = program.imports, {at: partner[at] for at, each in enumerate(code) if isinstance(each, Try)}
    try_ends = set(tries.values())

    def step(index: int) -> Step:
        following = target = index + 1
        match instruction := code[index]:
            case Assign(to, value):
                return _assigning(to, evaluator(value), following)
            case Call() if instruction.name in functions:
                return _enter(instruction, functions[instruction.name], bodies[instruction.name], following)
            case Call() if instruction.name in imports:
                return _outside(instruction, _arguments(instruction), following)
            case Invocation():
                return _call(instruction, following)
            case If(value):
                return _branch(evaluator(value), following, partner[index] + 1)
            case Try(to):
                return _try(to, following, partner[index] + 1)
            case Else() if index in try_ends:
                return _jump(partner[index] + 1, tries=1, loops=0)
            case Fail(value):
                return _fail(evaluator(value))
            case Break() | Continue():
                start = next(at for at in range(index, -1, -1) if isinstance(code[at], Loop) and partner[at] > index)
                left, is_break = (
                    sum(start < at < index < end for at, end in tries.items()),
                    isinstance(instruction, Break),
                )
                return _jump(partner[start] + is_break, tries=left, loops=is_break)
            case Loop(_, value):
                return _loop(evaluator(value), partner[index])
            case Return(value):
                return _leave(evaluator(value))
            case End() if isinstance(loop := code[partner[index]], Loop):
                return _next_item(loop.to, partner[index] + 1, following)
            case End() if isinstance(code[partner[index]], Def):
                return _leave(evaluator(NULL))
            case Else() | Def():
                target = partner[index] + 1
            case Halt():
                target = END_OF_RUN
        return lambda state: target

    return list(map(step, range(len(code))))


def _arguments(call: Invocation) -> list[Evaluate]:
    """The positional arguments, and then the named ones."""
    return list(map(evaluator, [*call.args, *call.named.values()] if isinstance(call, Call) else call.args))


def _enter(call: Call, function: Def, body: int, following: int) -> Step:
    name, to = call.name, call.to
    pairs = list(zip([*function.params[: len(call.args)], *call.named], _arguments(call), strict=True))
    return lambda state: state.enter(name, {param: part(state) for param, part in pairs}, to, following, body)


def _leave(value: Evaluate) -> Step:
    return lambda state: state.leave(value(state))


def _call(call: Invocation, following: int) -> Step:
    parts = _arguments(call)
    match call:
        case Call() if call.name == "append" and isinstance(call.args[0], Register):
            return _append(call.args[0].name, parts[1], call.to, following)
        case Call() if call.name in PURE:
            step = _assigning(call.to, applying(FUNCTIONS[call.name], parts), following)
            return _add(call.args, call.to, step, following) if call.name == "add" and len(parts) == 2 else step
    return _outside(call, parts, following)


def _outside(call: Invocation, parts: list[Evaluate], following: int) -> Step:
    return _assigning(call.to, lambda state: state.call(call, [part(state) for part in parts]), following)


def _assigning(to: str, value: Evaluate, following: int) -> Step:
    is_named = to[:1] not in "0123456789"  # not a temporary, nor nothing
    to = to or "0"

    def step(state: RunState) -> int:
        state.registers[to] = value(state)
        if is_named:
            state.assigned_last = to
        return following

    return step


def _add(operands: list[Expression], to: str, in_general: Step, following: int) -> Step:
    """A fast path for adding two whole numbers in registers or constants, since long loops mostly count."""
    if to[:1] in "0123456789" or not all(isinstance(each, Register | Const) for each in operands):
        return in_general
    # No register is called "", so looking that up gives the constant.
    left, right = (each.name if isinstance(each, Register) else "" for each in operands)
    left_constant, right_constant = (each.value if isinstance(each, Const) else None for each in operands)

    def step(state: RunState) -> int:
        registers = state.registers
        a, b = registers.get(left, left_constant), registers.get(right, right_constant)
        if type(a) is not int or type(b) is not int:
            return in_general(state)
        registers[to] = a + b
        state.assigned_last = to
        return following

    return step


def _append(name: str, item: Evaluate, to: str, following: int) -> Step:
    def evaluate(state: RunState) -> Any:
        value = detached(item(state))
        items = state.need(state.registers.setdefault(name, []))
        if type(items) is not list:
            raise RecordError(f"%append: ${name} is {shown(state.whole(items))}, not a list")
        items.append(value)
        state.assigned_last = name
        return items

    return _assigning(to, evaluate, following)


def _branch(test: Evaluate, if_true: int, if_false: int) -> Step:
    def step(state: RunState) -> int:
        value = test(state)
        return if_true if value is True or is_true(state.need(value)) else if_false

    return step


def _try(to: str, body: int, handler: int) -> Step:
    def step(state: RunState) -> int:
        state.begin_try(to, handler)
        return body

    return step


def _fail(reason: Evaluate) -> Step:
    def step(state: RunState) -> int:
        raise RecordError(jsonio.as_text(state.whole(reason(state))))

    return step


def _jump(target: int, *, tries: int, loops: int) -> Step:
    """A step that leaves that many of the innermost `try` blocks and loops."""

    def step(state: RunState) -> int:
        del state.handlers[len(state.handlers) - tries :], state.loops[len(state.loops) - loops :]
        return target

    return step


def _loop(items: Evaluate, end: int) -> Step:
    def step(state: RunState) -> int:
        state.loops.append(iter(as_list(state.need(items(state))).copy()))
        return end

    return step


def _next_item(to: str, body: int, following: int) -> Step:
    def step(state: RunState) -> int:
        item = next(state.loops[-1], _NO_MORE)
        if item is _NO_MORE:
            state.loops.pop()
            return following
        if state.scheduler.halted:
            raise Halted
        kind = type(item)
        state.registers[to] = detached(item) if kind is list or kind is Pending else item
        return body

    return step
