"""The standard streams, taken away from a script and its tools, since the protocol may be on them."""

import codecs
import contextlib
import io
import os
import select
import sys
import threading
from collections.abc import Callable, Iterator

from pipebee.ss.debug.transport import DapTransport


def stdio_transport() -> DapTransport:
    """On copies of standard input and output, which no child inherits."""
    return DapTransport(os.fdopen(os.dup(0), "rb"), os.dup(1))


class Capture:
    """While it is `in_place`, standard input is empty, and `write(text, stream)` gets what anything prints."""

    def __init__(self, write: Callable[[str, str], None]) -> None:
        self._write, self._lock = write, threading.Lock()
        self._pipes: dict[int, tuple[str, codecs.IncrementalDecoder]] = {}

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        """Afterwards both outputs go to the real standard error, for a tool's exit handlers."""
        errors = os.dup(2)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        for fd, name in ((1, "stdout"), (2, "stderr")):
            out, into = os.pipe()
            os.dup2(into, fd)  # `into` stays open, so that the pipe never ends
            self._pipes[out] = name, codecs.getincrementaldecoder("utf-8")("replace")
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)
        threading.Thread(target=self._pump, daemon=True).start()
        try:
            yield
        finally:
            for fd in (1, 2):
                os.dup2(errors, fd)

    def flush(self) -> None:
        """Pass on what has been printed by now, so that it comes before whatever is said next."""
        with contextlib.suppress(ValueError):  # a tool may have closed it
            sys.stdout.flush()
        self._drain()

    def _pump(self) -> None:
        while select.select(list(self._pipes), [], []):
            self._drain()

    def _drain(self) -> None:
        with self._lock:
            for fd in select.select(list(self._pipes), [], [], 0)[0]:
                name, decoder = self._pipes[fd]
                if text := decoder.decode(os.read(fd, 1 << 20)):
                    self._write(text, name)
