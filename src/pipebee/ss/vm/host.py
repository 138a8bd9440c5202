"""What the runs of one program share: the client, imports, threads, the journal and the listener."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from pipebee.core import limits
from pipebee.core.text import escape_controls
from pipebee.ss.language.ir import Program
from pipebee.ss.vm.steps import link
from pipebee.ss.vm.work import Lane

if TYPE_CHECKING:
    from pipebee.llm.client import Client
    from pipebee.llm.schema import Schema
    from pipebee.ss.vm.imports import Imports
    from pipebee.ss.vm.journal import Journal

Event = dict[str, Any]


def to_stderr(text: str) -> None:
    sys.stderr.write(escape_controls(text).encode(errors="backslashreplace").decode() + "\n")
    sys.stderr.flush()


def used_by(client: "Client | None") -> dict[str, Any]:
    """`usd` is None at an unknown price."""
    names = ("requests", "cached", "input_tokens", "output_tokens", "usd")
    return {name: getattr(client.totals, name) if client else 0 for name in names}


class Host:
    """A context manager. `client` is called only if a model or a tool is needed.

    `on_event` is called from any thread, one event at a time, and never once the host is closed.
    With `python_apart`, each Python file is run in a process of its own, so that it leaves nothing behind in ours.
    """

    def __init__(
        self,
        program: Program,
        client: Callable[[], "Client"],
        *,
        jobs: int | None = None,
        on_event: Callable[[Event], object] | None = None,
        on_print: Callable[[str], object] = to_stderr,
        python_apart: bool = False,
    ) -> None:
        self.program, self.on_print, self._python_apart = program, on_print, python_apart
        self.journal: Journal | None = None
        self.jobs = jobs or limits.JOBS
        self.steps = link(program)
        self.tool_lane, self.pure_lane = Lane(self.jobs), Lane(1)
        self._new_client, self._on_event = client, on_event
        self._client: Client | None = None
        self._model_lane: Lane | None = None
        self._schemas: dict[int, Schema] = {}
        self._lock, self._event_lock = threading.RLock(), threading.RLock()
        self._closing = contextlib.ExitStack()
        self._closing.callback(self.tool_lane.close)
        self._closing.callback(self.pure_lane.close)

    def __enter__(self) -> Self:
        if any(self.program.having("IMPORT")):
            _ = self.imports  # a missing file is found before anything runs
        return self

    def __exit__(self, *error: object) -> None:
        with self._event_lock:
            self._on_event = None
        self._closing.close()

    def keep_journal(self, path: str, inputs: dict[str, Any] | None) -> None:
        from pipebee.ss.vm.journal import Journal

        self.journal = self._closing.enter_context(contextlib.closing(Journal(path, self.program, inputs)))

    def client(self) -> "Client":
        with self._lock:
            self._client = self._client or self._new_client()
            return self._client

    @functools.cached_property
    def imports(self) -> "Imports":
        from pipebee.ss.vm.imports import Imports

        return Imports(self.program, self.client, self._closing, python_apart=self._python_apart)

    @property
    def model_lane(self) -> Lane:
        with self._lock:
            if self._model_lane is None:
                self._model_lane = Lane(self.client().jobs(self.client().model()))
                self._closing.callback(self._model_lane.close)
            return self._model_lane

    def schema(self, instruction: dict[str, Any]) -> "Schema | None":
        """The schema of an INFER's answer, unless that is plain text."""
        if instruction.get("as", "string") in ("string", "str"):
            return None
        from pipebee.ss.vm.answers import answer_schema

        with self._lock:
            if id(instruction) not in self._schemas:
                self._schemas[id(instruction)] = answer_schema(instruction["as"])
            return self._schemas[id(instruction)]

    def emit(self, event: Event) -> None:
        with self._event_lock:
            if self._on_event:
                self._on_event(event)

    def usage(self) -> dict[str, Any]:
        """What all runs have used."""
        return used_by(self._client)
