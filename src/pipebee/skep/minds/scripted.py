"""A mind that follows a script."""

from collections.abc import Iterable, Mapping
from typing import Self

from pipebee.core.errors import UsageError
from pipebee.core.records import Failure
from pipebee.skep.engine.bees import FAILED, Decision, Turn
from pipebee.skep.engine.cells import RESOLVE


class ScriptedMind:
    """Decisions under a bee's id or a cell's name ("queen" is hers). Each bee goes through its list from the start.

    A bee with no list of its own or of its cell's takes the one under "", which is what a bare list is.
    """

    def __init__(self, script: Mapping[str, Iterable[Decision]] | Iterable[Decision]) -> None:
        lists = script if isinstance(script, Mapping) else {"": script}
        self._lists = {name: list(decisions) for name, decisions in lists.items()}

    @classmethod
    def from_file(cls, path: str) -> Self:
        """JSON Lines of decisions, each with a `bee` or a `cell` that says whose it is."""
        from pipebee.core.reader import Reader

        lists: dict[str, list[Decision]] = {}
        for batch in Reader([path], "json"):
            for entry in batch:
                if isinstance(entry, Failure):
                    raise UsageError(str(entry))
                whose = entry.data.get("bee", entry.data.get("cell", ""))
                if not (isinstance(whose, str) and "action" in entry.data):
                    raise UsageError(f'{entry.place}: a line is {{"cell": "NAME", "action": "NAME", "args": {{...}}}}')
                lists.setdefault(whose, []).append(entry.data)
        return cls(lists)

    def decide(self, turn: Turn) -> Decision:
        lists = self._lists
        decisions = lists.get(turn.bee) or lists.get(turn.cell) or lists.get("") or []
        if turn.step <= len(decisions):
            return decisions[turn.step - 1]
        summary = f"the script has no decision {turn.step} for bee {turn.bee} in the cell {turn.cell}"
        return {"action": RESOLVE, "args": {"outcome": FAILED, "summary": summary}}
