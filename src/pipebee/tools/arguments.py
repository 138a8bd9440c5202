"""Arguments from a command line or a record, converted by the schema of the tool that they are for."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.errors import UsageError, suggest
from pipebee.core.text import excerpt

_KINDS: dict[type, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_UNPARSED: Any = object()


def from_words(words: Sequence[str], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """key=value is converted, key:=JSON is taken as it is, and a repeated key fills a list."""
    arguments: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        name = key.removesuffix(":")
        if not (equals and name):
            raise UsageError(f"{excerpt(word)!r} is not key=value")
        if not accepts(parameters, name):
            raise UsageError(f"there is no argument {name}", remedy=suggest(name, parameters.get("properties", ())))
        value = _parsed(text) if key != name else convert(name, text, parameters)
        if value is _UNPARSED:
            raise UsageError(f"{name}: {excerpt(text)!r} is not JSON")
        if name in arguments and not (isinstance(value, list) and isinstance(arguments[name], list)):
            raise UsageError(f"{name} is given twice")
        arguments[name] = arguments[name] + value if name in arguments else value
    return arguments


def all_text(words: Sequence[str]) -> dict[str, Any]:
    """Parameters under which every key=value is taken as it was typed."""
    return {"properties": {word.partition("=")[0].removesuffix(":"): {"type": "string"} for word in words}}


def accepts(parameters: Mapping[str, Any], name: str) -> bool:
    """Whether a schema names an argument, or leaves its arguments open."""
    is_open = parameters.get("additionalProperties", "properties" not in parameters)
    return name in parameters.get("properties", ()) or bool(is_open) or "patternProperties" in parameters


def missing(arguments: Mapping[str, Any], parameters: Mapping[str, Any]) -> list[str]:
    return [name for name in parameters.get("required", ()) if name not in arguments]


def takes_text(name: str, parameters: Mapping[str, Any]) -> bool:
    options = _options(parameters.get("properties", {}).get(name), parameters)
    kinds = {kind for option in options for kind in _kinds(option)}
    return not kinds or "string" in kinds


def convert(name: str, value: Any, parameters: Mapping[str, Any]) -> Any:
    """`value` as the type that the argument `name` has. Text stays text wherever text is allowed."""
    return _converted(name, value, parameters.get("properties", {}).get(name), parameters)


def retyped(name: str, value: Any, parameters: Mapping[str, Any]) -> Any:
    """Like `convert`, for a value that came as JSON or TOML and so has a type already: it changes only if it must."""
    if not accepts(parameters, name):
        raise UsageError(f"there is no argument {name}", remedy=suggest(name, parameters.get("properties", ())))
    return (
        convert(name, value, parameters)
        if any(map(_kinds, _options(parameters.get("properties", {}).get(name), parameters)))
        else value
    )


def _converted(name: str, value: Any, schema: Any, root: Mapping[str, Any], nested: bool = False) -> Any:
    options = _options(schema, root)
    kinds = {kind for option in options for kind in _kinds(option)}
    if not isinstance(value, str):
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return jsonio.as_text(value) if is_number and kinds - {"null"} == {"string"} else value
    if "string" in kinds:
        return value
    parsed = _parsed(value)
    kind = "number" if isinstance(parsed, float) else _KINDS.get(type(parsed))
    if not kinds:
        return parsed if kind else value
    if kind in kinds or (kind == "integer" and "number" in kinds):
        return parsed
    if "boolean" in kinds and value.strip().lower() in _BOOLEANS:
        return _BOOLEANS[value.strip().lower()]
    if "array" in kinds and not nested:
        items = next((option["items"] for option in options if "items" in option), None)
        return [_converted(name, value, items, root, nested=True)]
    raise UsageError(f"{name} takes {' or '.join(sorted(kinds))}, not {excerpt(value)!r}")


def _options(schema: Any, root: Mapping[str, Any], depth: int = 0) -> list[dict[str, Any]]:
    """A schema, and those that it refers to or is a choice of."""
    if not isinstance(schema, dict) or depth > limits.NESTING // 25:
        return []
    inner = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
    if str(schema.get("$ref")).startswith("#/"):
        target: Any = root
        for step in schema["$ref"][2:].split("/"):
            target = target.get(step) if isinstance(target, Mapping) else None
        inner.append(target)
    return [schema, *(option for each in inner for option in _options(each, root, depth + 1))]


def _kinds(option: dict[str, Any]) -> list[str]:
    declared = option.get("type", [])
    listed = [*option.get("enum", ()), *([option["const"]] if "const" in option else [])]
    return ([declared] if isinstance(declared, str) else declared) or [_KINDS.get(type(v), "string") for v in listed]


def _parsed(text: str) -> Any:
    try:
        return _UNPARSED if text.strip(" -") in ("NaN", "Infinity") else jsonio.loads(text.encode(errors="replace"))
    except ValueError:
        return _UNPARSED
