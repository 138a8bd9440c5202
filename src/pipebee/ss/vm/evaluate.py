"""The evaluator, which compiles expressions to closures. A value may be pending, or hold values that are."""

import re
from collections.abc import Callable
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError
from pipebee.ss.language.nodes import Const, Expression, Field, Operation, Register
from pipebee.ss.vm.operators import OPERATORS
from pipebee.ss.vm.scheduler import Pending, detached
from pipebee.ss.vm.state import RunState
from pipebee.ss.vm.values import comparison, field_of, is_true, joined

Evaluate = Callable[[RunState], Any]

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **OPERATORS,
    "text": lambda *parts: joined([jsonio.as_text(part) for part in parts]),
    "not": lambda value: not is_true(value),
    "escape": lambda value: re.escape(jsonio.as_text(value)),
}


def evaluator(expression: Expression) -> Evaluate:
    match expression:  # patterns that capture are several times slower, and this runs for every node
        case Register():
            return _register(expression.name)
        case Const():
            value = expression.value
            return lambda state: value
        case Operation():
            return _operation(expression.operator, list(map(evaluator, expression.operands)))
        case Field():
            return _field(evaluator(expression.base), expression.names)
    raise TypeError(expression)


def _operation(op: str, parts: list[Evaluate]) -> Evaluate:
    if op == "list":
        return lambda state: [detached(part(state)) for part in parts]
    if op == "object":
        pairs = list(zip(parts[::2], parts[1::2], strict=True))
        return lambda state: {jsonio.as_text(state.whole(key(state))): detached(value(state)) for key, value in pairs}
    if op in ("and", "or"):
        return _chain(parts, decided_by=op == "or")
    return applying(_FUNCTIONS.get(op) or comparison(op), parts)


def applying(function: Callable[..., Any], parts: list[Evaluate]) -> Evaluate:
    """A pure function of some values, which is pending while they are."""

    def evaluate(state: RunState) -> Any:
        values = [part(state) for part in parts]
        return state.derive(function, values) if state.has_pending else function(*values)

    return evaluate


def _register(name: str) -> Evaluate:
    def evaluate(state: RunState) -> Any:
        try:
            return state.registers[name]
        except KeyError:
            if name in state.lists:
                return []
            raise RecordError(f"${name} is not set yet") from None

    return evaluate


def _field(base: Evaluate, names: list[str]) -> Evaluate:
    def evaluate(state: RunState) -> Any:
        value = base(state)
        for name in names:
            value = state.derive(field_of, [value, name]) if type(value) is Pending else detached(field_of(value, name))
        return value

    return evaluate


def _chain(parts: list[Evaluate], decided_by: bool) -> Evaluate:
    *leading, last = parts
    truth = applying(is_true, [last])

    def evaluate(state: RunState) -> Any:
        is_decided = any(is_true(state.need(part(state))) == decided_by for part in leading)
        return decided_by if is_decided else truth(state)

    return evaluate
