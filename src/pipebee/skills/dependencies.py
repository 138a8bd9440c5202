"""Inline script metadata (PEP 723), and the environments that honour it."""

import hashlib
import os
import re
import sys

from pipebee.core import limits
from pipebee.core.errors import UsageError
from pipebee.core.files import locked, parse_toml
from pipebee.core.process import run_bounded
from pipebee.core.state import state_path
from pipebee.core.text import excerpt

_BLOCK = re.compile(r"^# /// script *\n((?:#(?: .*)?\n)*?)# /// *$", re.MULTILINE)


def declared(path: str) -> list[str]:
    """The requirements that a script declares. Raises UsageError if they are wrong, or this Python will not do."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        if not (block := _BLOCK.search(file.read())):
            return []
    import platform

    from packaging.requirements import Requirement
    from packaging.specifiers import SpecifierSet

    table = parse_toml("\n".join(line[2:] for line in block[1].split("\n")), path)
    try:
        if not isinstance(listed := table.get("dependencies", []), list):
            raise TypeError("dependencies must be a list")
        requirements = sorted(str(Requirement(each)) for each in listed)
        is_met = platform.python_version() in SpecifierSet(table.get("requires-python", ""), prereleases=True)
    except (ValueError, TypeError, AttributeError) as error:
        raise UsageError(f"{path}: its inline metadata is wrong: {excerpt(str(error), 200)}") from None
    if not is_met:
        raise UsageError(
            f"{path}: needs Python {table['requires-python']}, and pipebee runs on {platform.python_version()}"
        )
    return requirements


def python_for(path: str) -> str:
    """Our own Python, or that of an environment with the script's requirements, which is built once."""
    if not (requirements := declared(path)):
        return sys.executable
    digest = hashlib.sha256(repr((sys.base_prefix, sys.version, requirements)).encode()).hexdigest()[:16]
    folder = state_path(f"environments/{digest}", disposable=True)
    python, done = os.path.join(folder, "bin/python"), os.path.join(folder, "complete")
    with locked(folder + ".lock"):
        if not os.path.exists(done):
            for argv in (
                [sys.executable, "-I", "-m", "venv", "--clear", folder],
                [python, "-I", "-m", "pip", "install", "--quiet", *requirements],
            ):
                finished = run_bounded(argv, limits.TIMEOUT_SECONDS)
                if finished.status:
                    raise UsageError(
                        f"{path}: cannot install its dependencies: {finished.cut_short or finished.err[-300:]}"
                    )
            open(done, "w").close()
    return python
