"""Nodes to and from their JSON form, which docs/ss-vm.md describes."""

import dataclasses
import functools
import re
from collections.abc import Callable, Collection
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import UsageError
from pipebee.ss.language.nodes import (
    INSTRUCTIONS,
    OPERATORS,
    Clause,
    Const,
    Expression,
    Field,
    Instruction,
    Operation,
    Register,
    literal,
)
from pipebee.ss.language.signatures import CLAUSES, IMPORT_KINDS, schema_of

_CLASSES = {kind.__name__.upper(): kind for kind in INSTRUCTIONS}
_NAME = re.compile(r"[\w.-]+")


class InvalidIR(Exception):
    """IR that cannot be run. `index` is that of the instruction at fault, or -1 for the header."""

    def __init__(self, cause: str, index: int = -1) -> None:
        super().__init__(cause)
        self.index = index


def to_json(value: object) -> Any:
    """The JSON form of a node, or of a value that holds nodes."""
    match value:
        case Const(constant):
            return ["const", constant]
        case Register(name):
            return ["reg", name]
        case Field(base, names):
            return ["field", to_json(base), *names]
        case Operation(operator, operands):
            return [operator, *map(to_json, operands)]
        case Instruction():
            keys, optional = _keys(value.op)
            fields = {key: to_json(getattr(value, _attribute(key))) for key in keys}
            return {key: item for key, item in fields.items() if item or key not in optional}
        case list() | tuple():
            return list(map(to_json, value))
        case dict():
            return {key: to_json(item) for key, item in value.items()}
    return value


def read_instruction(record: dict[str, Any], index: int) -> Instruction:
    """The instruction that a line of IR stands for. Raises InvalidIR."""
    if not isinstance(op := record.get("op"), str) or op not in _CLASSES:
        raise InvalidIR(f"there is no op {jsonio.as_text(op)[:40]}", index)
    fields = read_fields(record, *_keys(op), index=index)
    del fields["op"]
    return _CLASSES[op](**fields)


def read_fields(
    record: dict[str, Any], keys: Collection[str], optional: Collection[str] = (), *, index: int = -1
) -> dict[str, Any]:
    """The decoded fields of a JSON object that has exactly these keys, by attribute name. Raises InvalidIR."""
    for key in record.keys() - keys:
        raise InvalidIR(f"the field {key[:40]} does not belong here", index)
    fields = {}
    for key in keys:
        if key in record or key not in optional:
            try:
                fields[_attribute(key)] = _READERS[key](record[key])
            except (KeyError, ValueError, UsageError):
                raise InvalidIR(f"the field {key} is missing or malformed", index) from None
    return fields


def _attribute(key: str) -> str:
    return "shape" if key == "as" else key


@functools.cache
def _keys(op: str) -> tuple[list[str], list[str]]:
    """The JSON keys of an instruction in order, and those that may be left out because they have a default."""
    fields = {field.name: field for field in dataclasses.fields(_CLASSES[op])}
    keys = [key for key in _READERS if _attribute(key) in fields]
    required = {name for name, field in fields.items() if field.default is field.default_factory is dataclasses.MISSING}
    return ["op", *keys], [key for key in keys if key != "line" and _attribute(key) not in required]


def _checked(is_valid: Callable[[Any], object]) -> Callable[[Any], Any]:
    """A reader for a value that needs no conversion. Like every reader, it raises ValueError for a wrong one."""

    def read(value: Any) -> Any:
        if not is_valid(value):
            raise ValueError
        return value

    return read


def _list_of(read_item: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    return lambda value: list(map(read_item, _list(value)))


_list = _checked(lambda value: isinstance(value, list))
_object = _checked(lambda value: isinstance(value, dict))
_text = _checked(lambda value: isinstance(value, str) and "\0" not in value)
_name = _checked(lambda value: isinstance(value, str) and _NAME.fullmatch(value))


def _expression(value: Any) -> Expression:
    match value:
        case ["const", constant] if not isinstance(constant, (list, dict)):
            return Const(constant)
        case ["reg", name]:
            return Register(_name(name))
        case ["field", base, *names] if names:
            return Field(_expression(base), list(map(_name, names)))
        case [operator, *operands] if isinstance(operator, str) and len(operands) in OPERATORS.get(operator, ()):
            return Operation(operator, list(map(_expression, operands)))
    raise ValueError


def _default(value: Any) -> Expression:
    literal(expression := _expression(value))
    return expression


def _clause(value: Any) -> Clause:
    match value:
        case [str(tag), weight] if tag in CLAUSES and type(weight) in (int, float) and abs(weight) < 1e300:
            return Clause(tag, weight)
    raise ValueError


# An instruction's keys are written in this order. A journal holds a digest of that JSON, so do not change it.
_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("line", "version"), _checked(lambda value: type(value) is int and 0 < value < 2**31)),
    "vibe": _checked(lambda value: isinstance(value, str)),
    **dict.fromkeys(("to", "name"), _name),
    "as": _checked(schema_of),
    "selections": _list_of(_list_of(_clause)),
    "args": _list_of(_expression),
    "named": lambda value: {key: _expression(item) for key, item in _object(value).items()},
    **dict.fromkeys(("value", "path"), _expression),
    "default": _default,
    "params": _list_of(_name),
    "kind": _checked(lambda value: value in IMPORT_KINDS),
    **dict.fromkeys(("op", "format", "source", "folder", "type", "model"), _text),
    **dict.fromkeys(("inputs", "outputs"), _list_of(_object)),
}
