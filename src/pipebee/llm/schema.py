"""The shape of an answer: read from the user, described to the model, and checked."""

import os
import re
from collections.abc import Iterator
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import UsageError, suggest
from pipebee.core.files import parse_json, read_text
from pipebee.core.text import excerpt
from pipebee.llm.types import BadReply

_TYPES = {
    **{name: name for name in ("string", "integer", "number", "boolean", "array", "object")},
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
}
_EVERYWHERE = ("type", "enum", "description", "required")  # keywords that every vendor takes


class Schema:
    """A JSON Schema. It never fetches a reference. A pydantic `model` must accept answers too."""

    def __init__(self, document: Any, model: Any = None) -> None:
        import jsonschema
        import referencing

        if not isinstance(document, dict):
            raise UsageError("a schema must be a JSON object")
        kind = jsonschema.validators.validator_for(document, jsonschema.Draft202012Validator)
        try:
            kind.check_schema(document)
        except jsonschema.SchemaError as error:
            raise UsageError(f"not a valid JSON Schema at {error.json_path}: {excerpt(error.message, 200)}") from None
        if not document.keys() & kind.VALIDATORS.keys():
            raise UsageError('the schema allows anything; give it a "type", or use the form name:string,age:int')
        root = referencing.jsonschema.DRAFT202012.create_resource(document)
        resolver = referencing.Registry().resolver_with_root(root)
        for reference in _references(document):
            try:
                resolver.lookup(reference)
            except referencing.exceptions.Unresolvable:
                raise UsageError(
                    f"the schema refers to {reference}, which is not in it; put that under $defs"
                ) from None
        self.document: dict[str, Any] = document
        self._model = model
        self.portable = portable(document)
        self._validator = kind(document, registry=referencing.Registry(), format_checker=kind.FORMAT_CHECKER)

    @staticmethod
    def parse(spec: Any, *, files: bool = True) -> "Schema":
        """From a document, JSON text, the short form, a pydantic model or (if `files`) a file's name."""
        if isinstance(spec, Schema):
            return spec
        if hasattr(spec, "model_json_schema"):
            return Schema(spec.model_json_schema(), spec)
        if not isinstance(spec, str | os.PathLike):
            return Schema(spec)
        text = name = os.fspath(spec).strip()
        if not text.startswith("{") and files and (text.endswith(".json") or "/" in text or os.path.isfile(text)):
            text = read_text(name)
        elif not text.startswith("{"):
            return Schema(_from_short_form(text))
        return Schema(parse_json(text, f"the schema {excerpt(name)}"))

    @property
    def fields(self) -> list[str]:
        """The properties that the schema names, if it is for an object."""
        return list(dict.fromkeys([*self.document.get("properties", ()), *self.document.get("required", ())]))

    def __str__(self) -> str:
        return jsonio.as_text(self.document)

    def check(self, value: Any, misfit: str = "the reply does not fit") -> Any:
        """`value`, if it fits. Otherwise raises BadReply, which begins with `misfit`."""
        for error in self._validator.iter_errors(value):
            raise BadReply(f"{misfit} the schema at {error.json_path}: {excerpt(error.message, 200)}")
        try:
            if self._model:
                self._model.model_validate_json(jsonio.dumps(value))
        except ValueError as error:
            raise BadReply(f"the reply is not a valid {self._model.__name__}: {excerpt(str(error), 300)}") from None
        return value


def _references(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(node.get("$ref"), str):
        yield node["$ref"]
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _references(child)


def closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    """The schema of an object with exactly these properties."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _from_short_form(text: str) -> dict[str, Any]:
    properties = {}
    for part in filter(str.strip, text.split(",")):
        name, _, kind = (piece.strip() for piece in part.partition(":"))
        if not name or name in properties:
            raise UsageError(f"schema: {part.strip()!r} needs a name of its own, as in name:string,age:int")
        properties[name] = short_type(kind or "string")
    if not properties:
        raise UsageError("the schema is empty; write it as name:string,age:int")
    return closed_object(properties)


def short_type(kind: str) -> dict[str, Any]:
    if kind.endswith("?"):
        return {"anyOf": [short_type(kind[:-1]), {"type": "null"}]}
    if listed := re.fullmatch(r"(.+)\[\]|(?:list)?\[(.+)\]", kind):
        return {"type": "array", "items": short_type(listed[1] or listed[2])}
    if "|" in kind:
        return {"type": "string", "enum": [choice.strip() for choice in kind.split("|")]}
    if kind.lower() not in _TYPES:
        raise UsageError(f"{kind!r} is not a type", place="schema", remedy=suggest(kind, _TYPES))
    return {"type": _TYPES[kind.lower()]}


class _NotPortable(Exception):
    pass


def portable(document: dict[str, Any]) -> dict[str, Any] | None:
    """The schema as vendors can enforce it: closed objects, no bounds. None if that would change its sense."""
    try:
        return _portable(document)
    except _NotPortable:
        return None


def _portable(node: Any) -> dict[str, Any]:
    if not isinstance(node, dict) or node.keys() & {"allOf", "patternProperties", "prefixItems", "if"}:
        raise _NotPortable
    result = {key: node[key] for key in _EVERYWHERE if key in node}
    if "const" in node:  # Gemini knows only enum
        result["enum"] = [node["const"]]
    if definitions := node.get("$defs") or node.get("definitions"):
        result["$defs"] = {name: _portable(child) for name, child in definitions.items()}
    if "$ref" in node:
        if not (reference := re.fullmatch(r"#/(?:\$defs|definitions)/([^/]+)", node["$ref"])):
            raise _NotPortable
        result["$ref"] = f"#/$defs/{reference[1]}"
        result.pop("description", None)  # Gemini and OpenAI's strict mode take nothing beside a reference
    if options := node.get("anyOf") or node.get("oneOf"):
        result["anyOf"] = [_portable(option) for option in options]
    kinds = node.get("type", "object" if "properties" in node else "")
    if "object" in kinds:
        properties = node.get("properties")
        if not properties or node.get("additionalProperties") or set(node.get("required", ())) - properties.keys():
            raise _NotPortable
        result["properties"] = {name: _portable(child) for name, child in properties.items()}
        result |= {"type": kinds, "additionalProperties": False}
    if "array" in kinds:
        result["items"] = _portable(node.get("items"))
    if not result.keys() & {"type", "enum", "anyOf", "$ref"}:
        raise _NotPortable
    return result


def requires_all(node: Any) -> bool:
    """Whether every object of a portable schema requires all its properties, as OpenAI's strict mode asks."""
    properties = node.get("properties", {})
    children = [*properties.values(), *node.get("$defs", {}).values(), *node.get("anyOf", ())]
    children += [node["items"]] if "items" in node else []
    return set(node.get("required", ())) == properties.keys() and all(map(requires_all, children))
