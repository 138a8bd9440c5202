"""The files and folders that a journal's results were made from, so that it is never replayed over changed ones."""

import contextlib
import hashlib
import os
import threading
from collections.abc import Callable
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError
from pipebee.ss.vm.builtin import FUNCTIONS
from pipebee.ss.vm.values import as_path

_Read = tuple[str, str]  # "read" or "list_files", and its path


def digest(value: Any) -> str:
    return hashlib.sha256(jsonio.dumps(value)).hexdigest()[:32]


class WatchedFiles:
    """A digest of what each read gave. `save` gets [function, path, digest] whenever one is set.

    The script's own effects must not count as changes. So before an effect, the digests that it may spoil become
    None, and `settle` takes them again when the run ends.
    """

    def __init__(self, save: Callable[[list[Any]], object]) -> None:
        self._save = save
        self._digests: dict[str, dict[_Read, str]] = {}  # by real path
        self._unsettled: set[_Read] = set()
        self._lock = threading.RLock()

    def restore(self, function: str, path: str, value: str | None) -> None:
        """Take in what was given to `save`."""
        read, real = (function, path), _real(path)
        if value is None:
            self._unsettled.add(read)
            self._digests.get(real, {}).pop(read, None)
        else:
            self._unsettled.discard(read)
            self._digests.setdefault(real, {})[read] = value

    def changed(self) -> str | None:
        """A path that no longer gives what it did."""
        reads = (each for digests in self._digests.values() for each in digests.items())
        return next((path for (function, path), known in reads if _present(function, path) != known), None)

    def read(self, function: str, path: Any = ".") -> Any:
        """Call a built-in that reads. A pipe or a device cannot be read twice, so it is not watched."""
        value, name = FUNCTIONS[function](path), as_path(path)
        if not name.startswith("/dev/") and (function == "list_files" or os.path.isfile(os.path.expanduser(name))):
            self._set(function, name, digest(value))
        return value

    def before_change(self, path: str | None) -> None:
        """The script is about to write this file, or with None any file."""
        with self._lock:
            places = list(self._digests) if path is None else [_real(path), _real(os.path.dirname(path))]
            for place in places:
                for function, name in self._digests.pop(place, {}):
                    self._set(function, name, None)

    def settle(self) -> None:
        with self._lock:
            for function, path in list(self._unsettled):
                self._set(function, path, _present(function, path))

    def _set(self, function: str, path: str, value: str | None) -> None:
        with self._lock:
            self.restore(function, path, value)
            self._save([function, path, value])


def _present(function: str, path: str) -> str:
    """The digest of what a read gives now, or "" if it fails."""
    with contextlib.suppress(RecordError):
        return digest(FUNCTIONS[function](path))
    return ""


def _real(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path.replace("\0", "")))
