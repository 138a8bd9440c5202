"""Decorators that give a function the fields of an option dataclass as its parameters.

The function is written to take the checked options. Its callers, `help()` and type checkers see the fields.
"""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Generator, Iterator
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from pipebee.core.errors import PipebeeError
from pipebee.service.base import flags_of, signature_of

Fields = ParamSpec("Fields")
Checked = TypeVar("Checked")
First = TypeVar("First")
Returned = TypeVar("Returned", covariant=True)


@contextlib.contextmanager
def _naming_keywords(options: Any) -> Iterator[None]:
    """The library's errors name options by their flags. Show a Python caller `as_=` in place of `--as`."""
    try:
        yield
    except PipebeeError as error:
        keywords = {word: f"{name}=" for name, flag in flags_of(options).items() for word in flag.usage.split()}
        error.args = (re.sub(r"(?<!\S)--?[a-z][a-z-]*", lambda flag: keywords.get(flag[0], flag[0]), str(error)),)
        raise


def _lazily_naming_keywords(results: Generator[Any, Any, Any], options: Any) -> Generator[Any, None, Any]:
    with _naming_keywords(options):
        return (yield from results)


def _decorator(options: Callable[..., Any]) -> Any:
    def decorate(function: Callable[..., Any]) -> Any:
        own = inspect.signature(function)
        leading = [each for each in own.parameters.values() if each.name != "options"]
        fields = signature_of(options).parameters
        signature = own.replace(parameters=[*leading, *fields.values()])

        @functools.wraps(function)
        def call(*arguments: Any, **named: Any) -> Any:
            bound = signature.bind(*arguments, **named)
            given = {name: bound.arguments.pop(name) for name in fields if name in bound.arguments}
            with _naming_keywords(options):
                result = function(*bound.args, options=options(**given))
            return _lazily_naming_keywords(result, options) if inspect.isgenerator(result) else result

        vars(call)["__signature__"] = signature
        return call

    return decorate


def keywords(
    options: Callable[Fields, Checked],
) -> Callable[[Callable[[Checked], Returned]], Callable[Fields, Returned]]:
    """For a function of `(options)`."""
    return _decorator(options)  # type: ignore[no-any-return]


def keywords_after(
    options: Callable[Fields, Checked],
) -> Callable[[Callable[[First, Checked], Returned]], Callable[Concatenate[First, Fields], Returned]]:
    """For a function of `(items, options)`, or a method of `(self, options)`."""
    return _decorator(options)  # type: ignore[no-any-return]


class _Variadic(Protocol[Fields, Returned]):
    """A method of `(*arguments, FIELDS)`. Typing cannot put `*arguments` before a ParamSpec, so three are spelt out."""

    @overload
    def __call__(
        self, a: Any = ..., b: Any = ..., c: Any = ..., /, *args: Fields.args, **kwargs: Fields.kwargs
    ) -> Returned: ...
    @overload
    def __call__(self, a: Any, b: Any, c: Any, d: Any, /, *arguments: Any, **kwargs: Any) -> Returned: ...


def keywords_after_arguments(
    options: Callable[Fields, Any],
) -> Callable[[Callable[..., Returned]], _Variadic[Fields, Returned]]:
    """For a method of `(self, *arguments, options)`."""
    return _decorator(options)  # type: ignore[no-any-return]
