"""Answers to what a server asks of its client: roots, and elicitation."""

import os
import pathlib
from typing import Any

import anyio.to_thread
import mcp_types

from pipebee.core import terminal
from pipebee.core.errors import UsageError
from pipebee.tools import arguments
from pipebee.tools.mcp.servers import Server


def client_callbacks(server: Server) -> dict[str, Any]:
    """Keywords for the SDK's client. A capability that we cannot honour now is not declared.

    Roots are offered only if they are configured: a server may take them in place of the folders that its own
    arguments confine it to.
    """

    async def list_roots(context: Any) -> mcp_types.ListRootsResult:
        roots = [{"uri": pathlib.Path(root).as_uri(), "name": os.path.basename(root)} for root in server.roots]
        return mcp_types.ListRootsResult.model_validate({"roots": roots})

    async def elicit(context: Any, params: Any) -> mcp_types.ElicitResult:
        request = params.model_dump(mode="json", by_alias=True, exclude_none=True)
        answer = await anyio.to_thread.run_sync(_elicit, server.name, request, abandon_on_cancel=True)
        return mcp_types.ElicitResult.model_validate(answer)

    return {
        "list_roots_callback": list_roots if server.roots else None,
        "elicitation_callback": elicit if terminal.is_attended() else None,
    }


def _elicit(server_name: str, request: dict[str, Any]) -> dict[str, Any]:
    closing = f"Open {request['url']} yourself. Go on?" if "url" in request else "Answer?"
    if not terminal.confirm(f"{server_name} asks: {request.get('message', '')}\n{closing}"):
        return {"action": "decline"}
    schema, content = request.get("requestedSchema", {}), {}
    for name, field in schema.get("properties", {}).items():
        choices = field.get("enum") or [each["const"] for each in field.get("oneOf", ()) if "const" in each]
        hint = "/".join(map(str, choices)) or field.get("description") or field.get("type", "text")
        default, fault = f" [{field['default']}]" if "default" in field else "", ""
        while name not in content:
            if (text := terminal.ask(f"{fault}{field.get('title', name)} ({hint}){default}: ")) is None:
                return {"action": "cancel"}
            if not text and default:
                content[name] = field["default"]
            elif not text and name not in schema.get("required", ()):
                break
            elif text and (not choices or text in map(str, choices)):
                try:
                    content[name] = arguments.convert(name, text, schema)
                except UsageError as error:
                    fault = f"{error}\n"
    return {"action": "accept", **({} if "url" in request else {"content": content})}
