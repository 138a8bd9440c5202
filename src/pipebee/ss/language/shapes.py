"""What follows `infer "..." as`. A shape is a type's name, [SHAPE] or {field: SHAPE}."""

from typing import Any

from pipebee.core.errors import UsageError


def schema_of(shape: Any) -> dict[str, Any]:
    """The JSON Schema of a shape. Raises UsageError if it is none."""
    from pipebee.llm.schema import closed_object, short_type

    if isinstance(shape, str) and len(shape) < 1000 and shape.count("?") + shape.count("[") < 10:
        return short_type(shape)
    if isinstance(shape, list) and len(shape) == 1:
        return {"type": "array", "items": schema_of(shape[0])}
    if isinstance(shape, dict) and shape:
        return closed_object({name: schema_of(inner) for name, inner in shape.items()})
    raise UsageError("expected a type: bool, number, string, list, [TYPE] or {name: TYPE}")
