"""Turning answers into figures. An answer of None is a record that the system failed on, and is always wrong."""

import math
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import combinations

_FUNCTION_WORDS = (
    "about also been being between both from have into more over such than that their them then there these they "
    "this those through under used using were when where which while with"
)
_STEM_LETTERS = 5


@dataclass(frozen=True)
class Matches:
    """How the positives that a system found compare with the true ones."""

    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Score:
    """`misses` describes each wrong answer. Only `independent` trials, which pairs are not, get an interval."""

    right: int
    total: int
    misses: list[str]
    matches: Matches | None = None
    independent: bool = True
    note: str = ""


def wilson(right, total, z=1.96):
    """The Wilson interval of a proportion, at 95% by default."""
    centre = right + z * z / 2
    margin = z * math.sqrt(right * (total - right) / total + z * z / 4)
    return max(0.0, (centre - margin) / (total + z * z)), min(1.0, (centre + margin) / (total + z * z))


def matches(gold, answers):
    hits = sum(bool(truth and answer) for truth, answer in zip(gold, answers, strict=True))
    found, wanted = sum(map(bool, answers)), sum(gold)
    return Matches(hits / (found or 1), hits / (wanted or 1), 2 * hits / (found + wanted or 1))


def exact(texts, gold, answers):
    """The score of answers that must equal the gold ones."""
    misses = [
        f"{answer!r}, should be {truth!r}: {text}"
        for text, truth, answer in zip(texts, gold, answers, strict=True)
        if answer != truth
    ]
    return Score(len(gold) - len(misses), len(gold), misses)


def same_group(groups):
    """For each pair of records, whether they share a group."""
    return [None if None in pair else pair[0] == pair[1] for pair in combinations(groups, 2)]


def pairs_in_order(gold, ranks):
    """How many pairs of records `ranks` puts in the same order as `gold`."""
    ordered = [rank for _, rank in sorted(zip(gold, ranks, strict=True))]
    return sum(None not in pair and pair[0] < pair[1] for pair in combinations(ordered, 2))


def words(text):
    return re.findall(r"[^\W_]+", text.lower())


def first_label(reply, labels):
    """The label that a free reply names first, whatever its case and punctuation, or None."""
    text = f" {' '.join(words(reply))} "
    places = {label: text.find(f" {' '.join(words(label))} ") for label in labels}
    return min((label for label in labels if places[label] >= 0), key=places.get, default=None)


def summary_fault(source, summary):
    """Why `summary` is not acceptable, or "" if it is. This checks form and vocabulary, and cannot check meaning."""
    original, written = words(source), words(summary or "")
    content = [word[:_STEM_LETTERS] for word in written if len(word) > 3 and word not in _FUNCTION_WORDS.split()]
    if len(content) < 3:
        return "says nothing"
    if 3 * len(written) > 2 * len(original):
        return "too long"
    if 2 * SequenceMatcher(None, original, written, autojunk=False).find_longest_match().size >= len(original):
        return "a copy"
    if _numbers(summary) - _numbers(source):
        return "a number that the source lacks"
    stems = {word[:_STEM_LETTERS] for word in original}
    return "" if 2 * sum(stem in stems for stem in content) > len(content) else "mostly words that the source lacks"


def _numbers(text):
    return {float(number) for number in re.findall(r"\d*\.\d+|\d+", re.sub(r"(?<=\d),(?=\d{3})", "", text))}
