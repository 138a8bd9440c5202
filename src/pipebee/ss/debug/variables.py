"""The variables of a stopped machine, as an editor sees them. Inspecting them makes no calls."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pipebee.core import jsonio, limits
from pipebee.core.errors import UsageError
from pipebee.core.text import escape_controls
from pipebee.ss.debug.transport import Message, field
from pipebee.ss.language.lexer import CONSTANTS, NAME
from pipebee.ss.vm.machine import Machine
from pipebee.ss.vm.scheduler import detached
from pipebee.ss.vm.values import json_in

_TYPES = ((bool, "bool"), (str, "string"), (list, "list"), (dict, "object"), (int | float, "number"))


def expression(text: str) -> str:
    """An editor's idea of a word may leave out the `$`."""
    text = text.strip()
    return f"${text}" if re.fullmatch(rf"{NAME}(?:\.\w+)*", text) and text not in CONSTANTS else text


def preview(value: Any) -> str:
    """The start of a value as JSON, in a time that does not grow with the value."""
    text = ""
    for piece in _pieces(value):
        text += piece
        if len(text) > limits.DAP_PREVIEW_CHARACTERS:
            return f"{escape_controls(text[: limits.DAP_PREVIEW_CHARACTERS])}..."
    return escape_controls(text)


def _pieces(value: Any) -> Iterator[str]:
    """With a stack of its own, since a script can nest values deeper than Python can recurse."""
    stack: list[tuple[Iterator[tuple[int, tuple[Any, Any]]], str]] = [(enumerate([(0, value)]), "")]
    while stack:
        if not (entry := next(stack[-1][0], None)):
            yield stack.pop()[1]
            continue
        index, (key, item) = entry
        yield ", " * bool(index) + (f"{_scalar(key)}: " if isinstance(key, str) else "")
        if isinstance(item, list | dict):
            opening, closing = "[]" if isinstance(item, list) else "{}"
            stack.append((enumerate(enumerate(item) if isinstance(item, list) else item.items()), closing))
            yield opening
        else:
            yield _scalar(item)


def _scalar(value: Any) -> str:
    return jsonio.dumps(value[: limits.DAP_PREVIEW_CHARACTERS] if isinstance(value, str) else value).decode()


class _Node(NamedTuple):
    """What can be opened. `path` is its expression, if it has one; that of a frame's registers is "$"."""

    items: list[Any] | dict[str, Any]
    path: str
    frame: int | None = None


class View:
    """One stop. Its methods answer the requests of the same names; frames and references count from 1."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.frames = machine.frames()
        self._nodes: list[_Node] = []

    def scopes(self, arguments: Message) -> Message:
        frame = self._frame(arguments)
        registers = self._refer(_Node(self.frames[frame].registers, "$", frame))
        usage = self._refer(_Node(self._machine.host.usage(), ""))
        return {
            "scopes": [
                {"name": "Registers", "presentationHint": "locals", **registers, "expensive": False},
                {"name": "Usage", **usage, "expensive": False},
            ]
        }

    def variables(self, arguments: Message) -> Message:
        node = self._node(arguments)
        items, start = node.items, max(0, field(arguments, "start", int, 0))
        if field(arguments, "filter", str, "") == ("named" if isinstance(items, list) else "indexed"):
            return {"variables": []}
        end = min(len(items), start + (max(0, field(arguments, "count", int, 0)) or len(items)))
        keys: Any = range(start, end) if isinstance(items, list) else itertools.islice(items, min(start, end), end)
        return {"variables": [self._variable(node, str(key), items[key]) for key in keys]}

    def evaluate(self, arguments: Message) -> Message:
        text, context = field(arguments, "expression", str), field(arguments, "context", str, "")
        frame = self._frame(arguments)
        if context == "repl" and (setting := re.fullmatch(rf"(?s)\s*\$({NAME})\s*=(?!=)(.*)", text)):
            text, value = f"${setting[1]}", self._set(frame, setting[1], setting[2])
        else:
            value = self._machine.evaluate(text := expression(text), frame)
        shown = self._shown(value, text if re.fullmatch(rf"\${NAME}(?:\.\w+)*", text) else "")
        result = shown.pop("value")
        if context == "clipboard":
            result = jsonio.as_text(value)
        elif context == "repl" and isinstance(value, str) and ("\n" in value or not result.endswith('"')):
            result = escape_controls(value)
        return {"result": result, **shown}

    def set_variable(self, arguments: Message) -> Message:
        node, name = self._node(arguments), field(arguments, "name", str).removeprefix("$")
        if node.frame is None or name not in node.items:
            raise UsageError("only a whole register can be set")
        return self._shown(self._set(node.frame, name, field(arguments, "value", str)), f"${name}")

    def _set(self, frame: int, name: str, text: str) -> Any:
        if frame:
            raise UsageError("only the registers of the innermost call can be set")
        value = detached(self._machine.evaluate(text))
        self._machine.registers[name] = self.frames[0].registers[name] = value
        return value

    def _variable(self, parent: _Node, name: str, value: Any) -> Message:
        if parent.frame is not None:
            name = path = f"${name}"
        else:
            path = f"{parent.path}.{name}" if parent.path and re.fullmatch(r"\w+", name) else ""
        return {
            "name": escape_controls(name),
            **self._shown(value, path),
            **({"evaluateName": path} if path else {}),
            **({} if parent.frame == 0 else {"presentationHint": {"attributes": ["readOnly"]}}),
        }

    def _shown(self, value: Any, path: str) -> Message:
        """Text that is JSON has fields in a script, so it opens here too."""
        inside = json_in(value) if isinstance(value, str) and re.match(r"\s*(?:[\[{]|```)", value) else value
        kind = next((name for kinds, name in _TYPES if isinstance(value, kinds)), "null")
        opens = isinstance(inside, list | dict) and inside
        reference = self._refer(_Node(inside, path)) if opens else {"variablesReference": 0}
        return {"value": preview(value), "type": kind, **reference}

    def _refer(self, node: _Node) -> Message:
        self._nodes.append(node)
        size = "indexedVariables" if isinstance(node.items, list) else "namedVariables"
        return {"variablesReference": len(self._nodes), size: len(node.items)}

    def _node(self, arguments: Message) -> _Node:
        reference: int = field(arguments, "variablesReference", int)
        if not 0 < reference <= len(self._nodes):
            raise UsageError(f"there is no reference {reference} at this stop")
        return self._nodes[reference - 1]

    def _frame(self, arguments: Message) -> int:
        number: int = field(arguments, "frameId", int, 0) or 1
        if not 0 < number <= len(self.frames):
            raise UsageError(f"there is no frame {number} at this stop")
        return number - 1
