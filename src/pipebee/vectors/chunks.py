"""Where to cut a text. A span is (start, end) in characters."""

import bisect
import re
from collections.abc import Iterator

from pipebee.core.split.markdown import fence_edges

Spans = Iterator[tuple[int, int]]

_ABBREVIATIONS = ("Mr", "Mrs", "Ms", "Dr", "Prof", "St", "vs", r"e\.g", r"i\.e", "Fig", "[A-Z]")
_CLOSER = r"[\"'\u201d\u2019)\]]?"
_FULL_STOP = rf"\.(?={_CLOSER}\s)" + "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS)
_PARAGRAPH = re.compile(r"\n(?=[ \t]*\n)")
# Each choice begins with one fixed character, which lets the search skip ahead.
_SENTENCE = re.compile(
    rf"{_FULL_STOP}{_CLOSER}|!{_CLOSER}(?=\s)|\?{_CLOSER}(?=\s)|\u3002|\uff01|\uff1f|{_PARAGRAPH.pattern}"
)
_HEADING = re.compile(r"\n(?=#{1,6} )")
_LINE = re.compile(r"\n")
_SPACE = re.compile(r"\s")
# In code, a chunk that began with a comment would seem to begin with a heading.
_CODE_BREAKS = (re.compile(r"\n(?=[ \t]*\n\s*[^\s#])"), re.compile(r"\n(?=\s*[^\s#])"), _LINE)
_NEAR_CHARACTERS = 64
_VISIBLE = re.compile(r"\S")


def sliding_spans(text: str, size: int, overlap: int) -> Spans:
    """Windows of `size`, each starting `overlap` before the end of the last."""
    for start in range(0, max(len(text) - overlap, 1) if text else 0, size - overlap):
        yield start, min(start + size, len(text))


def sentence_spans(text: str, size: int, overlap: int) -> Spans:
    """Chunks of at most `size` that end at the best break, and repeat whole sentences of at most `overlap`.

    Only white space is left out. Fenced code is cut only if it does not fit in a chunk.
    """
    start = covered = 0
    edges = fence_edges(text)
    while fresh := _VISIBLE.search(text, covered):
        opening = _VISIBLE.search(text, start)
        start = opening.start() if opening and fresh.start() - opening.start() < size else fresh.start()
        cut = _cut(text, fresh.start(), start, size, edges)
        covered = start + len(text[start:cut].rstrip())
        yield start, covered
        repeated = _SENTENCE.search(text, max(start + 1, covered - overlap - 1), covered) if overlap else None
        start = repeated.end() if repeated and not _in_code(edges, repeated.end()) else covered
        if start < covered and not _leaves_room(text, edges, covered, start + size, size):
            start = covered


def _in_code(edges: list[int], offset: int) -> bool:
    """Whether a cut at `offset` falls inside fenced code. The edges themselves are outside."""
    index = bisect.bisect_left(edges, offset)
    return index % 2 == 1 and edges[index : index + 1] != [offset]


def _leaves_room(text: str, edges: list[int], covered: int, limit: int, size: int) -> bool:
    """False if fenced code comes next that fits in a chunk of its own, but not before `limit`."""
    index = bisect.bisect_left(edges, covered)
    index += index % 2
    if index + 1 >= len(edges) or _VISIBLE.search(text, covered, edges[index]):
        return True
    return edges[index + 1] <= limit or edges[index + 1] - edges[index] > size


def _cut(text: str, fresh: int, start: int, size: int, edges: list[int]) -> int:
    """The end of a chunk that begins at `start` and must take in the character at `fresh`."""
    limit = start + size
    if limit >= len(text):
        return len(text)
    half = max(fresh + 1, start + size // 2)
    if heading := _last(_HEADING, text, half, limit, edges):
        return heading
    passed = bisect.bisect_right(edges, limit)
    edge = edges[passed - 1] if passed and edges[passed - 1] > fresh else 0
    if _in_code(edges, limit):
        fits = passed < len(edges) and edges[passed] - edge <= size
        if edge and (fits or edge >= half):
            return edge
        searches = [(_CODE_BREAKS[0], half), *((pattern, fresh) for pattern in _CODE_BREAKS[1:])]
        edges = []
    elif edge >= half:
        return _last(_PARAGRAPH, text, edge, limit, edges) or edge
    else:
        # A strong break in the second half, else a sentence's end anywhere, else a weaker break anywhere.
        searches = [(_PARAGRAPH, half), (_SENTENCE, fresh), (_LINE, fresh)]
    for pattern, earliest in [*searches, (_SPACE, fresh)]:
        if end := _last(pattern, text, earliest, limit, edges):
            return end
    return limit


def _last(pattern: re.Pattern[str], text: str, earliest: int, limit: int, edges: list[int]) -> int:
    """The end of the last match outside fenced code, or 0. Where matches are many, one is near the limit."""
    for begin in (max(earliest, limit - _NEAR_CHARACTERS), earliest):
        for match in reversed(list(pattern.finditer(text, begin, limit + 1))):
            if match.end() <= limit and not (edges and _in_code(edges, match.end())):
                return match.end()
    return 0
