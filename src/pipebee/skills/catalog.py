"""The skills under a root folder."""

import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from pipebee.core import limits
from pipebee.core.errors import UsageError, check_folder, suggest
from pipebee.core.files import read_text
from pipebee.core.state import state_path
from pipebee.tools.folder import Folder

if TYPE_CHECKING:
    from pipebee.skills.frontmatter import Document

MANIFESTS = ("SKILL.md", "skill.md")
_NOT_GROUPS = frozenset((".git", ".hg", ".svn", ".venv", ".tox", ".cache", ".trash", "node_modules"))
_SHIPPED = os.path.join(os.path.dirname(__file__), "shipped")

Warn = Callable[[str], object]


def manifest_in(folder: str) -> str | None:
    return next((path for name in MANIFESTS if os.path.isfile(path := os.path.join(folder, name))), None)


class Skill:
    """A skill, named after its folder. Its code runs in `working_dir`, and a SKILL.md there overrides its own."""

    def __init__(self, path: str, working_root: str, warn: Warn) -> None:
        self.path = path
        self.name = os.path.basename(path)
        self.working_dir = os.path.join(working_root, self.name)
        self._warn = warn

    @functools.cached_property
    def folder(self) -> Folder:
        return Folder(self.path, f"the skill {self.name}")

    def scripts(self) -> list[str]:
        """The files under scripts/, with any that git ignores: built code is run, though it is not shown."""
        return Folder(self.path, "", hides_ignored=False).files("scripts")

    @functools.cached_property
    def manifest(self) -> str:
        """The path of the SKILL.md in force."""
        for folder in (self.working_dir, self.path):
            if path := manifest_in(folder):
                if os.path.islink(path) and not Folder(folder, "").holds(path):
                    raise UsageError(f"{path}: links to a file outside its skill")
                return path
        raise UsageError(f"{self.path}: has no SKILL.md")

    @functools.cached_property
    def document(self) -> "Document":
        """The parsed SKILL.md. A faulty file gives a warning, and the skill stays usable."""
        from pipebee.skills.frontmatter import Document, parse

        try:
            document = parse(read_text(self.manifest))
        except UsageError as error:
            self._warn(str(error))
            return Document({}, "", [], [])
        for line, fault in document.faults:
            self._warn(f"{self.manifest}:{line}: {fault}")
        return document

    @property
    def description(self) -> str:
        description = self.document.fields.get("description")
        return description.strip() if isinstance(description, str) else ""

    def summary(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "text": self.description, "path": self.path}


class Catalog:
    """The skills under `root`, which holds skill folders, perhaps in groups or as links, or is itself one."""

    def __init__(self, root: str, working_dir: str | None = None, warn: Warn = lambda line: None) -> None:
        self.root = os.path.abspath(os.path.expanduser(root))
        check_folder(root)
        digest = hashlib.sha256(os.fsencode(os.path.realpath(self.root))).hexdigest()[:8]
        if working_dir:
            self.working_dir = os.path.abspath(os.path.expanduser(working_dir))
        else:
            self.working_dir = state_path(f"work/{os.path.basename(self.root)}-{digest}")
        self.warn = warn

    def skills(self) -> list[Skill]:
        by_name: dict[str, Skill] = {}
        for path in sorted(self.folders(), key=lambda path: ("/." in path[len(self.root) :], path.count(os.sep), path)):
            skill = Skill(path, self.working_dir, self.warn)
            if by_name.setdefault(skill.name, skill) is not skill:
                self.warn(f"{path}: is hidden by {by_name[skill.name].path}, which has the same name")
        return [by_name[name] for name in sorted(by_name)]

    def folders(self, folder: str | None = None, depth: int = 0) -> Iterator[str]:
        folder = folder or self.root
        if manifest_in(folder):
            yield folder
        elif depth < limits.SKILL_DEPTH and folder != (self.working_dir if depth else None):
            try:
                entries = list(os.scandir(folder))
            except OSError as error:
                self.warn(f"{folder}: {error.strerror}")
                return
            for entry in entries:
                is_hidden_skill = entry.name[0] == "." and manifest_in(entry.path)
                if entry.name.lower() not in _NOT_GROUPS and entry.is_dir() and not is_hidden_skill:
                    yield from self.folders(entry.path, depth + 1)

    def find(self, name: str, *, or_shipped: bool = False) -> Skill:
        """The skill of that folder name, else of that `name` field, else perhaps one that comes with pipebee."""
        is_plain = bool(re.fullmatch(r"[^./\0][^/\0]*", name))
        if is_plain and not manifest_in(self.root) and manifest_in(path := os.path.join(self.root, name)):
            return Skill(path, self.working_dir, self.warn)
        skills = self.skills()
        if found := next((skill for skill in skills if skill.name == name), None):
            return found
        if or_shipped and name in os.listdir(_SHIPPED):
            return Skill(os.path.join(_SHIPPED, name), self.working_dir, self.warn)
        if found := next((skill for skill in skills if skill.document.fields.get("name") == name), None):
            return found
        raise UsageError(f"there is no skill {name}", remedy=suggest(name, [skill.name for skill in skills][:200]))

    def search(self, query: str) -> list[dict[str, Any]]:
        """Skills with a word that starts like one of the query's, best first. A name counts most, the body least."""
        words = re.findall(r"[^\W_]+", query.casefold())
        if not words:
            raise UsageError("the query has no words")
        stems = [re.compile(rf"(?<![^\W_]){re.escape(_stem(word))}") for word in words]
        hits = {skill: _weights(skill, stems) for skill in self.skills()}
        sharing = [sum(map(bool, column)) for column in zip(*hits.values(), strict=True)]  # a common word counts less
        scores = {skill: sum(w / n**0.5 for w, n in zip(hits[skill], sharing, strict=True) if w) for skill in hits}
        best_first = sorted(scores.items(), key=lambda pair: -pair[1])
        return [{**skill.summary(), "score": round(score, 3)} for skill, score in best_first if score]


def _weights(skill: Skill, stems: list[re.Pattern[str]]) -> list[int]:
    """For each stem, the weight of the most important part of the skill that holds it, or 0."""
    parts = [(4, skill.name.casefold()), (2, skill.description.casefold()), (1, skill.document.body.casefold())]
    return [max((weight for weight, text in parts if stem.search(text)), default=0) for stem in stems]


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(ing|ed|es|s|e)$", "", word)
