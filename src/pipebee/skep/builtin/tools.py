"""Tools as a cell: an MCP server's, skills, functions or commands."""

import dataclasses
from collections.abc import Iterable

from pipebee.skep.builtin.common import DELEGATE, add_delegate
from pipebee.skep.engine.cells import RESOLVE, Cell
from pipebee.tools.tool import Tool
from pipebee.tools.toolbox import Source, by_name, offered


def tools_cell(name: str, sources: Iterable[Source], description: str = "") -> Cell:
    """Each tool is locked with `write`, or with `read` if it is marked read-only. `sources` are as for `ai --tool`."""
    cell = Cell(name, description)
    cell.show(lambda state: description)
    tools = [each for source in sources for each in offered(source) if isinstance(each, Tool)]
    renamed = (dataclasses.replace(t, name=f"tool_{t.name}") if t.name in (RESOLVE, DELEGATE) else t for t in tools)
    for tool in by_name(renamed).values():
        cell.add(tool, "read" if tool.read_only else "write")
    add_delegate(cell)
    return cell
