"""Running a skill's function or script, in a child process."""

import contextlib
import dataclasses
import functools
import os
import re
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from pipebee.core import jsonio, limits
from pipebee.core.errors import UsageError
from pipebee.core.process import Child, Finished, run_bounded, third_party_environment
from pipebee.skills.catalog import Skill
from pipebee.skills.targets import find_target
from pipebee.tools import arguments, calls
from pipebee.tools.dependencies import python_for
from pipebee.tools.tool import Tool, ToolResult, outcome

_WORKER = os.path.join(os.path.dirname(__file__), "worker.py")
_INTERPRETERS = {".sh": "bash", ".bash": "bash", ".js": "node", ".mjs": "node", ".rb": "ruby", ".pl": "perl"}


def result_fields(result: ToolResult) -> dict[str, Any]:
    return {"result": result.structured, "text": result.text}


def run_script(
    argv: Sequence[str],
    seconds: float,
    env: Mapping[str, str],
    cwd: str,
    *,
    text: str = "",
    input_fd: int | None = None,
) -> Finished:
    return run_bounded(
        argv,
        seconds,
        text=text,
        input_fd=input_fd,
        env=env,
        cwd=cwd,
        most_bytes=limits.SKILL_OUTPUT_BYTES,
        patient=True,
    )


class Runner:
    """Runs a skill's function or script as a `tool`. A context manager, which reuses workers until it exits.

    The code gets `env` besides a third party's environment, and reads `input_fd` or else nothing.
    `on_log` gets the standard error of each call that goes well.
    """

    def __init__(
        self,
        skill: Skill,
        name: str,
        *,
        seconds: float | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        python: str | None = None,
        input_fd: int | None = None,
        on_log: Callable[[str], object] = lambda text: None,
    ) -> None:
        self._on_log, self._chosen_python, self._input_fd = on_log, python, input_fd
        self._root = skill.folder.root
        self.target = target = find_target(skill, name)
        self.tool = Tool(name, "", target.parameters(), self._call if target.function else self._run_with_flags)
        self._path = skill.folder.resolve(target.script)
        self._seconds = seconds or limits.SKILL_SECONDS
        self._cwd = cwd or skill.working_dir
        own = {"SKILL_DIR": skill.folder.root, "SKILL_WORKING_DIR": skill.working_dir, "PYTHONDONTWRITEBYTECODE": "1"}
        # Scripts are written to run from their skill's folder, where `from scripts.x import y` works.
        own["PYTHONPATH"] = os.pathsep.join(filter(None, [self._root, os.environ.get("PYTHONPATH")]))
        self._env = {**third_party_environment(), **(env or {}), **own, "PYTHONIOENCODING": "utf-8"}
        self._idle_workers: list[tuple[Child, socket.socket]] = []
        os.makedirs(os.path.dirname(skill.working_dir), mode=0o700, exist_ok=True)
        os.makedirs(skill.working_dir, mode=0o700, exist_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        while self._idle_workers:
            _stop_worker(*self._idle_workers.pop(), limits.STOP_SECONDS)

    def run(self, given: Mapping[str, Any] | Sequence[Any] | None) -> ToolResult:
        """Call with named arguments, or with a list: a script's argv, or a function's arguments in order."""
        parameters = self.tool.parameters
        if given is not None and (isinstance(given, str) or not isinstance(given, Mapping | Sequence)):
            raise UsageError("the arguments must be an object or a list")
        if isinstance(given, Sequence):
            if not self.target.function:
                return self._run_script([jsonio.as_text(word) for word in given])
            if len(given) > len(parameters["properties"]):
                raise UsageError(f"{self.tool.name} takes at most {len(parameters['properties'])} arguments")
            given = dict(zip(parameters["properties"], given, strict=False))
        typed = {name: arguments.retyped(name, value, parameters) for name, value in (given or {}).items()}
        return self.tool.call(calls.complete(typed, self.tool))

    @functools.cached_property
    def _python(self) -> str:
        return python_for(self._path, self._root, self._chosen_python)

    def _call(self, given: dict[str, Any]) -> ToolResult:
        assert self.target.function
        positional = [arg.arg for arg in self.target.function.args.posonlyargs]
        request = jsonio.dumps({"function": self.target.function.name, "arguments": given, "positional": positional})
        try:
            child, channel = self._idle_workers.pop()
        except IndexError:
            channel, theirs = socket.socketpair()
            with theirs:
                fds = [] if self._input_fd is None else [self._input_fd]
                child = Child([self._python, _WORKER, self._path, *map(str, fds)], theirs, self._env, self._cwd, fds)
        finished: Finished | None = None
        try:
            finished = child.collect(self._seconds, limits.SKILL_OUTPUT_BYTES, channel, request)
        finally:
            if has_replied := finished and finished.reply.endswith("\n") and not finished.cut_short:
                self._idle_workers.append((child, channel))
            else:
                _stop_worker(child, channel, 0)
        if not has_replied:
            return outcome(finished, ok_statuses=())
        try:
            reply = jsonio.loads(finished.reply.encode())
        except ValueError as error:
            return ToolResult(f"its result is {error}", is_error=True)
        if "error" in reply:
            return outcome(dataclasses.replace(finished, cut_short=reply["error"], out=""))
        self._log(finished)
        result = reply["result"]
        return ToolResult(finished.out.removesuffix("\n") if result is None else jsonio.as_text(result), result)

    def _log(self, finished: Finished) -> None:
        if text := finished.err.strip():
            self._on_log(text)

    def _run_with_flags(self, given: dict[str, Any]) -> ToolResult:
        pairs = [
            (name, item) for name, value in given.items() for item in (value if isinstance(value, list) else [value])
        ]
        set_pairs = [(name, value) for name, value in pairs if value is not None and value is not False]
        return self._run_script(
            [f"--{name}" + ("" if value is True else f"={jsonio.as_text(value)}") for name, value in set_pairs]
        )

    def _run_script(self, argv: list[str]) -> ToolResult:
        command = [*self._interpreter, self._path, *argv]
        finished = run_script(command, self._seconds, self._env, self._cwd, input_fd=self._input_fd)
        if not (result := outcome(finished)).is_error:
            self._log(finished)
        result.structured = result.text = result.text.removesuffix("\n")
        with contextlib.suppress(ValueError):
            result.structured = jsonio.loads(result.text.encode())
        return result

    @functools.cached_property
    def _interpreter(self) -> list[str]:
        """The interpreter, from the name or the #! line, since archives and Windows lose the executable bit."""
        suffix = os.path.splitext(self._path)[1]
        with open(self._path, "rb") as file:
            first = file.readline(256).decode("utf-8-sig", errors="replace")
        if suffix == ".py" or re.match(r"#!.*(python|uv run)", first):
            return [self._python]
        if first.startswith("#!"):
            return first[2:].partition(" #")[0].split()
        if suffix not in _INTERPRETERS and not os.access(self._path, os.X_OK):
            raise UsageError(f"{self.target.script} is not a program; give it a #! line")
        return [_INTERPRETERS[suffix]] if suffix in _INTERPRETERS else []


def _stop_worker(child: Child, channel: socket.socket, patience_seconds: float) -> None:
    channel.close()
    with child:
        child.stop(patience_seconds)
