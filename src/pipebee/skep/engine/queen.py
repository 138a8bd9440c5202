"""The queen's entry cell, made from the cells that she may send bees into."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

import pydantic

from pipebee.core import limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.skep.engine.bees import Spawn
from pipebee.skep.engine.cells import Cell, Entry
from pipebee.skep.engine.keys import Roles, key_set, listing
from pipebee.skep.engine.loop import Context
from pipebee.skep.engine.markup import tag
from pipebee.skep.engine.views import cut

_ADVICE = "You are the queen. Send bees into these cells, then resolve with an answer made from their results."


def named_entries(cells: Iterable[Cell | Entry]) -> dict[str, Entry]:
    """Each under a name of its own: a second `files` is `files-2`."""
    named: dict[str, Entry] = {}
    for each in cells:
        entry = Entry(each) if isinstance(each, Cell) else each
        if not (isinstance(entry, Entry) and isinstance(entry.cell, Cell)):
            raise UsageError(f"cells must be Cell or Entry objects, not {type(each).__name__}")
        if fault := entry.cell.input_error(entry.input):
            raise UsageError(f"{fault}; give its input with Entry(cell, {{...}})")
        name, number = entry.name or entry.cell.name, 1
        while (unique := name if number == 1 else f"{name}-{number}") in named:
            number += 1
        named[unique] = entry
    return named


def entry_cell(entries: dict[str, Entry], keys: frozenset[str], roles: Roles) -> Cell:
    """The cell of a queen who holds `keys`."""
    most = {name: keys if each.keys is None else keys & key_set(each.keys, roles) for name, each in entries.items()}
    cell = Cell("queen")
    if not entries:
        return cell
    listed = [
        tag(
            "cell",
            cut(entry.cell.description, limits.CELL_CHARACTERS // (2 * len(entries))),
            name=name,
            actions=", ".join(key for key, each in entry.cell.actions.items() if each.locks <= most[name]) or None,
            keys=listing(most[name]),
        )
        for name, entry in entries.items()
    ]
    givable = [name for name, held in roles.items() if held < keys]
    shown = [_ADVICE, *listed, *(tag("role", name=name, keys=listing(roles[name])) for name in givable)]
    cell.show(lambda state: shown)
    literal: Any = Literal
    order = pydantic.create_model(
        "Order",
        __config__=pydantic.ConfigDict(extra="forbid"),
        cell=(literal[tuple(entries)], ...),
        goal=(str, ...),
        role=(literal[tuple(roles)] | None, None),
    )
    # By hand: pydantic would write a reference, and `const` for a lone cell, which not every vendor takes.
    properties = {
        "cell": {"type": "string", "enum": list(entries)},
        "goal": {"type": "string", "description": "Complete in itself: the bee knows nothing of your goal."},
    }
    if givable:
        properties["role"] = {"type": "string", "enum": givable, "description": "For fewer keys than its cell's."}
    shape = {"type": "object", "properties": properties, "required": ["cell", "goal"], "additionalProperties": False}

    def dispatch(ctx: Context, bees: list[Any]) -> None:
        """Send bees into cells and wait for their results. They work at the same time, so send all that you can."""
        if not bees:
            raise RecordError("bees is empty")
        spawns = []
        for bee in bees:
            entry, held = entries[bee.cell], roles[bee.role] if bee.role else most[bee.cell]
            if lacking := held - most[bee.cell]:
                raise RecordError(f"a bee in {bee.cell} cannot be given the key {listing(lacking)}")
            spawns.append(Spawn(entry.cell, bee.goal, entry.input, held, entry.mind))
        ctx.spawn_all(spawns)

    dispatch.__annotations__["bees"] = list[Annotated[order, pydantic.WithJsonSchema(shape)]]  # type: ignore[valid-type]
    cell.action(dispatch)
    return cell
