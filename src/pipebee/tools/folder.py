"""Confining paths that may be a stranger's, such as a record's or a model's, to permitted folders."""

import os
import shlex
from collections.abc import Sequence

from pipebee.core import limits
from pipebee.core.errors import RecordError
from pipebee.core.text import excerpt
from pipebee.tools.hidden import HiddenFiles
from pipebee.tools.tool import CUT_NOTE


class Folder:
    """A folder that no path, `..` or symbolic link can lead out of. `label` is what messages call it.

    Dot files in it are hidden, and so is what git ignores, unless `hides_ignored` is false.
    """

    def __init__(self, root: str, label: str, *, hides_ignored: bool = True) -> None:
        self.root = os.path.realpath(root)
        self._label, self._hides_ignored = label, hides_ignored

    def holds(self, path: str) -> bool:
        return "\0" not in path and os.path.commonpath([self.root, self._real(path)]) == self.root

    def resolve(self, path: str) -> str:
        if not self.holds(path):
            raise RecordError(f"{path} is outside {self._label}")
        return self._real(path)

    def resolve_visible(self, path: str) -> str:
        """Like `resolve`, but refuses hidden files, which hold secrets and settings that run commands."""
        if self.hides(full := self.resolve(path)):
            raise RecordError(f"{path} is hidden, as are all dot files and files that git ignores")
        return full

    def hides(self, real_path: str) -> bool:
        """Whether a resolved path in this folder is hidden, or in a hidden folder below it."""
        return self._hidden().hides(real_path)

    def names(self, real_path: str) -> list[str]:
        """The names in a folder that are not hidden, in order. A folder's ends with a slash."""
        hidden = self._hidden()
        return sorted(e.name + "/" * os.path.isdir(e) for e in os.scandir(real_path) if not hidden.hides_entry(e.path))

    def _hidden(self) -> HiddenFiles:
        return HiddenFiles(self.root, with_ignored=self._hides_ignored)

    def _real(self, path: str) -> str:
        return os.path.realpath(os.path.join(self.root, path))

    def files(self, below: str = "") -> list[str]:
        """The relative path of each file that really lies here, less hidden ones and caches."""
        found: list[str] = []
        hidden = self._hidden()
        for folder, folders, names in os.walk(os.path.normpath(os.path.join(self.root, below))):
            kept = (name for name in folders if name not in ("__pycache__", "node_modules"))
            folders[:] = [name for name in kept if not hidden.hides_entry(os.path.join(folder, name))]
            inner, is_held = os.path.relpath(folder, self.root), self.holds(folder)
            for name in names:
                if hidden.hides_entry(path := os.path.join(folder, name)) or not os.path.isfile(path):
                    continue
                if (self.holds(path) and not hidden.hides(self._real(path))) if os.path.islink(path) else is_held:
                    found.append(name if inner == "." else os.path.join(inner, name))
        return sorted(found)

    def read_file(self, path: str) -> str:
        """Read a text file in the working folder, or list a folder there (. is the working folder)."""
        full = self.resolve_visible(path)
        if os.path.isdir(full):
            return "\n".join(self.names(full))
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
        folders = [Folder(".", ""), *(Folder(root, "", hides_ignored=False) for root in allowed_dirs)]
    except (OSError, ValueError) as error:
        raise RecordError(getattr(error, "strerror", "not a path"), place=shown) from None
    if not (holding := [folder for folder in folders if folder.holds(path)]):
        flag = f"--allow-dir {shlex.quote(excerpt(os.path.dirname(path), 200))}"
        raise RecordError(f"{shown} is outside the working folder", remedy=remedy or f"to permit it, add {flag}")
    if all(folder.hides(path) for folder in holding):
        remedy = remedy or "--allow-dir permits a hidden folder, and the files in a folder that git ignores"
        raise RecordError(f"{shown} is hidden", remedy=remedy)
    return path
