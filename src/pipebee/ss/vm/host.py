"""The host of a program's runs: the client, imports, threads, the journal and the listener."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from pipebee.core import limits
from pipebee.core.parallel import ThreadPool
from pipebee.core.text import escape_controls
from pipebee.ss.events import Event, Listener
from pipebee.ss.language.ir import Program
from pipebee.ss.language.nodes import Infer
from pipebee.ss.vm.steps import link

if TYPE_CHECKING:
    from pipebee.llm.client import Client
    from pipebee.llm.schema import Schema
    from pipebee.ss.vm.imports import Imports
    from pipebee.ss.vm.journal import Journal


def to_stderr(text: str) -> None:
    sys.stderr.write(escape_controls(text).encode(errors="backslashreplace").decode() + "\n")
    sys.stderr.flush()


def used_by(client: "Client | None") -> dict[str, Any]:
    """The requests, tokens and dollars that a client has used. `usd` is None at an unknown price."""
    names = ("requests", "cached", "input_tokens", "output_tokens", "usd")
    return {name: getattr(client.totals, name) if client else 0 for name in names}


class Host:
    """The resources that all runs of a program share, as a context manager.

    `client` is called only if a model or a tool is needed.

    `on_event` is called from any thread, one event at a time, and never once the host is closed.
    With `isolate_python`, each Python file is run in a process of its own, so that it leaves nothing behind in ours.
    """

    def __init__(
        self,
        program: Program,
        client: Callable[[], "Client"],
        *,
        jobs: int | None = None,
        max_tokens: int | None = None,
        on_event: Listener | None = None,
        on_print: Callable[[str], object] = to_stderr,
        isolate_python: bool = False,
    ) -> None:
        self.program, self.on_print, self._isolate_python = program, on_print, isolate_python
        self.journal: Journal | None = None
        self.jobs, self.max_tokens = jobs or limits.JOBS, max_tokens
        self.steps = link(program)
        self.import_kinds = {name: each.kind for name, each in program.imports.items()}
        self.skills = {name for name, kind in self.import_kinds.items() if kind in ("prompt", "skill")}
        self.instruction_names = {f"{name}.instructions" for name in self.skills}
        self.tool_pool, self.pure_pool = ThreadPool(self.jobs), ThreadPool(1)
        self._new_client, self._on_event = client, on_event
        self._client: Client | None = None
        self._model_pool: ThreadPool | None = None
        self._schemas: dict[int, Schema] = {}
        self._lock, self._event_lock = threading.RLock(), threading.RLock()
        self._closing = contextlib.ExitStack()
        self._closing.callback(self.tool_pool.close)
        self._closing.callback(self.pure_pool.close)

    def __enter__(self) -> Self:
        if self.import_kinds:
            _ = self.imports  # a missing file is found before anything runs
        return self

    def __exit__(self, *error: object) -> None:
        with self._event_lock:
            self._on_event = None
        self._closing.close()

    def keep_journal(self, path: str, inputs: dict[str, Any] | None) -> None:
        from pipebee.ss.vm.journal import Journal

        self.journal = self._closing.enter_context(contextlib.closing(Journal(path, self.program, inputs)))
        for file in self.imports.instruction_files if self.import_kinds else ():
            self.journal.files.read("read", file)

    def client(self) -> "Client":
        with self._lock:
            self._client = self._client or self._new_client()
            return self._client

    @functools.cached_property
    def imports(self) -> "Imports":
        from pipebee.ss.vm.imports import Imports

        return Imports(self.program, self.client, self._closing, isolate_python=self._isolate_python)

    @property
    def model_pool(self) -> ThreadPool:
        with self._lock:
            if self._model_pool is None:
                self._model_pool = ThreadPool(self.client().jobs(self.client().model()))
                self._closing.callback(self._model_pool.close)
            return self._model_pool

    def schema(self, instruction: Infer) -> "Schema | None":
        """The schema of an INFER's answer, unless that is plain text."""
        if instruction.shape is None or instruction.shape in ("string", "str"):
            return None
        from pipebee.ss.vm.answers import answer_schema

        with self._lock:
            if id(instruction) not in self._schemas:
                self._schemas[id(instruction)] = answer_schema(instruction.shape)
            return self._schemas[id(instruction)]

    def emit(self, event: Event) -> None:
        with self._event_lock:
            if self._on_event:
                self._on_event(event.record())

    def usage(self) -> dict[str, Any]:
        """What all runs have used."""
        return used_by(self._client)
