"""The child process that calls a skill's functions. It runs by path, perhaps where pipebee is not installed.

Standard input is a socket: a line of JSON in for each call, and one out. The function's own input is empty.
"""

import importlib.util
import json
import os
import sys
from typing import Any


def _plain(value: Any) -> Any:
    import dataclasses

    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, bytes) else str(value)


def _load(path: str) -> Any:
    sys.path.insert(0, os.path.dirname(path))
    sys.argv[:] = [path]
    stem = os.path.splitext(os.path.basename(path))[0]
    name = stem if stem not in sys.modules and stem not in sys.stdlib_module_names else f"skill_{stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _call(function: Any, request: Any) -> Any:
    arguments = request["arguments"]
    value = function(*[arguments.pop(name) for name in request["positional"] if name in arguments], **arguments)
    if hasattr(value, "__await__"):
        import asyncio

        return asyncio.run(value)
    return value


def _explain(error: BaseException, path: str) -> str:
    import traceback

    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    return f"{os.path.basename(path)}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"


def main() -> None:
    path, module = sys.argv[1], None
    requests, replies = open(os.dup(0), "rb"), open(os.dup(0), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for line in requests:
        request = json.loads(line)
        try:
            module = module or _load(path)
            reply = json.dumps(
                {"result": _call(getattr(module, request["function"]), request)}, default=_plain, allow_nan=False
            )
        except (Exception, SystemExit) as error:
            is_fine = isinstance(error, SystemExit) and not error.code and module
            reply = json.dumps({"result": None} if is_fine else {"error": _explain(error, path)})
        sys.stdout.flush()
        sys.stderr.flush()
        replies.write(reply.encode() + b"\n")
        replies.flush()


if __name__ == "__main__":
    main()
