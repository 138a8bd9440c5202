"""Arithmetic, tests on text and lists, and fields that are named while a script runs."""

import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError
from pipebee.ss.vm.scheduler import detached
from pipebee.ss.vm.values import as_number, comparison, field_of, json_in, number_in, shown

_MOST_BITS = 4096  # or squaring in a loop would never end
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def _calculate(op: str, left: Any, right: Any) -> int | float:
    """Whole numbers stay whole, and decimals are exact, so that 0.1 + 0.2 is 0.3."""
    if op == "+" and None in (number_in(left), number_in(right)):
        raise RecordError(f'{shown(left)} + {shown(right)}: + adds numbers; join text as "$a$b", or use %append')
    a, b = as_number(left), as_number(right)
    if op == "/" and not b:
        raise RecordError(f"{a} / 0: division by zero")
    if type(a) is int and type(b) is int and op != "/":
        exact = _ARITHMETIC[op](a, b)
    else:
        from fractions import Fraction

        exact = _ARITHMETIC[op](Fraction(repr(a)), Fraction(repr(b)))
    whole_bits = _MOST_BITS if type(a) is type(b) is int else sys.float_info.mant_dig
    if exact.denominator == 1 and exact.numerator.bit_length() <= whole_bits:
        return int(exact)
    if abs(exact) > sys.float_info.max:
        raise RecordError(f"the result of {op} is too large")
    return float(exact)


def _is_in(part: Any, whole: Any) -> bool:
    if isinstance(whole, list):
        is_equal = comparison("==")
        return any(is_equal(part, item) for item in whole)
    if not isinstance(whole, str | dict):
        raise RecordError(f"in needs text, a list or an object, not {shown(whole)}")
    return jsonio.as_text(part) in whole


def _item(value: Any, key: Any) -> Any:
    """Like a field, but a negative number counts from the end of a list."""
    value, name = json_in(value) if isinstance(value, str) else value, jsonio.as_text(key)
    if isinstance(value, list) and type(index := number_in(key)) is int and -len(value) <= index < 0:
        name = str(len(value) + index)
    return detached(field_of(value, name))


def _item_or_null(value: Any, key: Any) -> Any:
    try:
        return _item(value, key)
    except RecordError:
        return None


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{op: partial(_calculate, op) for op in _ARITHMETIC},
    "in": _is_in,
    "starts with": lambda text, part: jsonio.as_text(text).startswith(jsonio.as_text(part)),
    "ends with": lambda text, part: jsonio.as_text(text).endswith(jsonio.as_text(part)),
    "item": _item,
    "item?": _item_or_null,
}
