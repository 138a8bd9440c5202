import math

import numpy as np
import pytest

from pipebee.ops import cascade
from pipebee.vectors.arrays import unit
from support.provider import each
from support.shell import lines, run

COUNT = 2000


def world(kind, rng):
    """Vectors in 20 topics, and the oracle's answers."""
    topics = rng.integers(20, size=COUNT)
    vectors = unit(np.eye(24)[topics] + rng.normal(scale=0.15, size=(COUNT, 24)))
    chance = rng.random(COUNT)
    return vectors, {
        "topical": topics < 5,
        "rare": (topics == 0) & (chance < 0.2),
        "unseen": chance < 0.3,
        # Just over the line: trusting the classifier would miss a target of 0.9 by a little.
        "hidden positives": (topics < 5) | (chance < 0.04),
        "hidden negatives": (topics < 10) & (chance > 0.115),
    }[kind]


@pytest.mark.parametrize("kind", ["topical", "rare", "unseen", "hidden positives", "hidden negatives"])
def test_the_promise_holds_over_200_seeded_runs(kind):
    vectors, truth = world(kind, np.random.default_rng(0))
    broken = asked = 0
    for seed in range(200):
        labels, count = cascade.decide(vectors, None, truth.__getitem__, 0.9, seed)
        hits = np.count_nonzero(truth & (labels == cascade.YES))
        broken += hits < 0.9 * max(truth.sum(), np.count_nonzero(labels == cascade.YES))
        asked += count
    assert broken <= 10
    if kind == "topical":
        assert asked / 200 / COUNT < 0.4
    if kind in ("rare", "unseen"):
        assert asked / 200 / COUNT > 0.85


@pytest.mark.parametrize("answer", [cascade.NO, cascade.YES, cascade.FAILED])
def test_an_oracle_with_one_answer(answer):
    vectors, _ = world("topical", np.random.default_rng(0))
    labels, asked = cascade.decide(vectors, vectors[0], lambda items: answer, 0.9, 0)
    assert set(labels) == {answer}
    assert asked == COUNT or answer == cascade.YES


@pytest.mark.parametrize("invert", [[], ["--invert"]])
def test_the_command_asks_about_a_part_and_says_how_many(provider, monkeypatch, invert):
    monkeypatch.setenv("AI_EMBED_MODEL", "mock")
    subjects = ["lost card", "exchange rate", "pending transfer", "cash machine"]
    texts = [f"{subjects[number % 4]} {number}" for number in range(3000)]
    provider.script = each(lambda text: "card" in text)
    result = run("ai-filter", "about cards", "--approx", 0.9, *invert, input=lines(texts))
    wanted, kept = [text for text in texts if ("card" in text) != bool(invert)], set(result.texts)
    assert result.texts == [text for text in texts if text in kept]
    assert len(kept.intersection(wanted)) >= math.ceil(0.9 * max(len(kept), len(wanted)))
    assert f"asked about {len(set(provider.items)):,} of 3,000 records" in result.err
    assert len(provider.items) < 1200


def test_a_small_input_is_asked_about_whole(provider):
    provider.script = each(lambda text: text == "a")
    result = run("ai-filter", "x", "--approx", 0.9, input="a\nb\n")
    assert (result.texts, "2 of 2" in result.err) == (["a"], True)
