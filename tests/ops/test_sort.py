import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipebee
from pipebee.ops.ranking import Ranking
from support.provider import Say
from support.shell import jsonl, lines, run


def largest_first(call):
    ordered = sorted(call.items, key=lambda key: -int(call.items[key]))
    return {key: rank for rank, key in enumerate(ordered, 1)}


@pytest.mark.parametrize(("flags", "count", "most_requests"), [([], 1000, 400), (["--top", 10], 10, 80)])
def test_a_thousand_records(provider, flags, count, most_requests):
    provider.script, provider.seconds = largest_first, lambda tokens: 0.02
    numbers = random.Random(1).sample(range(10_000), 1000)
    result = run("ai-sort", "largest", *flags, input=lines(numbers))
    assert (result.status, result.texts) == (0, [str(number) for number in sorted(numbers, reverse=True)[:count]])
    assert (provider.requests <= most_requests, provider.most_in_flight > 4) == (True, True)
    provider.reset()
    assert (run("ai-sort", "largest", *flags, input=lines(numbers)).out, provider.requests) == (result.out, 0)


def order(sizes, judge, top=None, room=10**6, seed=0):
    asked = []

    def counted(windows):
        asked.extend(windows)
        return [judge(window) for window in windows]

    ranking = Ranking(sizes, room, lambda item, salt: hash((item, salt, seed)) * 0x9E3779B97F4A7C15 % 2**64, top)
    return ranking.order(counted), asked


def test_the_request_counts_hold_for_any_pivots():
    for seed in range(40):
        assert len(order([1] * 1000, sorted, seed=seed)[1]) <= 400
        best, asked = order([1] * 1000, sorted, top=10, seed=seed)
        assert (best[:10], len(asked) <= 80) == (list(range(10)), True)


def test_a_judge_that_leaves_everything_in_place_is_not_quadratic():
    assert len(order([1] * 1000, list)[1]) <= 400


@given(st.lists(st.integers(1, 100), max_size=120), st.integers(1, 800), st.none() | st.integers(1, 50))
def test_a_consistent_judge_gives_the_exact_order_at_any_sizes(sizes, room, top):
    result, asked = order(sizes, sorted, top, room)
    assert result[:top] == list(range(len(sizes)))[:top]
    assert all(len(window) == 2 or sum(sizes[item] for item in window) <= room for window in asked)


@given(st.integers(0, 200), st.randoms(use_true_random=True))
def test_any_judge_gives_a_permutation(count, rng):
    result, _ = order([1] * count, lambda window: None if rng.random() < 0.3 else rng.sample(window, len(window)))
    assert sorted(result) == list(range(count))


@pytest.mark.parametrize(
    "reply",
    [
        '{"0":1,"1":2,"2":3}',
        '{"1":1,"2":"high","3":2}',
        "[1,1,2]",
        '{"1":0,"2":0,"3":0}',
        '{"1":1}',
        "no",
        Say("", "refusal"),
    ],
)
def test_a_broken_ranking_loses_nothing_and_says_so(provider, reply):
    provider.script = lambda call: reply
    result = run("ai-sort", "x", input="a\nb\nc\n")
    assert (result.status, result.texts, result.err.count("not ranked")) == (3, ["a", "b", "c"], 3)


@pytest.mark.parametrize("count", [3, 21, 300])
def test_an_item_that_the_judge_fails_on_costs_only_its_own_place(count):
    for poison in range(0, count, 7):
        result, _ = order([1] * count, lambda window, poison=poison: None if poison in window else sorted(window))
        assert result == [*range(poison), *range(poison + 1, count), poison]


def test_a_list_of_ids_is_a_ranking_too(provider):
    provider.script = lambda call: list(largest_first(call))
    assert list(pipebee.ai_sort(["2", "3", "1"], "x")) == ["3", "2", "1"]


@pytest.mark.parametrize(
    "ranking", [["1: plum", "2: fig", "3: pear"], ["plum", "fig", "pear"], ["Plum.", "fig", "plum", "pear"]]
)
def test_an_entrys_words_outrank_its_number(provider, ranking):
    provider.script = lambda call: {"ranking": ranking}
    assert list(pipebee.ai_sort(["fig", "pear", "plum"], "x")) == ["plum", "fig", "pear"]


@pytest.mark.parametrize(("first", "expected"), [("highest", "whale cat ant"), ("lowest", "ant cat whale")])
def test_a_quantity_is_asked_of_each_record_and_sorted_here(provider, first, expected):
    weights = {"cat": 4, "whale": 150_000, "ant": 0.000003, "idea": "unknown"}
    measure = {"quantity": "weight", "unit": "kg", "first": first}
    provider.script = lambda call: measure if call.item is None else {"value": weights[call.item]}
    result = run("ai-sort", "by weight", input="cat\nidea\nwhale\nant\n")
    assert result.texts == [*expected.split(), "idea"]
    assert (result.status, "stdin:2: not ranked" in result.err) == (3, True)


def test_one_distinct_record_needs_no_request_and_bytes_are_kept(provider):
    content = b'{ "text": "same", "n": 1.0 }\n{"text":"same"}\n'
    assert (run("ai-sort", "x", input=content).out, provider.requests) == (content, 0)


def test_a_mock_gives_each_record_a_score(tmp_path, monkeypatch):
    (tmp_path / "m").write_text(jsonl([{"match": "fire", "reply": 9}, {"match": "", "reply": 1}]))
    monkeypatch.setenv("AI_MOCK", "m")
    assert run("ai-sort", "urgent", input="a\nfire\nb\n").texts == ["fire", "a", "b"]
