"""A debug session. A thread answers the editor's requests, while the main thread runs the script."""

import contextlib
import functools
import math
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import EXIT_INTERRUPTED, PipebeeError, UsageError
from pipebee.core.text import escape_controls
from pipebee.ss.debug.breakpoints import Breakpoint, Breakpoints
from pipebee.ss.debug.stepper import Stepper
from pipebee.ss.debug.transport import DapTransport, Message, field
from pipebee.ss.errors import RunError, Stopped
from pipebee.ss.language.ir import Program
from pipebee.ss.vm.host import Host
from pipebee.ss.vm.machine import Machine, RunOutcome

_THREAD = 1
_CAPABILITIES = {
    "supportsConfigurationDoneRequest": True,
    "supportsConditionalBreakpoints": True,
    "supportsHitConditionalBreakpoints": True,
    "supportsLogPoints": True,
    "supportsEvaluateForHovers": True,
    "supportsClipboardContext": True,
    "supportsSetVariable": True,
    "supportsExceptionInfoRequest": True,
    "supportsDelayedStackTraceLoading": True,
    "supportsTerminateRequest": True,
    "supportTerminateDebuggee": True,
    "exceptionBreakpointFilters": [{"filter": "error", "label": "Errors", "default": True}],
}


def script_path(program: Program) -> str:
    """The file that a program was decoded from, perhaps in another working folder; "" if there is none."""
    for path in (os.path.abspath(program.source), os.path.join(program.folder, os.path.basename(program.source))):
        if os.path.isfile(path) and os.path.dirname(os.path.realpath(path)) == os.path.realpath(program.folder):
            return path
    return ""


