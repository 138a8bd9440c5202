"""Statistics of answers against the right ones."""

import contextlib
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from pipebee.core import jsonio

MISSING: Any = object()
"""The answer of a record that the command failed on."""

SIGNIFICANT = 0.05

_Z = 1.96  # for 95%
_CONFUSIONS_SHOWN = 5
_MOST_ANSWERS_SHOWN = 200
_TRUTH = {"yes": "true", "no": "false"}


class Comparison(NamedTuple):
    """The right answer and the given one, each as `comparable` makes it."""

    gold: str
    answer: str

    @property
    def is_right(self) -> bool:
        return self.gold == self.answer


def comparable(value: Any) -> str:
    """A form in which a table's text equals a model's value: case, outer spaces and a list's order do not count."""
    if value is MISSING:
        return "(failed)"
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            value = jsonio.loads(value.encode())
    if isinstance(value, list):
        return f"[{', '.join(sorted(map(comparable, value)))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {comparable(value[key])}' for key in sorted(value))}}}"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else " ".join(jsonio.as_text(value).casefold().split())
    return _TRUTH.get(text, text)


def interval(right: int, total: int) -> list[float]:
    """Wilson's 95% interval for a share."""
    middle = (right + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(right * (total - right) / total + _Z**2 / 4) / (total + _Z**2)
    return [round(max(0, middle - half), 4), round(min(1, middle + half), 4)]


def by_answer(comparisons: Sequence[Comparison]) -> dict[str, dict[str, float]]:
    """Precision, recall, F1 and the count of each right answer, commonest first."""
    golds, given = Counter(each.gold for each in comparisons), Counter(each.answer for each in comparisons)
    right = Counter(each.gold for each in comparisons if each.is_right)
    return {
        answer: {
            "precision": round(right[answer] / given[answer], 4) if given[answer] else 0.0,
            "recall": round(right[answer] / count, 4),
            "f1": round(2 * right[answer] / (count + given[answer]), 4),
            "count": count,
        }
        for answer, count in golds.most_common(_MOST_ANSWERS_SHOWN)
    }


def confusions(comparisons: Sequence[Comparison]) -> list[dict[str, Any]]:
    wrong = Counter(each for each in comparisons if not each.is_right)
    return [{**each._asdict(), "count": count} for each, count in wrong.most_common(_CONFUSIONS_SHOWN)]


def chance_of_difference(first: Sequence[bool], second: Sequence[bool]) -> float:
    """McNemar's exact test: how often two equally good commands would differ this much on the same records."""
    wins, losses = (sum(a and not b for a, b in zip(*pair, strict=True)) for pair in ((first, second), (second, first)))
    tail = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
    return float(min(1.0, 2 * tail / 2 ** (wins + losses)))
