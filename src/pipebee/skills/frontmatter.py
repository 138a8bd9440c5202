"""Reading a SKILL.md leniently. `check` is the strict reader."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from pipebee.core import limits

_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_ENTRY_START = re.compile(r"^(?=[\w-]+ *:)", re.MULTILINE)
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # every scalar is text, so `name: 007` stays as it is


@dataclass
class Document:
    """A parsed SKILL.md. `faults` are (line, problem), and `entries` has the text of each top-level field."""

    fields: dict[str, Any]
    body: str
    faults: list[tuple[int, str]]
    entries: list[str]


def parse(text: str) -> Document:
    match = _FRONTMATTER.match(text)
    if not match or len(match[1]) > limits.FRONTMATTER_CHARACTERS:
        fault = "its frontmatter is too long" if match else "it has no frontmatter between two lines of ---"
        return Document({}, text, [(1, fault)], [])
    entries = list(filter(None, _ENTRY_START.split(match[1])))
    document = Document(load(match[1]) or {}, text[match.end() :], [], entries)
    line = text.count("\n", 0, match.start(1)) + 1
    for entry in entries if not document.fields else ():
        if (fields := load(entry)) is None and entry.strip() and not entry.lstrip().startswith("#"):
            key, _, value = re.sub(r"\n#.*", "", entry).partition(":")
            fields = {key.strip(): " ".join(re.sub(r"^ *[|>][+-]? *\n", "", value).split())}
            document.faults.append((line, f"{key.strip()} is not valid YAML, and is read as plain text; quote it"))
        document.fields |= fields or {}
        line += entry.count("\n")
    return document


def load(text: str) -> dict[str, Any] | None:
    """A YAML mapping, or None if the text is not one."""
    try:
        fields = yaml.load(text, _LOADER)
    except (yaml.YAMLError, RecursionError):
        return None
    return fields if isinstance(fields, dict) else None
