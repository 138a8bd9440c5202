"""The tree that a stream of events has told of so far."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.limits import MAX_SKEP_DEPTH
from pipebee.core.text import excerpt
from pipebee.skep.engine import EVENTS_VERSION

_KINDS = ("enter", "view", "action", "observe", "spawn", "resolve", "error")
_ENTRY_CHARACTERS = 300
_ENTRY_LINES = 3

Cost = tuple[float, float]
"""USD, which is NaN at an unknown price, and tokens."""


@dataclass(eq=False)
class Node:
    """A bee. `log` holds (kind, text) for what it did, and `spent` is its last usage."""

    id: str
    depth: int
    cell: str = ""
    goal: str = ""
    keys: str = ""
    outcome: str = ""
    summary: str = ""
    doing: str = "waiting"
    steps: int = 0
    view: str = ""
    spent: Cost = (0.0, 0)
    log: list[tuple[str, str]] = field(default_factory=list)
    children: list["Node"] = field(default_factory=list)

    def cost(self) -> Cost:
        """With all that is below it. Events count a child only once it has resolved."""
        return total([self.spent, *(child.cost() for child in self.children if not child.outcome)])

    def walk(self, lead: str = "", stem: str = "") -> Iterator[tuple[str, "Node"]]:
        """Each bee from here down, after the branches that lead to it."""
        yield lead, self
        for child in self.children:
            is_last = child is self.children[-1]
            yield from child.walk(stem + ("└─ " if is_last else "├─ "), stem + ("   " if is_last else "│  "))


def total(costs: list[Cost]) -> Cost:
    return sum(usd for usd, _ in costs), sum(tokens for _, tokens in costs)


class Story:
    """Only the bee `in_full` has all of its views and whole texts kept. A second run's events start a second tree."""

    def __init__(self, in_full: str | None = None) -> None:
        self.roots: list[Node] = []
        self.latest: Node | None = None
        self.seconds = 0.0
        self._in_full = in_full
        self._nodes: dict[str, Node] = {}

    def rows(self) -> list[tuple[str, Node]]:
        return [row for root in self.roots for row in root.walk()]

    def seconds_until(self, event: dict[str, Any]) -> float:
        return _number(event.get("seconds"), self.seconds) - self.seconds

    def add(self, event: dict[str, Any]) -> None:
        """Raises RecordError for what is no event."""
        kind, name, parent = event.get("event"), event.get("bee"), event.get("parent")
        if not (kind in _KINDS and isinstance(name, str) and isinstance(parent, str | None)):
            raise RecordError("not an event of skep-run, which has the fields event, bee and parent")
        if (version := event.get("version", EVENTS_VERSION)) != EVENTS_VERSION:
            raise UsageError(f"these events are of version {excerpt(str(version))}; upgrade pipebee to read them")
        if kind == "enter" and parent is None:
            self._nodes = {}
        self.latest = node = self._node(name, parent)
        self.seconds += self.seconds_until(event)
        if isinstance(usage := event.get("usage"), dict):
            tokens = _number(usage.get("input_tokens"), 0) + _number(usage.get("output_tokens"), 0)
            node.spent = _number(usage.get("usd"), float("nan")), tokens
        text = _text(event, "text")
        if kind == "enter":
            _introduce(node, event)
        elif kind == "view":
            node.steps, node.view, node.doing = node.steps + 1, text, "deciding"
        elif kind == "action":
            node.doing = text = f"{_text(event, 'action')} {_text(event, 'args')}".removesuffix(" {}")
        elif kind == "spawn":
            _introduce(child := self._node(_text(event, "child"), name), event)
            text = f"{child.id} into {child.cell}: {child.goal}"
        elif kind == "resolve":
            node.outcome, node.summary = _text(event, "outcome") or "failed", text
        if name == self._in_full and kind not in ("enter", "resolve"):
            node.log.append((kind, text))
        elif kind not in ("enter", "resolve", "view"):
            start = "\n".join(text[:_ENTRY_CHARACTERS].split("\n")[:_ENTRY_LINES])
            node.log.append((kind, start if start == text else f"{start} ..."))

    def _node(self, name: str, parent_name: str | None) -> Node:
        """A bee whose parent was never seen, as in a stream that has been filtered, starts a tree."""
        if name not in self._nodes:
            parent = self._nodes.get(parent_name) if parent_name else None
            if parent and parent.depth >= MAX_SKEP_DEPTH:
                raise RecordError(f"the tree is more than {MAX_SKEP_DEPTH} deep")
            self._nodes[name] = Node(name, parent.depth + 1 if parent else 0)
            (parent.children if parent else self.roots).append(self._nodes[name])
        return self._nodes[name]


def _introduce(node: Node, event: dict[str, Any]) -> None:
    keys = event.get("keys")
    node.cell, node.goal = _text(event, "cell"), _text(event, "goal")
    node.keys = ", ".join(map(str, keys)) if isinstance(keys, list) else ""


def _text(event: dict[str, Any], name: str) -> str:
    return jsonio.as_text(event.get(name, ""))


def _number(value: Any, default: float) -> float:
    return value if type(value) in (int, float) and 0 <= value < 1e15 else default
