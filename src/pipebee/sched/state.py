"""scheduler-state.json, and the locks that let many ticks share it."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import UsageError
from pipebee.core.files import locked, read_text, write_atomically

FILE = "scheduler-state.json"
_FORMAT = 1

Entries = dict[str, dict[str, Any]]
"""For each task that has run: `started`, `status`, the id of its `run` until it has `finished`, and perhaps the start
of an earlier `last_success`."""


def iso(instant: float, zone: tzinfo | None) -> str:
    moment = datetime.fromtimestamp(instant, zone)
    return (moment if zone else moment.astimezone()).isoformat(
        timespec="seconds" if instant % 1 == 0 else "milliseconds"
    )


def started(entries: Entries, name: str) -> float | None:
    return datetime.fromisoformat(entries[name]["started"]).timestamp() if name in entries else None


def last_success(entries: Entries, name: str) -> str:
    """When the last run that ended well started, or "" if none has."""
    entry = entries.get(name, {})
    return str(entry["started"] if entry.get("status") == "ok" else entry.get("last_success", ""))


class StateFile:
    """The record of each task's last run."""

    def __init__(self, root: str, working_dir: str) -> None:
        self._path = os.path.join(working_dir, FILE)
        self._fallback = os.path.join(root, FILE)
        self._locks = os.path.join(working_dir, ".locks")
        self._known: tuple[str, Entries] = ("", {})

    def read(self) -> Entries:
        path = self._path if os.path.exists(self._path) else self._fallback
        if not os.path.exists(path):
            return {}
        if (text := read_text(path)) and text == (known := self._known)[0]:
            return dict(known[1])
        try:
            whole = jsonio.loads(text.encode())
            if whole["version"] > _FORMAT:
                raise UsageError(f"{path}: written by a newer pipebee (format {whole['version']}); upgrade")
            entries: Entries = whole["tasks"]
            if all(started(entries, name) is not None and entry["status"] for name, entry in entries.items()):
                return entries
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise UsageError(f"{path}: is damaged; mend it, or move it away and every task will run afresh")

    @contextlib.contextmanager
    def changing(self) -> Iterator[Entries]:
        """Lock the file and yield its entries. Any entry that the block replaces is written at the end."""
        os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
        with locked(os.path.join(self._locks, "state")):
            before = self.read()
            yield (entries := dict(before))
            if entries != before:
                content = jsonio.dumps({"version": _FORMAT, "tasks": entries}) + b"\n"
                write_atomically(self._path, content)
                self._known = content.decode(), entries

    def task_lock(self, name: str) -> contextlib.AbstractContextManager[bool]:
        """Held for as long as the task runs. Take it only while `changing`, so that lock and entry agree."""
        return locked(os.path.join(self._locks, hashlib.sha256(name.encode()).hexdigest()[:24]), wait=False)
