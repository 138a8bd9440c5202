"""The one rule for which files are hidden from models, records and skills' clients: dot files and what git ignores."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_Rules = list[tuple[str, "GitIgnoreSpec"]]  # a folder and its patterns, the weakest first


class HiddenFiles:
    """What is hidden below the real path `root`. The root itself is never hidden, since the user chose it.

    Each ignore file is read once, so make a new instance for each look.
    """

    def __init__(self, root: str, *, with_ignored: bool = True) -> None:
        self._root, self._with_ignored = root, with_ignored
        self._rules: dict[str, _Rules] = {}

    def hides(self, path: str) -> bool:
        """Whether a path below the root, or a folder on the way to it, is hidden."""
        while len(path) > len(self._root):
            if self.hides_entry(path):
                return True
            path = os.path.dirname(path)
        return False

    def hides_entry(self, path: str) -> bool:
        """Like `hides`, for an entry of a folder that is known not to be hidden."""
        folder, name = os.path.split(path)
        if name.startswith("."):
            return True
        for base, patterns in reversed(self._rules_in(folder) if self._with_ignored else []):
            inner = folder[len(base) :].strip("/")
            match = patterns.check_file(os.path.join(inner, name) + "/" * os.path.isdir(path))
            # A pattern that decided about the folder says nothing more about this entry.
            if match.include is not None and not (inner and patterns.check_file(f"{inner}/").index == match.index):
                return match.include
        return False

    def _rules_in(self, folder: str) -> _Rules:
        if folder not in self._rules:
            parent, is_top = os.path.dirname(folder), os.path.exists(os.path.join(folder, ".git"))
            inherits = len(folder) > len(self._root) or (not is_top and _is_in_repository(parent))
            config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
            files = [os.path.join(config, "git/ignore"), ".git/info/exclude"] if is_top else []
            own = _read([os.path.join(folder, name) for name in (*files, ".gitignore")])
            self._rules[folder] = [*(self._rules_in(parent) if inherits else []), *([(folder, own)] if own else [])]
        return self._rules[folder]


def _is_in_repository(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, ".git")) or (
        folder != "/" and _is_in_repository(os.path.dirname(folder))
    )


def _read(paths: list[str]) -> "GitIgnoreSpec | None":
    lines: list[str] = []
    for path in paths:
        if os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
                lines += filter(_is_pattern, file.read().splitlines())
    if not lines:
        return None
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(lines)


def _is_pattern(line: str) -> bool:
    """Git passes over a line that it cannot read."""
    import re

    from pathspec import GitIgnoreSpec

    try:
        return any(pattern.include is not None for pattern in GitIgnoreSpec.from_lines([line]).patterns)
    except (ValueError, re.error):
        return False
