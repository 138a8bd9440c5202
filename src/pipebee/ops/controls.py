"""Controls: items whose answer is known from asking alone. Packed answers are judged by how they agree with them."""

import itertools
import random
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.ops.engine import Slot

PER_PACK = 2
LEAST_AGREEMENT = 0.95

_KEPT_FOR_EACH_ANSWER = 32
_KEPT_ANSWERS = 64
_LEAST_REPEATS = 3


class Controls:
    """A bounded stock of controls, grouped by their answer. Safe to share between threads."""

    def __init__(self) -> None:
        self._by_answer: dict[bytes, list[Slot]] = {}
        self._turn = itertools.count()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        with self._lock:
            return sum(map(len, self._by_answer.values()))

    @property
    def answers(self) -> list[Any]:
        """The distinct answers. With only one, a pack that gives every item that answer could not be caught."""
        with self._lock:
            return [controls[0].answer for controls in self._by_answer.values()]

    def add(self, slot: Slot, answer: Any) -> None:
        control = Slot(slot.item, slot.encoded, slot.key)
        control.answer, group = answer, jsonio.dumps(answer)
        with self._lock:
            if group in self._by_answer or len(self._by_answer) < _KEPT_ANSWERS:
                controls = self._by_answer.setdefault(group, [])
                controls += [control][: _KEPT_FOR_EACH_ANSWER - len(controls)]

    def remove(self, unreliable: Iterable[Slot]) -> None:
        """Drop controls that the model wavers on, but never the last of an answer."""
        with self._lock:
            for control in unreliable:
                controls = self._by_answer[jsonio.dumps(control.answer)]
                if control in controls and len(controls) > 1:
                    controls.remove(control)

    def mixed(self, count: int) -> list[Slot]:
        """`count` controls, shuffled, that take the answers in turn. A rare one is repeated, to try several places."""
        with self._lock:
            groups = [(each * _LEAST_REPEATS)[: max(len(each), _LEAST_REPEATS)] for each in self._by_answer.values()]
        in_turn = [control for controls in itertools.zip_longest(*groups) for control in controls if control]
        taken = list(itertools.islice(itertools.cycle(in_turn), count))
        random.Random(0).shuffle(taken)
        return taken

    def next_pair(self) -> list[Slot]:
        """Two controls with different answers, to end a pack with.

        They show a pack that is answered all alike, and one whose answers have slipped by a place.
        """
        with self._lock:
            turn, groups = next(self._turn), list(self._by_answer.values())
            pair = [groups[(turn + place) % len(groups)] for place in range(PER_PACK)]
            return [controls[turn % len(controls)] for controls in pair]


def agreement(pairs: Sequence[tuple[Any, Any]]) -> float:
    """From (lone answer, packed answer) pairs: the share that agree, averaged over the distinct lone answers.

    A rare answer weighs as much as a common one, so a model that misses the few matches scores a half.
    """
    outcomes = defaultdict(list)
    for lone, packed in pairs:
        outcomes[jsonio.dumps(lone)].append(lone == packed)
    return sum(sum(each) / len(each) for each in outcomes.values()) / len(outcomes) if outcomes else 0
