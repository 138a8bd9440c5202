"""The cells of a Python file."""

from pipebee.core.errors import UsageError
from pipebee.skep.engine.cells import Cell, Entry
from pipebee.skep.engine.keys import Keys
from pipebee.tools.functions import load_module


def load_cells(path: str) -> tuple[list[Cell | Entry], dict[str, Keys]]:
    """The file's list CELLS, or else each of its cells that needs no input; and its dict ROLES."""
    names = vars(load_module(path))
    found = [value for value in names.values() if isinstance(value, Cell) and not value.input_error({})]
    cells, roles = names.get("CELLS", list(dict.fromkeys(found))), names.get("ROLES", {})
    if not (isinstance(cells, list | tuple) and all(isinstance(each, Cell | Entry) for each in cells)):
        raise UsageError(f"{path}: CELLS must be a list of Cell or Entry objects")
    if not isinstance(roles, dict):
        raise UsageError(f"{path}: ROLES must be a dict from a name to its keys")
    if not cells:
        raise UsageError(f"{path}: has no Cell that needs no input; list them as CELLS = [Entry(cell, {{...}})]")
    return list(cells), roles
