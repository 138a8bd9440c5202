"""The results of calls, kept so that a killed run can go on without making them again."""

import contextlib
import fcntl
import os
import threading
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError, UsageError
from pipebee.ss.language.codec import to_json
from pipebee.ss.language.ir import Program
from pipebee.ss.language.signatures import READS
from pipebee.ss.vm.watched_files import WatchedFiles, digest

_FORMAT = "pipebee-ss-journal"
_VERSION = 1


class Journal:
    """JSON Lines: a header, then {"run", "call", "value"}. Calls are numbered in program order, whatever -j is.
    Before an append there is also {"run", "call", "path", "size"}, by which one that was cut short is completed,
    and before a file is replaced {"scratch"}, the file that a kill would leave beside it.
    {"watch"} is what WatchedFiles saves. A failure that a `try` caught has "error" in place of "value", and is `known`
    as a RecordError, so that a later run takes the same path and numbers its calls alike.

    `inputs` are those of the only run; under --each there are none, and each run has a name of its own.
    """

    def __init__(self, path: str, program: Program, inputs: dict[str, Any] | None = None) -> None:
        declared = [
            [[each.name, each.type, to_json(each.path)] for each in part] for part in (program.inputs, program.outputs)
        ]
        code = [
            {name: value for name, value in to_json(each).items() if name != "line"} for each in program.instructions
        ]
        header = {"format": _FORMAT, "version": _VERSION, "program": digest([declared, code]), "inputs": digest(inputs)}
        self.known: dict[tuple[str, int], Any] = {}
        self._begun: dict[tuple[str, int], tuple[str, int]] = {}
        self.files = WatchedFiles(lambda entry: self._write(jsonio.dumps({"watch": entry}) + b"\n", durable=False))
        self._path = path
        self._lock = threading.Lock()
        self._file = open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        try:
            self._load(header)
        except BaseException:
            self._file.close()
            raise

    def _load(self, header: dict[str, Any]) -> None:
        if not os.path.isfile(self._path):
            raise UsageError(f"{self._path}: a journal must be an ordinary file")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"{self._path}: another run is using this journal") from None
        self._file.seek(0)
        first, wanted = self._file.readline(4096), jsonio.dumps(header) + b"\n"
        if not wanted.startswith(first):
            raise UsageError(f"{self._path}: {_difference(first, header)}; name another file, or remove it")
        whole_bytes = len(first) if first == wanted else 0
        for number, line in enumerate(self._file, 2):
            if line.endswith(b"\n"):  # a kill may have cut the last one short
                whole_bytes += len(line)
                try:
                    entry = jsonio.loads(line)
                    if "scratch" in entry:
                        with contextlib.suppress(OSError):
                            os.unlink(entry["scratch"])
                    elif "watch" in entry and entry["watch"][0] in READS:
                        self.files.restore(*entry["watch"])
                    elif "size" in entry:
                        self._begun[entry["run"], entry["call"]] = str(entry["path"]), int(entry["size"])
                    else:
                        result = RecordError(str(entry["error"])) if "error" in entry else entry["value"]
                        self.known[entry["run"], entry["call"]] = result
                        self._begun.pop((entry["run"], entry["call"]), None)
                except (ValueError, LookupError, TypeError, AttributeError):
                    raise UsageError(f"{self._path}:{number}: the journal is damaged here") from None
        if (changed := self.files.changed()) is not None:
            raise UsageError(
                f"{self._path}: {changed} has changed since this journal read it; name another file, or remove it"
            )
        self._begun = {call: (path, size) for call, (path, size) in self._begun.items() if _size(path) > size}
        self._file.truncate(whole_bytes)
        if not whole_bytes:
            self._write(wanted, durable=False)

    def add(self, run: str, call: int, value: Any, *, is_effect: bool) -> None:
        self._write(jsonio.dumps({"run": run, "call": call, "value": value}) + b"\n", durable=is_effect)

    def add_failure(self, run: str, call: int, error: RecordError) -> None:
        self._write(jsonio.dumps({"run": run, "call": call, "error": str(error)}) + b"\n", durable=False)

    def unwritten(self, run: str, call: int, path: str, data: bytes) -> bytes:
        """What an append has still to write: all of `data`, unless an earlier run was killed at this very call."""
        path = os.path.abspath(path)
        begun_at, size = self._begun.get((run, call), ("", 0))
        if begun_at == path:
            with open(path, "rb") as file:
                file.seek(size)
                if data.startswith(written := file.read(len(data))):
                    return data[len(written) :]
        self._write(jsonio.dumps({"run": run, "call": call, "path": path, "size": _size(path)}) + b"\n", durable=False)
        return data

    def note_scratch(self, path: str) -> None:
        self._write(jsonio.dumps({"scratch": path}) + b"\n", durable=False)

    def _write(self, line: bytes, *, durable: bool) -> None:
        with self._lock:
            if not self._file.closed:
                self._file.write(line)
                self._file.flush()
                if durable:
                    os.fsync(self._file)

    def close(self) -> None:
        self.files.settle()
        with self._lock:
            self._file.close()


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _difference(first: bytes, header: dict[str, Any]) -> str:
    try:
        found = jsonio.loads(first)
    except ValueError:
        found = None
    if not isinstance(found, dict) or found.get("format") != _FORMAT:
        return "this is not a journal"
    if found.get("version") != _VERSION:
        return "this journal is of another version"
    changed = "the program has changed" if found.get("program") != header["program"] else "the inputs have changed"
    return f"{changed} since this journal was begun"