class Session:
    """The handlers for an editor's requests. A subclass says in `program_for` what a launch or attach request runs."""

    def __init__(self, transport: DapTransport) -> None:
        self._transport = transport
        self._breakpoints = Breakpoints(lambda text, line: self.say(text, line=line))
        self._stepper = Stepper(self._breakpoints, self._announce)
        self._source: Message = {}
        self._machine: Machine | None = None
        self._fault: PipebeeError | None = None
        self._line_shift = self._column_shift = 0
        self._is_configured = self._is_attached = self._is_stopping = self._is_plain_run = False
        self._ready, self._ended, self._left = threading.Event(), threading.Event(), threading.Event()
        self._answering = threading.Lock()
        self._afterwards: list[Callable[[], object]] = []  # what must not be seen before the response
        self._handlers: dict[str, Callable[[Message], Message | None]] = {
            "initialize": self._initialize,
            "launch": functools.partial(self._begin, "launch"),
            "attach": functools.partial(self._begin, "attach"),
            "configurationDone": self._configuration_done,
            "setBreakpoints": self._set_breakpoints,
            "setExceptionBreakpoints": self._set_exception_breakpoints,
            "threads": lambda _: {"threads": [{"id": _THREAD, "name": self._source.get("name", "script")}]},
            "stackTrace": self._stack_trace,
            "scopes": lambda arguments: self._stepper.view.scopes(arguments),
            "variables": lambda arguments: self._stepper.view.variables(arguments),
            "evaluate": lambda arguments: self._stepper.view.evaluate(arguments),
            "setVariable": lambda arguments: self._stepper.view.set_variable(arguments),
            "exceptionInfo": self._exception_info,
            "continue": lambda _: self._resume(None),
            "next": lambda _: self._resume(0),
            "stepIn": lambda _: self._resume(math.inf),
            "stepOut": lambda _: self._resume(-1),
            "pause": lambda _: self._stepper.pause(),
            "terminate": lambda _: self._afterwards.append(self._stop),
            "disconnect": self._disconnect,
        }

    def program_for(self, request: str, arguments: Message) -> Program:
        raise NotImplementedError

    def flush(self) -> None:
        """For a subclass: send what has been printed so far."""

    def start(self) -> bool:
        """Answer requests from now on. Returns when the script is to run, or False if it is not."""
        threading.Thread(target=self._serve, daemon=True).start()
        self._ready.wait()
        if self._is_stopping:
            self._ended.set()
            self._transport.event("terminated")
        return not self._is_stopping

    def run(self, host: Host, inputs: dict[str, Any]) -> RunOutcome:
        """As `Machine.run`. Without debugging there are no hooks, so calls go in parallel."""
        hooks: dict[str, Any] = {"on_statement": self._stepper.on_statement, "on_error": self._stepper.on_error}
        self._machine = Machine(host, inputs, **({} if self._is_plain_run else hooks))
        if self._is_stopping:
            self._machine.stop()
        return self._machine.run()

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """Around the run: tell the editor how it ended."""
        status = PipebeeError.exit_status
        try:
            yield
            status = 0
        except (Stopped, KeyboardInterrupt):
            status = EXIT_INTERRUPTED
            raise
        except PipebeeError as error:
            self.say(str(error), "stderr", error.line if isinstance(error, RunError) else 0)
            status = error.exit_status
            raise
        finally:
            self._ended.set()
            self.flush()
            self._transport.event("exited", exitCode=status)
            self._transport.event("terminated")

    def wait_for_disconnect(self, seconds: float | None = None) -> None:
        """An editor still has requests after the end. Raises UsageError if it has stopped speaking DAP."""
        self._left.wait(seconds)
        if self._fault:
            raise self._fault

    def say(self, text: str, category: str = "console", line: int = 0) -> None:
        """A line in the editor's console."""
        self.flush()
        place = {"source": self._source, "line": line - self._line_shift} if line and self._source else {}
        self.write(f"{text}\n", category, **place)

    def write(self, text: str, category: str, **place: Any) -> None:
        self._transport.event("output", category=category, output=escape_controls(text), **place)

    def _announce(self, **why: Any) -> None:
        self.flush()
        with self._answering:  # the response to a pause comes before its stop
            self._transport.event("stopped", threadId=_THREAD, allThreadsStopped=True, **why)

    def _serve(self) -> None:
        try:
            for request in self._transport.requests():
                self._answer(request)
                if self._left.is_set():
                    return
        except UsageError as error:
            self._fault = None if self._is_attached else error
        except OSError:
            pass
        self._leave(stop=not self._is_attached)

    def _answer(self, request: Message) -> None:
        try:
            if not (handler := self._handlers.get(command := field(request, "command", str))):
                raise UsageError(f"the request {command} is not supported")
            with self._answering:
                self._transport.answer(request, handler(field(request, "arguments", dict, {})))
        except PipebeeError as error:
            self._transport.refuse(request, escape_controls(str(error)))
        except Exception as error:  # an editor waits for ever for an answer that does not come
            self._transport.refuse(request, escape_controls(f"{type(error).__name__}: {error}"))
        while self._afterwards:
            self._afterwards.pop(0)()

    def _initialize(self, arguments: Message) -> Message:
        if field(arguments, "pathFormat", str, "path") != "path":
            raise UsageError('"pathFormat" must be "path"')
        self._line_shift = int(not field(arguments, "linesStartAt1", bool, True))
        self._column_shift = int(not field(arguments, "columnsStartAt1", bool, True))
        self._afterwards.append(lambda: self._transport.event("initialized"))
        return _CAPABILITIES

    def _begin(self, request: str, arguments: Message) -> None:
        if self._source or self._is_stopping:
            raise UsageError("a session has one run; start another session")
        at_entry, self._is_plain_run = (field(arguments, name, bool, False) for name in ("stopOnEntry", "noDebug"))
        program = self.program_for(request, arguments)
        path, self._is_attached = script_path(program), request == "attach"
        self._source = {"name": os.path.basename(program.source), **({"path": path} if path else {})}
        for point in self._breakpoints.bind(program, path):
            self._transport.event("breakpoint", reason="changed", breakpoint=self._described(point))
        if at_entry:
            self._stepper.pause("entry")
        if self._is_configured:
            self._afterwards.append(self._ready.set)

    def _configuration_done(self, arguments: Message) -> None:
        self._is_configured = True
        if self._source:
            self._afterwards.append(self._ready.set)

    def _set_breakpoints(self, arguments: Message) -> Message:
        path = field(field(arguments, "source", dict), "path", str)
        asked = field(arguments, "breakpoints", list, [{"line": line} for line in field(arguments, "lines", list, [])])
        return {"breakpoints": list(map(self._described, self._breakpoints.replace(path, asked, self._line_shift)))}

    def _described(self, point: Breakpoint) -> Message:
        fault = {"message": point.fault} if point.fault else {}
        return {"id": point.id, "verified": not fault, "line": point.line - self._line_shift, **fault}

    def _set_exception_breakpoints(self, arguments: Message) -> None:
        self._stepper.stops_on_error = any(field(arguments, name, list, []) for name in ("filters", "filterOptions"))

    def _stack_trace(self, arguments: Message) -> Message:
        frames = [
            {
                "id": number,
                "name": f"%{frame.function}" if frame.function else "(top level)",
                "source": self._source,
                "line": frame.line - self._line_shift,
                "column": 1 - self._column_shift,
            }
            for number, frame in enumerate(self._stepper.view.frames, 1)
        ]
        wanted = frames[field(arguments, "startFrame", int, 0) :][: field(arguments, "levels", int, 0) or None]
        return {"stackFrames": wanted, "totalFrames": len(frames)}

    def _exception_info(self, arguments: Message) -> Message:
        if not (error := self._stepper.error):
            raise UsageError("the script has not failed")
        return {"exceptionId": type(error).__name__, "description": escape_controls(str(error)), "breakMode": "always"}

    def _resume(self, deeper: float | None) -> Message | None:
        _ = self._stepper.view  # refused unless it is stopped
        self._afterwards.append(lambda: self._stepper.resume(deeper))
        return {"allThreadsContinued": True} if deeper is None else None

    def _disconnect(self, arguments: Message) -> None:
        stop = field(arguments, "terminateDebuggee", bool, not self._is_attached)
        self._afterwards.append(lambda: self._leave(stop=stop))

    def _leave(self, *, stop: bool) -> None:
        """A run that has not begun never does."""
        if stop or not self._ready.is_set():
            self._stop()
        self._stepper.release()
        self._left.set()

    def _stop(self) -> None:
        self._is_stopping = True
        if self._machine:
            self._machine.stop()
        self._stepper.release()
        self._ready.set()
        # The machine's own thread may be stuck in a read, or waiting for a server to start.
        if not self._ended.wait(limits.DAP_PARTING_SECONDS):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
