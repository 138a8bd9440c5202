"""Markdown as sections: a heading and its text."""

import itertools
import re
from collections.abc import Iterable, Iterator

from pipebee.core.source import Source
from pipebee.core.split.plain import LineBuffer, Pieces

_HEADING = re.compile(r" {0,3}#{1,6}[ \t]+\S")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})[ \t]*$")
_FENCE = re.compile(r" {0,3}(?:[-*+] +|\d+[.)] +)?(`{3,}(?!.*`)|~{3,})")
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
    current, ahead, further = itertools.tee(lines, 3)
    for line, following, after in itertools.zip_longest(
        current, itertools.islice(ahead, 1, None), itertools.islice(further, 2, None), fillvalue=""
    ):
        stripped = line.strip()
        if fence:
            kind = CODE
            if stripped.startswith(fence) and not stripped.strip(fence[0]) and line.index(fence) <= deepest_close:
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
    return bool(_UNDERLINE.match(following)) and not (line[0].isspace() or BULLET.match(line))


def sections(source: Source) -> Pieces:
    """Each section, with its path of `headings`. Fenced code stays whole; a heading with no text joins what follows."""
    piece = LineBuffer(source.name)
    path: dict[int, str] = {}
    has_text = False
    lines = itertools.pairwise(itertools.chain(classify(source.lines()), [(BLANK, "")]))
    for number, ((kind, line), (_, following)) in enumerate(lines, 1):
        if kind == HEADING:
            if has_text:
                yield from piece.take({"headings": list(path.values())})
            has_text = False
            if line != "---":
                level, title = _level_and_title(line, following)
                path = {above: text for above, text in path.items() if above < level} | {level: title}
        has_text = has_text or kind in (TEXT, CODE)
        piece.add(number, line)
    yield from piece.take({"headings": list(path.values())})


def _level_and_title(line: str, following: str) -> tuple[int, str]:
    if not _HEADING.match(line):
        return 1 if "=" in following else 2, line.strip()
    marks, title = line.split(None, 1)
    return len(marks), re.sub(r"\s#+$", "", title.strip()).strip()
