"""What has to happen before a command exits. A command ends with `os._exit`, which skips `atexit` handlers."""

import atexit
from collections.abc import Callable

steps: list[Callable[[], None]] = []
needs_normal_exit = False
is_hurried = False
"""Whether the user has interrupted the steps, so that those that only save money should give up."""


def register(step: Callable[[], None]) -> None:
    """Run `step` when the process ends, as a command or as someone's Python program. It may be run twice."""
    steps.append(step)
    atexit.register(step)


def require_normal_exit() -> None:
    """Have the interpreter shut down in its usual way, since a user's code may have exit handlers and open files."""
    global needs_normal_exit
    needs_normal_exit = True
