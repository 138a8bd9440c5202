"""A bee, what its mind is given, and what a run leaves behind."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from pipebee.skep.engine.cells import Cell
from pipebee.skep.engine.keys import Keys

SUCCEEDED, FAILED = "succeeded", "failed"

Decision = Mapping[str, Any]


@dataclass(frozen=True)
class Result:
    """A bee's outcome and summary, which is all that its parent learns from it."""

    outcome: str
    summary: str

    @property
    def succeeded(self) -> bool:
        return self.outcome == SUCCEEDED


@dataclass(frozen=True)
class Usage:
    """What has been spent. `usd` is None once a price was unknown."""

    usd: float | None = 0.0
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        usd = None if self.usd is None or other.usd is None else round(self.usd + other.usd, 9)
        return Usage(usd, self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens)

    def at_least(self, other: "Usage") -> "Usage":
        usd = None if self.usd is None or other.usd is None else max(self.usd, other.usd)
        return Usage(usd, max(self.input_tokens, other.input_tokens), max(self.output_tokens, other.output_tokens))


@dataclass(slots=True)
class Turn:
    """All that a mind knows. `step` counts this bee's turns from 1, and `charge` records what one has cost."""

    bee: str
    cell: str
    goal: str
    step: int
    view: str
    actions: tuple[dict[str, Any], ...]
    charge: Callable[[Usage], None]


class Decider(Protocol):
    def decide(self, turn: Turn, /) -> Decision:
        """{"action": NAME, "args": {...}}. RecordError counts as an invalid decision; other errors end the run."""


Mind = Decider | Callable[[Turn], Decision]


@dataclass(frozen=True)
class Spawn:
    """A bee to send. It has its parent's keys and mind, unless they are given."""

    cell: Cell
    goal: str
    input: Mapping[str, Any] = field(default_factory=dict)
    keys: Keys | None = None
    mind: Mind | None = None


@dataclass(eq=False)
class Bee:
    """One agent in the tree. The queen's `id` is "1", and her second child's is "1.2".

    `usage` includes that of the children that have resolved.
    """

    id: str
    cell: str
    goal: str
    keys: frozenset[str]
    parent: "Bee | None" = field(default=None, repr=False)
    children: list["Bee"] = field(default_factory=list, repr=False)
    result: Result | None = None
    steps: int = 0
    usage: Usage = Usage()

    @property
    def depth(self) -> int:
        return self.id.count(".")

    def walk(self) -> Iterator["Bee"]:
        """This bee and all below it, each before its children."""
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Comb:
    """A finished run: the queen's result, and her tree."""

    result: Result
    queen: Bee

    @property
    def bees(self) -> list[Bee]:
        return list(self.queen.walk())

    @property
    def usage(self) -> Usage:
        return self.queen.usage
