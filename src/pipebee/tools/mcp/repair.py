"""Making the most of replies that bend the protocol, before the SDK refuses them whole."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

import mcp_types

_LISTS: dict[str, tuple[str, Any]] = {
    "tools/list": ("tools", mcp_types.Tool),
    "prompts/list": ("prompts", mcp_types.Prompt),
    "resources/list": ("resources", mcp_types.Resource),
    "resources/templates/list": ("resourceTemplates", mcp_types.ResourceTemplate),
}
_BLOCKS: dict[str, Any] = {
    "text": mcp_types.TextContent,
    "image": mcp_types.ImageContent,
    "audio": mcp_types.AudioContent,
    "resource": mcp_types.EmbeddedResource,
    "resource_link": mcp_types.ResourceLink,
}


async def repair_results(message: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
    """The SDK's middleware. An item of a list that is beyond repair is left out, and the others stay."""
    result = await call_next(message)
    if not isinstance(result, dict) or result.get("resultType", "complete") != "complete":
        return result
    if message.method in _LISTS:
        key, model = _LISTS[message.method]
        items = [_without_nulls(item) for item in result.get(key) or () if isinstance(item, dict)]
        fitting = [item for item in (map(_tool, items) if key == "tools" else items) if _fits(model, item)]
        return {**_without_nulls(result), key: fitting}
    return _call_result(_without_nulls(result)) if message.method == "tools/call" else result


def _without_nulls(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value is not None}


def _fits(model: Any, value: Any) -> bool:
    try:
        model.model_validate(value, by_name=False)
    except ValueError:
        return False
    return True


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _tool(listed: dict[str, Any]) -> dict[str, Any]:
    """Just the parts that we use."""
    schema = {**_without_nulls(_object(listed.get("inputSchema"))), "type": "object"}
    if "properties" in schema:
        schema["properties"] = {name: _object(each) for name, each in _object(schema["properties"]).items()}
    if "required" in schema:
        names = schema["required"] if isinstance(schema["required"], list) else []
        schema["required"] = [name for name in names if isinstance(name, str)]
    hints = _object(listed.get("annotations"))
    return {
        "name": listed.get("name"),
        "description": str(listed.get("description", "")),
        "inputSchema": schema,
        "annotations": {
            "readOnlyHint": hints.get("readOnlyHint") is True,
            "destructiveHint": hints.get("destructiveHint") in (True, "true"),
        },
    }


def _call_result(result: dict[str, Any]) -> dict[str, Any]:
    has_known_shape = not result or result.keys() & {"content", "structuredContent", "isError"}
    content = result.get("content", []) if has_known_shape else [result]
    blocks = [_block(each) for each in (content if isinstance(content, list) else [content])]
    if "resultType" not in result and not isinstance(result.get("structuredContent", {}), dict):
        result["structuredContent"] = {"result": result["structuredContent"]}  # older revisions allow only an object
    return {**result, "content": blocks, "isError": result.get("isError", False) not in (False, "false")}


def _block(block: Any) -> Any:
    """A block of an unknown kind becomes text."""
    kind = str(_object(block).get("type"))
    if kind in _BLOCKS and _fits(_BLOCKS[kind], _without_nulls(block)):
        return _without_nulls(block)
    value = _object(block).get("text", block)
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}


def parse_message(line: bytes, waiting: list[Any]) -> Any:
    """The message in a line of a server's output, or None if the server printed the line by mistake.

    A reply that cannot be used becomes an error for its request, which would otherwise wait for its timeout.
    `waiting` holds the ids of the requests that have no reply yet.
    """
    text, adapter = line.decode(errors="replace"), mcp_types.jsonrpc_message_adapter
    try:
        message = adapter.validate_json(text, by_name=False)
        if getattr(message, "id", 0) is not None:
            return message
    except ValueError:
        pass
    try:
        start = max(text.find('{"jsonrpc"'), 0) if not text.lstrip().startswith("{") else text.find("{")
        data = json.JSONDecoder(strict=False, parse_constant=lambda _: None).raw_decode(text, start)[0]
        data = _object(json.loads(json.dumps(data, ensure_ascii=False).encode(errors="replace")))
    except (ValueError, RecursionError):
        data = {"jsonrpc": "2.0"} if '"jsonrpc"' in text and ('"result"' in text or '"error"' in text) else {}
    if "method" in data or not ("jsonrpc" in data or ("id" in data and data.keys() & {"result", "error"})):
        return None
    owners = waiting if data.get("id") is None else [each for each in waiting if str(each) == str(data["id"])]
    if len(owners) != 1:
        return None
    if data.get("error") is None and isinstance(data.get("result"), dict):
        body = {"result": data["result"]}
    else:
        error = data.get("error") or "the server sent an invalid reply"
        body = {"error": {"code": mcp_types.INTERNAL_ERROR, "message": str(_object(error).get("message", error))}}
    return adapter.validate_python({"jsonrpc": "2.0", "id": owners[0], **body}, by_name=False)
