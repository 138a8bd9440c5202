import random

import pytest

import pipebee
from pipebee.ops import pairs
from support.provider import Say, each
from support.shell import jsonl, lines, run


@pytest.fixture(autouse=True)
def lexical(monkeypatch):
    monkeypatch.setenv("AI_EMBED_MODEL", "mock")


def same_but_for_case(pair):
    return pair["a"].lower().rstrip("!") == pair["b"].lower().rstrip("!")


def names(count):
    rng = random.Random(0)
    return ["customer " + "".join(rng.choices("abcdefghijklmnop", k=10)) for _ in range(count)]


def test_the_first_of_each_group_is_kept_or_all_are_numbered(provider):
    provider.script = each(same_but_for_case)
    texts = ["red fox", "blue whale", "RED FOX", "red fox", "Blue Whale!", "red box"]
    assert run("ai-dedupe", input=lines(texts)).texts == ["red fox", "blue whale", "red box"]
    assert [record["group"] for record in run("ai-dedupe", "--groups", input=lines(texts)).records] == [
        1,
        2,
        1,
        1,
        2,
        3,
    ]


def test_exact_copies_cost_nothing(provider):
    assert (run("ai-dedupe", input="same\n" * 3000).texts, provider.requests) == (["same"], 0)


def test_embeddings_only_nominate(provider, monkeypatch):
    monkeypatch.delenv("AI_EMBED_MODEL")
    texts = [
        "Order 100231 shipped",
        "Order 100232 shipped",
        "The fix works",
        "The fix does not work",
        "NYC",
        "New York City",
    ]
    provider.script = each(lambda pair: pair == {"a": "NYC", "b": "New York City"})
    assert list(pipebee.ai_dedupe(texts)) == texts[:5]
    assert {"a": texts[0], "b": texts[1]} in provider.items


def test_one_wrong_verdict_does_not_join_two_groups(provider):
    texts = ["apple pie", "Apple Pie", "apple pit", "APPLE PIT", "Apple Pit!"]
    provider.script = each(lambda pair: same_but_for_case(pair) or pair == {"a": "Apple Pie", "b": "apple pit"})
    assert [record["group"] for record in pipebee.ai_dedupe(texts, groups=True)] == [1, 1, 2, 2, 2]


@pytest.mark.parametrize("block", [50, 1024])
def test_requests_grow_linearly(provider, monkeypatch, block):
    monkeypatch.setattr(pairs, "_BLOCK_RECORDS", block)
    provider.script = each(same_but_for_case)
    originals = names(400)
    texts = originals + [name.upper() for name in originals] + [name + "!" for name in originals]
    assert list(pipebee.ai_dedupe(texts)) == originals
    assert len(provider.items) <= 5 * len(texts)
    assert provider.requests <= len(texts) // 5


def test_a_record_that_cannot_be_judged_is_neither_kept_nor_dropped_silently(provider):
    provider.script = lambda call: Say("", "refusal") if "FOX" in call.prompt else each(same_but_for_case)(call)
    result = run("ai-dedupe", input="red fox\nRED FOX\nred box\n")
    assert (result.status, result.texts, result.err[:19]) == (3, ["red fox", "red box"], "ai-dedupe: stdin:2:")


def test_records_before_unreadable_input_are_still_written(provider, tmp_path):
    (tmp_path / "good").write_text("a\n")
    (tmp_path / "bad").write_bytes(b"caf\xe9\n")
    result = run("ai-dedupe", "good", "bad")
    assert (result.status, result.texts) == (2, ["a"])


def test_join_writes_each_confirmed_pair(provider, tmp_path):
    provider.script = each(lambda pair: pair["b"] in pair["a"])
    (tmp_path / "fruit.csv").write_text("id,name\n1,pear\n2,plum\n3,fig\n")
    ours = jsonl([{"id": 7, "text": "plum and pear jam"}, {"id": 8, "text": "toast"}])
    arguments = ["ai-join", "a contains b", "fruit.csv", "--other-field", "name"]
    jam = {"id": 7, "text": "plum and pear jam"}
    matched = [{**jam, "match": {"id": "1", "name": "pear"}}, {**jam, "match": {"id": "2", "name": "plum"}}]
    assert run(*arguments, input=ours).records == matched
    assert run(*arguments, "--left", input=ours).records == [*matched, {"id": 8, "text": "toast", "match": None}]


def test_join_asks_only_about_near_records_but_finds_many_matches(provider):
    provider.script = each(lambda pair: pair["a"] in pair["b"])
    others = names(300) + [f"zzz quux {number}" for number in range(40)]
    joined = list(pipebee.ai_join([*others[:50], "zzz quux"], "same", others))
    assert [record["match"]["text"] for record in joined] == others[:50] + others[300:]
    assert len({(pair["a"], pair["b"]) for pair in provider.items}) <= 50 * 8 + 128


def test_join_with_nothing_on_the_other_side(provider):
    assert list(pipebee.ai_join(["a"], "x", [], left=True)) == [{"text": "a", "match": None}]
