"""What Python files declare that they need, inline (PEP 723) or in requirements.txt, and environments that have it."""

import hashlib
import os
import re
import sys

from pipebee.core import limits
from pipebee.core.errors import UsageError
from pipebee.core.files import locked, parse_toml, read_text
from pipebee.core.process import run_bounded, third_party_environment
from pipebee.core.state import state_path
from pipebee.core.text import excerpt

_ACTIVATED = ("VIRTUAL_ENV", "CONDA_PREFIX")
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


def requirements_file(script: str, root: str) -> str | None:
    """The requirements.txt that is nearest to a script, in its folder or one above it as far as `root`."""
    folder = os.path.dirname(script)
    if os.path.isfile(path := os.path.join(folder, "requirements.txt")):
        return path
    return requirements_file(folder, root) if len(folder) > len(root) else None


def listed(path: str) -> list[str]:
    """The lines of a requirements file that are not comments."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip() and not line.strip().startswith("#")]


def python_for(script: str, root: str, chosen: str | None = None) -> str:
    """The Python for a script under `root`.

    That is the user's choice, else one with what the script declares, else the activated environment's, else ours.
    """
    if chosen := chosen or os.environ.get("PIPEBEE_PYTHON"):
        import shutil

        chosen = os.path.expanduser(chosen)
        if not (found := shutil.which(os.path.join(chosen, "bin/python") if os.path.isdir(chosen) else chosen)):
            raise UsageError(f"there is no Python {chosen}", remedy="name an interpreter or an environment's folder")
        return os.path.abspath(found)
    if requirements := declared(script):
        return os.path.join(_environment(script, requirements, requirements), "bin/python")
    if (file := requirements_file(script, root)) and (lines := listed(file)):
        names_paths = any(line.startswith(("-", ".")) for line in lines)
        return os.path.join(_environment(file, [*lines, *[file] * names_paths], ["-r", file]), "bin/python")
    activated = (os.path.join(os.environ[name], "bin/python") for name in _ACTIVATED if os.environ.get(name))
    return next(filter(os.path.exists, activated), sys.executable)


def make_importable(path: str) -> None:
    """Let this process import what the file declares. The packages that pipebee has itself come first."""
    if not (requirements := declared(path)):
        return
    import importlib.metadata
    import site
    import sysconfig

    from packaging.requirements import Requirement

    wanted = []
    for requirement in map(Requirement, requirements):
        if requirement.marker and not requirement.marker.evaluate():
            continue
        installed = next(iter(importlib.metadata.distributions(name=requirement.name)), None)
        if installed and not requirement.specifier.contains(installed.version, prereleases=True):
            cause = f"needs {requirement}, and runs inside pipebee, which has {installed.version}"
            raise UsageError(cause, place=path, remedy="loosen the requirement, or make the file a skill")
        if not installed or (requirement.extras and requirement.name != "pipebee"):
            wanted.append(str(requirement))
    if wanted:
        folder = _environment(path, wanted, wanted)
        site.addsitedir(sysconfig.get_path("purelib", "venv", {"base": folder}))


def _environment(source: str, identity: list[str], pip_arguments: list[str]) -> str:
    """The folder of an environment, which is built once for each `identity`. A package's build gets no keys."""
    digest = hashlib.sha256(repr((sys.base_prefix, sys.version, identity)).encode()).hexdigest()[:16]
    folder = state_path(f"environments/{digest}", disposable=True)
    python, done = os.path.join(folder, "bin/python"), os.path.join(folder, "complete")
    env = third_party_environment() | {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
    with locked(folder + ".lock"):
        if not os.path.exists(done):
            for argv in (
                [sys.executable, "-I", "-m", "venv", "--clear", folder],
                [python, "-I", "-m", "pip", "install", "--quiet", *pip_arguments],
            ):
                finished = run_bounded(argv, limits.TIMEOUT_SECONDS, env=env, cwd=os.path.dirname(source) or None)
                if finished.status:
                    why = finished.cut_short or finished.err[-300:]
                    raise UsageError(f"{source}: cannot install its dependencies: {why}")
            open(done, "w").close()
    return folder
