"""A mind that is another program."""

import os
import queue
import shlex
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Self

from pipebee.core import jsonio, limits
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.text import excerpt, one_line
from pipebee.skep.engine.bees import Decision, Turn
from pipebee.tools.mcp.pipes import Pipes
from pipebee.tools.mcp.servers import Server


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
        try:
            self._argv = tuple(map(os.path.expanduser, shlex.split(command) if isinstance(command, str) else command))
        except ValueError as error:
            raise UsageError(f"exec:{command}: {error}") from None
        if not self._argv:
            raise UsageError("exec: needs a command after it")
        self._seconds, self._on_log = timeout or limits.MIND_SECONDS, on_log
        self._pipes: Pipes | None = None
        self._changed = threading.Condition()
        self._waiting: list[tuple[str, queue.SimpleQueue[Any]]] = []
        self._heard_at = 0.0
        self._fault = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._end("has been closed")
        if self._pipes:
            self._pipes.close()

    def decide(self, turn: Turn) -> Decision:
        line = jsonio.dumps({"bee": turn.bee, "goal": turn.goal, "view": turn.view, "actions": turn.actions})
        box: queue.SimpleQueue[Any] = queue.SimpleQueue()
        with self._changed:
            if self._fault:
                raise UsageError(self._fault)
            if self._pipes is None:
                self._pipes = Pipes(Server("mind", self._argv, os.environ), self._on_log)
                self._pipes.listen(self._hear)
            if not self._waiting:
                self._heard_at = time.monotonic()
            self._waiting.append((turn.bee, box))
            self._pipes.send(line + b"\n")
            self._changed.notify()
        while True:
            try:
                answer: Decision = box.get(timeout=max(0.01, self._heard_at + self._seconds - time.monotonic()))
            except queue.Empty:
                if time.monotonic() - self._heard_at >= self._seconds:
                    self._end(f"was silent for {self._seconds:g} s; have it flush each line, or raise --timeout")
                continue
            if isinstance(answer, Exception):
                raise answer
            return answer

    def _hear(self, line: bytes) -> None:
        if not line:
            assert self._pipes
            self._end(f"is gone: {self._pipes.last_words()}")
        elif line.strip():
            try:
                answer = jsonio.loads(line)
            except ValueError:
                answer = RecordError(f'the decision is not valid JSON: "{excerpt(line.decode(errors="replace"))}"')
            self._deliver(answer, answer.get("bee") if isinstance(answer, dict) else None)

    def _deliver(self, answer: Any, bee: Any) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._fault)
            self._heard_at = time.monotonic()
            for index, (waiting, box) in enumerate(self._waiting):
                if bee in (None, waiting):
                    del self._waiting[index]
                    return box.put(answer)
            return self._end(f"answered for bee {excerpt(repr(bee))}, which had not asked; write one line for each")

    def _end(self, cause: str) -> None:
        with self._changed:
            self._fault = self._fault or f"the mind {os.path.basename(self._argv[0])} {cause}"
            while self._waiting:
                self._waiting.pop()[1].put(UsageError(self._fault))
            self._changed.notify()
