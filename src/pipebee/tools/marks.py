"""The decorators that mark a function for `mcp-serve` and `ai --tool`. It stays an ordinary function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Mark:
    kind: str
    name: str | None = None
    description: str | None = None
    read_only: bool = False
    uri: str = ""
    mime_type: str | None = None
    destructive: bool = False


def mark_of(value: object) -> Mark | None:
    mark = getattr(value, "__pipebee__", None) if callable(value) else None
    return mark if isinstance(mark, Mark) else None


def _marker(mark: Mark) -> Callable[[F], F]:
    def apply(function: F) -> F:
        function.__dict__["__pipebee__"] = mark
        return function

    return apply


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, read_only: bool = False, destructive: bool = False
) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Mark a tool. Its signature gives the schema, and its docstring the description."""
    marker = _marker(Mark("tool", **options))
    return marker(function) if function else marker


def resource(uri: str, *, name: str | None = None, mime_type: str | None = None) -> Callable[[F], F]:
    """Mark a resource, which returns text or bytes. `{name}` in the URI is an argument."""
    return _marker(Mark("resource", name, uri=uri, mime_type=mime_type))


def prompt(function: F, /) -> F:
    """Mark a prompt, which returns its text or a list of {"role", "content"} messages."""
    return _marker(Mark("prompt"))(function)
