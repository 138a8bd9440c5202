"""Attach sessions: a run waits for an editor. The command line has chosen its script, inputs and budget."""

import contextlib
import os
import socket
from typing import Any

from pipebee.core import jsonio, limits
from pipebee.core.errors import UsageError
from pipebee.ss.debug.port import Say, editors
from pipebee.ss.debug.session import Session, script_path
from pipebee.ss.debug.transport import DapTransport, Message, field
from pipebee.ss.language.ir import Program
from pipebee.ss.vm.host import Host
from pipebee.ss.vm.machine import RunOutcome


class _Attaching(Session):
    def __init__(self, transport: DapTransport, program: Program) -> None:
        super().__init__(transport)
        self._program = program

    def program_for(self, request: str, arguments: Message) -> Program:
        """A launch is taken as well, since that is what an editor sends to a "debugServer"."""
        named, own = field(arguments, "program", str, ""), script_path(self._program)
        named = named and os.path.join(field(arguments, "cwd", str, ""), named)
        if named and own and os.path.realpath(named) != os.path.realpath(own):
            raise UsageError(f"this port runs {own}; to launch another script, use ss-debug")
        return self._program


def run_attached(host: Host, inputs: dict[str, Any], port: int, say: Say) -> RunOutcome:
    """As `Machine.run`, under the first editor that gets as far as starting the script."""
    with contextlib.closing(editors(port, say)) as arriving:
        for transport, connection in arriving:
            if (session := _Attaching(transport, host.program)).start():
                break
            _disconnect(session, connection)
    on_print = host.on_print

    def print_to_both(text: str) -> None:
        on_print(text)
        session.say(text, "stderr")

    host.on_print = print_to_both
    try:
        with session.reporting():
            outcome = session.run(host, inputs)
            session.say(jsonio.as_text(outcome.record()), "stdout")
            return outcome
    finally:
        _disconnect(session, connection)


def _disconnect(session: Session, connection: socket.socket) -> None:
    with contextlib.suppress(UsageError):
        session.wait_for_disconnect(limits.DAP_PARTING_SECONDS)
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
