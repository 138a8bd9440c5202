"""Child processes."""

import signal
import subprocess
from collections.abc import Mapping, Sequence

from pipebee.core.errors import UsageError


def run_in_foreground(argv: Sequence[str], env: Mapping[str, str]) -> int:
    """Run a command on our standard streams, pass signals on, and return its status as a shell would."""
    try:
        child = subprocess.Popen(argv, env=env, close_fds=False)  # make's job server lives in open descriptors
    except OSError as error:
        raise UsageError(f"{argv[0]}: {error.strerror}") from None
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: child.send_signal(received))
    status = child.wait()
    return 128 - status if status < 0 else status
