"""The tree of bees as lines of text. Every line is made safe for a terminal here."""

import math
import re
from collections.abc import Iterator

from pipebee.core.text import count, dollars, escape_controls, excerpt
from pipebee.skep.viewer.tree import BeeTree, Cost, Node, total

Line = tuple[str, str]
"""A style, which is a kind of event, an outcome, "title" or "", and a text."""

_MARKS = {"succeeded": "✓", "": "…"}
_LABELS = {"action": "→", "observe": " ", "spawn": "+", "error": "!"}
# What `escape_controls` lets through: line separators, overrides of the direction of text, and what is not Unicode.
_MISLEADING = re.compile("[\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _lines(style: str, lead: str, text: str) -> Iterator[Line]:
    safe = _MISLEADING.sub(lambda match: f"\\u{ord(match[0]):04x}", escape_controls(text))
    for number, line in enumerate(safe.split("\n")):
        yield style, ((" " * len(lead) if number and lead[-2:] != "│ " else lead) + line.expandtabs(4)).rstrip()


def _cost(cost: Cost) -> str:
    usd, tokens = cost
    if not (usd or tokens):
        return ""
    return f", {count(int(tokens), 'token')}, {'price unknown' if math.isnan(usd) else dollars(usd)}"


def _style(node: Node) -> str:
    return node.outcome if node.outcome in _MARKS else "failed"


def row(lead: str, node: Node) -> Line:
    """One bee on one line."""
    name, now = f"{excerpt(node.id, 120)} {excerpt(node.cell)}", node.summary if node.outcome else node.doing
    facts = f"({count(node.steps, 'step')}{_cost(node.cost())})"
    text = f"{_MARKS.get(node.outcome, '✗')} {name} {facts} {excerpt(node.goal, 50)} → {excerpt(now, 100)}"
    return next(_lines(_style(node), lead, text))


def totals(tree: BeeTree, nodes: list[Node]) -> str:
    working, failed = (sum(node.outcome == outcome for node in nodes) for outcome in ("", "failed"))
    states = "".join(
        f", {number:,} {state}" for number, state in ((working, "unfinished"), (failed, "failed")) if number
    )
    steps, cost = count(sum(node.steps for node in nodes), "step"), _cost(total([root.cost() for root in tree.roots]))
    return f"{count(len(nodes), 'bee')}{states}, {steps}{cost}, {tree.seconds:.1f} s"


def heading(node: Node) -> Iterator[Line]:
    facts = f"keys: {node.keys or 'none'}; {count(node.steps, 'step')}{_cost(node.cost())}"
    yield from _lines("title", "", f"Bee {excerpt(node.id, 120)} in {excerpt(node.cell)} ({excerpt(facts, 200)})")
    yield from _lines("", "  Goal: ", node.goal)


def history(node: Node) -> Iterator[Line]:
    """Its actions and what came of them, with its views if they were kept, and its result."""
    for kind, text in node.log:
        yield from _lines(kind, "  │ " if kind == "view" else f"  {_LABELS[kind]} ", text)
    if node.outcome:
        yield from _lines(_style(node), "  ", f"{excerpt(node.outcome).capitalize()}: {node.summary}")


def last_view(node: Node) -> Iterator[Line]:
    if node.steps:
        yield "title", f"  View at step {node.steps}:"
        yield from _lines("view", "  │ ", node.view)


def report(tree: BeeTree, *, brief: bool, bee: str | None) -> Iterator[str]:
    """The tree and the answer and, unless `brief`, each bee after it; or just one `bee`."""
    rows = tree.rows()
    if bee is None:
        yield from (row(*each)[1] for each in rows)
        yield totals(tree, [node for _, node in rows])
    if brief and bee is None:
        yield from (text for root in tree.roots if root.outcome for _, text in _lines("", "", f"\n{root.summary}"))
        return
    for _, node in rows:
        if bee in (None, node.id):
            yield from [""] * (bee is None)
            yield from (text for _, text in (*heading(node), *history(node), *(() if bee else last_view(node))))
