"""Applying a user's choice of tools to cells."""

import dataclasses
from collections.abc import Iterable

from pipebee.skep.builtin.common import DELEGATE
from pipebee.skep.engine.cells import Action, Cell
from pipebee.tools.policy import ToolPolicy
from pipebee.tools.tool import Tool


def restrict(cells: Iterable[Cell], policy: ToolPolicy) -> None:
    """Remove the actions that `policy` does not offer, and guard the others. Delegating is not a tool, and stays."""
    cells = list(dict.fromkeys(cells))
    policy.check([_as_tool(action) for cell in cells for name, action in cell.actions.items() if name != DELEGATE])
    for cell in cells:
        cell.actions = {
            name: action if name == DELEGATE else Action(policy.guarded(_as_tool(action)), action.locks)
            for name, action in cell.actions.items()
            if name == DELEGATE or policy.offers(_as_tool(action))
        }


def _as_tool(action: Action) -> Tool:
    """An action is read-only if the key `read` is enough for it."""
    return dataclasses.replace(action.tool, read_only=action.locks <= {"read"})
