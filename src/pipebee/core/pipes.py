"""Non-blocking I/O on the pipes of a child process, so that a full pipe never blocks either side."""

import os
import select
import threading
from collections.abc import Sequence
from typing import Any

_CHUNK_BYTES = 1 << 16


class Pipes:
    """Collects what arrives on each of `readers` in `received`, and sends to `writer`. They are files or sockets.

    Any thread may send or close. One thread at a time calls `transfer`.
    """

    def __init__(self, readers: Sequence[Any], writer: Any = None) -> None:
        self.received = [bytearray() for _ in readers]
        self._open = {pipe.fileno(): data for pipe, data in zip(readers, self.received, strict=True) if pipe}
        self._readers, self._writer = readers, writer
        self._unsent = bytearray()
        self._reading, self._writing = threading.Lock(), threading.Lock()
        self._is_closing = False
        if writer:
            self._writer_fd = writer.fileno()
            os.set_blocking(self._writer_fd, False)

    @property
    def is_open(self) -> bool:
        """Whether more may arrive."""
        return bool(self._open) and not self._is_closing

    def send(self, data: bytes) -> None:
        """Write as much as the pipe has room for. The rest is written during `transfer`."""
        with self._writing:
            self._unsent += data
            try:
                del self._unsent[: os.write(self._writer.fileno(), self._unsent)]
            except BlockingIOError:
                pass
            except (OSError, ValueError):  # the child no longer reads, but it may have answered
                self._unsent.clear()

    def transfer(self, seconds: float) -> bool:
        """Wait up to `seconds` for a pipe to be ready, and move what can be moved. Returns whether any was read."""
        with self._reading:
            poll = select.poll()
            for fd in self._open:
                poll.register(fd, select.POLLIN)
            if self._unsent:  # a socket is both read and written
                poll.register(self._writer_fd, select.POLLOUT | (select.POLLIN if self._writer_fd in self._open else 0))
            readable = [fd for fd, events in poll.poll(seconds * 1000) if fd in self._open and events != select.POLLOUT]
            for fd in readable:
                try:
                    chunk = os.read(fd, _CHUNK_BYTES)
                except ConnectionResetError:  # the child ended before it had read all of a socket
                    chunk = b""
                self._open[fd] += chunk
                if not chunk:
                    del self._open[fd]
        if self._unsent:
            self.send(b"")
        return bool(readable)

    def close_writer(self) -> None:
        with self._writing:
            self._writer.close()

    def close_readers(self) -> None:
        self._is_closing = True  # tells the thread that is reading to stop, and so to release the lock
        with self._reading:
            self._open.clear()
            for pipe in self._readers:
                pipe.close()
