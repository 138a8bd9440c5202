"""The tree of bees, rebuilt from a stream of events."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.limits import MAX_SKEP_DEPTH
from pipebee.core.text import excerpt
from pipebee.skep.engine import events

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


class BeeTree:
    """The bees seen so far. A second run's events start a second tree.

    Only the bee `in_full` has all of its views and whole texts kept.
    """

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

    def add(self, record: dict[str, Any]) -> None:
        """Update the tree with an event. Raises RecordError if the record is not one."""
        kind, name, parent = str(record.get("event")), record.get("bee"), record.get("parent")
        if not (kind in events.TYPES and isinstance(name, str) and isinstance(parent, str | None)):
            raise RecordError("not an event of skep-run, which has the fields event, bee and parent")
        if (version := record.get("version", events.VERSION)) != events.VERSION:
            raise UsageError(f"these events are of version {excerpt(str(version))}; upgrade pipebee to read them")
        if kind == "enter" and parent is None:
            self._nodes = {}
        self.latest = node = self._node(name, parent)
        self.seconds += self.seconds_until(record)
        if isinstance(usage := record.get("usage"), dict):
            tokens = _number(usage.get("input_tokens"), 0) + _number(usage.get("output_tokens"), 0)
            node.spent = _number(usage.get("usd"), float("nan")), tokens
        match event := events.from_record(kind, record):
            case events.EnterEvent(cell, goal, keys):
                node.cell, node.goal, node.keys = cell, goal, ", ".join(keys)
            case events.ViewEvent(text=text):
                node.steps, node.view, node.doing = node.steps + 1, text, "deciding"
                if name == self._in_full:
                    self._log(node, kind, text)
            case events.ActionEvent(action=action, args=args):
                node.doing = f"{action} {jsonio.as_text(args)}".removesuffix(" {}")
                self._log(node, kind, node.doing)
            case events.SpawnEvent(child_name, cell, goal, keys):
                child = self._node(child_name, name)
                child.cell, child.goal, child.keys = cell, goal, ", ".join(keys)
                self._log(node, kind, f"{child_name} into {cell}: {goal}")
            case events.ResolveEvent(outcome, summary):
                node.outcome, node.summary = outcome or "failed", summary
            case events.ObserveEvent() | events.ErrorEvent():
                self._log(node, kind, event.text)

    def _log(self, node: Node, kind: str, text: str) -> None:
        start = "\n".join(text[:_ENTRY_CHARACTERS].split("\n")[:_ENTRY_LINES])
        node.log.append((kind, text if node.id == self._in_full or start == text else f"{start} ..."))

    def _node(self, name: str, parent_name: str | None) -> Node:
        """A bee whose parent was never seen, as in a stream that has been filtered, starts a tree."""
        if name not in self._nodes:
            parent = self._nodes.get(parent_name) if parent_name else None
            if parent and parent.depth >= MAX_SKEP_DEPTH:
                raise RecordError(f"the tree is more than {MAX_SKEP_DEPTH} deep")
            self._nodes[name] = Node(name, parent.depth + 1 if parent else 0)
            (parent.children if parent else self.roots).append(self._nodes[name])
        return self._nodes[name]


def _number(value: Any, default: float) -> float:
    return value if type(value) in (int, float) and 0 <= value < 1e15 else default
