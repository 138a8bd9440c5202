"""Python functions as tools."""

import asyncio
import contextlib
import errno
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

import docstring_parser
import pydantic
import pydantic_core

from pipebee.core import jsonio, orphans, shutdown
from pipebee.core.errors import BudgetError, PipebeeError, UsageError, path_error
from pipebee.tools.dependencies import make_importable
from pipebee.tools.marks import Mark, mark_of
from pipebee.tools.tool import Tool, ToolResult

shutdown.require_normal_exit()  # this module runs the user's code in our process


def function_tool(function: Callable[..., Any], origin: str = "") -> Tool:
    """Arguments are checked against the signature. Whatever the function raises is the result, as an error."""
    mark = mark_of(function) or Mark("tool")
    name = mark.name or getattr(function, "__name__", "tool")
    try:
        checked_call = pydantic.TypeAdapter[Any](function)  # type: ignore[arg-type]
        parameters = checked_call.json_schema()
    except (pydantic.PydanticUserError, NameError) as error:
        raise UsageError(f"the arguments of {name} cannot be given as JSON: {str(error).splitlines()[0]}") from None
    if parameters.get("type") != "object":
        raise UsageError(f"the arguments of {name} must have names; it cannot take *args")
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    notes = {param.arg_name: param.description for param in docstring.params if param.description}
    for argument, schema in parameters.get("properties", {}).items():
        schema.pop("title", None)
        schema |= {"description": notes[argument]} if argument in notes and "description" not in schema else {}

    def run(arguments: dict[str, Any]) -> ToolResult:
        try:
            value = checked_call.validate_python(arguments)
            return result_of(asyncio.run(value) if inspect.iscoroutine(value) else value)
        except BudgetError:
            raise
        except pydantic.ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            return ToolResult("; ".join(faults), is_error=True)
        except (Exception, SystemExit, asyncio.CancelledError, BaseExceptionGroup) as error:
            kind = "" if isinstance(error, PipebeeError) else f"{type(error).__name__}: "
            return ToolResult(f"{kind}{error}", is_error=True)

    description = mark.description or (docstring.description or "").strip()
    return Tool(name, description, parameters, run, mark.read_only, origin, mark.destructive)


def result_of(value: Any) -> ToolResult:
    """What a function returned, as a result."""
    if isinstance(value, ToolResult):
        return value
    if value is None or isinstance(value, str):
        return ToolResult(value or "")
    plain = pydantic_core.to_jsonable_python(value, bytes_mode="base64", fallback=str)
    return ToolResult(jsonio.as_text(plain), plain)


def marked(module: ModuleType) -> list[Callable[..., Any]]:
    """A module's marked functions, in order."""
    functions = list(dict.fromkeys(value for value in vars(module).values() if mark_of(value)))
    if not functions:
        raise UsageError(f"{module.__file__}: nothing in it is marked; put @pipebee.tool above a function")
    return functions


def load_module(path: str) -> ModuleType:
    """Run a Python file as `python FILE` would, but not as __main__, and with its prints on standard error."""
    if not os.path.isfile(path):
        raise path_error(path, errno.ENOENT)
    orphans.inherited()
    make_importable(path)
    full = os.path.realpath(path)
    name = f"pipebee_user_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, full)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if os.path.dirname(full) not in sys.path:
        sys.path.append(os.path.dirname(full))  # last, so that a neighbour called json.py cannot shadow what we import
    try:
        with contextlib.redirect_stdout(sys.stderr):
            spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == full]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise UsageError(f"{path}:{line}: {type(error).__name__}: {error}") from error
    return module
