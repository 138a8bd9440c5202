"""The served folder: its scripts, and the files that a run may be given."""

import os
import re
import threading
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import UsageError
from pipebee.core.text import excerpt
from pipebee.ss.create import script_file
from pipebee.ss.create.git import git
from pipebee.ss.web.failures import RequestError
from pipebee.tools.folder import Folder

_UNFIT = re.compile(r"[\x00-\x1f\ud800-\udfff]|(^|/)\.(?!/)|^/")
_ABOUT = re.compile(r"\s*(?:#![^\n]*\s*)?#+ *([^\n]*)")


class ScriptFolder:
    """No name leads out of the folder, or to a hidden file. With `commits`, a save is also a git commit."""

    def __init__(self, folder: str, *, commits: bool) -> None:
        self._folder = Folder(folder, "the served folder", hides_ignored=False)
        self.root, self._commits = self._folder.root, commits
        self._committing = threading.Lock()
        if commits and git(self.root, "rev-parse", "--is-inside-work-tree").out.strip() != "true":
            raise UsageError(f"--git: {folder} is in no git repository; run git init there")

    def listing(self) -> dict[str, Any]:
        names = [name for name in self._folder.files() if not _UNFIT.search(name)]
        return {
            "folder": self.root,
            "agents": [{"name": name, "about": self._about(name)} for name in names if name.endswith(".ss")],
            "files": [name for name in names if not name.endswith(".ss")][: limits.SS_WEB_FILES],
        }

    def _about(self, name: str) -> str:
        try:
            with open(self.script(name), encoding="utf-8-sig", errors="replace") as file:
                comment = _ABOUT.match(file.read(1024))
        except (OSError, UsageError):
            return ""
        return excerpt(comment[1].partition("  ")[0].rstrip(": "), 200) if comment else ""

    def _path(self, name: str) -> str:
        if _UNFIT.search(name) or not self._folder.holds(name):
            raise UsageError(f"{excerpt(name, 200)} is hidden, or outside the served folder")
        path = self._folder.resolve(name)
        if self._folder.hides(path):
            raise UsageError(f"{excerpt(name, 200)} is a link to a hidden file")
        return path

    def script(self, name: str) -> str:
        """The real path of a script, which need not be there."""
        if not ((path := self._path(name)).endswith(".ss") and name.endswith(".ss")):
            raise UsageError(f"{excerpt(name, 200)} is not a script; the name must end with .ss")
        return path

    def input_file(self, name: str) -> str:
        """A path from the folder that means the same to `%read`, which would expand a leading ~."""
        if os.path.isabs(name) and self._folder.holds(name):
            name = os.path.relpath(self._folder.resolve(name), self.root)
        if not os.path.isfile(path := self._path(name)):
            raise UsageError(f"there is no file {excerpt(name, 200)} in the served folder")
        path = os.path.relpath(path, self.root)
        return f"./{path}" if path.startswith("~") else path

    def read(self, name: str) -> script_file.SavedScript:
        if not os.path.exists(path := self.script(name)):
            raise RequestError(404, f"there is no script {excerpt(name, 200)}")
        return script_file.read(path)

    def save(self, name: str, text: str, version: str | None) -> dict[str, str]:
        path = self.script(name)
        with self._committing:
            try:
                saved = script_file.save(path, text, version)
            except script_file.Conflict as error:
                raise script_file.Conflict(name, error.change) from None
            return {"version": saved, **(self._commit(path, name, is_new=not version) if self._commits else {})}

    def _commit(self, path: str, name: str, *, is_new: bool) -> dict[str, str]:
        """Of this file alone, whatever else is staged."""
        folder = os.path.dirname(path)
        done = git(folder, "add", "--", path)
        if not done.status:
            if not git(folder, "diff", "--cached", "--quiet", "--", path).status:
                return {}
            done = git(folder, "commit", "--quiet", "-m", f"{'Add' if is_new else 'Change'} {name}", "--", path)
        if done.status:
            return {"warning": f"saved, but not committed: {excerpt(done.cut_short or done.err or done.out, 300)}"}
        return {"commit": git(folder, "rev-parse", "--short", "HEAD").out.strip()}
