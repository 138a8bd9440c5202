"""Made-up answers of a likely size, with which a dry run estimates the requests that would follow."""

import hashlib
from typing import Any

from pipebee.core import jsonio
from pipebee.llm.schema import Schema

_FIELD_TOKENS = 8
_LIST_ITEMS = 3
_DEEPEST = 6


def placeholder(about: Any, tokens: int, schema: Schema | None = None) -> Any:
    """An answer of some `tokens` in the shape of `schema`. It differs with `about`, so that none is a duplicate."""
    digest = hashlib.sha256(jsonio.dumps(about)).hexdigest()[:12]
    if schema is None:
        return _text(digest, tokens)
    return _shaped(schema.document, schema.document, digest, tokens, 0)


def _text(digest: str, tokens: int) -> str:
    return digest + " any" * max(0, tokens - 3)


def _shaped(node: Any, root: dict[str, Any], digest: str, tokens: int, depth: int) -> Any:
    if not isinstance(node, dict) or depth > _DEEPEST:
        return None
    number, tokens = int(digest, 16), max(tokens, _FIELD_TOKENS)
    if "$ref" in node:
        definitions = root.get("$defs") or root.get("definitions") or {}
        return _shaped(definitions.get(node["$ref"].rpartition("/")[2]), root, digest, tokens, depth + 1)
    if options := node.get("anyOf") or node.get("oneOf") or node.get("allOf"):
        return _shaped(options[0], root, digest, tokens, depth + 1)
    if choices := [node["const"]] if "const" in node else node.get("enum"):
        return choices[number % len(choices)]
    if fields := node.get("properties"):
        return {name: _shaped(each, root, digest, tokens // len(fields), depth + 1) for name, each in fields.items()}
    kind = node.get("type", "string")
    if "array" in kind:
        return [_shaped(node.get("items", {}), root, digest, tokens // _LIST_ITEMS, depth + 1)] * _LIST_ITEMS
    if "integer" in kind or "number" in kind:
        return number % 10**6
    return True if "boolean" in kind else _text(digest, tokens)
