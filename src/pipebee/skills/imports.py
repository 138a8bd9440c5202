"""What a script imports without declaring it."""

import ast
import contextlib
import os
import re
import sys
from collections.abc import Iterator

from pipebee.core.errors import UsageError
from pipebee.skills.catalog import Skill
from pipebee.skills.targets import parse_script
from pipebee.tools import dependencies

# Well-known modules that are not named as their packages are.
_PACKAGES = {
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "git": "gitpython",
    "googleapiclient": "google-api-python-client",
    "jwt": "pyjwt",
    "pptx": "python-pptx",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


def undeclared(skill: Skill, script: str) -> Iterator[tuple[str, int, str]]:
    """Each such module, the line that leads to it, and its likely package. Raises UsageError for a faulty script."""
    path = os.path.join(skill.path, script)
    file = dependencies.requirements_file(path, skill.path)
    declared = [_plain(each) for each in dependencies.declared(path) or (dependencies.listed(file) if file else ())]
    known = sys.stdlib_module_names | (set() if declared else {"pipebee"})
    for name, line in _outside(skill, script).items():
        package = _PACKAGES.get(name, name)
        if name not in known and not any(_plain(name) in each or _plain(package) in each for each in declared):
            yield name, line, package


def _plain(requirement: str) -> str:
    return re.sub(r"[-_.]", "", re.split(r"[^\w.-]", requirement)[0].lower())


def _outside(skill: Skill, script: str) -> dict[str, int]:
    """What the script imports from outside the skill, itself or through its neighbours."""
    local: dict[str, list[str]] = {}
    for path in skill.folder.files():
        for part in path.removesuffix(".py").split("/") if path.endswith(".py") else ():
            local.setdefault(part, []).append(path)
    found: dict[str, int] = {}
    waiting = list(_imports(parse_script(skill, script)))
    for name, line in waiting:
        if name not in found:
            found[name] = line
            with contextlib.suppress(UsageError):  # a faulty neighbour has a finding of its own
                waiting += [
                    (each, line) for path in local.get(name, ()) for each, _ in _imports(parse_script(skill, path))
                ]
    return {name: line for name, line in found.items() if name not in local}


def _imports(node: ast.AST) -> Iterator[tuple[str, int]]:
    """Each module that must be there, and its line."""
    if isinstance(node, ast.Import):
        yield from ((alias.name.partition(".")[0], node.lineno) for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield node.module.partition(".")[0], node.lineno
    elif not (
        isinstance(node, ast.Try)
        and any(h.type and re.search("Import|NotFound", ast.unparse(h.type)) for h in node.handlers)
    ):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child) if not isinstance(child, ast.expr) else ()
