"""Decorators that give a function the fields of an option dataclass as its parameters.

The function is written to take the checked options. Its callers, `help()` and type checkers see the fields.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from pipebee.service.base import signature_of

Fields = ParamSpec("Fields")
Checked = TypeVar("Checked")
First = TypeVar("First")
Returned = TypeVar("Returned", covariant=True)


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
            return function(*bound.args, options=options(**given))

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
