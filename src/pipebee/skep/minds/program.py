"""Lines to and from a program, moved by the threads that ask, and never stuck on a full pipe."""

import os
import select
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from pipebee.core import limits
from pipebee.core.process import Child

_POLL_MILLISECONDS = 20


class Lost(Exception):
    """What became of the program."""


class Program:
    """Any thread may `send`, and one at a time `receive`. `on_log` gets each line of its standard error."""

    def __init__(self, argv: Sequence[str], silence_seconds: float, on_log: Callable[[str], None]) -> None:
        self._child = child = Child(argv, subprocess.PIPE, None, None)
        assert child.stdin and child.stdout
        self._input, self._output = child.stdin, child.stdout
        os.set_blocking(self._input.fileno(), False)
        self._silence_seconds = silence_seconds
        self._sending = threading.Lock()
        self._unsent, self._unended = bytearray(), bytearray()
        self._lines: deque[bytes] = deque()
        self._logging = threading.Thread(target=self._log, args=[on_log], daemon=True)
        self._logging.start()

    def send(self, line: bytes) -> None:
        """What the pipe has no room for leaves during `receive`."""
        with self._sending:
            self._unsent += line
            try:
                del self._unsent[: os.write(self._input.fileno(), self._unsent)]
            except BlockingIOError:
                pass
            except (OSError, ValueError):  # it reads no more, but may have answered
                self._unsent.clear()

    def receive(self) -> bytes:
        """The next line that is not blank."""
        deadline = time.monotonic() + self._silence_seconds
        while not self._lines:
            if time.monotonic() > deadline:
                raise Lost(f"was silent for {self._silence_seconds:g} s; have it flush each line, or raise --timeout")
            pipes = select.poll()
            pipes.register(self._output, select.POLLIN)
            if self._unsent:
                pipes.register(self._input, select.POLLOUT)
            ready = dict(pipes.poll(_POLL_MILLISECONDS))
            if self._unsent:
                self.send(b"")
            if self._output.fileno() in ready:
                self._read()
            elif self._child.poll() is not None:
                self._child.stop()  # or what it started would hold the pipe open
        return self._lines.popleft()

    def close(self) -> None:
        with self._sending:
            self._input.close()
        self._child.stop(limits.STOP_SECONDS)
        self._output.close()
        self._logging.join(limits.STOP_SECONDS)

    def _read(self) -> None:
        if not (chunk := os.read(self._output.fileno(), 1 << 16)) and not self._unended:
            self.close()
            raise Lost(f"ended with status {self._child.returncode}, and must answer every line that it reads")
        self._unended += chunk or b"\n"
        if b"\n" in chunk or not chunk:
            *lines, self._unended = self._unended.split(b"\n")
            self._lines += [bytes(line) for line in lines if line.strip()]
        if len(self._unended) > limits.REPLY_BYTES:
            raise Lost(f"wrote a line over the limit of {limits.REPLY_BYTES // limits.MIB} MiB")

    def _log(self, on_log: Callable[[str], None]) -> None:
        assert self._child.stderr
        with self._child.stderr as lines:
            while line := lines.readline(2000):
                on_log(line.decode(errors="replace").rstrip())
