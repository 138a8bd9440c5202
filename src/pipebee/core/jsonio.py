"""JSON that survives a round trip.

orjson does the work. It rounds very long numbers and rejects NaN and lone surrogates, so the rare
text that holds one goes through the standard module.
"""

import json
import resource
from collections.abc import Iterable
from typing import Any

import orjson

from pipebee.core import limits

_SHAPE = bytes.maketrans(b"123456789.{", b"0000000000[")
_LONG_NUMBER = b"0" * 17
TOO_DEEP = f"nested more than {limits.NESTING} deep"
# orjson reserves up to 16 times the length of a text, and crashes if `ulimit -v` refuses that.
_IS_CAPPED = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
_LONG_TEXT = limits.MIB


class _ExactFloat(float):
    """A number that a float cannot hold, with its original spelling."""

    __slots__ = ("spelling",)

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


def _parse_float(spelling: str) -> float:
    number = float(spelling)
    return number if repr(number) == spelling else _ExactFloat(spelling)


DECODER = json.JSONDecoder(parse_float=_parse_float, parse_constant=_ExactFloat)


def loads(data: bytes) -> Any:
    """Parse one JSON value. Raises ValueError if it is malformed or nested too deep."""
    shape = data.translate(_SHAPE)
    try:
        value = orjson.loads(data)
        if _LONG_NUMBER in shape and dumps(value) != data:
            value = _loads_exact(data)
    except (orjson.JSONDecodeError, RecursionError):
        value = _loads_exact(data)
    if len(data) > limits.NESTING and shape.count(b"[") > limits.NESTING:
        check_depth(value)
    return value


def _loads_exact(data: bytes) -> Any:
    try:
        return DECODER.decode(data.decode())
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def check_depth(value: Any) -> None:
    """Raise ValueError if `value` is nested beyond the limit."""
    level = [value]
    for _ in range(limits.NESTING + 1):
        if not any(type(item) in (dict, list) for item in level):
            return
        contents = (item.values() if type(item) is dict else item for item in level)
        level = [item for items in contents for item in items if type(item) in (dict, list)]
    raise ValueError(TOO_DEEP)


def dumps(value: Any) -> bytes:
    """Compact JSON on one line, with no line end."""
    if _IS_CAPPED and _holds_long_text(value):
        return _dumps_exact(value)
    try:
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    except TypeError:
        return _dumps_exact(value)


def dumps_to_keep(value: Any) -> bytes:
    """Like `dumps`, for one of many that stay in memory: orjson's own result holds 4 KiB, however short it is."""
    return bytes(memoryview(dumps(value)))


def _holds_long_text(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_long_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and len(value) > _LONG_TEXT


def _dumps_exact(value: Any) -> bytes:
    if isinstance(value, str) and len(value) > _LONG_TEXT:
        starts = range(0, len(value), _LONG_TEXT)
        return b'"%s"' % b"".join([dumps(value[start : start + _LONG_TEXT])[1:-1] for start in starts])
    if isinstance(value, dict):
        return b"{%s}" % _joined(dumps(str(key)) + b":" + dumps(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return b"[%s]" % _joined(map(dumps, value))
    if isinstance(value, _ExactFloat):
        return value.spelling.encode()
    return json.dumps(value, default=str).encode()


def _joined(parts: Iterable[bytes]) -> bytearray:
    """Like `join`, but without holding every part at once."""
    joined = bytearray()
    for part in parts:
        joined += b"," + part if joined else part
    return joined


def as_text(value: Any) -> str:
    """A string as itself, anything else as JSON."""
    return value if isinstance(value, str) else dumps(value).decode()
