"""The lines of Markdown: which are headings, and which are fenced code."""

import itertools
import re
from collections.abc import Iterable, Iterator

_HEADING = re.compile(r" {0,3}#{1,6}[ \t]+\S")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})[ \t]*$")
_FENCE = re.compile(r" {0,3}(?:[-*+] +|\d+[.)] +)?(`{3,}(?!.*`)|~{3,})")
_MAYBE_FENCE = re.compile(r"```|~~~")
_YAML_KEY = re.compile(r"[A-Za-z_][\w-]*:( |$)")
BULLET = re.compile(r"\s*([-*+•]|\d+[.)])\s")

HEADING, TRIM, CODE, TEXT, BLANK = "heading", "trim", "code", "text", "blank"


def classify(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each line with its kind. Front matter counts as a heading, since it too belongs with what follows.

    TRIM is the rest of a heading: its underline, or the later lines of front matter.
    """
    fence, deepest_close = "", 0
    in_front_matter = underlined = False
    kind = BLANK
    for line, following, after in with_lookahead(lines):
        stripped = line.strip()
        if fence:
            kind = CODE
            if _closes(line, fence, deepest_close):
                fence, deepest_close = "", 0
        elif not stripped:
            kind, in_front_matter = BLANK, False
        elif in_front_matter or underlined:
            kind, underlined = TRIM, False
            in_front_matter = in_front_matter and stripped != "---"
        elif opening := _FENCE.match(line):
            kind, fence, deepest_close = CODE, opening[1], opening.start(1) + 3
        elif _opens_front_matter(line, following):
            kind, in_front_matter = HEADING, True
        elif _HEADING.match(line):
            kind = HEADING
        elif kind != TEXT and _is_underlined(line, following) and not _opens_front_matter(following, after):
            kind, underlined = HEADING, True
        else:
            kind = TEXT
        yield kind, line


def _opens_front_matter(line: str, following: str) -> bool:
    return line == "---" and bool(_YAML_KEY.match(following))


def _is_underlined(line: str, following: str) -> bool:
    if not _UNDERLINE.match(following) or line[0].isspace():
        return False
    # `1. Terms` is a title if it is underlined to its end, and otherwise an item above a rule.
    return not BULLET.match(line) or (line[0].isdigit() and len(following.rstrip()) == len(line.rstrip()))


def _closes(line: str, fence: str, deepest: int) -> bool:
    stripped = line.strip()
    return stripped.startswith(fence) and not stripped.strip(fence[0]) and line.index(fence) <= deepest


def with_lookahead(lines: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """Each line with the two that follow it."""
    current, ahead, further = itertools.tee(lines, 3)
    return itertools.zip_longest(
        current, itertools.islice(ahead, 1, None), itertools.islice(further, 2, None), fillvalue=""
    )


def level_and_title(line: str, following: str) -> tuple[int, str] | None:
    """What a HEADING line says. Front matter has no title."""
    if _HEADING.match(line):
        marks, title = line.split(None, 1)
        return len(marks), re.sub(r"\s#+$", "", title.strip()).strip()
    return None if line == "---" else (1 if "=" in following else 2, line.strip())


def fence_edges(text: str) -> list[int]:
    """The offsets at which fenced code starts and ends, in turn. The last block may have no end."""
    edges: list[int] = []
    fence, deepest_close, end = "", 0, 0
    while mark := _MAYBE_FENCE.search(text, end):
        start = text.rfind("\n", 0, mark.start()) + 1
        end = found if (found := text.find("\n", mark.end())) >= 0 else len(text)
        line = text[start:end]
        if fence and _closes(line, fence, deepest_close):
            fence = ""
            edges.append(end)
        elif not fence and (opening := _FENCE.match(line)):
            fence, deepest_close = opening[1], opening.start(1) + 3
            edges.append(start)
    return edges
