"""The transport of messages to and from an editor: a Content-Length header, a blank line, and JSON."""

import itertools
import re
import threading
from collections.abc import Iterator
from typing import IO, Any

from pipebee.core import jsonio, limits
from pipebee.core.errors import UsageError
from pipebee.core.text import excerpt
from pipebee.core.writer import Output

Message = dict[str, Any]

_HEADER_BYTES = 200
_REQUIRED: Any = object()
_KINDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", list: "a list"}


class DapTransport:
    """One thread reads, and any may send. What is sent to an editor that has gone is dropped."""

    def __init__(self, reading: IO[bytes], fd: int) -> None:
        self._reading, self._output = reading, Output(fd)
        self._numbers, self._lock = itertools.count(1), threading.RLock()
        self._first: list[Message] = []

    def greet(self) -> bool:
        """Read the first message ahead. False if there is none."""
        self._first = [message] if (message := self._read()) else []
        return bool(self._first)

    def requests(self) -> Iterator[Message]:
        """Until the editor has gone. Raises UsageError at the first thing that is not DAP."""
        for message in itertools.chain(self._first, iter(self._read, None)):
            if message["type"] == "request":
                yield message

    def _read(self) -> Message | None:
        # The length must come first. An HTTP request, which any web page can send to a port, has it further down.
        if not (line := self._reading.readline(_HEADER_BYTES)):
            return None
        if not (header := re.fullmatch(rb"(?i)content-length: *([0-9]+)\r\n", line)):
            raise _not_dap(f"expected Content-Length, not {excerpt(line.decode(errors='replace'), 30)!r}")
        if (length := int(header[1])) > limits.DAP_MESSAGE_BYTES:
            raise UsageError(f"a message is over the limit of {limits.DAP_MESSAGE_BYTES:,} bytes")
        if (line := self._reading.readline(_HEADER_BYTES)).lower().startswith(b"content-type:"):
            line = self._reading.readline(_HEADER_BYTES)
        if line != b"\r\n":
            raise _not_dap("no blank line follows the header")
        try:
            message = jsonio.loads(self._reading.read(length))
        except ValueError:
            raise _not_dap("a message is not whole JSON") from None
        if not (isinstance(message, dict) and "type" in message and type(message.get("seq")) is int):
            raise _not_dap("a message lacks its type or seq")
        return message

    def event(self, name: str, **body: Any) -> None:
        self._send({"type": "event", "event": name, **({"body": body} if body else {})})

    def answer(self, request: Message, body: Message | None) -> None:
        self._send({**_response(request), "success": True, **({} if body is None else {"body": body})})

    def refuse(self, request: Message, reason: str) -> None:
        error = {"id": 1, "format": reason, "showUser": request.get("command") in ("launch", "attach")}
        self._send({**_response(request), "success": False, "message": reason, "body": {"error": error}})

    def _send(self, message: Message) -> None:
        with self._lock:
            data = jsonio.dumps({"seq": next(self._numbers), **message})
            try:
                self._output.write(b"Content-Length: %d\r\n\r\n%s" % (len(data), data))
            except ConnectionError:
                return


def _response(request: Message) -> Message:
    return {"type": "response", "request_seq": request["seq"], "command": str(request.get("command"))}


def _not_dap(cause: str) -> UsageError:
    return UsageError(f"this is not the Debug Adapter Protocol: {cause}")


def field(message: Any, name: str, kind: type, default: Any = _REQUIRED) -> Any:
    """A field of a request, of the type that it should have. Null is as good as absent. Raises UsageError."""
    value = message.get(name) if isinstance(message, dict) else None
    if value is None:
        if default is _REQUIRED:
            raise UsageError(f'"{name}" is missing')
        return default
    if not (type(value) is kind or (kind is float and (type(value) is int or isinstance(value, float)))):
        raise UsageError(f'"{name}" must be {_KINDS.get(kind, "an object")}')
    return value
