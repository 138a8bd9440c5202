"""A cell: what a bee finds on entering it, what it shows, and what can be done there."""

import contextvars
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

from pipebee.core.errors import UsageError
from pipebee.skep.engine.keys import Keys, words
from pipebee.tools.functions import function_tool
from pipebee.tools.tool import Tool

F = TypeVar("F", bound=Callable[..., Any])

RESOLVE = "resolve"
ACTING: contextvars.ContextVar[Any] = contextvars.ContextVar("acting")
"""The Context of the bee that runs here. A Tool takes only JSON, so `ctx` reaches an action this way."""


@dataclass(frozen=True)
class Action:
    """A tool that only a bee with a key for every one of `locks` may call."""

    tool: Tool
    locks: frozenset[str] = frozenset()

    @functools.cached_property
    def spec(self) -> dict[str, Any]:
        """The action as a mind is told of it."""
        return {"name": self.tool.name, "description": self.tool.description, "parameters": self.tool.parameters}


class Cell:
    """A set of actions and a view, in which each bee has its own state. `description` is shown to the queen."""

    def __init__(self, name: str, description: str = "") -> None:
        self.name, self.description = name, description
        self.actions: dict[str, Action] = {}
        self.make_state: Callable[..., Any] = lambda **given: given
        self.show_state: Callable[[Any], Any] = lambda state: None

    def __repr__(self) -> str:
        return f"Cell({self.name!r})"

    def enter(self, function: F) -> F:
        """Mark the function that makes a bee's state from its input."""
        self.make_state = _without_context(function)
        return function

    def show(self, function: F) -> F:
        """Mark the function that makes markup of a bee's state. Plain text is escaped."""
        self.show_state = function
        return function

    @overload
    def action(self, function: F, /) -> F: ...
    @overload
    def action(self, /, *, locks: Keys = (), name: str | None = None) -> Callable[[F], F]: ...
    def action(self, function: Any = None, /, *, locks: Keys = (), name: str | None = None) -> Any:
        """Mark an action. Its signature, less a first `ctx`, gives the schema, and its docstring the description."""

        def add(function: F) -> F:
            tool = function_tool(_without_context(function))
            self.add(dataclasses.replace(tool, name=name or tool.name), locks)
            return function

        return add(function) if function else add

    def add(self, tool: Tool, locks: Keys = ()) -> None:
        """Offer a Tool as an action."""
        if tool.name == RESOLVE or tool.name in self.actions:
            raise UsageError(f"the cell {self.name} already has an action {tool.name}; choose another name")
        self.actions[tool.name] = Action(tool, words(locks))

    def input_error(self, given: Mapping[str, Any]) -> str:
        """Why a bee could not enter with this input, or "" if it could."""
        try:
            inspect.signature(self.make_state).bind(**given)
        except TypeError as error:
            return f"the cell {self.name} cannot be entered: {error}"
        return ""


@dataclass(frozen=True)
class Entry:
    """A cell that the queen can send bees into, with their input, the most keys that they get, and their mind."""

    cell: Cell
    input: Mapping[str, Any] = field(default_factory=dict)
    keys: Keys | None = None
    mind: Any = None
    name: str | None = None


def _without_context(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` less its first parameter, if that is `ctx`."""
    signature = inspect.signature(function)
    names = list(signature.parameters)
    if "ctx" in names[1:]:
        raise UsageError(f"ctx must be the first parameter of {function.__name__}")
    if "ctx" not in names:
        return function

    @functools.wraps(function)
    def call(**arguments: Any) -> Any:
        return function(ACTING.get(), **arguments)

    call.__dict__["__signature__"] = signature.replace(parameters=list(signature.parameters.values())[1:])
    call.__annotations__ = {name: kind for name, kind in call.__annotations__.items() if name != "ctx"}
    return call
