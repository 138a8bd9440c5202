"""The tools, resources and prompts that the MCP conformance suite expects a server to offer."""

import base64

import pipebee

_DATA = base64.b64encode(b"some bytes").decode()
_IMAGE = {"type": "image", "data": _DATA, "mimeType": "image/png"}
_EMBEDDED = {"type": "resource", "resource": {"uri": "test://embedded", "mimeType": "text/plain", "text": "inside"}}


def _returning(name, result):
    return pipebee.tool(name=name, description="A fixture.")(lambda: result)


text = _returning("test_simple_text", "This is a simple text response for testing.")
image = _returning("test_image_content", pipebee.ToolResult(attachments=[_IMAGE]))
audio = _returning(
    "test_audio_content", pipebee.ToolResult(attachments=[{**_IMAGE, "type": "audio", "mimeType": "audio/wav"}])
)
embedded = _returning("test_embedded_resource", pipebee.ToolResult(attachments=[_EMBEDDED]))
mixed = _returning("test_multiple_content_types", pipebee.ToolResult("text", attachments=[_IMAGE, _EMBEDDED]))
error = _returning("test_error_handling", pipebee.ToolResult("it failed", is_error=True))


@pipebee.resource("test://static-text", mime_type="text/plain")
def static_text():
    """Text."""
    return "text"


@pipebee.resource("test://static-binary", mime_type="image/png")
def static_binary():
    """Bytes."""
    return b"some bytes"


@pipebee.resource("test://template/{id}/data", mime_type="application/json")
def template(id: str):
    """A template."""
    return f'{{"id": "{id}"}}'


@pipebee.prompt
def test_simple_prompt():
    """A prompt."""
    return "A simple prompt."


@pipebee.prompt
def test_prompt_with_arguments(arg1: str, arg2: str):
    """A prompt with arguments."""
    return f"{arg1} and {arg2}"
