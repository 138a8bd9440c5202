"""The built-in functions, apart from `%append` and `%print`, which need the machine."""

import functools
import math
import os
from collections.abc import Callable
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, path_error
from pipebee.core.files import replacing
from pipebee.ss.vm.values import as_list, as_number, as_path, joined, shown


def _add(*values: Any) -> int | float:
    numbers = [as_number(value) for value in values]
    if all(type(number) is int for number in numbers):
        return sum(numbers)
    from decimal import Decimal  # so that 0.1 and 0.2 make 0.3

    exact = sum(Decimal(repr(number)) for number in numbers)
    if not math.isfinite(total := float(exact)):
        raise RecordError("the sum is too large")
    return int(total) if total.is_integer() and abs(total) < 2**53 else total


def _join(items: Any, separator: Any = "\n") -> str:
    return joined([jsonio.as_text(item) for item in as_list(items)], jsonio.as_text(separator))


def _length(value: Any) -> int:
    if not isinstance(value, str | list | dict):
        raise RecordError(f"%length needs text, a list or an object, not {shown(value)}")
    return len(value)


def _split(text: Any, separator: Any = None) -> list[str]:
    if not isinstance(text, str):
        raise RecordError(f"%split needs text, not {shown(text)}")
    if separator == "":
        return list(text)
    return text.split(None if separator is None else jsonio.as_text(separator)) if text else []


def _slice(value: Any, start: Any, end: Any = None) -> Any:
    if not isinstance(value, str | list):
        raise RecordError(f"%slice needs text or a list, not {shown(value)}")
    bounds = as_number(start), len(value) if end is None else as_number(end)
    if any(bound != int(bound) for bound in bounds):
        raise RecordError(f"%slice needs whole numbers, not {bounds[0]} and {bounds[1]}")
    return value[int(bounds[0]) : int(bounds[1])]


def _urlencode(value: Any) -> str:
    from urllib.parse import quote

    return quote(jsonio.as_text(value), safe="", errors="replace")


def _on_path(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(value: Any = ".", *rest: Any) -> Any:
        path = as_path(value)
        if value is None or isinstance(value, list | dict) or not path or "\0" in path:
            raise RecordError(f"{shown(value)} is not a path")
        try:
            return function(os.path.expanduser(path), *rest)
        except OSError as error:
            failure = path_error(path, error)
            raise RecordError(failure.cause, place=path[:200], remedy=failure.remedy) from None
        except UnicodeError:
            raise RecordError(f"{path[:200]}: not UTF-8 text") from None

    return call


@_on_path
def read(path: str) -> str:
    with open(path, encoding="utf-8-sig") as file:
        text = file.read(limits.RECORD_BYTES + 1)
    if len(text) > limits.RECORD_BYTES:
        raise RecordError(f"{path}: over the limit of {limits.RECORD_BYTES // limits.MIB} MiB")
    return text


def _put(path: str, text: str, mode: str, unwritten: Callable[[str, bytes], bytes] | None = None) -> None:
    data = text.encode(errors="backslashreplace")
    data = unwritten(path, data) if unwritten else data
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, mode) as file:
        file.write(data)


@_on_path
def _write(path: str, value: Any, note_scratch: Callable[[str], None] = lambda path: None) -> str:
    """A file that is there already is never left half written."""
    folder = os.path.dirname(os.path.realpath(path))
    if (
        os.path.isfile(path)
        and not path.startswith("/dev/")
        and all(os.access(each, os.W_OK) for each in (path, folder))
    ):
        with replacing(path) as scratch:
            note_scratch(scratch)
            _put(scratch, jsonio.as_text(value), "wb")
    else:
        _put(path, jsonio.as_text(value), "ab" if path.startswith("/dev/") else "wb")
    return path


@_on_path
def _append_to_file(path: str, value: Any, unwritten: Callable[[str, bytes], bytes] | None = None) -> str:
    _put(path, jsonio.as_text(value) + "\n", "ab", unwritten)
    return path


@_on_path
def _list_files(folder: str) -> list[str]:
    with os.scandir(folder) as entries:
        return sorted(entry.path.removeprefix("./") for entry in entries if entry.is_file())


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": _add,
    "sum": lambda items: _add(*as_list(items)),
    "join": _join,
    "length": _length,
    "split": _split,
    "slice": _slice,
    "lower": lambda text: jsonio.as_text(text).lower(),
    "urlencode": _urlencode,
    "read": read,
    "list_files": _list_files,
    "write": _write,
    "append_to_file": _append_to_file,
}
