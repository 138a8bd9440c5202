"""Checking a request against the TypedDict that a vendor's SDK declares for it."""

import collections.abc
import types
import typing

import typing_extensions


def problems(value, kind):
    """Where `value` does not fit a TypedDict type. pydantic would pass unknown keys and skip iterables."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return problems(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return min((problems(value, option) for option in arguments), key=len)
    if typing_extensions.is_typeddict(kind):
        if not isinstance(value, dict):
            return [f"{value!r} is not a {kind.__name__}"]
        fields = typing.get_type_hints(kind, include_extras=True)
        required = {name for name, field in fields.items() if typing.get_origin(field) is typing.Required}
        found = [f"{kind.__name__}: {name}" for name in (value.keys() - fields.keys()) | (required - value.keys())]
        return found + [
            problem for name in value.keys() & fields.keys() for problem in problems(value[name], fields[name])
        ]
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return (
            [p for item in value for p in problems(item, arguments[0])]
            if isinstance(value, list)
            else [f"{value!r}: no list"]
        )
    if origin is typing.Literal:
        fits = value in arguments
    else:
        fits = isinstance(value, (int, float) if kind is float else origin or kind)
    return [] if fits else [f"{value!r} is not {kind}"]
