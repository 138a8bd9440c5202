"""What the ready-made cells share."""

from collections.abc import Iterable

from pipebee.core import limits
from pipebee.core.errors import RecordError
from pipebee.skep.engine.bees import Spawn
from pipebee.skep.engine.cells import Cell
from pipebee.skep.engine.loop import Context
from pipebee.skep.engine.views import cut

DELEGATE = "delegate"


def add_delegate(cell: Cell) -> None:
    """Let a bee in `cell` send others into it."""

    @cell.action(name=DELEGATE)
    def delegate(ctx: Context, goals: list[str], read_only: bool = False) -> None:
        """Send a bee into this cell for each goal, all at once, and wait for their results. Only for a big job
        with independent parts. Each goal must be complete in itself."""
        if not goals:
            raise RecordError("goals is empty")
        ctx.spawn_all(Spawn(cell, goal, keys=ctx.keys & {"read"} if read_only else None) for goal in goals)


def page(lines: Iterable[str]) -> tuple[list[str], bool]:
    """As many lines as fit one observation, and whether more follow. One that could never fit is cut."""
    taken: list[str] = []
    room = limits.PAGE_CHARACTERS
    for line in lines:
        if taken and len(line) > room:
            return taken, True
        taken.append(cut(line, room))
        room -= len(line) + 1
    return taken, False
