"""Deciding a yes-or-no question for many items while asking about few, with a statistical guarantee.

1. Ask about a random sample, then about the items that a classifier fitted so far is least sure of.
2. Freeze the classifier. It orders the other items, from surest no to surest yes.
3. Ask about a random sample of each side. These answers were never used for fitting.
4. Ask about a band in the middle, widening it until the sample proves that the two ends are good enough.

The proof. Take the wrong guesses on one side, from the surest inward. Each is in the sample with chance q,
independently. If k of the first m are, exp(c m - L k) with c = -ln(1 - q + q exp(-L)) is a martingale of
mean 1. By Ville's inequality, with chance 1 - risk it stays below 1 / risk for every m at once, so
m < (L k + ln(1 / risk)) / c wherever the band ends, even though the end is chosen from the same sample.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pipebee.vectors.arrays import Indexes, Vectors, best

NO, YES, FAILED, UNASKED = 0, 1, -1, -2
LEAST_ITEMS = 500  # with fewer, the samples would be most of them

Labels = np.ndarray[Any, np.dtype[np.int8]]
Oracle = Callable[[Indexes], Any]
"""From item numbers to NO, YES or FAILED for each."""

_RISK_OF_MISSES, _RISK_OF_FALSE_HITS = 0.04, 0.01
_TILT = 1.5  # L above: best for samples that hold about two wrong guesses
_SAMPLED_WRONG = 2
_ACTIVE_ROUNDS = 4
_LEAST_STEP = 64


def decide(vectors: Vectors, hint: Vectors | None, oracle: Oracle, target: float, seed: int) -> tuple[Labels, int]:
    """A label for each item, and how many were asked about.

    With 95% confidence, precision and recall against the oracle are both at least `target`. `hint` is a
    vector that a yes probably resembles.
    """
    labels: Labels = np.full(len(vectors), UNASKED, np.int8)
    rng = np.random.default_rng(seed)

    def ask(items: Indexes) -> None:
        if len(items := np.sort(items[labels[items] == UNASKED])):
            labels[items] = oracle(items)

    scores = _learn(vectors, hint, labels, ask, rng)
    rest = np.flatnonzero(labels == UNASKED)
    rest = rest[np.argsort(scores[rest], kind="stable")]
    low, high = rest[scores[rest] < 0.5], rest[scores[rest] >= 0.5][::-1]
    slack = (1 - target) / target  # wrong items allowed for each true hit
    allowed = slack * (np.count_nonzero(labels == YES) + len(high))
    sides = _Side(low, YES, _RISK_OF_MISSES, allowed, rng), _Side(high, NO, _RISK_OF_FALSE_HITS, allowed, rng)
    ask(np.concatenate([side.items[side.sampled] for side in sides]))
    while True:
        misses, false_hits = (side.most_wrong(labels)[side.trusted] for side in sides)
        unasked_hits = np.count_nonzero(labels[high] == UNASKED)
        true_hits = np.count_nonzero(labels == YES) + unasked_hits - false_hits
        if max(misses, false_hits) <= slack * true_hits:
            break
        # Asking will turn up more hits, so this is a first guess at the band, made a little too narrow.
        hoped = slack * (true_hits + false_hits * 0.8)
        failing = [side for side, wrong in zip(sides, (misses, false_hits), strict=True) if wrong > slack * true_hits]
        ask(np.concatenate([side.retreat(labels, hoped) for side in failing]))
    asked = int(np.count_nonzero(labels != UNASKED))
    labels[high[labels[high] == UNASKED]] = YES
    labels[labels == UNASKED] = NO
    return labels, asked


class _Side:
    """Items with the same guess, surest first. The first `trusted` of them keep it unless they were asked."""

    def __init__(self, items: Indexes, wrong: int, risk: float, allowed: float, rng: np.random.Generator) -> None:
        self.items = items
        self.trusted = len(items)
        self._wrong = wrong
        self._evidence = math.log(1 / risk)
        # The sampling rate at which a few wrong guesses in the sample still prove no more than are `allowed`.
        needed = (_TILT * _SAMPLED_WRONG + self._evidence) / (allowed + _SAMPLED_WRONG)
        rate = min(1.0, -math.expm1(-needed) / -math.expm1(-_TILT))
        self._drift = -math.log1p(rate * math.expm1(-_TILT))
        self.sampled = rng.random(len(items)) < rate

    def most_wrong(self, labels: Labels) -> Any:
        """For each n, a bound on the wrong guesses among the unasked of the first n items."""
        known = labels[self.items]
        found = np.cumsum(np.r_[0, self.sampled & (known == self._wrong)])
        bound = np.floor((_TILT * found + self._evidence) / self._drift) - found
        return np.clip(bound, 0, np.cumsum(np.r_[0, known == UNASKED]))

    def retreat(self, labels: Labels, allowed: float) -> Indexes:
        """Trust only as many as hold at most `allowed` wrong guesses. Returns the others, to be asked about."""
        before = self.trusted
        fitting = int(np.flatnonzero(self.most_wrong(labels) <= allowed)[-1])
        # A long way back is taken in steps, since each may turn up hits that loosen the bound.
        step = min(
            max(before - fitting, _LEAST_STEP), max(len(self.items) - before, len(self.items) // 16, _LEAST_STEP)
        )
        self.trusted = max(0, before - step)
        return self.items[self.trusted : before]


def _learn(
    vectors: Vectors, hint: Vectors | None, labels: Labels, ask: Callable[[Indexes], None], rng: np.random.Generator
) -> Any:
    """Each item's score, about 0 for no and 1 for yes."""
    budget = min(1200, max(288, len(vectors) // 12))
    ask(rng.permutation(len(vectors))[: budget // 3])
    for _ in range(_ACTIVE_ROUNDS):
        doubt = np.abs(_fit(vectors, hint, labels) - 0.35)  # under a half: a missed yes is the dearer mistake
        ask(best(-np.where(labels == UNASKED, doubt, np.inf), budget // 6))
    return _fit(vectors, hint, labels)


def _fit(vectors: Vectors, hint: Vectors | None, labels: Labels) -> Any:
    """Kernel ridge regression on the answers so far."""
    known = np.flatnonzero(labels >= 0)
    points, answers = vectors[known], labels[known].astype(np.float32)
    if hint is not None:
        points, answers = np.vstack([points, hint]), np.r_[answers, np.float32(1)]
    if not len(points):
        return np.zeros(len(vectors), np.float32)

    def kernel(rows: Vectors) -> Any:
        return np.exp(3 * (rows @ points.T - 1))

    weights = np.linalg.solve(kernel(points) + 0.2 * np.eye(len(points), dtype=np.float32), answers)
    return np.concatenate([kernel(vectors[start : start + 4096]) @ weights for start in range(0, len(vectors), 4096)])
