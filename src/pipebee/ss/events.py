"""The events of running and of creating a script. Listeners get their records, which the manual describes."""

from collections.abc import Callable
from typing import Any, ClassVar

from pipebee.ss.language.nodes import Node

Listener = Callable[[dict[str, Any]], object]


class Event(Node):
    """Something that happened. Its record has its name under "event", and then its fields."""

    event: ClassVar[str]

    def record(self) -> dict[str, Any]:
        return {"event": self.event, **vars(self)}


class CallEvent(Event):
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


class CallStarted(CallEvent):
    """A call has started."""

    event = "call"
    kind: str
    arguments: list[Any]


class CallFinished(CallEvent):
    """A call has succeeded. For a prompt, `details` are further fields: the model, and what it used."""

    event = "result"
    kind: str
    details: dict[str, Any]
    value: Any
    seconds: float

    def record(self) -> dict[str, Any]:
        record = super().record()
        details, value, seconds = record.pop("details"), record.pop("value"), record.pop("seconds")
        return {**record, **details, "value": value, "seconds": seconds}


class CallReplayed(CallEvent):
    """A call's result was taken from the journal."""

    event = "result"
    value: Any
    replayed: bool = True


class CallFailed(CallEvent):
    """A call has failed."""

    event = "failure"
    kind: str
    error: str
