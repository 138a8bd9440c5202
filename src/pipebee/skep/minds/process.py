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
from pipebee.core.process import LineChild, LineTooLong
from pipebee.core.text import excerpt, one_line
from pipebee.skep.engine.bees import Decision, Turn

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
        self._program: LineChild | None = None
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
            self._program.log_reader.join(limits.STOP_SECONDS)

    def decide(self, turn: Turn) -> Decision:
        """One of the waiting bees reads the answers for all, since a reader thread would slow every decision."""
        line = jsonio.dumps({"bee": turn.bee, "goal": turn.goal, "view": turn.view, "actions": turn.actions})
        inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        with self._lock:
            if self._fault:
                raise UsageError(self._fault)
            program = self._program = self._program or LineChild(self._argv, None, None, self._on_log)
            self._waiting.append((turn.bee, inbox))
            program.send(line)
            if not self._has_listener:
                self._has_listener = True
                inbox.put(_LISTEN)
        if (answer := inbox.get()) is _LISTEN:
            try:
                while inbox.empty():
                    self._receive(program, inbox)
            except TimeoutError:
                self._end(f"was silent for {self._seconds:g} s; have it flush each line, or raise --timeout")
            except LineTooLong:
                self._end(f"wrote a line over the limit of {limits.REPLY_BYTES // limits.MIB} MiB")
            except BaseException:
                self._end("was interrupted")
                raise
            answer = inbox.get()
        if isinstance(answer, Exception):
            raise answer
        decision: Decision = answer
        return decision

    def _receive(self, program: LineChild, listener: "queue.SimpleQueue[Any]") -> None:
        """Read one answer, and pass it to the bee that waits for it."""
        if not (line := program.receive(self._seconds)):
            program.close()
            program.log_reader.join(limits.STOP_SECONDS)
            self._end(f"ended with status {program.returncode}, and must answer every line that it reads")
            return
        try:
            answer = jsonio.loads(line)
        except ValueError:
            answer = RecordError(f"the decision is not one line of JSON: {excerpt(line.decode(errors='replace'))}")
        bee = answer.get("bee") if isinstance(answer, dict) else None
        with self._lock:
            for index, (waiting, inbox) in enumerate(self._waiting):
                if bee in (None, waiting):
                    del self._waiting[index]
                    inbox.put(answer)
                    if inbox is listener:
                        self._has_listener = bool(self._waiting)
                        if self._waiting:  # the last to ask is likely the last to be answered
                            self._waiting[-1][1].put(_LISTEN)
                    return
        self._end(f"answered for bee {excerpt(repr(bee))}, which had not asked; write one line for each")

    def _end(self, cause: str) -> None:
        with self._lock:
            self._fault = self._fault or f"the mind `{self._name}` {cause}"
            while self._waiting:
                self._waiting.pop()[1].put(UsageError(self._fault))
