"""The child process that calls a skill's functions. It runs by path, perhaps where pipebee is not installed.

Standard input is a socket: a line of JSON in for each call, and one out. The function's own input is the
descriptor that the second argument names, or else is empty. The user's Python may be older than ours.
"""

import contextlib
import enum
import functools
import importlib.util
import json
import os
import sys
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def _plain(value: Any) -> Any:
    """`value` in JSON's types."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        return {key if isinstance(key, (str, int)) else str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, (bytes, bytearray)):
        import base64

        return base64.b64encode(value).decode()
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if hasattr(value, "__dataclass_fields__"):
        return {name: _plain(getattr(value, name)) for name in value.__dataclass_fields__}
    for method in ("model_dump", "to_dict", "tolist", "isoformat"):
        if hasattr(value, method):
            return _plain(getattr(value, method)())
    return list(map(_plain, value)) if isinstance(value, Iterable) else str(value)


def _typed(value: Any, hint: Any) -> Any:
    """A JSON value as the type that an annotation names, where that is the standard library's or pydantic's."""
    kind, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (typing.Union, getattr(types, "UnionType", typing.Union)):
        choices = [each for each in inner if each is not type(None)]
        if len(choices) == 1:
            return _typed(value, choices[0])
        for choice in choices if isinstance(value, (dict, list)) else ():
            with contextlib.suppress(TypeError, ValueError):
                return _typed(value, choice)
        return value
    if value is None or not isinstance(kind, type):
        return value
    if hasattr(kind, "model_validate"):
        return kind.model_validate(value)
    if hasattr(kind, "__dataclass_fields__") or hasattr(kind, "_fields") or hasattr(kind, "__required_keys__"):
        if isinstance(value, list) and hasattr(kind, "_fields"):
            value = dict(zip(kind._fields, value))  # noqa: B905
        if not isinstance(value, dict):
            raise TypeError(f"{json.dumps(value)[:60]} is not an object with the fields of {kind.__name__}")
        return kind(**{name: _typed(item, _hints(kind).get(name)) for name, item in value.items()})
    if kind in (dict, Mapping) and isinstance(value, dict) and len(inner) == 2:
        return {_typed(key, inner[0]): _typed(item, inner[1]) for key, item in value.items()}
    if kind is tuple and isinstance(value, list) and len(inner) == len(value) and ... not in inner:
        return tuple(map(_typed, value, inner))
    if kind in (Sequence, Iterable) and isinstance(value, list):
        kind = list
    if kind in (list, set, frozenset, tuple) and isinstance(value, list):
        return kind(_typed(item, inner[0]) for item in value) if len(set(inner) - {...}) == 1 else kind(value)
    if kind.__module__ == "datetime" and isinstance(value, str):
        return kind.fromisoformat(value)
    if issubclass(kind, enum.Enum):
        return kind(value)
    if kind.__module__.partition(".")[0] in ("pathlib", "decimal", "uuid"):
        return hint(str(value))
    if kind in (int, float) and (isinstance(value, str) or (isinstance(value, (int, float)) and kind(value) == value)):
        return kind(value)
    if kind in (int, bool, str, list, dict) and not isinstance(value, kind):
        raise TypeError(f"{json.dumps(value)[:60]} is not of the type {kind.__name__}")
    return value


@functools.cache
def _hints(function: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(function)
    except (NameError, TypeError):
        return {}


@functools.cache
def _loop() -> Any:
    """One for all calls, since a function may keep a client that belongs to it."""
    import asyncio

    return asyncio.new_event_loop()


def _load(path: str) -> Any:
    ours = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [os.path.dirname(path), *(folder for folder in sys.path if folder != ours)]
    sys.argv[:] = [path]
    stem = os.path.splitext(os.path.basename(path))[0]
    name = stem if stem not in sys.modules and stem not in sys.stdlib_module_names else f"skill_{stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _call(function: Any, request: Any) -> Any:
    arguments = {name: _typed(value, _hints(function).get(name)) for name, value in request["arguments"].items()}
    value = function(*[arguments.pop(name) for name in request["positional"] if name in arguments], **arguments)
    return _plain(_loop().run_until_complete(value) if hasattr(value, "__await__") else value)


def _explain(error: BaseException, path: str) -> str:
    import traceback

    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    return f"{os.path.basename(path)}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"


def main() -> None:
    path, module = sys.argv[1], None
    requests, replies = open(os.dup(0), "rb"), open(os.dup(0), "wb")  # noqa: SIM115
    os.dup2(int(sys.argv[2]) if sys.argv[2:] else os.open(os.devnull, os.O_RDONLY), 0)
    for line in requests:
        request = json.loads(line)
        try:
            module = module or _load(path)
            reply = json.dumps({"result": _call(getattr(module, request["function"]), request)}, allow_nan=False)
        except (Exception, SystemExit) as error:
            is_fine = isinstance(error, SystemExit) and not error.code and module
            reply = json.dumps({"result": None} if is_fine else {"error": _explain(error, path)})
        sys.stdout.flush()
        sys.stderr.flush()
        replies.write(reply.encode() + b"\n")
        replies.flush()


if __name__ == "__main__":
    main()
