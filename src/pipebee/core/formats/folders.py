"""The files below a folder, in a stable order."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pipebee.core.errors import UsageError, path_error


class _Rules(NamedTuple):
    """The patterns of one ignore file, and the absolute path, ending in a slash, to which they are relative."""

    folder: str
    patterns: Any


class FolderWalk:
    """The files below `folder`, by name, less hidden ones, links and what git ignores.

    `globs` are patterns as in .gitignore: a file must match one, and a leading `!` leaves files out. Iterating gives
    each path, with the error if it is a folder that cannot be listed. `skipped` counts what is left out, by reason.
    """

    def __init__(self, folder: str, globs: Sequence[str] = ()) -> None:
        self.skipped: Counter[str] = Counter()
        self._folder = folder
        self._root = os.path.join(os.path.realpath(folder), "")
        self._wanted = _glob_patterns([glob for glob in globs if not glob.startswith("!")])
        self._unwanted = _glob_patterns([glob[1:] for glob in globs if glob.startswith("!")])

    def __iter__(self) -> Iterator[tuple[str, UsageError | None]]:
        pending: list[tuple[str, bool, list[_Rules]]] = [("", True, _rules_above(self._root))]
        while pending:
            relative, is_folder, rules = pending.pop()
            path = os.path.join(self._folder, relative)
            if not is_folder:
                yield path, None
                continue
            rules = [*rules, *_rules_in(self._root + relative)]
            try:
                children = self._children(relative, rules)
            except OSError as error:
                yield path, path_error(path, error)
            else:
                pending += [(child, child.endswith("/"), rules) for child in reversed(children)]

    def _children(self, relative: str, rules: list[_Rules]) -> list[str]:
        """The paths, from the root, of what is to be read in one folder. Those of folders end in a slash."""
        with os.scandir(self._root + relative) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        children = []
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            child = relative + entry.name + ("/" if is_folder else "")
            if entry.name.startswith((".", "~$")) or not self._matches(child, is_folder):  # ~$ is an Office lock
                continue
            if _is_ignored(self._root + child, rules):
                self.skipped["ignored by git"] += 1
            elif is_folder or entry.is_file(follow_symlinks=False):
                children.append(child)
            else:  # a link could lead to a hidden file, and a pipe might never end
                self.skipped["linked or special"] += 1
        return children

    def _matches(self, child: str, is_folder: bool) -> bool:
        if self._unwanted and self._unwanted.match_file(child):
            return False
        return is_folder or not self._wanted or bool(self._wanted.match_file(child))


def _glob_patterns(globs: list[str]) -> Any:
    try:
        return _patterns([glob.removeprefix(".") if glob.startswith("./") else glob for glob in globs])
    except ValueError as error:
        raise UsageError(str(error), place="--glob", remedy="write it like '*.pdf'") from None


def _patterns(lines: list[str]) -> Any:
    if not lines:
        return None
    import pathspec

    return pathspec.GitIgnoreSpec.from_lines(lines)


def _rules_in(folder: str, name: str = ".gitignore") -> list[_Rules]:
    if not os.path.isfile(folder + name):
        return []
    try:
        with open(folder + name, encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = file.read().splitlines()
    except OSError as error:  # going on would send what its owner keeps private
        raise path_error(folder + name, error) from None
    patterns = _patterns([line for line in lines if _is_pattern(line)])
    return [_Rules(folder, patterns)] if patterns else []


def _is_pattern(line: str) -> bool:
    """Git passes over a malformed line."""
    try:
        _patterns([line])
    except ValueError:
        return False
    return True


def _rules_above(root: str) -> list[_Rules]:
    """The rules of the repository around `root`. A folder that they ignore was named on purpose, so has none."""
    rules: list[_Rules] = []
    parents = [root]
    while not os.path.lexists(parents[-1] + ".git"):
        if parents[-1] == "/":
            return []
        parents.append(os.path.join(os.path.dirname(parents[-1].rstrip("/")), ""))
    rules += _rules_in(parents[-1], ".git/info/exclude")
    for parent in reversed(parents[1:]):
        rules += _rules_in(parent)
    return [] if _is_ignored(root, rules) else rules


def _is_ignored(path: str, rules: list[_Rules]) -> bool:
    """The nearest ignore file that mentions `path` decides."""
    for folder, patterns in reversed(rules):
        if path != folder and (ignored := patterns.check_file(path.removeprefix(folder)).include) is not None:
            return bool(ignored)
    return False
