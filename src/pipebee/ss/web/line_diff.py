"""A comparison of lines that stays quick for long scripts. difflib alone takes quadratic time or worse."""

import bisect
import difflib
from collections import Counter
from collections.abc import Iterator

_MOST_PAIRS = 100_000  # a stretch with more pairs of lines than this is not given to difflib


def matching_lines(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """The indexes of the lines that are kept, in order."""
    anchors = _anchors(old, new) if len(old) * len(new) > _MOST_PAIRS else []
    old_start = new_start = 0
    for old_end, new_end in [*anchors, (len(old), len(new))]:
        for a, b in _in_stretch(old[old_start:old_end], new[new_start:new_end]):
            yield old_start + a, new_start + b
        if old_end < len(old):
            yield old_end, new_end
        old_start, new_start = old_end + 1, new_end + 1


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest sequence, in order in both, of lines that each has once: the first step of a patience diff."""
    in_old, in_new, places = Counter(old), Counter(new), {line: index for index, line in enumerate(new)}
    piles: list[tuple[int, int]] = []
    before: dict[tuple[int, int], tuple[int, int] | None] = {}
    for index, line in enumerate(old):
        if in_old[line] == in_new[line] == 1:
            pair = index, places[line]
            pile = bisect.bisect(piles, pair[1], key=lambda top: top[1])
            before[pair] = piles[pile - 1] if pile else None
            piles[pile : pile + 1] = [pair]
    found, last = [], piles[-1] if piles else None
    while last:
        found.append(last)
        last = before[last]
    return found[::-1]


def _in_stretch(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """What is equal at the start and the end, and between them what difflib finds if that is short."""
    most = min(len(old), len(new))
    head = next((at for at in range(most) if old[at] != new[at]), most)
    tail = next((at for at in range(most - head) if old[-1 - at] != new[-1 - at]), most - head)
    old_middle, new_middle = old[head : len(old) - tail], new[head : len(new) - tail]
    yield from ((at, at) for at in range(head))
    if 0 < len(old_middle) * len(new_middle) <= _MOST_PAIRS:
        for a, b, size in difflib.SequenceMatcher(None, old_middle, new_middle).get_matching_blocks():
            yield from ((head + a + at, head + b + at) for at in range(size))
    yield from ((len(old) - at, len(new) - at) for at in range(tail, 0, -1))
