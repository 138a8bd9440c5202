"""Where to cut a text. A span is (start, end) in characters."""

import re
from collections.abc import Iterator

Spans = Iterator[tuple[int, int]]

_ABBREVIATIONS = ("Mr", "Mrs", "Ms", "Dr", "Prof", "St", "vs", r"e\.g", r"i\.e", "Fig", "[A-Z]")
_FULL_STOP = r"\." + "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS)
_SENTENCE = re.compile(rf"(?:{_FULL_STOP}|[!?])[\"'\u201d\u2019)\]]?(?=\s)|[\u3002\uff01\uff1f]|\n(?=[ \t]*\n)")
# Places to end a chunk, best first: before a heading, a paragraph, a sentence, a line, a word.
_BREAKS = (re.compile(r"\n(?=#{1,6} )"), re.compile(r"\n(?=[ \t]*\n)"), _SENTENCE, re.compile(r"\n"), re.compile(r"\s"))
_VISIBLE = re.compile(r"\S")


def sliding_spans(text: str, size: int, overlap: int) -> Spans:
    """Windows of `size`, each starting `overlap` before the end of the last."""
    for start in range(0, max(len(text) - overlap, 1) if text else 0, size - overlap):
        yield start, min(start + size, len(text))


def sentence_spans(text: str, size: int, overlap: int) -> Spans:
    """Chunks of at most `size` that end at the best break, and repeat whole sentences of at most `overlap`.

    Only white space is left out.
    """
    start = covered = 0
    while fresh := _VISIBLE.search(text, covered):
        opening = _VISIBLE.search(text, start)
        start = opening.start() if opening and fresh.start() - opening.start() < size else fresh.start()
        cut = _cut(text, fresh.start(), start, size)
        covered = start + len(text[start:cut].rstrip())
        yield start, covered
        repeated = _SENTENCE.search(text, max(start + 1, covered - overlap - 1), covered) if overlap else None
        start = repeated.end() if repeated else covered


def _cut(text: str, fresh: int, start: int, size: int) -> int:
    """The end of a chunk that begins at `start` and must take in the character at `fresh`."""
    limit = start + size
    if limit >= len(text):
        return len(text)
    half = max(fresh + 1, start + size // 2)
    # A break of any strength in the second half, else a sentence's end anywhere, else a weaker break anywhere.
    searches = [(pattern, half) for pattern in _BREAKS[:3]] + [(pattern, fresh) for pattern in _BREAKS[2:]]
    for pattern, earliest in searches:
        if ends := [match.end() for match in pattern.finditer(text, earliest, limit + 1) if match.end() <= limit]:
            return ends[-1]
    return limit
