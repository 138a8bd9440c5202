"""The events of a run. As a record, each also has `event`, `bee`, `parent`, `usage` and `seconds`."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from pipebee.core import jsonio

VERSION = 1


@dataclass
class EnterEvent:
    cell: str
    goal: str
    keys: list[str]


@dataclass
class QueenEnterEvent(EnterEvent):
    """The first event of a run."""

    version: int = VERSION


@dataclass
class ViewEvent:
    step: int
    text: str
    actions: list[str]


@dataclass
class ActionEvent:
    step: int
    action: str
    args: Any


@dataclass
class ObserveEvent:
    text: str


@dataclass
class ErrorEvent:
    text: str


@dataclass
class SpawnEvent:
    child: str
    cell: str
    goal: str
    keys: list[str]


@dataclass
class ResolveEvent:
    outcome: str
    text: str
    steps: int


BeeEvent = EnterEvent | ViewEvent | ActionEvent | ObserveEvent | ErrorEvent | SpawnEvent | ResolveEvent

TYPES: dict[str, type[BeeEvent]] = {
    "enter": EnterEvent,
    "view": ViewEvent,
    "action": ActionEvent,
    "observe": ObserveEvent,
    "error": ErrorEvent,
    "spawn": SpawnEvent,
    "resolve": ResolveEvent,
}
NAMES = {event_type: name for name, event_type in TYPES.items()} | {QueenEnterEvent: "enter"}


def from_record(name: str, record: dict[str, Any]) -> BeeEvent:
    """The event of that name in `record`. Fields may be missing or mistyped, since any filter may have changed it."""
    event_type = TYPES[name]
    return event_type(*[_coerced(record.get(each.name, ""), each.type) for each in dataclasses.fields(event_type)])


def _coerced(value: Any, field_type: object) -> Any:
    if field_type is str:
        return jsonio.as_text(value)
    if field_type is int:
        return value if isinstance(value, int) else 0
    if field_type is Any:
        return value
    return list(map(str, value)) if isinstance(value, list) else []
