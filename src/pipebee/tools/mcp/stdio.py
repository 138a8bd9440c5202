"""A stdio server's process. It starts before the SDK is imported, so that the two load side by side."""

import collections
import threading
from collections.abc import Callable

from pipebee.core import limits
from pipebee.core.process import LineChild, LineTooLong, third_party_environment
from pipebee.tools.mcp.servers import Server


class ServerProcess(LineChild):
    """A running stdio server. `on_log` gets each line of its standard error that is not blank."""

    def __init__(self, server: Server, on_log: Callable[[str], None] | None) -> None:
        self._recent_log: collections.deque[str] = collections.deque(maxlen=4)
        self._on_log = on_log
        self._fault = ""
        self._on_line: Callable[[bytes], object] | None = None
        super().__init__(server.argv, {**third_party_environment(), **server.env}, server.cwd, self._log)

    def listen(self, on_line: Callable[[bytes], object]) -> None:
        """Give `on_line` each line from now on, from a thread, and at the end an empty one."""
        was_listening, self._on_line = self._on_line is not None, on_line

        def deliver(line: bytes) -> None:
            assert self._on_line
            self._on_line(line)

        def read() -> None:
            try:
                while line := self.receive():
                    deliver(line)
            except LineTooLong:
                self._fault = f"a message is over the limit of {limits.REPLY_BYTES // limits.MIB} MiB"
            deliver(b"")

        if not was_listening:
            threading.Thread(target=read, daemon=True).start()

    def exit_reason(self) -> str:
        """Why the server is gone, as far as can be told."""
        self.log_reader.join(limits.STOP_SECONDS)
        status = "closed its output" if self.poll() is None else f"exited with status {self.returncode}"
        return self._fault or f"it {status}" + (f": {' | '.join(self._recent_log)}" if self._recent_log else "")

    def _log(self, line: str) -> None:
        if text := line.strip():
            self._recent_log.append(text[:200])
            if self._on_log:
                self._on_log(text)
