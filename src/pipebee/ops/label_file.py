"""Labels and their descriptions, from a file or from the text of a flag."""

import re
from typing import Any

from pipebee.core.errors import UsageError
from pipebee.core.files import parse_json, read_text
from pipebee.core.source import suffix_of
from pipebee.core.text import excerpt

_NOT_A_LABEL = re.compile(r"\s*(?:#+\s|#+$|```|[-=_*]{3,}\s*$|$)")
_BULLET = re.compile(r"\s*(?:[-*+\u2022]|\d+[.)])\s+")
_SEPARATOR = re.compile(r":\s|:$|\uff1a")
_HEADER = re.compile(
    r"(?i)labels?,$|(?:label|name|category|class|tag|intent|topic|team)s?,(?:description|definition|meaning)s?$"
)


def read_labels(path: str) -> list[tuple[Any, Any]]:
    """From JSON, a table of one or two columns, a label on each line, or one line with commas."""
    text = read_text(path)
    lines = [line for line in text.split("\n") if not _NOT_A_LABEL.match(line)]
    if lines and re.match(r'\s*(?:\{|\[\s*(?:["\[\]{\d]|$))', lines[0]):
        listed = parse_json(re.sub(r"(?m)^```.*", "", text), path)
        return list(listed.items()) if isinstance(listed, dict) else [(label, "") for label in listed]
    if len(lines) == 1 and not re.search(r":\s|\t", lines[0]):
        return described(lines[0].split(","))
    if lines and suffix_of(path) in (".csv", ".tsv"):
        pairs = _from_table(lines, path)
    else:
        is_list = all(map(_BULLET.match, lines))
        pairs = described([_BULLET.sub("", line, count=1) for line in lines] if is_list else lines)
    has_header = pairs and _HEADER.match(",".join(pairs[0]))
    return list(pairs[1:] if has_header else pairs)


def described(parts: list[str]) -> list[tuple[str, str]]:
    """Each label, and the description that follows a tab or a colon and a space."""
    pairs = []
    for part in filter(None, map(str.strip, parts)):
        label, *description = part.split("\t", 1) if "\t" in part else _SEPARATOR.split(part, 1)
        pairs.append((label.strip().removesuffix(":") if description else label, "".join(description).strip()))
    return pairs


def _from_table(lines: list[str], path: str) -> list[tuple[str, str]]:
    from pipebee.core.split import delimited

    if all(re.match(r'[^,;\t"]+:\s', line) for line in lines):
        return described(lines)
    skipped = 1 if delimited.SEP_LINE.match(lines[0]) else 0
    pairs = []
    for row in delimited.parse(lines[skipped:], delimited.choose_dialect(lines), path):
        label, description, *others = [cell.strip() for cell in row.cells] + ["", ""]
        if row.problem or any(others):
            remedy = "give each row a label and at most one description, in quotes if it holds the delimiter"
            raise UsageError(f"cannot read the row {excerpt(row.text)!r}", place=path, remedy=remedy)
        if label or description:
            pairs.append((label, description))
    return pairs
