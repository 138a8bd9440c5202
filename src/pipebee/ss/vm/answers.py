"""The schema that checks a model's answer against the type after `as`."""

from typing import Any

from pipebee.llm.schema import Schema, closed_object, portable
from pipebee.ss.language.nodes import Shape
from pipebee.ss.language.signatures import schema_of


class _Wrapped(Schema):
    """Servers enforce only an object, so another type is asked for as its one field. A bare answer is as good."""

    def check(self, value: Any, misfit: str = "the reply does not fit") -> Any:
        return super().check(value if isinstance(value, dict) else {"value": value}, misfit)["value"]


def answer_schema(shape: Shape) -> Schema:
    document = schema_of(shape)
    if isinstance(shape, dict) or portable(document) is None:
        return Schema(document)
    return _Wrapped(closed_object({"value": document}))
