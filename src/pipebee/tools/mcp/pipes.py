"""A stdio server's process. It starts before the SDK is imported, so that the two load side by side."""

import collections
import contextlib
import os
import queue
import subprocess
import threading
from collections.abc import Callable

from pipebee.core import limits
from pipebee.core.process import Child, minimal_environment
from pipebee.tools.mcp.servers import Server

# How to reach the network, which uvx, npx and many servers need.
_NETWORK = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")


class Pipes:
    """Lines to and from the server. `on_log` gets each line of its standard error."""

    def __init__(self, server: Server, on_log: Callable[[str], None] | None) -> None:
        network = {name: value for name, value in os.environ.items() if name.upper() in _NETWORK}
        self._child = Child(
            server.argv, subprocess.PIPE, {**minimal_environment(), **network, **server.env}, server.cwd
        )
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._log: collections.deque[str] = collections.deque(maxlen=4)
        self._on_log = on_log
        self._fault = ""
        self._logging = _thread(self._read_log)
        _thread(self._write)
        _thread(self._watch)

    def send(self, line: bytes) -> None:
        self._outgoing.put(line)

    def listen(self, on_line: Callable[[bytes], object]) -> None:
        """Give `on_line` each line, and at the end an empty one."""

        def read() -> None:
            assert self._child.stdout
            with self._child.stdout as lines:
                while line := lines.readline(limits.REPLY_BYTES + 1):
                    if len(line) > limits.REPLY_BYTES:
                        self._fault = f"a message is over the limit of {limits.REPLY_BYTES // limits.MIB} MiB"
                        break
                    on_line(line)
            on_line(b"")

        _thread(read)

    def last_words(self) -> str:
        """Why the server is gone, as far as can be told."""
        self._logging.join(limits.STOP_SECONDS)
        status = "closed its output" if self._child.poll() is None else f"exited with status {self._child.returncode}"
        return self._fault or f"it {status}" + (f": {' | '.join(self._log)}" if self._log else "")

    def close(self) -> None:
        self._outgoing.put(None)
        self._child.stop(limits.STOP_SECONDS)

    def _write(self) -> None:
        assert self._child.stdin
        with contextlib.suppress(OSError), self._child.stdin as pipe:
            while (line := self._outgoing.get()) is not None:
                pipe.write(line)
                pipe.flush()

    def _read_log(self) -> None:
        assert self._child.stderr
        with self._child.stderr as lines:
            while line := lines.readline(2000):
                if text := line.decode(errors="replace").strip():
                    self._log.append(text[:200])
                    if self._on_log:
                        self._on_log(text)

    def _watch(self) -> None:
        """When the server dies, end what it started, or a child that holds its pipes would keep us waiting."""
        self._child.wait()
        self._child.stop()


def _thread(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    return thread
