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
    "dict": "object",
    "text": "string",
    "double": "number",
}
_NULLS = ("null", "None")
_ORDINARY_WORDS = ("number", "list", "object", "text", "double")  # types that may also end a name: "phone number"
_LIST = r"(?i)(.+)\[\]|(?:list|array)?\[(.+)\]|(?:list|array)<(.+)>|(?:list|array) of (.+?)s?"
_PART = r"""(?:\([^()]*\)|\[[^\[\]]*\]|"[^"]*"|[^,;\n])+"""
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
    """Fields between commas or lines, each as NAME, NAME:TYPE or NAME TYPE, with an optional `: description`."""
    parts = [part.strip() for part in re.findall(_PART, text) if part.strip()]
    if not parts:
        raise UsageError("the schema is empty; write it as name:string,age:int")
    spaced = [typed for part in parts if ":" not in part and (typed := _split_type(part))]
    uses_spaces = any(kind.lower() not in _ORDINARY_WORDS for _, kind in spaced)
    if spaced and not uses_spaces:
        name, kind = spaced[0]
        remedy = f"write {name}:{kind} for the type, or {name} {kind}:string for the name"
        raise UsageError(f"{kind!r} may be a type or part of a name", place="schema", remedy=remedy)
    properties = {}
    for part in parts:
        name, shape = _field(part, uses_spaces)
        if name.endswith("?") and ":" in part and " " not in name:
            name, shape = name[:-1], _or_null(shape)
        if not name or name in properties:
            raise UsageError(f"schema: {part!r} needs a name of its own, as in name:string,age:int")
        properties[name] = shape
    return closed_object(properties)


def _field(part: str, uses_spaces: bool) -> tuple[str, dict[str, Any]]:
    """A field's name and schema. Where the others have a space before their type, a last word has to be one."""
    head, colon, rest = (piece.strip() for piece in part.partition(":"))
    kind, _, description = (piece.strip() for piece in rest.partition(":"))
    name = head
    if not _is_type(kind):
        if typed := _split_type(head):
            (name, kind), description = typed, rest
        elif " " in rest and not description:
            kind, description = "", rest
        elif uses_spaces and not colon and " " in head:
            name, kind = head.rsplit(None, 1)
    return _unquoted(name), short_type(kind or "string") | ({"description": description} if description else {})


def _split_type(words: str) -> tuple[str, str] | None:
    """The name and the type in `age int` or `age=int`, if it ends with a type."""
    for gap in re.finditer(r"\s*=\s*|\s+", words):
        if _is_type(kind := words[gap.end() :]):
            return words[: gap.start()], kind
    return None


def _is_type(kind: str) -> bool:
    try:
        short_type(kind)
    except UsageError:
        return False
    return True


def short_type(kind: str) -> dict[str, Any]:
    """The schema of a type in the short form: `int`, `string?`, `string[]`, `low|high`, `1|2|3` or `1..5`."""
    kind = kind.strip()
    if optional := re.fullmatch(r"(?i)(.+)\?|optional\[(.+)\]", kind):
        return _or_null(short_type(optional[1] or optional[2]))
    if listed := re.fullmatch(_LIST, kind):
        return {"type": "array", "items": short_type(next(filter(None, listed.groups())))}
    if grouped := re.fullmatch(r"(enum)?\(([^()]+)\)", kind):
        return _choices(re.split("[,|]", grouped[2])) if grouped[1] else short_type(grouped[2])
    if "|" in kind:
        return _choices(kind.split("|"))
    if (ends := re.fullmatch(r"(-?\d{1,15})(?:\.\.|-)(-?\d{1,15})", kind)) and int(ends[1]) <= int(ends[2]):
        return {"type": "integer", "minimum": int(ends[1]), "maximum": int(ends[2])}
    if kind.lower() not in _TYPES:
        raise UsageError(f"{kind!r} is not a type", place="schema", remedy=suggest(kind, _TYPES))
    return {"type": _TYPES[kind.lower()]}


def _or_null(shape: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [shape, {"type": "null"}]}


def _choices(written: list[str]) -> dict[str, Any]:
    """One of some values, each of the type that it is written in; or one of some types, as in `int|null`."""
    words = [word.strip() for word in written]
    kinds = [word for word in words if word not in _NULLS]
    if all(map(_is_plain_type, kinds)) and (kinds != words or not set(kinds) <= set(_ORDINARY_WORDS)):
        return {"anyOf": [{"type": "null"} if word in _NULLS else short_type(word) for word in words]}
    literals = list(map(_literal, words))
    if any(kind == "string" and re.fullmatch(r"[\d.]+", word) for word, (kind, _) in zip(words, literals, strict=True)):
        literals = [("string", _unquoted(word)) for word in words]  # codes or versions, such as 3.9|3.10
    by_type: dict[str, list[Any]] = {}
    for kind, value in literals:
        by_type.setdefault(kind, []).append(value)
    if "number" in by_type:
        by_type["number"] = sorted(by_type["number"] + by_type.pop("integer", []))
    options = [
        {"type": kind} if kind == "null" or (kind == "boolean" and len(values) > 1) else {"type": kind, "enum": values}
        for kind, values in by_type.items()
    ]
    return options[0] if len(options) == 1 else {"anyOf": options}


def _is_plain_type(word: str) -> bool:
    return word.removesuffix("[]") in _TYPES


def _literal(word: str) -> tuple[str, Any]:
    """A choice's type and value. One that would not be written back the same, such as 007 or 3.10, is text."""
    if word.lower() in ("true", "false"):
        return "boolean", word.lower() == "true"
    if word == "null":
        return "null", None
    if re.fullmatch(r"0|-?[1-9]\d{0,14}", word):
        return "integer", int(word)
    if re.fullmatch(r"-?\d+\.\d+", word) and repr(float(word)) == word:
        return "number", float(word)
    return "string", _unquoted(word)


def _unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] in "\"'" else word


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
