"""Child processes. Each has its own process group, and all are stopped when this process ends."""

import contextlib
import contextvars
import fnmatch
import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipebee.core import limits, shutdown
from pipebee.core.errors import UsageError, path_error
from pipebee.core.pipes import Pipes

_INHERITED_VARIABLES = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TZ",
    "TMPDIR",
    "LANG",
    "PIPEBEE_HOME",
    "PIPEBEE_BUDGET",
)
# How to reach the network, and our own settings, which a skill or a server needs to call pipebee.
_SETTING = re.compile(
    r"(?i:(HTTPS?|ALL|NO)_PROXY)|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|REQUESTS_CA_BUNDLE|VIRTUAL_ENV|CONDA_PREFIX"
    r"|(AI|PIPEBEE)_(?!.*(KEY|TOKEN|SECRET|PASSWORD)).*|HF_HOME|HF_HUB_OFFLINE|OLLAMA_HOST"
    r"|(OPENAI|ANTHROPIC|GOOGLE_GEMINI)_BASE_URL"
)
_POLL_SECONDS = 0.02
_LOG_LINE_BYTES = 2000

CHILD_VARIABLES: contextvars.ContextVar[Mapping[str, str] | None] = contextvars.ContextVar("child_vars", default=None)
"""Variables that every child started in this context gets, whatever else its environment holds."""

_children: set["Child"] = set()
_starting = threading.Lock()
_ending = threading.Event()


