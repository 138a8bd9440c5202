"""Skill folders, written on the spot."""

import textwrap
from pathlib import Path


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(textwrap.dedent(text).lstrip("\n").encode() if isinstance(text, str) else text)
    return path


def make_skill(name, scripts=None, root="root", description="Does things."):
    """A valid skill. `scripts` maps a path under scripts/ to its text."""
    write(f"{root}/{name}/SKILL.md", f"---\nname: {name}\ndescription: {description}\n---\nHow to use {name}.\n")
    for path, text in (scripts or {}).items():
        write(f"{root}/{name}/scripts/{path}", text)
    return Path(root, name)
