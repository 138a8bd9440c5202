"""scheduler-log.jsonl: the recent runs of a root's tasks."""

import contextlib
import os
from typing import Any

from pipebee.core import jsonio
from pipebee.core.files import locked
from pipebee.sched.reports import TaskReport

FILE = "scheduler-log.jsonl"
_FILE_BYTES = 4 << 20  # a full file is kept as FILE.1 until the next is full
_TEXT_CHARACTERS = 8000


class RunLog:
    """The log in one working folder, which many ticks may add to."""

    def __init__(self, working_dir: str) -> None:
        self._path = os.path.join(working_dir, FILE)
        self._lock = os.path.join(working_dir, ".locks", "log")

    def add(self, report: TaskReport) -> None:
        """Keep the report, with the ends of its long texts and without each step's result."""
        record = {name: _shortened(value) for name, value in report.record().items() if name != "results"}
        with locked(self._lock):
            if os.path.exists(self._path) and os.path.getsize(self._path) > _FILE_BYTES:
                os.replace(self._path, self._path + ".1")
            with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(jsonio.dumps(record) + b"\n")

    def recent(self, count: int) -> list[dict[str, Any]]:
        """The last runs, the latest last. A line that a crash cut short is passed over."""
        records = []
        for path in (self._path + ".1", self._path):
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                for line in file:
                    with contextlib.suppress(ValueError):
                        records.append(jsonio.loads(line))
        return records[-count:]


def _shortened(value: Any) -> Any:
    if not isinstance(value, str) or len(value) <= _TEXT_CHARACTERS:
        return value
    half = _TEXT_CHARACTERS // 2
    return f"{value[:half]}\n[{len(value) - 2 * half:,} characters left out]\n{value[-half:]}"
