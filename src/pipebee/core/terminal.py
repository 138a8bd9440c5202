"""Questions for the person at the terminal, whatever standard input and output are."""

import os
import threading

from pipebee.core.text import escape_controls

_asking = threading.Lock()


def is_attended() -> bool:
    """Whether the process has a terminal, and one of its standard streams is on it."""
    if not any(map(os.isatty, range(3))):
        return False
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
    except OSError:
        return False
    return True


def ask(question: str, *, secret: bool = False) -> str | None:
    """The line that the user types, or None after Ctrl-D. Threads take turns."""
    question = escape_controls(question)
    with _asking, open("/dev/tty", "r+b", buffering=0) as terminal:
        if secret:
            import getpass

            try:
                return getpass.getpass(question)
            except EOFError:
                return None
        terminal.write(question.encode(errors="backslashreplace"))
        line = terminal.readline()
        return line.decode(errors="replace").strip() if line else None


def confirm(question: str) -> bool:
    return (ask(f"{question} [y/N] ") or "").lower() in ("y", "yes")
