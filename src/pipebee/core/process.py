"""Child processes. Each leads a group of its own, and none outlives us."""

import atexit
import contextlib
import contextvars
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import UsageError, path_error

_PLAIN_NAMES = (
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
_POLL_SECONDS = 0.05

CHILD_VARIABLES: contextvars.ContextVar[Mapping[str, str] | None] = contextvars.ContextVar("handed_down", default=None)
"""Variables that every child started in this context gets, whatever else its environment holds."""

_children: set["Child"] = set()
_starting = threading.Lock()
_ending = threading.Event()


def minimal_environment() -> dict[str, str]:
    """What a program needs to run, and to stay within our budget: no keys."""
    return {
        name: value for name, value in os.environ.items() if name in _PLAIN_NAMES or name.startswith(("LC_", "XDG_"))
    }


@dataclass
class Finished:
    """`cut_short` says why we stopped waiting, if we did. `reply` is a line from a side channel."""

    status: int | None
    out: str
    err: str
    reply: str
    cut_short: str


class Child(subprocess.Popen[bytes]):
    """A process with pipes on its output. Raises UsageError if it cannot start."""

    def __init__(self, argv: Sequence[str], stdin: Any, env: Mapping[str, str] | None, cwd: str | None) -> None:
        env = {**(os.environ if env is None else env), **(CHILD_VARIABLES.get() or {})}
        with _starting:
            if _ending.is_set():
                raise UsageError("the run has ended")
            try:
                pipe = subprocess.PIPE
                super().__init__(argv, stdin=stdin, stdout=pipe, stderr=pipe, env=env, cwd=cwd, start_new_session=True)
            except (OSError, ValueError) as error:
                cause = f"{error.filename or argv[0]}: {error.strerror}" if isinstance(error, OSError) else error
                raise UsageError(f"cannot run {cause}") from None
            _children.add(self)

    def collect(self, seconds: float, most_bytes: int, channel: Any = None, *, patient: bool = False) -> Finished:
        """Gather output until the process ends or sends a line on `channel`, within a time and a size.

        If `patient`, also wait for whatever it has started and given its output, like the `sort` of `tee >(sort)`.
        """
        collected = [bytearray(), bytearray(), reply := bytearray()]
        deadline, cut_short = time.monotonic() + seconds, ""
        with selectors.PollSelector() as pipes:
            for pipe, gathered in zip((self.stdout, self.stderr, channel), collected, strict=True):
                if pipe:
                    pipes.register(pipe, selectors.EVENT_READ, gathered)
            while not cut_short:
                is_over = reply.endswith(b"\n") or (self.poll() is not None and not (patient and pipes.get_map()))
                ready = pipes.select(0 if is_over else _POLL_SECONDS if pipes.get_map() else 0.001)
                for key, _ in ready:
                    key.data.extend(chunk := os.read(key.fd, 1 << 16))
                    if not chunk:
                        pipes.unregister(key.fileobj)
                if sum(map(len, collected)) > most_bytes:
                    cut_short = f"stopped after {most_bytes:,} bytes of output"
                elif is_over and not ready:
                    break
                elif time.monotonic() > deadline:
                    cut_short = f"stopped after {seconds:g} s"
        texts = [each[:most_bytes].decode(errors="replace") for each in collected]
        return Finished(self.returncode, texts[0], texts[1], texts[2], cut_short)

    def stop(self, patience_seconds: float = 0) -> None:
        """Wait, then ask the group to end, then end it."""
        _stop([self] if self in _children else [], patience_seconds)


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
    """Whether this process is on its way out, and is stopping its children."""
    return _ending.is_set()


@atexit.register
def stop_all() -> None:
    with _starting:
        _ending.set()
    _stop(list(_children), 0)


os.register_at_fork(after_in_child=_children.clear)


def run_bounded(
    argv: Sequence[str],
    seconds: float,
    *,
    text: str = "",
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    most_bytes: int = limits.TOOL_OUTPUT_BYTES,
    patient: bool = False,
) -> Finished:
    """Run a command with `text` as its input, within a time and an amount of output."""
    import tempfile

    with tempfile.TemporaryFile() as stdin:
        stdin.write(text.encode(errors="replace"))
        stdin.seek(0)
        child = Child(argv, stdin, env, cwd)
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
