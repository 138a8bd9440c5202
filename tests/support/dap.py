"""An editor's side of the Debug Adapter Protocol."""

import contextlib
import itertools
import json
import re
import socket
from pathlib import Path

import pytest

from support.shell import start

LOOP = """\
$total = 0
for each $n in [1, 2, 3]:
    $twice = %double $n
    $total = %add $total $twice
end
return $total

# a comment
def double $x:
    $y = %add $x $x
    return $y
end
"""


def framed(message):
    data = json.dumps(message).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(data), data)


INITIALIZE = framed({"seq": 1, "type": "request", "command": "initialize"})


class Refused(Exception):
    pass


class Editor:
    """Anything on the stream that is not a well-formed message, in sequence, fails the test."""

    def __init__(self, connection):
        connection.settimeout(60)
        self.connection, self._reading = connection, connection.makefile("rb")
        self.messages, self._events = [], []
        self._numbers = itertools.count(1)

    def _read(self):
        header = re.fullmatch(rb"Content-Length: (\d+)\r\n\r\n", self._reading.readline() + self._reading.readline())
        message = json.loads(self._reading.read(int(header[1])))
        self.messages.append(message)
        assert message["seq"] == len(self.messages)
        if message["type"] == "event":
            self._events.append(message)
        return message

    def ask(self, command, **arguments):
        number = next(self._numbers)
        self.connection.sendall(framed({"seq": number, "type": "request", "command": command, "arguments": arguments}))
        while (message := self._read()).get("request_seq") != number:
            pass
        if not message["success"]:
            raise Refused(message["message"])
        return message.get("body")

    def event(self, *names):
        """The body of the next event with one of these names."""
        while not (found := [each for each in self._events if each["event"] in names]):
            self._read()
        self._events.remove(found[0])
        return found[0].get("body", {})

    def begin(self, source=None, points=(), request="launch", **arguments):
        """Start a.ss. A point is a line, or a breakpoint in full."""
        if source is not None:
            Path("a.ss").write_text(source)
        self.ask("initialize", adapterID="ss")
        self.ask(request, **({"program": "a.ss"} if request == "launch" else {}) | arguments)
        self.event("initialized")
        placed = self.break_at(*points)
        self.ask("configurationDone")
        return placed

    def break_at(self, *points, path="a.ss"):
        points = [{"line": each} if isinstance(each, int) else each for each in points]
        return self.ask("setBreakpoints", source={"path": str(Path(path).absolute())}, breakpoints=points)[
            "breakpoints"
        ]

    def stop(self):
        """The reason and line of the next stop, or "exited" and the status."""
        body = self.event("stopped", "exited")
        return (body["reason"], self.stack()[0][1]) if "reason" in body else ("exited", body["exitCode"])

    def go(self, command="continue"):
        self.ask(command, threadId=1)
        return self.stop()

    def stack(self):
        return [(frame["name"], frame["line"]) for frame in self.ask("stackTrace", threadId=1)["stackFrames"]]

    def value(self, expression, context="watch", **arguments):
        return self.ask("evaluate", expression=expression, context=context, **arguments)["result"]

    def inside(self, parent, **arguments):
        reference = parent["variablesReference"]
        return {
            each["name"]: each for each in self.ask("variables", variablesReference=reference, **arguments)["variables"]
        }

    def scope(self, index=0, frame=1):
        return self.ask("scopes", frameId=frame)["scopes"][index]

    def output(self, category):
        bodies = [each["body"] for each in self.messages if each.get("event") == "output"]
        return "".join(body["output"] for body in bodies if body["category"] == category)

    def close(self):
        self._reading.close()
        self.connection.close()


@contextlib.contextmanager
def adapter(*arguments):
    """An editor that has started `ss-debug`, as its `process`."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = start("ss-debug", *arguments, stdin=theirs, stdout=theirs)
    with process, contextlib.closing(Editor(ours)) as editor:
        editor.process = process
        try:
            yield editor
        finally:
            process.terminate()


@contextlib.contextmanager
def listening(*command, **options):
    """A command that waits for a debugger. The process has its `address`."""
    with start(*command, **options) as process:
        try:
            host, port = process.stderr.readline().decode().split()[-1].split(":")
            process.address = host, int(port)
            yield process
        finally:
            process.terminate()


def connect(process):
    return Editor(socket.create_connection(process.address))


def refusal(editor, command, **arguments):
    with pytest.raises(Refused) as caught:
        editor.ask(command, **arguments)
    return str(caught.value)
