"""The host of a program's runs: the client, imports, threads, the journal and the listener."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from pipebee.core import limits
from pipebee.core.errors import UsageError
from pipebee.core.parallel import ThreadPool
from pipebee.core.text import escape_controls
from pipebee.ss.errors import DecodeError, with_location
from pipebee.ss.events import Event, Listener
from pipebee.ss.language.ir import Program
from pipebee.ss.language.nodes import Call, Infer
from pipebee.ss.language.signatures import WRITES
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
    With `python_variables`, each Python file is run in a process of its own, which has these added to its
    environment, so that it leaves nothing behind in ours.
    `importers` are the paths of the imported scripts that led to this one. `scripts` has a host for each that it calls.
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
        python_variables: Mapping[str, str] | None = None,
        importers: tuple[str, ...] = (),
    ) -> None:
        self.program, self.on_print, self._python_variables = program, on_print, python_variables
        self.journal: Journal | None = None
        self.jobs, self.max_tokens = jobs or limits.JOBS, max_tokens
        self.steps = link(program)
        self.import_kinds = {name: each.kind for name, each in program.imports.items()}
        self.skills = {name for name, kind in self.import_kinds.items() if kind in ("prompt", "skill")}
        self.instruction_names = {f"{name}.instructions" for name in self.skills}
        self.tool_pool, self.pure_pool = ThreadPool(self.jobs), ThreadPool(1)
        self._new_client, self._on_event = client, on_event
        self._client: Client | None = None
        self.importers = importers
        self.scripts: dict[str, Host] = {}
        self._model_pools: dict[str, ThreadPool] = {}
        self._schemas: dict[int, Schema] = {}
        self._lock, self._event_lock = threading.RLock(), threading.RLock()
        self._closing = contextlib.ExitStack()
        self._closing.callback(self.tool_pool.close)
        self._closing.callback(self.pure_pool.close)

    def __enter__(self) -> Self:
        if self.import_kinds:
            _ = self.imports  # a missing file is found before anything runs
        for call in self._calls():
            if self.import_kinds.get(call.name.partition(".")[0]) == "script":
                try:
                    self._open_script(call)
                except DecodeError:
                    raise
                except UsageError as error:
                    raise with_location(error, self.program.source, [("", call.line)]) from None
        return self

    def _calls(self) -> list[Call]:
        """The calls to built-ins and imports."""
        functions = self.program.functions
        return [each for each in self.program.instructions if isinstance(each, Call) and each.name not in functions]

    def _open_script(self, call: Call) -> None:
        from pipebee.ss.language.decode import load
        from pipebee.ss.vm.imported_scripts import program_for

        path = os.path.realpath(self.imports.source(call.name.partition(".")[0]))
        if path in self.importers:
            raise UsageError(f"{os.path.basename(path)} imports itself; move what is shared to a script of its own")
        program = program_for(call, load(path))
        if call.name not in self.scripts:
            host = Host(
                program,
                self.client,
                jobs=self.jobs,
                max_tokens=self.max_tokens,
                on_print=self.on_print,
                python_variables=self._python_variables,
                importers=(*self.importers, path),
            )
            self.scripts[call.name] = self._closing.enter_context(host)

    def only_reads(self, name: str) -> bool:
        """Whether a call to an import is known to have no effect."""
        return not self.scripts[name].has_effects if name in self.scripts else self.imports.only_reads(name)

    @property
    def has_effects(self) -> bool:
        """Whether the program may write, print or call a tool that is not read-only."""
        return any(each.path for each in self.program.outputs) or any(
            not self.only_reads(call.name)
            if call.name.partition(".")[0] in self.import_kinds
            else call.name in (*WRITES, "print")
            for call in self._calls()
        )

    def __exit__(self, *error: object) -> None:
        with self._event_lock:
            self._on_event = None
        self._closing.close()

    def keep_journal(self, path: str, inputs: dict[str, Any] | None) -> None:
        from pipebee.ss.vm.journal import Journal

        self._use_journal(self._closing.enter_context(contextlib.closing(Journal(path, self.program, inputs))))

    def _use_journal(self, journal: "Journal") -> None:
        self.journal = journal
        for file in self.imports.source_files if self.import_kinds else ():
            journal.files.read("read", file)
        for host in self.scripts.values():
            host._use_journal(journal)

    def client(self) -> "Client":
        with self._lock:
            self._client = self._client or self._new_client()
            return self._client

    @functools.cached_property
    def imports(self) -> "Imports":
        from pipebee.ss.vm.imports import Imports

        return Imports(self.program, self.client, self._closing, python_variables=self._python_variables)

    def model_pool(self, spec: str) -> ThreadPool:
        """The threads that ask a model; "" is that of the run."""
        with self._lock:
            if spec not in self._model_pools:
                self._model_pools[spec] = ThreadPool(self.client().jobs(self.client().model(spec or None)))
                self._closing.callback(self._model_pools[spec].close)
            return self._model_pools[spec]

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
