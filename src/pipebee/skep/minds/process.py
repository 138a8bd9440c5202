"""A mind that is another program."""

import queue
import re
import shlex
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, Self

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.text import excerpt, one_line
from pipebee.skep.engine.bees import Decision, Turn
from pipebee.skep.minds.program import Lost, Program

_SHELL_SYNTAX = r"[|&;<>()$`*?~#\n]|^\s*\w+="
_LISTEN: Any = object()


class ExecMind:
    """One process, which reads {bee, goal, view, actions} lines and writes {action, args} lines. A context manager.

    It starts at the first decision. Answers go to the bees in the order that they asked, unless one names its `bee`.
    `timeout` is how long it may stay silent while a bee waits, and `on_log` gets its standard error.
    """

    def __init__(
        self,
        command: str | Sequence[str],
        *,
        timeout: float | None = None,
        on_log: Callable[[str], None] = lambda line: print(one_line(line), file=sys.stderr),
    ) -> None:
        self._name = excerpt(command if isinstance(command, str) else shlex.join(command))
        if isinstance(command, str) and re.search(_SHELL_SYNTAX, command):  # as make does, to keep errors plain
            command = ["/bin/sh", "-c", command]
        try:
            self._argv = shlex.split(command) if isinstance(command, str) else command
        except ValueError as error:
            raise UsageError(f"exec:{command}: {error}") from None
        if not self._argv:
            raise UsageError("exec: needs a command after it")
        self._seconds, self._on_log = timeout or limits.MIND_SECONDS, on_log
        self._program: Program | None = None
        self._lock = threading.Lock()
        self._waiting: list[tuple[str, queue.SimpleQueue[Any]]] = []
        self._has_listener = False
        self._fault = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._end("has been closed")
        if self._program:
            self._program.close()

    def decide(self, turn: Turn) -> Decision:
        """One waiting bee listens for all. A thread for that would cost more than the rest of a decision."""
        line = jsonio.dumps({"bee": turn.bee, "goal": turn.goal, "view": turn.view, "actions": turn.actions})
        box: queue.SimpleQueue[Any] = queue.SimpleQueue()
        with self._lock:
            if self._fault:
                raise UsageError(self._fault)
            program = self._program = self._program or Program(self._argv, self._seconds, self._on_log)
            self._waiting.append((turn.bee, box))
            program.send(line + b"\n")
            if not self._has_listener:
                self._has_listener = True
                box.put(_LISTEN)
        if (answer := box.get()) is _LISTEN:
            try:
                while box.empty():
                    self._deliver(program.receive(), box)
            except Lost as cause:
                self._end(str(cause))
            except BaseException:
                self._end("was interrupted")
                raise
            answer = box.get()
        if isinstance(answer, Exception):
            raise answer
        decision: Decision = answer
        return decision

    def _deliver(self, line: bytes, listener: "queue.SimpleQueue[Any]") -> None:
        try:
            answer = jsonio.loads(line)
        except ValueError:
            answer = RecordError(f"the decision is not one line of JSON: {excerpt(line.decode(errors='replace'))}")
        bee = answer.get("bee") if isinstance(answer, dict) else None
        with self._lock:
            for index, (waiting, box) in enumerate(self._waiting):
                if bee in (None, waiting):
                    del self._waiting[index]
                    box.put(answer)
                    if box is listener:
                        self._has_listener = bool(self._waiting)
                        if self._waiting:  # the last to ask is likely the last to be answered
                            self._waiting[-1][1].put(_LISTEN)
                    return
        raise Lost(f"answered for bee {excerpt(repr(bee))}, which had not asked; write one line for each")

    def _end(self, cause: str) -> None:
        with self._lock:
            self._fault = self._fault or f"the mind `{self._name}` {cause}"
            while self._waiting:
                self._waiting.pop()[1].put(UsageError(self._fault))
