"""Trees of bees. docs/skep.md and docs/cells.md describe the names, each of which is loaded at its first use."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipebee.skep.builtin.folder import folder_cell
    from pipebee.skep.builtin.records import records_cell
    from pipebee.skep.builtin.tools import tools_cell
    from pipebee.skep.engine.bees import Bee, Comb, Mind, Result, Spawn, Turn, Usage
    from pipebee.skep.engine.cells import Cell, Entry
    from pipebee.skep.engine.loop import Context
    from pipebee.skep.engine.markup import Markup, raw, tag, xml
    from pipebee.skep.engine.tree import Limits
    from pipebee.skep.engine.views import Sight, render
    from pipebee.skep.hive import Skep
    from pipebee.skep.minds.model import ModelMind
    from pipebee.skep.minds.process import ExecMind
    from pipebee.skep.minds.scripted import ScriptedMind

_MODULES = {
    "engine.bees": "Bee Comb Mind Result Spawn Turn Usage",
    "engine.cells": "Cell Entry",
    "engine.loop": "Context",
    "engine.markup": "Markup raw tag xml",
    "engine.tree": "Limits",
    "engine.views": "Sight render",
    "hive": "Skep",
    "minds.model": "ModelMind",
    "minds.process": "ExecMind",
    "minds.scripted": "ScriptedMind",
    "builtin.folder": "folder_cell",
    "builtin.records": "records_cell",
    "builtin.tools": "tools_cell",
}
__all__ = [
    "Bee", "Cell", "Comb", "Context", "Entry", "ExecMind", "Limits", "Markup", "Mind", "ModelMind", "Result",
    "ScriptedMind", "Sight", "Skep", "Spawn", "Turn", "Usage", "folder_cell", "raw", "records_cell", "render", "tag",
    "tools_cell", "xml",
]  # fmt: skip


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
