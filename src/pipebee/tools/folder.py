"""Confining paths that may be a stranger's, such as a record's or a model's, to permitted folders."""

import os
import shlex
from collections.abc import Sequence

from pipebee.core import limits
from pipebee.core.errors import RecordError
from pipebee.core.text import excerpt
from pipebee.tools.tool import CUT_NOTE


class Folder:
    """A folder that no path, `..` or symbolic link can lead out of. `label` is what messages call it."""

    def __init__(self, root: str, label: str) -> None:
        self.root = os.path.realpath(root)
        self._label = label

    def holds(self, path: str) -> bool:
        return "\0" not in path and os.path.commonpath([self.root, self._real(path)]) == self.root

    def resolve(self, path: str) -> str:
        if not self.holds(path):
            raise RecordError(f"{path} is outside {self._label}")
        return self._real(path)

    def hides(self, real_path: str) -> bool:
        """Whether a resolved path in this folder passes through a hidden name below it."""
        return "/." in real_path.removeprefix(self.root.rstrip("/"))

    def _real(self, path: str) -> str:
        return os.path.realpath(os.path.join(self.root, path))

    def files(self, below: str = "") -> list[str]:
        """The relative path of each file that really lies here, less hidden ones and caches."""
        found: list[str] = []
        for folder, folders, names in os.walk(os.path.join(self.root, below)):
            folders[:] = [name for name in folders if name[0] != "." and name not in ("__pycache__", "node_modules")]
            inner, is_held = os.path.relpath(folder, self.root), self.holds(folder)
            for name in (name for name in names if name[0] != "."):
                path = os.path.join(folder, name)
                if os.path.isfile(path) and (self.holds(path) if os.path.islink(path) else is_held):
                    found.append(name if inner == "." else os.path.join(inner, name))
        return sorted(found)

    def read_file(self, path: str) -> str:
        """Read a text file in the working folder, or list a folder there (. is the working folder)."""
        full = self.resolve(path)
        if os.path.isdir(full):
            return "\n".join(sorted(entry.name + "/" * entry.is_dir() for entry in os.scandir(full)))
        if not os.path.isfile(full):
            raise RecordError(f"there is no file {path}")
        try:
            with open(full, encoding="utf-8-sig") as file:
                text = file.read(limits.TOOL_OUTPUT_BYTES)
                return text + (CUT_NOTE if file.read(1) else "")
        except UnicodeDecodeError:
            raise RecordError(f"{path} is not UTF-8 text") from None


def resolve_record_path(name: str, allowed_dirs: Sequence[str] = (), *, remedy: str = "") -> str:
    """The real path of a file that a record names. Every such path is checked here before it is read.

    Raises RecordError unless it is in the working folder or one of `allowed_dirs`, and is not hidden there.
    `remedy` is for a command that has no --allow-dir to suggest.
    """
    shown = excerpt(name, 200)
    try:
        path = os.path.realpath(name)
        folders = [Folder(root, "") for root in (".", *allowed_dirs)]
    except (OSError, ValueError) as error:
        raise RecordError(getattr(error, "strerror", "not a path"), place=shown) from None
    if not (holding := [folder for folder in folders if folder.holds(path)]):
        flag = f"--allow-dir {shlex.quote(excerpt(os.path.dirname(path), 200))}"
        raise RecordError(f"{shown} is outside the working folder", remedy=remedy or f"to permit it, add {flag}")
    if all(folder.hides(path) for folder in holding):
        remedy = remedy or "a record can name only a hidden folder that --allow-dir does"
        raise RecordError(f"{shown} is hidden", remedy=remedy)
    return path