def minimal_environment() -> dict[str, str]:
    """The variables that a program needs to run and to share our budget, without any API keys."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in _INHERITED_VARIABLES or name.startswith(("LC_", "XDG_"))
    }


def third_party_environment() -> dict[str, str]:
    """The environment of code that may be a stranger's: a skill or a stdio server.

    It has no keys, but for the variables that the user names in PIPEBEE_PASS_ENV.
    """
    globs = os.environ.get("PIPEBEE_PASS_ENV", "").replace(",", " ").split()
    return minimal_environment() | {
        name: value
        for name, value in os.environ.items()
        if _SETTING.fullmatch(name) or any(fnmatch.fnmatchcase(name, glob) for glob in globs)
    }


@dataclass
class Finished:
    """The output of a child. `cut_short` says why we stopped waiting, if we did. `reply` came on a side channel."""

    status: int | None
    out: str
    err: str
    reply: str
    cut_short: str


class Child(subprocess.Popen[bytes]):
    """A process with pipes on its output. Raises UsageError if it cannot start."""

    def __init__(
        self,
        argv: Sequence[str],
        stdin: Any,
        env: Mapping[str, str] | None,
        cwd: str | None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        env = {**(os.environ if env is None else env), **(CHILD_VARIABLES.get() or {})}
        with _starting:
            if _ending.is_set():
                raise UsageError("the run has ended")
            try:
                pipe = subprocess.PIPE
                super().__init__(
                    argv,
                    stdin=stdin,
                    stdout=pipe,
                    stderr=pipe,
                    env=env,
                    cwd=cwd,
                    start_new_session=True,
                    pass_fds=pass_fds,
                )
            except (OSError, ValueError) as error:
                cause = f"{error.filename or argv[0]}: {error.strerror}" if isinstance(error, OSError) else error
                raise UsageError(f"cannot run {cause}") from None
            _children.add(self)

    def collect(
        self, seconds: float, most_bytes: int, channel: Any = None, request: bytes = b"", *, patient: bool = False
    ) -> Finished:
        """Gather output, within a time and a size, until the process ends or answers `request` on socket `channel`.

        If `patient`, also wait for whatever it has started and given its output, like the `sort` of `tee >(sort)`.
        """
        pipes = Pipes([self.stdout, self.stderr, channel], channel)
        if channel:
            pipes.send(request + b"\n")
        deadline, cut_short = time.monotonic() + seconds, ""
        while not cut_short:
            has_replied = pipes.received[-1].endswith(b"\n")
            is_over = has_replied or (self.poll() is not None and not (patient and pipes.is_open))
            has_read = pipes.transfer(0 if is_over else _POLL_SECONDS if pipes.is_open else 0.001)
            if sum(map(len, pipes.received)) > most_bytes:
                cut_short = f"stopped after {most_bytes:,} bytes of output"
            elif is_over and not has_read:
                break
            elif time.monotonic() > deadline:
                cut_short = f"stopped after {seconds:g} s"
        out, err, reply = (data[:most_bytes].decode(errors="replace") for data in pipes.received)
        return Finished(self.returncode, out, err, reply, cut_short)

    def stop(self, patience_seconds: float = 0) -> None:
        """Wait `patience_seconds` for the process to end, then send its group SIGTERM, and then SIGKILL."""
        _stop([self] if self in _children else [], patience_seconds)


class LineTooLong(Exception):
    """A child wrote a line of more than `limits.REPLY_BYTES`, and has been stopped."""


class LineChild(Child):
    """A long-running process that reads and writes one message a line.

    Any thread may `send`, and one at a time may `receive`. `on_log` gets each line of its standard error.
    """

    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str] | None, cwd: str | None, on_log: Callable[[str], object]
    ) -> None:
        super().__init__(argv, subprocess.PIPE, env, cwd)
        self._pipes = Pipes([self.stdout], self.stdin)
        self.log_reader = threading.Thread(target=self._read_log, args=[on_log], daemon=True)
        self.log_reader.start()

    def send(self, line: bytes) -> None:
        """Send a line without blocking. What the pipe has no room for is sent during `receive`."""
        self._pipes.send(line + b"\n")

    def receive(self, seconds: float = math.inf) -> bytes:
        """The next line that is not blank, or b"" once the output has ended. Raises TimeoutError or LineTooLong."""
        deadline = time.monotonic() + seconds
        unread, searched = self._pipes.received[0], 0
        while unread or self._pipes.is_open:
            end = unread.find(b"\n", searched)
            if (len(unread) if end < 0 else end) > limits.REPLY_BYTES:
                self.stop()
                raise LineTooLong
            if end >= 0:
                line, searched = bytes(unread[:end]), 0
                del unread[: end + 1]
                if line.strip():
                    return line
            elif not self._pipes.is_open:
                unread += b"\n"
            elif time.monotonic() > deadline:
                raise TimeoutError
            else:
                searched = len(unread)
                self._pipes.transfer(_POLL_SECONDS)
                if self.poll() is not None:
                    self.stop()  # otherwise a process that it started could hold the pipe open
        return b""

    def close(self) -> None:
        """End its input, and stop it unless it then exits by itself."""
        self._pipes.close_writer()
        self.stop(limits.STOP_SECONDS)
        self._pipes.close_readers()

    def _read_log(self, on_log: Callable[[str], object]) -> None:
        assert self.stderr
        with self.stderr as lines:
            while line := lines.readline(_LOG_LINE_BYTES):
                on_log(line.decode(errors="replace").rstrip())


def _stop(children: Sequence[Child], patience_seconds: float) -> None:
    for seconds, number in ((patience_seconds, signal.SIGTERM), (limits.STOP_SECONDS, signal.SIGKILL)):
        deadline = time.monotonic() + seconds
        for child in children:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(max(0, deadline - time.monotonic()))
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, number)
    for child in children:
        child.wait()
        _children.discard(child)


def is_ending() -> bool:
    """Whether this process is exiting, and is stopping its children."""
    return _ending.is_set()


def _stop_all() -> None:
    with _starting:
        _ending.set()
    _stop(list(_children), 0)


shutdown.register(_stop_all)
os.register_at_fork(after_in_child=_children.clear)


def run_bounded(
    argv: Sequence[str],
    seconds: float,
    *,
    text: str = "",
    input_fd: int | None = None,
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    most_bytes: int = limits.TOOL_OUTPUT_BYTES,
    patient: bool = False,
) -> Finished:
    """Run a command with `input_fd` or else `text` as its input, within a time and an amount of output."""
    import tempfile

    with tempfile.TemporaryFile() as stdin:
        stdin.write(text.encode(errors="replace"))
        stdin.seek(0)
        child = Child(argv, stdin if input_fd is None else input_fd, env, cwd)
    with child:
        try:
            finished = child.collect(seconds, most_bytes, patient=patient)
        finally:
            child.stop()
    finished.status = child.returncode
    return finished


def suite_folder() -> str:
    """The folder that holds our commands, whatever PATH says."""
    import sysconfig

    beside = os.path.dirname(os.path.abspath(sys.argv[0]))
    return beside if os.path.isfile(os.path.join(beside, "sched-tick")) else sysconfig.get_path("scripts")


def run_in_foreground(argv: Sequence[str], env: Mapping[str, str]) -> int:
    """Run a command on our standard streams, pass signals on, and return its status as a shell would."""
    try:
        child = subprocess.Popen(argv, env=env, close_fds=False)  # make's job server lives in open descriptors
    except OSError as error:
        raise path_error(argv[0], error) from None
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: child.send_signal(received))
    status = child.wait()
    return 128 - status if status < 0 else status
