"""A skep: cells and a mind, run under one budget."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from pipebee.core.errors import UsageError
from pipebee.skep.engine.bees import Bee, Comb, Mind
from pipebee.skep.engine.cells import Cell, Entry
from pipebee.skep.engine.keys import ROLES, Keys, key_set, words
from pipebee.skep.engine.loop import BeeLoop
from pipebee.skep.engine.queen import entry_cell, named_entries
from pipebee.skep.engine.tree import Limits, OnEvent, Tree
from pipebee.skep.engine.views import Renderer, render

if TYPE_CHECKING:
    from pipebee.skep.spending import TreeSpending

OPERATION = "skep-run"


class Skep:
    """Cells and a mind, which can be run any number of times.

    The queen holds `keys`, or else `read` and the keys that the entries name.
    """

    def __init__(
        self,
        cells: Iterable[Cell | Entry],
        mind: Mind,
        *,
        keys: Keys | None = None,
        roles: Mapping[str, Keys] | None = None,
        renderer: Renderer = render,
        limits: Limits = Limits(),  # noqa: B008
    ) -> None:
        entries = named_entries(cells)
        self._roles = {**ROLES, **{name: words(held) for name, held in (roles or {}).items()}}
        named = [key_set(entry.keys or (), self._roles) for entry in entries.values()]
        self._keys = ROLES["scout"].union(*named) if keys is None else key_set(keys, self._roles)
        self._cell = entry_cell(entries, self._keys, self._roles)
        self._mind, self._renderer, self._limits = mind, renderer, limits

    def run(
        self,
        goal: str,
        *,
        context: Mapping[str, Any] | None = None,
        on_event: OnEvent | None = None,
        max_cost: float | None = None,
        timeout: float | None = None,
        config: str | None = None,
        bill: "TreeSpending | None" = None,
    ) -> Comb:
        """Give the queen a goal, and return the comb whether she succeeded or failed.

        Minds, actions and their child processes all spend from one budget: `max_cost`, or that of a `bill`
        whose client is open. BudgetError, or a mind's own error, is raised once every bee has resolved.
        """
        from pipebee.llm.client import Client, Settings
        from pipebee.skep.minds.model import use_client
        from pipebee.skep.spending import TreeSpending

        if not goal.strip():
            raise UsageError("the goal is empty")
        queen = Bee("1", self._cell.name, goal, self._keys)
        settings = Settings(max_cost=max_cost, timeout=timeout, config=config, jobs=self._limits.jobs)
        with contextlib.nullcontext(bill.client) if bill else Client(OPERATION, settings) as client:
            paid = (bill or TreeSpending(client)).usage
            tree = Tree(self._limits, self._roles, self._renderer, context or {}, on_event, paid)
            with client.share_budget(), use_client(client):
                result = BeeLoop(tree, queen, self._cell, self._mind).run({})
            if tree.error:
                raise tree.error
        return Comb(result, queen)
