"""Sorting with a judge that ranks a window of items at a time. No model is named here.

A stretch that fits in a window is ranked outright. A longer one is ranked window by window, each
holding the same few pivots, which sorts it into shorter stretches. All windows of a round go out together.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

Window = list[int]
Judge = Callable[[list[Window]], list[Window | None]]
"""From windows of item numbers to each in order, best first, or None where there is no ranking."""

WINDOW_ITEMS = 32


@dataclass
class _Stretch:
    items: list[int]
    settled: bool = False
    depth: int = 0


class Ranking:
    """Orders items of the given `sizes`, at most `room` in a window, as far as the first `top`.

    `shuffle` gives a repeatable random key for an item and a salt. Pivots and the order within a window
    follow it, so neither sorted input nor a judge's liking for first place makes the work quadratic.
    """

    def __init__(self, sizes: Sequence[int], room: int, shuffle: Callable[[int, int], bytes], top: int | None) -> None:
        self.unranked: set[int] = set()
        self._sizes = sizes
        self._room = room
        self._shuffle = shuffle
        self._top = len(sizes) if top is None else top

    def order(self, judge: Judge) -> list[int]:
        """A permutation of the items, whatever the judge says. An item that it fails on comes last."""
        stretches = [_Stretch(list(range(len(self._sizes))))]
        while plans := {index: self._plan(stretch) for index, stretch in self._open(stretches)}:
            asked = [window for _, windows in plans.values() for window in windows]
            answers = judge(asked)
            failed = [window for window, ranked in zip(asked, answers, strict=True) if not ranked]
            if culprits := self._culprits(failed, judge):  # set them aside, and try the round again
                self.unranked |= culprits
                stretches = [replace(s, items=[item for item in s.items if item not in culprits]) for s in stretches]
                stretches.append(_Stretch(sorted(culprits), settled=True))
                continue
            rankings = iter(answers)
            parts = {
                index: self._divide(stretches[index], pivots, [(window, next(rankings)) for window in windows])
                for index, (pivots, windows) in plans.items()
            }
            stretches = [part for index, stretch in enumerate(stretches) for part in parts.get(index, [stretch])]
        return [item for stretch in stretches for item in stretch.items]

    def _culprits(self, failed: list[Window], judge: Judge) -> set[int]:
        """The items that the judge fails on even alone. None, if it seems to fail on everything."""
        suspects = sorted({item for window in failed for item in window})
        size = max(1, min(len(suspects) // 4, min(map(len, failed), default=0) // 2))
        while suspects:
            probes = [suspects[start : start + size] for start in range(0, len(suspects), size)]
            if len(probes) > 1 and size > 1 and not any(judge(probes[:4])):
                return set()
            suspects = [
                item for probe, ranked in zip(probes, judge(probes), strict=True) if not ranked for item in probe
            ]
            if size == 1:
                break
            size = 1
        return set(suspects)

    def _open(self, stretches: list[_Stretch]) -> list[tuple[int, _Stretch]]:
        found, before = [], 0
        for index, stretch in enumerate(stretches):
            if before < self._top and not stretch.settled and len(stretch.items) > 1:
                found.append((index, stretch))
            before += len(stretch.items)
        return found

    def _fits(self, items: Sequence[int]) -> bool:
        return len(items) <= 2 or (len(items) <= WINDOW_ITEMS and sum(self._sizes[i] for i in items) <= self._room)

    def _shuffled(self, items: list[int], salt: int) -> list[int]:
        return sorted(items, key=lambda item: self._shuffle(item, salt))

    def _plan(self, stretch: _Stretch) -> tuple[list[int], list[Window]]:
        """The pivots, if the stretch needs any, and the windows to rank."""
        items = self._shuffled(stretch.items, stretch.depth)
        if self._fits(items):
            return [], [items]
        pivots = self._pivots(items)
        windows: list[Window] = []
        for item in items:
            if item in pivots:
                continue
            if windows and self._fits([*windows[-1], item]):
                windows[-1].append(item)
            else:
                windows.append([*pivots, item])
        salt = -1 - stretch.depth * len(self._sizes)
        return pivots, [self._shuffled(window, salt - number) for number, window in enumerate(windows)]

    def _divide(
        self, stretch: _Stretch, pivots: list[int], ranked_windows: list[tuple[Window, Window | None]]
    ) -> list[_Stretch]:
        if not any(ranked for _, ranked in ranked_windows):
            return [self._given_up(stretch.items)]
        if not pivots:
            return [_Stretch(ranked_windows[0][1] or [], settled=True)]
        between: list[list[int]] = [[] for _ in range(len(pivots) + 1)]
        places: Counter[int] = Counter()
        failed: list[int] = []
        for window, ranked in ranked_windows:
            passed = 0
            for item in ranked or ():
                if item in pivots:
                    places[item] += passed
                    passed += 1
                else:
                    between[passed].append(item)
            failed += [] if ranked else [item for item in window if item not in pivots]
        parts = [between[0]]
        for pivot, following in zip(sorted(pivots, key=places.__getitem__), between[1:], strict=True):
            parts += [[pivot], following]
        return [*self._merged(parts, stretch.depth + 1), self._given_up(failed)]

    def _pivots(self, items: list[int]) -> list[int]:
        """A quarter of a window's items, and no more than half of its room."""
        capacity = min(WINDOW_ITEMS, self._room * len(items) // sum(self._sizes[item] for item in items))
        wanted = max(1, capacity // 4)
        short = [item for item in items if self._sizes[item] * wanted * 2 <= self._room]
        return short[:wanted] or items[:1]

    def _merged(self, parts: list[list[int]], depth: int) -> list[_Stretch]:
        """Neighbours that fit in one window share it. That saves requests, and mends errors at their border."""
        merged: list[list[int]] = []
        for part in filter(None, parts):
            if merged and self._fits(merged[-1] + part):
                merged[-1] += part
            else:
                merged.append(part)
        return [_Stretch(items, depth=depth) for items in merged]

    def _given_up(self, items: list[int]) -> _Stretch:
        self.unranked.update(items)
        return _Stretch(sorted(items), settled=True)
