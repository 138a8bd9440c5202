"""The events of running and of creating a script. Listeners get their records, which the manual describes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

Listener = Callable[[dict[str, Any]], object]


class Event:
    """Something that happened. Its record has its name under "event", and then its fields."""

    event: ClassVar[str]

    def record(self) -> dict[str, Any]:
        return {"event": self.event, **vars(self)}


@dataclass(eq=False, repr=False)
class InvocationEvent(Event):
    """An event about a call. `id` counts calls in program order, and `run` is "" unless there are several runs."""

    id: int
    name: str
    line: int
    run: str

    def record(self) -> dict[str, Any]:
        record = {"event": self.event, **vars(self)}
        if not self.run:
            del record["run"]
        return record


@dataclass(eq=False, repr=False)
class CallStarted(InvocationEvent):
    """A call has started."""

    event = "call"
    kind: str
    arguments: list[Any]


@dataclass(eq=False, repr=False)
class CallFinished(InvocationEvent):
    """A call has succeeded. For a prompt, `details` are further fields: the model, and what it used."""

    event = "result"
    kind: str
    details: dict[str, Any]
    value: Any
    seconds: float

    def record(self) -> dict[str, Any]:
        record = super().record()
        if details := record.pop("details"):
            record |= details | {name: record.pop(name) for name in ("value", "seconds")}
        return record


@dataclass(eq=False, repr=False)
class CallReplayed(InvocationEvent):
    """A call's result was taken from the journal."""

    event = "result"
    value: Any
    replayed: bool = True


@dataclass(eq=False, repr=False)
class CallFailed(InvocationEvent):
    """A call has failed."""

    event = "failure"
    kind: str
    error: str
