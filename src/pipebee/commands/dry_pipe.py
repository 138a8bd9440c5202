"""How one stage of a dry run hands its records and its estimate to the next.

Nothing goes down the pipe, where another program would take made-up records for real. They go to a private file that
is named for the pipe, and a dry stage whose input pipe ends empty reads that in its place.
"""

import contextlib
import dataclasses
import fcntl
import os
import select
import stat
import termios
import time
from dataclasses import dataclass

from pipebee.core import jsonio
from pipebee.core.state import state_path
from pipebee.core.text import count, dollars

KEEP_SECONDS = 600


@dataclass(frozen=True)
class PipelineEstimate:
    """The sum over some stages. `usd` is None if a price is unknown. `is_partial` if a stage's results are."""

    stages: int = 0
    requests: int = 0
    usd: float | None = 0.0
    worst_usd: float = 0.0
    is_partial: bool = False

    def __add__(self, other: "PipelineEstimate") -> "PipelineEstimate":
        return PipelineEstimate(
            self.stages + other.stages,
            self.requests + other.requests,
            None if self.usd is None or other.usd is None else self.usd + other.usd,
            self.worst_usd + other.worst_usd,
            self.is_partial or other.is_partial,
        )

    def __str__(self) -> str:
        cost = "price unknown" if self.usd is None else f"up to about {dollars(self.usd)}"
        total = f"{count(self.requests, 'request')}, {cost} (at most {dollars(self.worst_usd)} before retries)"
        missing = "; not counting what follows a stage whose results cannot be foreseen" if self.is_partial else ""
        return f"the pipeline's {self.stages} stages up to here: {total}{missing}"


class DryPipe:
    """The pipes of one stage. `earlier` is the estimate of the stages before it, once `receive` has found it."""

    def __init__(self) -> None:
        self.earlier = PipelineEstimate()
        self._incoming, self._outgoing = _spool_path(0), _spool_path(1)
        self._records_fd: int | None = None

    def receive(self) -> None:
        """Wait for standard input. If it ends empty after a dry stage, make that stage's records standard input."""
        if not (path := self._incoming):
            return
        self._incoming = None
        select.select([0], [], [])
        if any(fcntl.ioctl(0, termios.FIONREAD, bytes(4))):
            return
        with contextlib.suppress(FileNotFoundError), open(f"{path}.estimates", "rb") as estimates:
            os.unlink(estimates.name)
            self.earlier = sum((PipelineEstimate(*jsonio.loads(line)) for line in estimates), self.earlier)
        with contextlib.suppress(FileNotFoundError), open(f"{path}.records", "rb") as records:
            os.unlink(records.name)
            os.dup2(records.fileno(), 0)

    def records_fd(self) -> int | None:
        """Where to write this stage's records, or None if no stage can follow."""
        if self._outgoing and self._records_fd is None:
            self._records_fd = _append(f"{self._outgoing}.records")
        return self._records_fd

    def send(self, own: PipelineEstimate, has_results: bool) -> None:
        """Hand on the estimate of this stage and those before it."""
        if self._outgoing:
            total = self.earlier + dataclasses.replace(own, is_partial=bool(own.requests) and not has_results)
            with open(_append(f"{self._outgoing}.estimates"), "wb") as file:
                file.write(jsonio.dumps(list(dataclasses.astuple(total))) + b"\n")


def sweep(older_than_seconds: float) -> None:
    """Remove what was left for a next stage that never came."""
    with contextlib.suppress(FileNotFoundError):
        for entry in list(os.scandir(_folder())):
            with contextlib.suppress(FileNotFoundError):
                if entry.stat().st_mtime <= time.time() - older_than_seconds:
                    os.unlink(entry.path)


def _folder() -> str:
    return state_path("dry-runs", disposable=True)


def _spool_path(fd: int) -> str | None:
    """The name that both ends of a pipe arrive at. Its time tells it from an earlier pipe of the same number."""
    status = os.fstat(fd)
    if not stat.S_ISFIFO(status.st_mode):
        return None
    return os.path.join(_folder(), f"{status.st_dev}-{status.st_ino}-{status.st_ctime_ns}")


def _append(path: str) -> int:
    os.makedirs(os.path.dirname(_folder()), mode=0o700, exist_ok=True)
    os.makedirs(_folder(), mode=0o700, exist_ok=True)
    sweep(KEEP_SECONDS)
    return os.open(path, os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o600)
