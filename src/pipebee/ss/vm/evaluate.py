"""Expressions as closures. A closure's value may be pending, or hold values that are."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError
from pipebee.ss.language.tree import Expression
from pipebee.ss.values import comparison, field_of, is_true, joined
from pipebee.ss.vm.work import Pending, detached

if TYPE_CHECKING:
    from pipebee.ss.vm.machine import Machine

Evaluate = Callable[["Machine"], Any]

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "text": lambda *parts: joined([jsonio.as_text(part) for part in parts]),
    "not": lambda value: not is_true(value),
    "escape": lambda value: re.escape(jsonio.as_text(value)),
}


def evaluator(expression: Expression) -> Evaluate:
    op, *rest = expression
    if op == "const":
        constant = rest[0]
        return lambda machine: constant
    if op == "reg":
        return _register(rest[0])
    if op == "field":
        return _field(evaluator(rest[0]), rest[1:])
    parts = [evaluator(part) for part in rest]
    if op == "list":
        return lambda machine: [detached(part(machine)) for part in parts]
    if op == "object":
        pairs = list(zip(parts[::2], parts[1::2], strict=True))
        return lambda m: {jsonio.as_text(m.whole(key(m))): detached(value(m)) for key, value in pairs}
    if op in ("and", "or"):
        return _chain(parts, decided_by=op == "or")
    return applying(_FUNCTIONS.get(op) or comparison(op), parts)


def applying(function: Callable[..., Any], parts: list[Evaluate]) -> Evaluate:
    """A pure function of some values, which is pending while they are."""

    def evaluate(machine: "Machine") -> Any:
        values = [part(machine) for part in parts]
        return machine.derive(function, values) if machine.has_pending else function(*values)

    return evaluate


def _register(name: str) -> Evaluate:
    def evaluate(machine: "Machine") -> Any:
        try:
            return machine.registers[name]
        except KeyError:
            raise RecordError(f"${name} is not set yet") from None

    return evaluate


def _field(base: Evaluate, names: list[str]) -> Evaluate:
    def evaluate(machine: "Machine") -> Any:
        value = base(machine)
        for name in names:
            if type(value) is Pending:
                value = machine.derive(field_of, [value, name])
            else:
                value = detached(field_of(value, name))
        return value

    return evaluate


def _chain(parts: list[Evaluate], decided_by: bool) -> Evaluate:
    *leading, last = parts
    truth = applying(is_true, [last])

    def evaluate(machine: "Machine") -> Any:
        is_decided = any(is_true(machine.need(part(machine))) == decided_by for part in leading)
        return decided_by if is_decided else truth(machine)

    return evaluate
