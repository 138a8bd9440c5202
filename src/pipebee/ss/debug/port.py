"""A loopback port. Whoever is let in can run code or read registers, so it is for our own user's editors only."""

import contextlib
import os
import select
import signal
import socket
import sys
from collections.abc import Callable, Generator

from pipebee.core import limits
from pipebee.core.errors import UsageError
from pipebee.ss.debug.transport import DapTransport

Say = Callable[[str], object]

_HOST = "127.0.0.1"


def editors(port: int, say: Say) -> Generator[tuple[DapTransport, socket.socket], None, None]:
    """Each connection that opens with a DAP message. Others are closed unanswered, and a silent one holds up none."""
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise UsageError(f"cannot listen on {_HOST}:{port}: {os.strerror(error.errno or 0)}; try port 0") from None
    silent: list[socket.socket] = []
    try:
        say(f"waiting for a debugger at {_HOST}:{listener.getsockname()[1]}")
        while True:
            ready = select.select([*silent, listener], [], [])[0][0]
            if ready is listener:
                with contextlib.suppress(ConnectionError):
                    silent.append(listener.accept()[0])
                if len(silent) > limits.DAP_SILENT_CONNECTIONS:
                    silent.pop(0).close()
                continue
            silent.remove(ready)
            if transport := _greeted(ready, say):
                yield transport, ready
    finally:
        for each in (listener, *silent):
            each.close()


def _greeted(connection: socket.socket, say: Say) -> DapTransport | None:
    reading = connection.makefile("rb")
    try:
        connection.settimeout(limits.DAP_GREETING_SECONDS)
        if (transport := DapTransport(reading, connection.fileno())).greet():
            _check_owner(connection)
            connection.settimeout(None)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # an event follows hard on its response
            return transport
    except (UsageError, OSError) as error:
        say(f"refused a connection: {error}")
    reading.close()
    connection.close()
    return None


def _check_owner(connection: socket.socket) -> None:
    """Linux tells who has the other end. One that is closed already has the inode 0, and belongs to nobody."""
    if sys.platform == "linux":
        ends = [
            f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
            for host, port in (connection.getpeername(), connection.getsockname())
        ]
        for table in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):  # Java connects from IPv6 sockets
            with open(table) as rows:
                for row in map(str.split, rows):
                    if [end[-13:] for end in row[1:3]] == ends and row[9] != "0" and int(row[7]) in (0, os.geteuid()):
                        return
        raise UsageError("it is not from this user")


def forked(port: int, say: Say) -> DapTransport:
    """Serve until interrupted. It returns only in a child, once for each editor, which so has a process to itself."""
    parent, children = os.getpid(), set[int]()

    def collect(*_: object) -> None:
        with contextlib.suppress(ChildProcessError):
            while child := os.waitpid(-1, os.WNOHANG)[0]:
                children.discard(child)

    signal.signal(signal.SIGCHLD, collect)
    try:
        with contextlib.closing(editors(port, say)) as arriving:
            while True:
                transport, connection = next(arriving)
                if not (child := os.fork()):
                    return transport
                children.add(child)
                os.close(connection.detach())
    finally:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for child in children if os.getpid() == parent else ():
            with contextlib.suppress(ChildProcessError):
                if not os.waitpid(child, os.WNOHANG)[0]:
                    os.kill(child, signal.SIGTERM)
                    os.waitpid(child, 0)
