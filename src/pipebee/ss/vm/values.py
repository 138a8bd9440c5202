"""Conversions of values to booleans, text, numbers and lists, and comparisons between values."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError
from pipebee.core.text import excerpt

_NUMERAL = r"\s*[+-]?(?:[0-9]{1,300}|(?P<real>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?))\s*"
_BULLET = r"([ \t]*)(?:[-*+\u2022]|[0-9]{1,9}[.)])[ \t]+(\S.*)"
_REMARK = r"#+ .*|.*[:.!?\uff1a\u3002][*_]*"
_FENCED = r"(?ms)^[ \t]*```[^\n`]*\n(.*?)^[ \t]*```"
_ORDERS = {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge}


class FileText(str):
    """The text of an `input ... as file`. Where a path is needed it stands for its file."""

    path: str


class ModelText(str):
    """A model's answer, as it was given. Only such a text may have remarks around a list."""


def as_path(value: Any) -> str:
    return value.path if isinstance(value, FileText) else jsonio.as_text(value)


def shown(value: Any) -> str:
    return excerpt(jsonio.dumps(value).decode())


def is_true(value: Any) -> bool:
    return value.strip().lower() not in ("", "false", "no") if isinstance(value, str) else bool(value)


def joined(texts: list[str], separator: str = "") -> str:
    if sum(map(len, texts)) + len(separator) * len(texts) > limits.RECORD_BYTES:
        raise RecordError(f"the text would be over the limit of {limits.RECORD_BYTES // limits.MIB} MiB")
    return separator.join(texts)


def number_in(value: Any) -> int | float | None:
    """A number, or the one that a text spells."""
    if isinstance(value, str):
        if not (match := re.fullmatch(_NUMERAL, value)):
            return None
        value = float(value) if match["real"] else int(value)
    return value if type(value) is int or (isinstance(value, float) and math.isfinite(value)) else None


def as_number(value: Any) -> int | float:
    if (number := number_in(value)) is None:
        raise RecordError(f"{shown(value)} is not a number")
    return number


def json_in(text: str) -> Any:
    """The JSON value that a text is, or has in a fence; else the text itself."""
    fenced = re.search(_FENCED, text) if "```" in text else None
    for candidate in (text, *(fenced.groups() if fenced else ())):
        try:
            return jsonio.loads(candidate.encode(errors="replace"))
        except ValueError:
            pass
    return text


def as_list(value: Any) -> list[Any]:
    """A list is itself. Text is its JSON list, else its items if it is a bulleted list, else its non-blank lines."""
    if isinstance(value, str):
        is_answer = isinstance(value, ModelText)
        has_more_than_fence = "```" in value and re.sub(_FENCED, "", value, count=1).strip()
        parsed = json_in(value) if is_answer or not has_more_than_fence or value.lstrip()[0] == "[" else None
        if isinstance(parsed, list):
            return parsed
        lines = [line.rstrip() for line in value.split("\n") if line.strip()]
        return _bullet_items(_without_remarks(lines) if is_answer else lines) or [line.strip() for line in lines]
    if not isinstance(value, list):
        raise RecordError(f"expected a list, not {'an object' if isinstance(value, dict) else shown(value)}")
    return value


def _without_remarks(lines: list[str]) -> list[str]:
    """The lines, less the sentences and headings that they start and end with."""

    def is_remark(line: str) -> bool:
        return bool(re.fullmatch(_REMARK, line)) and not (line[0].isspace() or re.fullmatch(_BULLET, line))

    kept = [index for index, line in enumerate(lines) if not is_remark(line)]
    return lines[kept[0] : kept[-1] + 1] if kept else lines


def _bullet_items(lines: list[str]) -> list[str]:
    """The items, or none unless every line is a bullet or is indented under one."""
    bullets = [re.fullmatch(_BULLET, line) for line in lines]
    outermost = min((len(bullet[1]) for bullet in bullets if bullet), default=0)
    items: list[list[str]] = []
    for line, bullet in zip(lines, bullets, strict=True):
        if bullet and len(bullet[1]) == outermost:
            items.append([bullet[2]])
        elif items and len(line) - len(line.lstrip()) > outermost:
            items[-1].append(line.strip())
        else:
            return []
    return ["\n".join(item) for item in items]


def field_of(value: Any, name: str) -> Any:
    """A field of an object, or by its number an item of a list. Text is read as JSON first."""
    inside = json_in(value) if isinstance(value, str) else value
    if isinstance(inside, dict):
        if name not in inside:
            fields = excerpt(", ".join(inside), 200) or "none"
            raise RecordError(f"there is no field {excerpt(name)}; the object has {fields}; add ? if it may be absent")
        return inside[name]
    if name in ("length", "size", "count"):
        raise RecordError(f"only an object can have a field {name}; use %length")
    if isinstance(inside, list):
        if not (name.isdecimal() and len(name) < 19 and int(name) < len(inside)):
            raise RecordError(f"a list of {len(inside)} has no item {name}; they count from 0")
        return inside[int(name)]
    raise RecordError(f'{shown(value)} has no field {name}; for text that ends so, write "${{register}}.{name}"')


def _equal(left: Any, right: Any) -> bool:
    if isinstance(right, str):
        left, right = right, left
    if not isinstance(left, str) or isinstance(right, str):
        return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)
    if isinstance(right, bool):
        return left.strip().lower() in (("true", "yes") if right else ("false", "no"))
    return right is not None and number_in(left) == right


def comparison(op: str) -> Callable[[Any, Any], bool]:
    """Text that spells a number compares as one, except for being equal to other text."""
    if op in ("==", "!="):
        return _equal if op == "==" else lambda left, right: not _equal(left, right)

    def in_order(left: Any, right: Any) -> bool:
        numbers = number_in(left), number_in(right)
        if None in numbers and not (isinstance(left, str) and isinstance(right, str)):
            raise RecordError(f"{shown(left)} {op} {shown(right)}: only numbers or texts can be put in order")
        return bool(_ORDERS[op](*((left, right) if None in numbers else numbers)))

    return in_order
