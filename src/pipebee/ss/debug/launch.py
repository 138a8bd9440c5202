"""A session in which the editor names the script. It changes the working folder and streams, so it needs a process."""

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pipebee.core import jsonio
from pipebee.core.errors import PipebeeError, UsageError
from pipebee.ss.debug.session import Session
from pipebee.ss.debug.streams import Capture
from pipebee.ss.debug.transport import DapTransport, Message, field
from pipebee.ss.errors import DecodeError
from pipebee.ss.language.decode import load
from pipebee.ss.language.ir import Program
from pipebee.ss.vm.host import Host
from pipebee.ss.vm.inputs import bind, by_name
from pipebee.ss.vm.progress import Progress

if TYPE_CHECKING:
    from pipebee.llm.client import Client

NewClient = Callable[[str | None, float | None], "Client"]


class LaunchSession(Session):
    """`new_client(model, max_cost)` is called at most once, and only if a model or a tool is needed."""

    def __init__(
        self, transport: DapTransport, new_client: NewClient, *, jobs: int | None, max_tokens: int | None, strict: bool
    ) -> None:
        super().__init__(transport)
        self._new_client, self._jobs, self._strict = new_client, jobs, strict
        self._max_tokens = max_tokens
        self._capture, self._closing = Capture(self.write), contextlib.ExitStack()
        self._client: Client | None = None
        self._model: str | None = None
        self._max_cost: float | None = None
        self._program: Program
        self._inputs: dict[str, Any]

    def serve(self) -> None:
        """Until the editor leaves. How the script ended is the editor's to know, and is not raised."""
        with self._capture.in_place(), self._closing:
            if self.start():
                with contextlib.suppress(PipebeeError), self.reporting(), self._closing:
                    self._run()
            self.wait_for_disconnect()

    def flush(self) -> None:
        self._capture.flush()

    def program_for(self, request: str, arguments: Message) -> Program:
        if request == "attach":
            raise UsageError("ss-debug launches scripts; attach to the port of ss-vm --debug-port")
        path, given = field(arguments, "program", str), field(arguments, "args", list, [])
        named = field(arguments, "inputs", dict, {})
        self._model, self._max_cost = field(arguments, "model", str, None), field(arguments, "maxCost", float, None)
        if self._max_cost is not None and not 0 <= self._max_cost <= 1e9:
            raise UsageError('"maxCost" must be an amount in USD, from 0')
        _enter(field(arguments, "cwd", str, "") or ".", field(arguments, "env", dict, {}))
        try:
            self._program = load(path, None if self._strict else self._the_client)
        except DecodeError as error:
            for problem in error.problems:
                source = {"name": os.path.basename(problem.file), "path": os.path.abspath(problem.file)}
                line = problem.line - self._line_shift
                self.write(f"{problem}\n{problem.excerpt()}\n", "stderr", source=source, line=line)
            raise
        self._inputs = bind(self._program, by_name(self._program, given, named))
        return self._program

    def _the_client(self) -> "Client":
        self._client = self._client or self._closing.enter_context(self._new_client(self._model, self._max_cost))
        return self._client

    def _run(self) -> None:
        progress = Progress(self.say, each_call=True)
        listeners: dict[str, Any] = {"on_event": progress, "on_print": lambda text: self.say(text, "stderr")}
        with Host(self._program, self._the_client, jobs=self._jobs, max_tokens=self._max_tokens, **listeners) as host:
            try:
                self.say(jsonio.as_text(self.run(host, self._inputs).record()), "stdout")
            finally:
                if self._client and any(host.usage().values()):
                    self.say("\n".join([*progress.table(host.usage()), self._client.totals.describe(False)]))


def _enter(folder: str, variables: Message) -> None:
    try:
        os.chdir(os.path.expanduser(folder))
    except OSError as error:
        raise UsageError(f'"cwd": {folder}: {error.strerror}') from None
    for name in variables:
        if (value := field(variables, name, str, None)) is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
